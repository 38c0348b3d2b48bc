"""A plugin with the sample tools, and a way to call them on a real tool host."""

from pathlib import Path

import pytest

from callboard_actors.core import open_system
from callboard_actors.protocol.specs import ToolSpec
from tests.tools.plugins import execute, install


@pytest.fixture
def spec(tmp_path):
    code = install(Path(__file__).with_name("sample_tools.py"), tmp_path / "lab")
    return lambda name, site="": ToolSpec(name=name, plugin="lab", code=code(name, site))


@pytest.fixture
async def system(monkeypatch):
    monkeypatch.setenv("LAB_Api_Key", "hidden")
    monkeypatch.setenv("LAB_NAME", "shown")
    async with open_system(nodes=0) as system:
        yield system


@pytest.fixture
def call(system, spec, tmp_path):
    return lambda name, **arguments: execute(system, spec(name), tmp_path, **arguments)
