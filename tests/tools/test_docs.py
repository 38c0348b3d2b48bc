import pytest

from callboard_actors.protocol.hooks import HookEvent
from callboard_actors.protocol.specs import Code
from callboard_actors.tools.tool import declared_tool
from tests.manual import blocks


def example(page):
    [source] = blocks(page, "python")
    exec(source, names := {})
    return names


def test_the_example_tool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("1,2\n3,6\n")
    column_mean = example("docs/tools.md")["column_mean"]
    assert column_mean("a.csv", 1) == 4
    assert declared_tool(column_mean).spec(Code(root="", file="", name="")).paths == ("filepath",)


def test_the_example_hook(tmp_path):
    def write(path):
        event = HookEvent(event="tool_call", cwd=str(tmp_path), tool_input={"filepath": path})
        example("docs/hooks.md")["protect_raw"](event)

    write("results/a.csv")
    with pytest.raises(PermissionError):
        write("results/../raw/a.csv")
