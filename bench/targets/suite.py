"""Runs the tests of a module over and over, in a fixed but shuffled order. What they print is dropped."""

import os
import random
import sys
import unittest
from collections.abc import Iterator


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from cases(test) if isinstance(test, unittest.TestSuite) else [test]


if __name__ == "__main__":
    loaded = list(cases(unittest.defaultTestLoader.loadTestsFromName(sys.argv[1])))
    print(len(loaded) - len(unittest.defaultTestLoader.errors), flush=True)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    order = random.Random(0)
    while True:
        unittest.TestSuite([order.choice(loaded)]).run(unittest.TestResult())
