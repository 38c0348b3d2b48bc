"""An agent whose tools' processes are killed, and one that is cancelled across processes."""

import os
import signal
import sys

import pytest
import trio

from callboard.plugins.formats.mcp_config import SCHEMA
from tests.flows.lab import asked, below, call, open_lab, results, system, turns
from tests.plugins.support import CLIO, IMPORTS, plugin
from tests.support import alive, eventually

SERVER = """
import json, os, sys, time
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("hang", "double")]
for line in sys.stdin:
    request = json.loads(line)
    reply, params = {"jsonrpc": "2.0", "id": request.get("id")}, request.get("params", {})
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        reply["result"] = {"protocolVersion": params["protocolVersion"], **about}
    elif request["method"] == "tools/list":
        reply["result"] = {"tools": tools}
    elif request["method"] != "tools/call":
        reply["error"] = {"code": -32601, "message": "no such method"}
    elif params["name"] == "double":
        reply["result"] = {"content": [{"type": "text", "text": str(2 * params["arguments"]["n"])}]}
    else:
        with open(params["arguments"]["path"], "a") as file:
            print(os.getpid(), file=file)
        time.sleep(100)
    if "id" in request:
        print(json.dumps(reply), flush=True)
"""


async def pid_in(file):
    return int(await eventually(lambda: file.exists() and file.read_text()))


@pytest.mark.parametrize("served", [False, True], ids=["tool node", "MCP server"])
async def test_an_agent_is_told_of_a_kill_in_mid_call_and_carries_on(home, tmp_path, served):
    server = {"type": "stdio", "command": "sh", "args": ["-c", f"exec {sys.executable} s.py"]}
    files = {"s.py": SERVER, "mcp.json": {"$schema": SCHEMA, "mcpServers": {"remote": server}}}
    plugin(tmp_path / "market", "remote", files)
    pids = tmp_path / "pids"

    def model(body):
        names = [each["function"]["name"] for each in body["tools"]]
        hang, double = (next(n for n in names if n.endswith(end)) for end in ("hang", "double"))
        steps = call(hang, path=str(pids)), call(double, n=4), "|".join(results(body))
        return steps[turns(body)]

    async with open_lab(home, tmp_path, marketplaces=[tmp_path / "market"]) as lab:
        lab.model(model)
        swap = {"add": ["remote"], "remove": ["staff"]} if served else {}
        task = await lab.start(approval="yolo", **swap)
        os.kill(await pid_in(pids), signal.SIGKILL)
        result = await task.wait()
        calls = [each["status"] for each in await lab.tree(result) if each["kind"] == "tool"]
    told, doubled = result.answer.split("|")
    assert "may or may not have taken effect" in told and doubled == "8"
    assert calls == ["lost", "done"] and len(pids.read_text().split()) == 1


async def test_a_cancel_ends_the_child_of_a_grandchilds_shell_on_another_node(home, tmp_path):
    def model(body):
        if "the operator" in system(body):
            return call("shell_bash", command="sleep 100 & echo $! > pid; wait")
        if asked(body) == "go":
            return "waiting" if turns(body) else call("spawn_agent_task", goal="delegate")
        return call("subagent_operator", goal="sleep")

    async with open_lab(home, tmp_path, nodes=2) as lab:
        lab.model(model)
        task = await lab.start(approval="yolo")
        pid = await pid_in(tmp_path / "pid")
        await task.cancel()
        assert not alive(pid)
        tree = [each for each in below(await task.show()) if each["kind"] != "model"]
    ended = {each["target"]: each["status"] for each in tree[1:]}
    cancelled = dict.fromkeys(["self", "operator", "shell_bash"], "cancelled")
    assert ended == cancelled | {"spawn_agent_task": "done"}
    assert {each["node"] for each in tree} >= {"worker-1", "worker-2", "tools"}


async def test_compacting_is_not_a_message_to_the_hooks(home, tmp_path):
    log = tmp_path / "log"
    source = IMPORTS + "".join(
        f"@hook({name!r})\ndef {name}(e):\n    print(e.event, file=open({str(log)!r}, 'a'))\n"
        for name in ("session_start", "prompt_submit", "answer", "session_end", "pre_compact")
    )
    plugin(tmp_path / "market", "watch", {f"{CLIO}/hooks/watch.py": source})
    async with open_lab(home, tmp_path, marketplaces=[tmp_path / "market"]) as lab:
        conversation = await lab.runtime.open_conversation(add=["watch"], **lab.options)
        await conversation.send("hello")
        await trio.Path(log).unlink()
        assert (await conversation.compact()).answer
    assert log.read_text() == "pre_compact\n"
