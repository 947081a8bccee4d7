"""A job in four stages. The argument is the percentage of its work that `tokenize` does; the other stages stay."""

from __future__ import annotations

import sys

ROUNDS = 20
STEPS_PER_PERCENT = 7000


def churn(percent: float) -> None:
    value = 0
    for step in range(int(percent * STEPS_PER_PERCENT)):
        value = (value + step) & 0xFF


def load() -> None:
    churn(15)


def tokenize(share: float) -> None:
    churn(70 * share / (100 - share))


def index() -> None:
    churn(35)


def render() -> None:
    churn(20)


for _ in range(ROUNDS):
    load()
    tokenize(float(sys.argv[1]))
    index()
    render()
