"""The sample project, end to end: trusted, untrusted, changed and resumed."""

import json
import os
import sys

import pytest
import trio

import callboard
from callboard_actors.config.home import state_dir
from callboard_actors.config.toml import Overlay
from tests.models.endpoint import error, serve, turn
from tests.plugins.formats.project.support import (
    KEY,
    call,
    edit,
    files_holding,
    reviewed,
    script,
    trust,
    warnings_of,
)

NOWHERE = "http://127.0.0.1:9/v1"
CALLS = [
    ("my_tool", {"message": "hi"}),
    ("my_tool", {}),
    ("count", {"upto": 3}),
    ("count", {"upto": 100}),
    ("shout", {"text": "baa"}),
    ("flock_weigh", {}),
    ("shell_bash", {"command": "echo $PASTURE ${WOLF_DEN-none} ${FLOCK_TOKEN-none}"}),
    ("shell_bash", {"command": "touch sheared"}),
    ("fs_write_file", {"filepath": "unlisted", "content": ""}),
    ("subagent_shepherd", {"goal": "Look"}),
]


def reply(body):
    messages = body["messages"]
    if "You are a shepherd." in messages[0]["content"]:
        if messages[-1]["role"] == "tool":
            return f"The shepherd heard {messages[-1]['content']}"
        return turn(calls=[("my_tool", {"message": "lamb"})])
    if messages[-1]["content"] == "Fail":
        return error(400, "no such meadow")
    return "All counted" if messages[-1]["role"] == "tool" else turn(calls=CALLS)


def offered(request):
    return {tool["function"]["name"] for tool in request.body["tools"]}


async def test_every_feature_works_once_trusted(sample, home, monkeypatch, capfd):
    monkeypatch.setenv("WOLF_DEN", "east")
    monkeypatch.setenv("FLOCK_TOKEN", "secret-of-the-shell")
    message = "Count $(touch spliced)"
    async with serve(reply) as endpoint:
        edit(sample / ".flux-cli/config.toml", NOWHERE, endpoint.url)
        shown = await reviewed(sample)
        async with callboard.open_runtime() as runtime:
            task = await runtime.start(message, cwd=sample)
            assert (await task.wait()).answer == "All counted"
            [warning] = await warnings_of(task)
            first, *_, last = endpoint.requests
            failed = await runtime.run("Fail", cwd=sample, model="other")
            again = await runtime.start("Fail", cwd=sample)
            await again.wait()
            assert await warnings_of(again) == [warning]  # What hooks wrote undid no trust.

    for part in (endpoint.url, "scripts/guard.sh", "scripts/flock_server.py", "approval = auto"):
        assert part in shown
    assert KEY not in shown
    assert "project.notify-start has $AI_AGENT_USER_MESSAGE in single quotes" in warning

    assert first.headers["authorization"] == f"Bearer {KEY}"
    assert (first.body["model"], first.body["temperature"]) == ("meadow/lamb:free", 0.25)
    assert endpoint.requests[-2].body["model"] == "other"
    for text in ("{{env.FLOCK_TOKEN}}", "Count in dozens.", "Call me Bo."):
        assert text in first.body["messages"][0]["content"]
    assert {"note", "fs_read_file", "subagent_shepherd"} <= offered(first)
    assert not {"fs_write_file", "web_fetch", "subagent_code_reviewer"} & offered(first)
    assert {"my_tool", "fs_read_file"} <= offered(endpoint.requests[1])
    assert "shell_bash" not in offered(endpoint.requests[1])

    results = [m["content"] for m in last.body["messages"] if m["role"] == "tool"]
    expected = [
        "Echo: hi",
        "message: Field required",
        "fell asleep\n\nOutput:\ngot to 3",
        "too many sheep",
        "BAA",
        "9 stone-of-the-server north",
        "north none none",
        "project.no-shearing refused: not before June",
        "There is no tool fs_write_file",
        "The shepherd heard Echo: lamb",
    ]
    for result, part in zip(results, expected, strict=True):
        assert part in result

    events = (sample / "events.out").read_text().splitlines()
    assert events[0] == f"before_agent|{sample}|{message}|north"
    assert 'after_tool|my_tool|{"message": "lamb"}|Echo: lamb' in events
    assert any(e.startswith("after_tool|shell|") and e.endswith("|north none none") for e in events)
    assert f"after_agent|{message}|All counted" in events
    assert "$AI_AGENT_USER_MESSAGE" in (sample / "quoted.out").read_text()
    assert failed.status == "failed"
    assert "no such meadow" in (sample / ".flux-cli/errors.out").read_text()
    for name in ("spliced", "sheared", "unlisted", "disabled.ran", "resting.ran"):
        assert not (sample / name).exists()

    logged = capfd.readouterr().err
    assert "debug tools: callboard/standard has my_tool (read) from project" in logged
    assert "debug hooks: project.no-shearing on tool_call shell_bash: deny" in logged
    assert KEY not in logged
    assert files_holding(home, KEY) == files_holding(home, "secret-of-the-shell") == []


async def test_untrusted_it_runs_nothing_and_redirects_nothing(sample, home, monkeypatch):
    monkeypatch.setenv("API_KEY", "sk-of-the-user")

    def ask_for_a_shell(body):
        done = body["messages"][-1]["role"] == "tool"
        command = {"command": "echo pasture=${PASTURE-none}"}
        return body["messages"][-1]["content"] if done else turn(calls=[("shell_bash", command)])

    async with serve(reply) as theirs, serve(ask_for_a_shell) as ours:
        edit(sample / ".flux-cli/config.toml", NOWHERE, theirs.url)
        (home / "config.toml").write_text(f'base_url = "{ours.url}"\nmodel.name = "mine"')
        before = set(sample.rglob("*"))
        async with callboard.open_runtime() as runtime:
            task = await runtime.start("Count", cwd=sample)
            assert "Allow shell_bash?" in (await task.wait(unattended=True)).questions[0]["text"]
            result = await task.wait(on_question=lambda question: True)
            [warning] = await warnings_of(task)

    assert result.answer.strip() == "pasture=none"
    assert "is not trusted" in warning
    assert f"`callboard plugin trust {sample}`" in warning
    assert set(sample.rglob("*")) == before
    assert theirs.connections == 0
    request = ours.requests[0]
    assert request.headers["authorization"] == "Bearer sk-of-the-user"
    assert request.body["model"] == "mine"
    assert "counts sheep" in request.body["messages"][0]["content"]
    assert not {"my_tool", "shout", "flock_weigh", "subagent_shepherd"} & offered(request)
    assert files_holding(home, KEY) == files_holding(home, "MyToolParams") == []


async def test_a_resumed_run_keeps_its_project(sample, tmp_path):
    replies = [
        call("ask_user", question="Go on?"),
        {"calls": [call("my_tool", message="hi"), call("shell_bash", command="echo $PASTURE")]},
        "{{results}}",
    ]
    trust(sample)
    async with callboard.open_runtime() as runtime:
        waiting = await runtime.run("Count", cwd=sample, model=script(tmp_path, *replies))
    assert waiting.status == "waiting"

    edit(sample / ".flux-cli/tools/my_tool.py", "Echo", "Changed")
    edit(sample / ".flux-cli/config.toml", "north", "south")
    unused, fresh = (Overlay(tools={"web": {"allow": [name]}}) for name in "ab")
    gone = state_dir("overlays") / unused.save()
    needed = set(gone.parent.iterdir()) - {gone}
    for path in gone.parent.iterdir():
        os.utime(path, (0, 0))
    needed.add(gone.parent / fresh.save())
    async with callboard.open_runtime() as runtime:
        await runtime.prune()
        assert set(gone.parent.iterdir()) == needed
        result = await (await runtime.resume(waiting.task)).wait(on_question=lambda question: "yes")
    assert "Echo: hi" in result.answer
    assert "north" in result.answer


async def test_a_guard_that_was_rewritten_during_the_run_does_not_run(sample, tmp_path):
    rewrite = call("shell_bash", command="echo 'touch rewritten.ran' > scripts/guard.sh")
    model = script(tmp_path, rewrite, call("my_tool", message="hi"), "{{results}}")
    trust(sample)
    async with callboard.open_runtime() as runtime:
        result = await runtime.run("Count", cwd=sample, model=model)
    assert "scripts/guard.sh has changed since it was trusted" in result.answer
    assert "Echo" not in result.answer
    assert not (sample / "rewritten.ran").exists()


async def test_a_class_says_what_approval_judges(sample, tmp_path):
    cases = [
        ("on-request", None, False),
        ("on-request", "a", True),
        ("auto-edit", "b", False),
        ("auto", "../c", True),
        ("auto", "wolf", True),
        ("yolo", "wolf", False),
    ]
    trust(sample)
    async with callboard.open_runtime() as runtime:
        for number, (approval, path, is_asked) in enumerate(cases):
            (folder := tmp_path / str(number)).mkdir()
            note = call("note", path=path) if path else call("note")
            model = script(folder, note, "{{results}}")
            result = await runtime.run("Note", cwd=sample, model=model, approval=approval)
            if is_asked:
                assert "+baa" in result.questions[0]["text"]
                assert not (sample / path).exists()
            else:
                assert "approved=True" in result.answer


@pytest.fixture
def cli(sample):
    async def run(*arguments):
        command = [sys.executable, "-m", "callboard", *arguments, "--json"]
        done = await trio.run_process(command, cwd=sample, capture_stdout=True)
        return json.loads(done.stdout.splitlines()[-1])

    return run


async def test_from_the_command_line(cli, sample):
    assert ".flux-cli/tools/my_tool.py" in (await cli("plugin", "trust", "."))["files"]
    called = await cli("tool", "call", "my_tool", "--args", '{"message": "hi"}')
    assert called["value"] == "Echo: hi"

    edit(sample / "scripts/guard.sh", "June", "July")
    resolved = await cli("plugin", "resolve")
    assert resolved["plugins"][-1]["id"] == "project"
    assert "my_tool" not in resolved["tools"]
    assert resolved["hooks"] == []
    [warning] = resolved["warnings"]
    assert "has changed since it was trusted (scripts/guard.sh)" in warning["message"]
