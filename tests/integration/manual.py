"""The code blocks of docs/, for the tests that run them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def code_block(page, language):
    (block,) = re.findall(rf"^```{language}\n(.*?)^```$", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)
    return block


def yaml_script(text, after):
    """The first literal block after those words."""
    indentation, first, rest = re.search(r"\|\n( +)(.*\n)((?:\1.*\n)*)", text.partition(after)[2]).groups()
    return first + re.sub(f"(?m)^{indentation}", "", rest)
