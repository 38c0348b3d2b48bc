"""Stored data names Callboard's own code by stable ids, and never by module paths."""

import re
from pathlib import Path

import pytest

import callboard
from callboard import sdk
from callboard.cli.tool_flow import CallTool
from callboard.plugins.paths import BUILT_IN_ROOT
from callboard_actors.execution.loader import load
from callboard_actors.protocol import builtin_ids, legacy_paths
from callboard_actors.protocol.specs import Code
from callboard_bus.messages import wire_name
from tests.formats.v1.in_flight import make
from tests.models.endpoint import serve

MODULE_PATH = re.compile(rb"(?<![\w/.-])callboard(?:_actors|_bus)?(?:\.[a-z_]+)+")
STABLE = (b"callboard.sdk", b"callboard.compact")
"""What plugins import, and the id of a flow."""


@pytest.mark.parametrize(("id", "location"), builtin_ids.LOCATIONS.items())
def test_each_id_loads_from_where_it_is_defined(id, location):
    assert wire_name(load(Code(root="", file=id, name=""))) == location


@pytest.mark.parametrize(("file", "name"), legacy_paths.IDS)
def test_each_legacy_path_is_read_as_an_id(file, name):
    assert Code(root="", file=file, name=name).file in builtin_ids.LOCATIONS


def test_an_id_of_a_later_release_asks_for_an_upgrade():
    with pytest.raises(ImportError, match="Upgrade Callboard"):
        load(Code(root="", file="builtin:unknown", name=""))


async def start_a_task_of_each_kind(runtime, home):
    """Start tasks that store each kind of built-in code. Ten model requests stay unanswered."""
    conversation = await runtime.open_conversation("compacted", **make.OPTIONS)
    await conversation.send("<chat>")
    assert (await conversation.compact()).answer == "We said hello."
    for task, options in [
        ("<long>", {}),
        ("<claude hook>", {"add": ["audit/audit"]}),
        ("<typed>", {"output": list[int]}),
        ("<class>", {"flow": sdk.React}),
        ({"workflow": {"steps": make.STEPS}}, {"flow": sdk.WorkflowFlow}),
        ("<panel>", {"flow": sdk.Flow("debate", members=2)}),
        ("<panel>", {"flow": sdk.Flow("council", members=2)}),
        ("<panel>", {"flow": sdk.Flow("arena", contestants=2)}),
    ]:
        await runtime.start(task, **make.OPTIONS | options)
    for task, options in [
        ("<approval>", {"approval": "on-request"}),
        ("<background>", {"add": ["delegation", "orchestration"]}),
        ({"question": "Who?"}, {"flow": CallTool(tool="ask_user")}),
    ]:
        assert (await runtime.run(task, **make.OPTIONS | options)).status == "waiting"
    make.write(home, {"config.toml": make.CONFIG, ".callboard/tools/note.py": make.CLASS_TOOL})
    await runtime.start("<shell hook>", **make.OPTIONS)


async def test_a_new_home_holds_no_module_path(home, tmp_path, monkeypatch):
    monkeypatch.setenv("EFFECTS", str(tmp_path / "effects"))
    make.install(tmp_path)
    async with serve(model := make.Model()) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        async with callboard.open_runtime() as runtime:
            await start_a_task_of_each_kind(runtime, home)
            await model.wait_until_holding(10)
    stored = b"\n".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert b"builtin:shell_hook" in stored
    assert {path for path in MODULE_PATH.findall(stored) if not path.startswith(STABLE)} == set()


def test_the_built_in_plugins_keep_their_stored_files_and_names():
    """Each line is the plugin, file and name of a tool or flow, as 0.1.0 stored them."""
    for line in (Path(__file__).with_name("v1") / "builtin_code.txt").read_text().splitlines():
        plugin, file, name = line.split()
        assert callable(
            load(Code(root=str(BUILT_IN_ROOT / "plugins" / plugin), file=file, name=name))
        )
