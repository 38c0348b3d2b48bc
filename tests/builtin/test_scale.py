"""Search on a tree of 100,000 files. `--durations=0` shows how long each takes."""

import pytest

from callboard_actors.execution.call_context import CURRENT, CallContext
from tests.builtin.support import module

pytestmark = pytest.mark.slow
searching = module("workspace", "tools/searching")


@pytest.fixture(scope="module", autouse=True)
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree")
    for folder in range(1000):
        (root / f"d{folder}").mkdir()
        for file in range(100):
            (root / f"d{folder}/f{file}.py").write_text("def f(x):\n    return x + 1\n" * 40)
    (root / "z.md").write_text("needle")
    token = CURRENT.set(CallContext(root, ""))
    yield
    CURRENT.reset(token)


def test_a_glob_over_every_name():
    assert searching.fs_glob("**/*.md") == "z.md"


def test_a_search_through_every_file():
    assert searching.fs_search_text(query="needle") == "z.md:1:needle"
