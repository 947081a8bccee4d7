"""Reads tags from stacks that `--group` has rooted in them."""

from collections import Counter

from harness import name_of


def record_tags(lab, *arguments, keys, **options):
    return lab.record(*(word for key in keys for word in ("--group", key)), *arguments, **options)


def shares(stacks, key, function=None):
    """The percentage of each value, among the samples that hold the function."""
    counts = Counter()
    for stack, count in stacks.items():
        if function is None or function in map(name_of, stack):
            counts[next(frame for frame in stack if frame.startswith(f"{key}=")).partition("=")[2]] += count
    assert counts, f"no sample holds {function}"
    return Counter({value: round(100 * count / counts.total(), 1) for value, count in counts.items()})
