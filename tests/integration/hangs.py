"""Starts programs that hang, or that nearly do, and reads the verdict on them."""

import json
import time


def judge(lab, *arguments, **options):
    """The JSON of a dump, with its verdict's `status`, its `first` line and its whole `text` at hand."""
    dump = json.loads(lab.run("dump", "--json", *arguments, **options)[0])
    lines = dump["verdict"]["lines"]
    return {**dump, "status": dump["verdict"]["status"], "first": lines[0], "text": "\n".join(lines)}


def judge_until(lab, condition, *arguments):
    """A program takes a while to get to its hang. If it never does, the last verdict is in the failure."""
    deadline = time.monotonic() + 30
    while not condition(dump := judge(lab, *arguments)):
        assert time.monotonic() < deadline, dump["text"]
    return dump


def hung(lab, source, *words, flags=()):
    """The program must be proved to hang, in a verdict with these words."""
    target = lab.start(source)

    def is_proved(dump):
        return dump["status"] == "hung" and all(word in dump["text"] for word in words)

    return {**judge_until(lab, is_proved, "--for", 0, "--pid", target.pid, *flags), **target.truth}


def settled(lab, source, *flags):
    """The verdict once every thread has stood still for the whole look. No dump on the way may prove a hang."""
    target = lab.start(source)

    def is_still(dump):
        assert dump["status"] != "hung", dump["text"]
        processes = dump["processes"] + dump.get("related", [])
        return all(thread["progress"] == "none" for process in processes for thread in process["threads"])

    dump = judge_until(lab, is_still, "--for", "0.2", "--pid", target.pid, *flags)
    assert not any(thread["never_wakes"] for process in dump["processes"] for thread in process["threads"])
    assert dump["deadlocks"] == []
    return {**dump, **target.truth}
