import pytest

pytest.register_assert_rewrite("harness", "hangs")

from harness import USUAL, Lab  # noqa: E402


@pytest.fixture
def version():
    return USUAL


@pytest.fixture
def lab(tmp_path, version):
    lab = Lab(tmp_path, version)
    yield lab
    lab.close()
