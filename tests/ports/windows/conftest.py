import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "integration"))
pytest.register_assert_rewrite("harness", "wine_lab")

import wine  # noqa: E402
from wine_lab import WineLab  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def running_wine():
    with wine.running():
        yield


@pytest.fixture
def version():
    return "3.14"


@pytest.fixture
def lab(tmp_path, version):
    lab = WineLab(tmp_path, version)
    yield lab
    lab.close()
