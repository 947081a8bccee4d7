"""Whether a sampler's stacks, shares and seconds are true. Each target knows its own truth."""

import json
import re
import statistics
import tempfile
from pathlib import Path

from samplers import PEERS, Sampler, ours, python
from tables import TARGETS, Effort, heading, percents, retried, row, target


def is_ladder(stack: tuple[str, ...]) -> bool:
    names = [name for name in stack if name not in ("<GC>", "<native>")]
    ladders = [["<module>", "main", *(f"{colour}{n}" for n in range(8))] for colour in ("red", "blue", "green")]
    return len(names) >= 2 and any(names == ladder[: len(names)] for ladder in ladders)


def truth(effort: Effort) -> None:
    heading("At 2 kHz", "Impossible", "Delivered", "Deepest function", "Share error")
    seconds = effort.count(3)
    paused = Sampler("pystack-sample", "3.14", ("--blocking",))
    for sampler in effort.rows([paused, *ours("3.15", "3.14", "3.13", "3.11", "3.9")]) + PEERS:
        with target(sampler.version, "ladders.py") as process:
            run = sampler.record(process.pid, 2000, seconds)
        total = run.stacks.total()
        wrong = sum(count for stack, count in run.stacks.items() if not is_ladder(stack))
        top = run.holding("red7") + run.holding("blue7")
        with target(sampler.version, "shifts.py") as process:
            run = sampler.record(process.pid, 2000, seconds)
            process.terminate()
            true = json.loads(process.communicate()[0])
        error = max(abs(run.holding(name) / sum(map(run.holding, true)) - share) for name, share in true.items())
        row(
            sampler,
            *percents([100 * wrong / total], 2),
            *percents([total / (20 * seconds), 100 * top / total]),
            f"{100 * error:.1f}",
        )


def against_a_pause(sampler: Sampler, script: str, seconds: int) -> list[str]:
    with target(sampler.version, script) as process:
        free = sampler.record(process.pid, 4000, seconds)
        paused = Sampler(sampler.name, sampler.version, ("--blocking",)).record(process.pid, 4000, seconds)
    total = free.stacks.total()
    counts = [re.search(rf"{words}.*: ([\d,]+)", free.summary) for words in ("may lack an innermost", "its line")]
    functions = {name for stack in free.stacks + paused.stacks for name in stack}
    gap = max(abs(free.holding(name) / total - paused.holding(name) / paused.stacks.total()) for name in functions)
    shares = [100 * int(count[1].replace(",", "")) / total if count else 0 for count in counts]
    return [*percents(shares), f"{100 * gap:.1f}"]


def brief_calls(effort: Effort) -> None:
    columns = ("may lack a call", "lack a line", "gap")
    heading("Against a paused recording", f"Walkers: {columns[0]}", *columns[1:], f"Tasks: {columns[0]}", *columns[1:])
    for sampler in effort.rows(ours("3.14", "3.12", "3.11", "3.9")):
        cells = [against_a_pause(sampler, script, effort.count(2)) for script in ("walkers.py", "steps.py")]
        row(sampler, *cells[0], *cells[1])


@retried
def seen_and_true(sampler: Sampler, script: str, seconds: int) -> tuple[dict[str, float], dict[str, float]]:
    """The seconds in each function according to the sampler, and according to the script."""
    with tempfile.NamedTemporaryFile("r") as file:
        seen = sampler.seconds_in(python(sampler.version), TARGETS / script, seconds, Path(file.name))
        return seen, json.load(file)


def true_time(effort: Effort) -> None:
    heading("Seconds reported (and true)", "Phase alone", "Phase on full cores", "CPU time")
    seconds = effort.count(2)
    pystack = [("pystack-sample", flags, ("--mode", "cpu")) for flags in [(), ("--native",)]]
    # Without --idle, py-spy keeps only the threads that run, which is its nearest to a mode for CPU time.
    py_spy = [("py-spy", flags, ()) for flags in [(), ("--nonblocking",)]]
    for name, flags, cpu_flags in [*effort.rows(pystack), *effort.rows(py_spy)]:
        wall, cpu = Sampler(name, "3.14", (*flags, "--idle")), Sampler(name, "3.14", (*flags, *cpu_flags))
        cells = []
        for sampler, script in (wall, "phases.py"), (cpu, "one_core.py"):
            seen, true = seen_and_true(sampler, script, seconds)
            cells += [f"{seen[function]:.2f} ({spent:.2f})" for function, spent in true.items()]
        row(Sampler(name, "3.14", flags), *cells)


def pauses(effort: Effort) -> None:
    periods = [1, 5, 20, 100]
    heading("A system call after each", *(f"{period} µs" for period in periods))
    samplers = [Sampler("pystack-sample", "3.15", flags) for flags in [(), ("--blocking",), ("--native",)]]
    samplers += [Sampler("tachyon", "3.15", ("--blocking",)), Sampler("py-spy", "3.14")]
    true: dict[int, list[float]] = {period: [] for period in periods}
    for sampler in effort.rows(samplers):
        shares = []
        for period in periods:
            with target(sampler.version, "system_calls.py", period) as process:
                assert process.stdout
                true[period].append(100 * float(process.stdout.readline()))
                run = sampler.record(process.pid, 1000, effort.count(2))
            shares.append(100 * run.holding("call") / (run.holding("call") + run.holding("compute")))
        row(sampler, *percents(shares))
    row("Timed by the program", *percents(map(statistics.median, true.values())))
