"""Blocks one thread in each way that a frame can come to be on a stack. Each path is warmed first."""

import contextlib
import functools
import sys

from support import block, report_and_block, spawn

WARM = 300


def last(round):
    if round == WARM - 1:
        block()


class Shape:
    def __init__(self, round=0):
        self.round = round
        last(round)

    @property
    def area(self):
        last(self.turn)

    def __getitem__(self, round):
        last(round)

    def method(self, round, *, unused=None):
        last(round)


class Finalized:
    def __del__(self):
        block()


def attribute(round, shape=Shape()):  # noqa: B008
    shape.turn = round
    return shape.area


def leaf_generator(round):
    yield last(round)


def delegating_generator(round):
    yield from leaf_generator(round)


def loop_over_generator(round):
    for _ in delegating_generator(round):
        pass


async def leaf_coroutine(round):
    last(round)


async def async_generator(round):
    yield await leaf_coroutine(round)


async def coroutine(round):
    async for _ in async_generator(round):
        pass


def run_coroutine(round):
    with contextlib.suppress(StopIteration):
        coroutine(round).send(None)


def closure(round):
    def inner():
        return last(
            round,
        )

    return inner()


def handler(round):
    try:
        raise KeyError
    except KeyError:
        last(round)
    finally:
        pass


def thrown():
    def inner():
        try:
            yield
        finally:
            block()

    def outer():
        yield from inner()

    generator = outer()
    next(generator)
    generator.throw(KeyError)


def finalizer():
    def holder():
        held = Finalized()  # noqa: F841

    holder()


def traced():
    def tracer(frame, event, argument):
        return block() if event == "line" else tracer

    sys.settrace(tracer)
    closure(0)


def class_body():
    class Body:
        values = {name: block() for name in "a"}


def warmed(function):
    for round in range(WARM):
        function(round)


for name, function in {
    "constructor": lambda round: Shape(round),
    "property": attribute,
    "subscript": lambda round: Shape()[round],
    "method": lambda round: Shape().method(round, unused=1),
    "bound method": Shape().method,
    "star call": lambda round: last(*[round]),
    "partial": functools.partial(last),
    "callback": lambda round: max([round], key=last),
    "generator": loop_over_generator,
    "generator from C": lambda round: list(delegating_generator(round)),
    "coroutine": run_coroutine,
    "closure": closure,
    "handler": handler,
}.items():
    spawn(name, warmed, function)
for function in (thrown, finalizer, traced, class_body):
    spawn(function.__name__, function)
spawn("exec", exec, compile("\n\nblock()", "made up.py", "exec"), {"block": block})
report_and_block()
