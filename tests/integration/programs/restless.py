"""Never stays anywhere for a microsecond. Each function calls only from its line in CALLS, and only what that names."""

import contextlib

from support import ready


class Item:
    def __init__(self, number):
        self.number = scale(number)

    @property
    def weight(self):
        return self.number + 1

    def __getattr__(self, name):
        return refuse(name)


def refuse(name):
    raise AttributeError(name)


def scale(number):
    return number * 3


def left(depth):
    return left(depth - 1) if depth else scale(1)


def right(depth):
    return right(depth - 1) if depth else rank(1)


def rank(number):
    return -number


def numbers(count):
    yield from range(count)


def doubled(count):
    for number in numbers(count):
        yield number * 2


def main():
    item = Item(0)
    while True:
        left(6)
        right(6)
        Item(1)
        total = item.weight
        sorted(range(8), key=rank)
        hasattr(item, "absent")
        for number in doubled(6):
            total += number
        with contextlib.nullcontext():
            pass


# By a caller's name, a callee's name and the text of the caller's line.
CALLS = [
    ["<module>", "main", "main()"],
    ["main", "__init__", "item = Item(0)"],
    ["main", "left", "left(6)"],
    ["main", "right", "right(6)"],
    ["main", "__init__", "Item(1)"],
    ["main", "weight", "item.weight"],
    ["main", "rank", "sorted("],
    ["main", "__getattr__", "hasattr("],
    ["main", "doubled", "in doubled("],
    ["main", "__init__", "with "],
    ["main", "__enter__", "with "],
    ["main", "__exit__", "with "],
    ["main", "__exit__", "pass"],
    ["left", "left", "return"],
    ["left", "scale", "return"],
    ["right", "right", "return"],
    ["right", "rank", "return"],
    ["__init__", "scale", "scale("],
    ["__getattr__", "refuse", "return"],
    ["doubled", "numbers", "in numbers("],
]
ready(calls=CALLS)
main()
