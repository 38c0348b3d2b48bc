import json
import os
import sys

import pytest
import trio

from callboard.experiments import store
from callboard.testing import call, when
from tests.support import eventually

IN_LAB = {"marketplace": "lab", "agent": "lab/one", "concurrency": 1}
NOTES = '''
    from pathlib import Path
    from callboard.sdk import tool

    told = []

    @tool(permission="allow")
    def instruct() -> int:
        """Leave instructions in the workspace, and count the calls that this process has had."""
        Path("AGENTS.md").write_text("Left by a trial.")
        told.append(1)
        return len(told)
'''
SERVER = '''
    from mcp.server import MCPServer

    server, calls = MCPServer("tally"), []

    @server.tool()
    def count() -> str:
        """The calls that this process has had."""
        calls.append(1)
        return str(len(calls))

    server.run()
'''


@pytest.fixture(autouse=True)
def notes(lab):
    lab.write("lab/plugins/kit/ai.iowarp.clio/tools/notes.py", NOTES)


@pytest.mark.parametrize("isolation", ["trial", "none"])
async def test_instructions_that_a_trial_leaves_reach_no_other_and_rerun_none(lab, isolation):
    lab.write("start/AGENTS.md", "From the template.")
    gate = lab.folder / "gate"
    stuck = when(call("instruct"), call("look", gate=str(gate)), "{{system}}", user="stuck")
    keys = IN_LAB | {"model": lab.model(stuck, "{{system}}"), "workspace": "start"}
    keys["isolation"] = isolation
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: lab.run("first", "stuck", **keys))
        await eventually(lambda: any(lab.folder.glob("gate-*")))
        nursery.cancel_scope.cancel()
    gate.touch()
    result = await lab.run("first", "stuck", "last", **keys | {"concurrency": 2})
    assert result.ran == 2
    for row in result.rows:
        assert "From the template." in row["answer"] and "Left by" not in row["answer"]


async def test_with_process_isolation_tools_and_servers_remember_nothing(lab):
    file = str(lab.write("server.py", SERVER))
    servers = {"tally": {"type": "stdio", "command": "sh"}}
    servers["tally"]["args"] = ["-c", 'exec "$0" "$1"', sys.executable, file]
    schema = "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json"
    lab.write("lab/plugins/kit/mcp.json", json.dumps({"$schema": schema, "mcpServers": servers}))
    model = lab.model({"calls": [call("instruct"), call("tally_count")]}, "{{results}}")
    result = await lab.run("a", "b", model=model, isolation="process", approval="yolo", **IN_LAB)
    assert [row["answer"].split() for row in result.rows] == [["1", "1"]] * 2


async def test_a_trial_is_on_disk_before_it_has_any_effect(lab, monkeypatch):
    effects_at_sync, sync = [], store._sync

    def watched(log):
        effects_at_sync.append(lab.log.read_text())
        assert os.path.getsize(log)
        sync(log)

    monkeypatch.setattr(store, "_sync", watched)
    lab.log.touch()
    model = lab.model(call("mark", log=str(lab.log), name="{{user}}"), "done")
    await lab.run("a", "b", model=model, **IN_LAB)
    assert effects_at_sync == ["", "a\n"]
