"""The program in the pictures: it renders the standard library's source as web pages, then indexes and packs them."""

import gzip
import json
import re
import sys
import tokenize
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pygments import highlight  # type: ignore[import-untyped]
from pygments.formatters import HtmlFormatter  # type: ignore[import-untyped]
from pygments.lexers import PythonLexer  # type: ignore[import-untyped]

STOP_WORDS = [f"{stem}{number}" for stem in ("tmp", "arg", "var") for number in range(120)]


def load(path: Path) -> str:
    with tokenize.open(path) as file:
        return file.read()


def render_page(text: str) -> str:
    return str(highlight(text, PythonLexer(), HtmlFormatter()))


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z]{3,}", text.lower())


def count_words(text: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for word in words_of(text):
        if word not in STOP_WORDS:
            counts[word] += 1
    return counts


def build_index(texts: list[str]) -> str:
    return json.dumps([count_words(text) for text in texts], indent=1)


def pack(pages: list[str]) -> bytes:
    return gzip.compress("".join(pages).encode())


def build_site(pool: ThreadPoolExecutor) -> None:
    paths = sorted(Path(tokenize.__file__).parent.glob("[a-z]*.py"))[:60]
    texts = list(pool.map(load, paths))
    pages = [render_page(text) for text in texts[:20]]
    pages.append(build_index(texts))
    pack(pages)


with ThreadPoolExecutor(4, thread_name_prefix="loader") as loaders:
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 2):
        build_site(loaders)
