import json

import pytest

import callboard
from callboard_actors.execution.call_context import CURRENT, CallContext


@pytest.fixture
def workspace(tmp_path):
    """A workspace with a folder `outside` beside it. Tools called as functions work in it."""
    for name in ("work", "outside"):
        (tmp_path / name).mkdir()
    (tmp_path / "outside/private.txt").write_text("the combination\n")
    token = CURRENT.set(CallContext(tmp_path / "work", ""))
    yield tmp_path / "work"
    CURRENT.reset(token)


@pytest.fixture
async def runtime():
    async with callboard.open_runtime() as runtime:
        yield runtime


@pytest.fixture
def script(tmp_path_factory):
    """Makes a model that says these things in turn, and then repeats its last results."""

    def write(*replies, rules=()):
        path = tmp_path_factory.mktemp("model") / "script.json"
        path.write_text(json.dumps({"rules": list(rules), "replies": [*replies, "{{results}}"]}))
        return f"script:{path}"

    return write
