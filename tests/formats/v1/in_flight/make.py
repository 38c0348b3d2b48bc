"""How the data beside this file was made. It stands for users' data, so it is never made again.

    P=/tmp/callboard-0.1.0
    mkdir -p $P/src && git archive 23b1fed | tar -x -C $P/src
    uv venv $P/venv && uv pip install --python $P/venv $P/src
    $P/venv/bin/python -m tests.formats.v1.in_flight.make

Each task is interrupted while it waits for the model or for a person. `tasks.json` has their ids.
The workspace is `/`, which every machine has, so the project folder is the user's own, in the home.
Tools and hooks append to the file that `$EFFECTS` names.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import trio

import callboard
from callboard import sdk
from tests.formats.v1.in_flight.model import reply_to
from tests.models.endpoint import serve

PLACE = Path("/tmp/callboard-0.1.0")
HOME = PLACE / "home"
SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
OPTIONS = {"agent": "office/clerk", "model": "openai:any", "approval": "yolo", "cwd": "/"}

AGENT = """\
from callboard.sdk import Agent


class Clerk(Agent):
    id = "clerk"
    version = "1.0.0"
    name = "Clerk"
    role = "a clerk"
    plugins = ["core", "records"]
"""
TOOLS = '''\
import os

from callboard.sdk import tool


@tool
def record(text: str) -> str:
    """Record a text."""
    with open(os.environ["EFFECTS"], "a") as file:
        print(text, file=file)
    return text


@tool(read_only=True)
def peek(text: str) -> str:
    """Record a text, with no need for approval."""
    with open(os.environ["EFFECTS"], "a") as file:
        print(text, file=file)
    return text
'''
SUBAGENT = """\
from callboard.sdk import Subagent

helper = Subagent("helper", "Help.", description="Helps.", derive="caller")
"""
CLASS_TOOL = """\
import os

from tools.base import ToolResult, Tools


class Note(Tools):
    name = "note"
    description = "Note a text."
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}

    async def execute(self, invocation):
        with open(os.environ["EFFECTS"], "a") as file:
            print(invocation.params["text"], file=file)
        return ToolResult.success_result("ok")
"""
CONFIG = """\
hooks_enabled = true

[[hooks]]
trigger = "before_agent"
command = 'echo "$AI_AGENT_TRIGGER" >> "$EFFECTS"'

[[hooks]]
trigger = "before_tool"
guard = true
command = 'echo "$AI_AGENT_TRIGGER" >> "$EFFECTS"'
"""
CLAUDE_HOOK = {"type": "command", "command": 'sh "${CLAUDE_PLUGIN_ROOT}/hook.sh"'}
MARKETPLACES = {
    "office/ai.iowarp.clio/marketplace.json": json.dumps({"name": "office", "description": "."}),
    "office/agents/clerk.py": AGENT,
    "office/plugins/records/plugin.json": json.dumps(
        {"$schema": SCHEMA, "name": "records", "version": "1.0.0", "description": "Records."}
    ),
    "office/plugins/records/ai.iowarp.clio/tools/records.py": TOOLS,
    "office/plugins/records/ai.iowarp.clio/subagents/helper.py": SUBAGENT,
    "audit/.claude-plugin/plugin.json": json.dumps({"name": "audit"}),
    "audit/hooks/hooks.json": json.dumps({"hooks": {"PreToolUse": [{"hooks": [CLAUDE_HOOK]}]}}),
    "audit/hook.sh": 'echo PreToolUse >> "$EFFECTS"\n',
}
STEPS = [
    {"id": "first", "target": "record", "input": {"text": "before"}},
    {"id": "draft", "target": "self", "input": "<step>", "after": ["first"]},
    {"id": "last", "target": "record", "input": {"text": "$draft"}},
]
EXPERIMENT = {
    "experiment.toml": 'dataset = "cases.jsonl"\nagent = "office/clerk"\nmodel = "openai:any"\n'
    'approval = "yolo"\nconcurrency = 1\n',
    "cases.jsonl": '{"input": "<quick>", "target": "Quick."}\n'
    '{"input": "<class>", "target": "Ran."}\n{"input": "<step>", "target": "drafted"}\n',
}


def write(folder, files):
    for name, text in files.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


class Model:
    """Never answers a request that belongs after the interruption."""

    def __init__(self):
        self.held = 0

    async def __call__(self, body):
        reply, is_early = reply_to(body)
        if not is_early:
            self.held += 1
            await trio.sleep_forever()
        return reply

    async def wait_until_holding(self, count):
        with trio.fail_after(90):
            while self.held < count:
                await trio.sleep(0.1)


def install(folder):
    write(folder, MARKETPLACES)
    for name in ("office", "audit"):
        for words in (["install", folder / name], ["trust", name, "--yes"]):
            subprocess.run([sys.executable, "-m", "callboard", "plugin", *words], check=True)


async def start_tasks(runtime, home, call_tool):
    async def start(task, **options):
        return (await runtime.start(task, **OPTIONS | options)).id

    async def ask(task, **options):
        result = await runtime.run(task, **OPTIONS | options)
        assert result.status == "waiting", result
        return result.task

    compacted = await runtime.open_conversation("compacted", **OPTIONS)
    await compacted.send("<chat>")
    assert (await compacted.compact()).answer == "We said hello."
    compacting = await runtime.open_conversation("compacting", **OPTIONS)
    await compacting.send("<quick>")
    tasks = {
        "compacting": (await compacting.start_compacting()).id,
        "overflow": await start("<long>"),
        "claude hook": await start("<claude hook>", add=["audit/audit"]),
        "typed": await start("<typed>", output=list[int]),
        "class": await start("<class>", flow=sdk.React),
        "workflow": await start({"workflow": {"steps": STEPS}}, flow=sdk.WorkflowFlow),
        "debate": await start("<panel>", flow=sdk.Flow("debate", members=2)),
        "council": await start("<panel>", flow=sdk.Flow("council", members=2)),
        "arena": await start("<panel>", flow=sdk.Flow("arena", contestants=2)),
        "approval": await ask("<approval>", approval="on-request"),
        "background": await ask("<background>", add=["delegation", "orchestration"]),
        "tool call": await ask({"question": "Who?"}, flow=call_tool(tool="ask_user")),
    }
    write(home, {"config.toml": CONFIG, ".callboard/tools/note.py": CLASS_TOOL})
    return tasks | {"shell hook": await start("<shell hook>")}


async def interrupt():
    from callboard.cli.calling import CallTool  # Its path in 0.1.0.

    async with serve(model := Model()) as endpoint:
        os.environ["OPENAI_BASE_URL"] = endpoint.url
        command = [sys.executable, "-m", "callboard", "experiment", "run", "experiment.toml"]
        process = subprocess.Popen([*command, "--out", "results"], cwd=PLACE / "experiment")
        await model.wait_until_holding(1)
        await trio.sleep(1)  # The journal commits what has finished.
        process.send_signal(signal.SIGINT)
        await trio.to_thread.run_sync(process.wait)
        async with callboard.open_runtime() as runtime:
            tasks = await start_tasks(runtime, HOME, CallTool)
            await model.wait_until_holding(12)
            await trio.sleep(1)
    return tasks


def main():
    os.environ |= {"CALLBOARD_HOME": str(HOME), "EFFECTS": str(PLACE / "effects")}
    write(PLACE / "experiment", EXPERIMENT)
    install(PLACE)
    tasks = trio.run(interrupt)
    here = Path(__file__).parent
    # This host's name, a cache, and the project folder, of which the task has a snapshot.
    left_out = shutil.ignore_patterns("*.lock", "records", "config.toml", ".callboard")

    def ignore(folder, names):
        return () if "snapshots" in Path(folder).parts else left_out(folder, names)

    shutil.copytree(HOME, here / "home", ignore=ignore)
    shutil.copytree(PLACE / "experiment", here / "experiment")
    (here / "tasks.json").write_text(json.dumps(tasks, indent=1) + "\n")


if __name__ == "__main__":
    main()
