"""Something to profile: counts words for two seconds, and wastes most of that time in `is_stop_word`."""

import random
import string
import time
from collections import Counter
from collections.abc import Iterator

chance = random.Random(1)


def random_word() -> str:
    return "".join(chance.choices(string.ascii_lowercase, k=3))


STOP_WORDS = [random_word() for _ in range(500)]


def read_lines(count: int) -> Iterator[str]:
    for _ in range(count):
        yield " ".join(random_word() for _ in range(12))


def is_stop_word(word: str) -> bool:
    return word in STOP_WORDS  # A set would be faster.


def count_words(lines: Iterator[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in lines:
        for word in line.split():
            if not is_stop_word(word):
                counts[word] += 1
    return counts


def main() -> None:
    total: Counter[str] = Counter()
    end = time.monotonic() + 2
    while time.monotonic() < end:
        total.update(count_words(read_lines(200)))
    print(f"{sum(total.values())} words, {len(total)} distinct")


if __name__ == "__main__":
    main()
