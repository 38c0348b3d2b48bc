import os
import subprocess
import sys
import tomllib
from contextlib import suppress

from callboard_actors.execution.call_context import ToolSettings, tool_settings
from tests.builtin.support import FakeUser, call
from tests.manual import blocks

DESCRIBE = """
import pathlib, sys, callboard
from callboard_actors.execution.loader import load_module
from callboard_actors.protocol.specs import Code
for file in pathlib.Path(callboard.__file__).parent.glob("builtin/plugins/*/*/tools/*.py"):
    root = file.parents[2]
    load_module(Code(root=str(root), file=str(file.relative_to(root)), name=""))
print(*sys.modules)
"""


def test_describing_the_tools_imports_no_heavy_library():
    loaded = subprocess.check_output([sys.executable, "-c", DESCRIBE], text=True).split()
    assert any(name.endswith("tools.web") for name in loaded)
    assert not {"httpx", "httpcore", "bs4", "markdownify", "re2", "rignore"} & set(loaded)


async def test_memory_outlasts_a_conversation_and_stays_in_its_workspace(
    runtime, workspace, script
):
    keep = script(call("memory", action="set", key="unit", value="kelvin"))
    recall = script(call("memory", action="get", key="unit"))
    await runtime.run("go", model=keep, cwd=workspace)
    assert (await runtime.run("go", model=recall, cwd=workspace)).answer == "kelvin"
    assert "no note" in (await runtime.run("go", model=recall, cwd=workspace.parent)).answer


def test_the_manuals_settings_are_read(home):
    [example] = blocks("docs/builtin-tools.md", "toml")
    (home / "config.toml").write_text(example)
    assert tool_settings(home) != ToolSettings()
    assert tool_settings(home).model_dump(mode="json") == tomllib.loads(example)


async def test_bytes_that_are_not_text_spoil_no_result_or_diff(runtime, workspace, script):
    (workspace / "a").write_bytes(b"caf\xe9\nold\n")
    with suppress(OSError):  # macOS has no such names.
        (workspace / os.fsdecode(b"caf\xe9")).touch()
    calls = [
        call("fs_edit_file", filepath="a", old_string="old", new_string="new"),
        call("fs_list_directory"),
        call("fs_search_text", query="caf"),
    ]
    model, person = script({"calls": calls}), FakeUser("yes")
    result = await runtime.run("go", model=model, cwd=workspace, on_question=person)
    assert "| +new" in person.asked[0]
    assert "Error" not in result.answer and result.answer.endswith("a:1:caf\ufffd")
    assert result.answer.encode()
