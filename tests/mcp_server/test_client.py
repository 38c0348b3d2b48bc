import json
import signal
import subprocess
import sys
from functools import partial

import pytest
import trio
from mcp import MCPError

import callboard
from callboard.testing import call, script
from tests.mcp_server.support import ARGUMENTS, FakeUser, connect
from tests.support import all_dead, eventually

ERAS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
CLERK = "agent_office_clerk"


@pytest.fixture
def client(home, tmp_path):
    model = script(tmp_path / "model.json", call("stamp", text="paid"), "It says {{results}}")
    return partial(connect, home, tmp_path, f"--model={model}")


def text(result):
    return result.content[0].text


async def lingering(workspace):
    await eventually((workspace / "pid").exists, 60)
    return int((workspace / "pid").read_text())


@pytest.mark.parametrize("mode", ERAS)
async def test_a_client_with_forms(client, tmp_path, mode):
    person, progress, stamps = FakeUser(), [], tmp_path / "stamps"

    async def on_progress(number, total, message):
        progress.append((number, message))

    async def ask(tool, arguments, *answers, **options):
        person.answers[:] = answers
        result = await mcp.call_tool(tool, arguments, **options)
        assert not person.answers
        return result

    async with client(mode=mode, elicitation_callback=person) as mcp:
        assert mcp.protocol_version == ERAS[mode]

        refused = await ask(CLERK, {"task": "Stamp it"}, ...)
        assert "did not allow" in text(refused) and not stamps.exists()
        assert "stamp" in person.forms[0].message

        done = await ask(CLERK, {"task": "Stamp it"}, "yes", progress_callback=on_progress)
        assert "stamped" in text(done) and not done.is_error
        assert done.structured_content["usage"]["calls"] == 2
        assert stamps.read_text() == "paid\n"
        await eventually(lambda: "tool stamp text=paid" in dict(progress).values())
        assert min(progress) == (1, f"task {done.structured_content['task']}")
        assert len(dict(progress)) == len(progress)

        dismissed = await ask("flow_survey", {"options": {"count": 2}}, 3, None)
        assert dismissed.structured_content["status"] == "waiting"
        again = {"task": dismissed.structured_content["task"]}
        assert "does not fit" in text(await ask("task_resume", again, "many"))
        assert text(await ask("task_resume", again, 4)) == "7"

        async with trio.open_nursery() as nursery:
            nursery.start_soon(partial(ask, "flow_wait", {}, progress_callback=on_progress))
            progress.clear()
            pid = await lingering(tmp_path)
            await eventually(lambda: 1 in dict(progress))
            nursery.cancel_scope.cancel()
        await all_dead(pid)
        cancelled = await ask("task_resume", {"task": dict(progress)[1].removeprefix("task ")})
        assert cancelled.is_error and cancelled.structured_content["status"] == "cancelled"


async def test_more_questions_than_a_client_repeats_a_call_for(client):
    person = FakeUser()
    person.answers = [1] * 12
    async with client(elicitation_callback=person) as mcp:
        first = await mcp.call_tool("flow_survey", {"options": {"count": 12}})
        assert "task_resume" in text(first) and not first.is_error
        last = await mcp.call_tool("task_resume", {"task": first.structured_content["task"]})
    assert text(last) == "12"


@pytest.mark.parametrize("mode", ERAS)
async def test_a_client_without_forms(client, tmp_path, mode):
    async def waiting(tool, arguments):
        result = await mcp.call_tool(tool, arguments)
        [question] = result.structured_content["questions"]
        assert question["task"] in text(result) and not result.is_error
        return result.structured_content["task"], question["task"]

    async with client(mode=mode) as mcp:
        task, question = await waiting("flow_survey", {})
        wrong = await mcp.call_tool("task_answer", {"question": question, "answer": "many"})
        assert wrong.is_error and "does not fit" in text(wrong)
        right = await mcp.call_tool("task_answer", {"question": question, "answer": "5"})
        assert (text(right), right.structured_content["task"]) == ("5", task)

        task, approval = await waiting(CLERK, {"task": "Stamp it"})
        for id, words in ((approval, "Only the user"), (task, "not an open question")):
            own = await mcp.call_tool("task_answer", {"question": id, "answer": "yes"})
            assert own.is_error and words in text(own)

        steps = [{"id": "a", "target": "stamp", "input": {"text": "unasked"}}]
        workflow, _ = await waiting("flow_workflow", {"input": {"workflow": {"steps": steps}}})
        ended = await mcp.call_tool("task_cancel", {"task": workflow})
        assert ended.structured_content["status"] == "cancelled" and not ended.is_error
        assert not (tmp_path / "stamps").exists()

        async with callboard.open_runtime(0) as shell:
            await shell.task(approval).answer("yes")
        assert "stamped" in text(await mcp.call_tool("task_resume", {"task": task}))


async def test_what_is_offered_and_what_is_refused(client):
    async with client() as mcp:
        tools = {tool.name: tool for tool in (await mcp.list_tools()).tools}
        assert {CLERK, "agent_callboard_standard", "flow_debate", "flow_repeat"} <= tools.keys()
        assert "flow_react" not in tools and tools[CLERK].description == "Stamps things."
        twice = {"input": "ab", "options": {"style": {"times": 2}}}
        assert text(await mcp.call_tool("flow_repeat", twice)) == "abab"
        for tool, arguments, words in (
            (CLERK, {}, "'task' is a required"),
            (CLERK, {"task": " "}, "$.task"),
            (CLERK, {"task": "Go", "approval": "yolo"}, "'approval' was unexpected"),
            ("flow_repeat", {"options": {"style": {"times": "x"}}}, "options.style.times"),
            ("flow_workflow", {"input": {"steps": []}}, "at least one step"),
            ("task_resume", {"task": "nothing"}, "callboard tasks list"),
            ("task_cancel", {"task": ""}, "callboard tasks list"),
        ):
            result = await mcp.call_tool(tool, arguments)
            assert result.is_error and words in text(result), text(result)
        with pytest.raises(MCPError, match="no tool"):
            await mcp.call_tool("agent_nobody")


async def test_work_outlives_a_client_that_leaves_and_a_signal(client, tmp_path):
    """By hand, as the official client cancels its calls before it leaves."""

    async def interrupt(tool, arguments, ending):
        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": ERAS["legacy"], "capabilities": {}, "clientInfo": client}
        request = {"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}}
        messages = [
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": request},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(
            [sys.executable, *ARGUMENTS], cwd=tmp_path, text=True, **pipes
        ) as server:
            for message in messages:
                print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            pid = await lingering(tmp_path)
            ending(server)
            lines = [json.loads(line) for line in server.stdout]
            status = server.wait()
        await all_dead(pid)
        (tmp_path / "pid").unlink()
        return status, lines[1]["params"]["message"].removeprefix("task ")

    status, task = await interrupt("flow_wait", {}, lambda server: server.stdin.close())
    assert status == 0
    again = {"task": task}
    ended = await interrupt("task_resume", again, lambda server: server.send_signal(signal.SIGTERM))
    assert ended == (130, task)

    (tmp_path / "open").touch()
    async with client("--agent=clerk") as mcp:
        names = {tool.name for tool in (await mcp.list_tools()).tools}
        assert CLERK in names and not names & {"agent_callboard_standard", "flow_repeat"}
        assert text(await mcp.call_tool("task_resume", again)) == "opened"
    assert (tmp_path / "stamps").read_text() == "before\n"


def test_a_wrong_option_is_refused_before_serving(tmp_path):
    ended = subprocess.run(
        [sys.executable, *ARGUMENTS, "--approval=sure"], input="", capture_output=True, text=True
    )
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "approval" in ended.stderr and "Traceback" not in ended.stderr
