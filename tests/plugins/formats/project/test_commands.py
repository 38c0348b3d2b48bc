"""Project folders as the commands, flows and hooks see them."""

import json

import pytest

from callboard import open_runtime
from callboard.plugins.resolution.project_scan import scan_project
from callboard.sdk import Flow
from tests.plugins.formats.project.support import trust, write
from tests.plugins.support import callboard, plugin_json

TOOL = """
from pathlib import Path
from callboard.sdk import hook
from tools.base import ToolResult, Tools
from tools.subagent import SubAgentDefinition

Path(RAN).touch()
AIDE = SubAgentDefinition("aide", "Helps.", "You help.")

class Weigh(Tools):
    name = "weigh"
    async def execute(self, invocation):
        return ToolResult.success_result("9", metadata={"scale": Path("a")}, exit_code=0)

@hook("tool_result")
def keep(event):
    with open("seen", "a") as file:
        print(event.payload["result"], event.payload.get("metadata"), file=file)
"""


@pytest.fixture(autouse=True)
def project(work, monkeypatch):
    monkeypatch.chdir(work)
    write(work, {".flux-cli/tools/weigh.py": TOOL.replace("RAN", repr(str(work / "ran")))})


def state():
    [row] = (row for row in plugin_json("list")["plugins"] if row["id"] == "project")
    return row["trusted"], row["state"]


def test_list_runs_nothing_and_check_trusts_nothing(work):
    write(work, {".flux-cli/tools/bad.py": "import absent", ".flux-cli/config.toml": "debgu = 1"})
    assert state() == (False, "untrusted") and not (work / "ran").exists()
    checked = plugin_json("check", ".", status=2)
    assert [error["file"] for error in checked["errors"]] == [".flux-cli/tools/bad.py"]
    assert [warning["code"] for warning in checked["warnings"]] == ["unknown_key"]
    assert state() == (False, "untrusted")
    trust(work)
    assert state() == (True, "trusted")
    write(work, {".flux-cli/config.toml": "not toml"})
    assert [warning["code"] for warning in plugin_json("list")["warnings"]] == ["config_invalid"]


def test_a_tool_is_found_by_its_flux_name():
    assert json.loads(callboard("tool", "show", "grep", "--json"))["name"] == "fs_search_text"


class Weighing(Flow):
    async def forward(self, task, ctx):
        weighed = await ctx.call("weigh", {})
        await ctx.call("aide")
        return weighed.metadata


async def test_metadata_reaches_flows_and_hooks_and_a_subagents_result_is_its_answer(work):
    trust(work)
    write(work, {"model.json": '["Helped."]'})
    async with open_runtime() as runtime:
        result = await runtime.run("go", flow=Weighing, model="script:model.json")
    assert (result.error, result.answer) == ("", {"exit_code": 0, "scale": "a"})
    assert (work / "seen").read_text().splitlines() == [f"9 {result.answer}", "Helped. None"]


def test_flux_clis_folder_stands_in_for_the_users(tmp_path, monkeypatch):
    def folders():
        return [folder.path.parent.name for folder in scan_project(str(tmp_path)).folders]

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    write(tmp_path, {"config/flux-cli/.flux-cli/tools/mine.py": ""})
    assert folders() == []
    monkeypatch.delenv("CALLBOARD_HOME")
    assert folders() == ["flux-cli"]
    write(tmp_path, {"config/callboard/.callboard/tools/mine.py": ""})
    assert folders() == ["callboard"]
