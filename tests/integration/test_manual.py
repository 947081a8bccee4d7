"""The manual's links, and the paths that it names. Other tests run its code blocks."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))


def broken_links(page):
    def works(link):
        path, _, anchor = link.partition("#")
        file = page.parent / path if path else page
        return file.exists() and (not anchor or anchor in anchors(file))

    return [link for link in links(page) if not works(link)]


@each_page
def test_links_and_anchors_lead_somewhere(page):
    assert broken_links(page) == []


def test_the_check_of_links_finds_each_kind_of_fault(tmp_path):
    (tmp_path / "other.md").write_text("# The C++ `library`\n```\n# a comment\n```\n")
    page = tmp_path / "page.md"
    broken = ["gone.md", "#gone", "other.md#top", "other.md#a-comment"]
    page.write_text("# Top\n" + " ".join(f"[a]({link})" for link in ["#top", "other.md#the-c-library", *broken]))
    assert broken_links(page) == broken


def test_the_readme_lists_every_page():
    assert set(DOCS) <= {ROOT / link for link in links(ROOT / "README.md")}


@each_page
def test_the_paths_that_a_page_names_exist(page):
    paths = re.findall(r"`((?:\.ci|bench|cmake|packaging|src|tests|tools)/[\w./-]*)[` ]", prose(page))
    users_own = {"bench/job.py"}
    assert [path for path in paths if path not in users_own and not (ROOT / path).exists()] == []


def test_the_pages_that_the_code_names_exist():
    folders = ("bench", "cmake", "include", "packaging", "src", "tests", "tools")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file()]
    texts = {file: file.read_text(errors="replace") for file in files if file.suffix != ".pyc"}
    # Earlier releases wrote these.
    texts = {file: text for file, text in texts.items() if ROOT / "tests/saved" not in file.parents}
    named = [(file, page) for file, text in texts.items() for page in re.findall(r"docs/[\w/-]+\.md", text)]
    assert named
    assert [(file, page) for file, page in named if not (ROOT / page).exists()] == []
