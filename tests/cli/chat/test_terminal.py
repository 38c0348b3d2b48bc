"""`callboard chat` at a pseudo-terminal."""

import json
import os
import re
import signal
import subprocess

import pytest
import trio

from tests.cli.chat.support import READY, call, piped
from tests.cli.support import COMMAND, HOSTILE, NEVER
from tests.models.endpoint import DONE, HANG, Response, delta, in_order, serve
from tests.support import alive


async def test_a_reply_streams_and_ctrl_c_keeps_the_conversation(chat, monkeypatch):
    go_on = trio.Event()

    async def pieces():
        yield delta(content="# Plan\n\nA **bold** start, ")
        await go_on.wait()
        yield delta("stop", content="and an end.")
        yield DONE

    endless = Response([delta(content="For ever"), HANG])
    async with serve(in_order(Response(pieces()), endless, "Still here.")) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        terminal, wait = chat("--model=openai:m"), trio.to_thread.run_sync
        await wait(terminal.send, "one\\\rtwo\x1b\r\x1b[200~three\rfour\x1b[201~\r")
        await wait(terminal.until, "\x1b[1mbold\x1b[0m start,")
        go_on.set()
        await wait(terminal.until, "and an end.")
        await wait(terminal.send, "go on\r")
        await wait(terminal.until, "For ever")
        terminal.type("\x03")
        await wait(terminal.until, "Stopped.")
        await endpoint.hung_up.wait()
        await wait(terminal.send, "half a thought\x03")
        await wait(terminal.send, "and now?\r")
        await wait(terminal.until, "Still here.")
        assert await wait(terminal.leave) == 0
    said = [message["content"] for message in endpoint.requests[-1].body["messages"][1:]]
    assert said[:2] == ["one\ntwo\nthree\nfour", "# Plan\n\nA **bold** start, and an end."]
    assert "\n".join(said[2:]).split() == ["go", "on", "and", "now?"]
    assert "**" not in terminal.text and terminal.echoes


def test_approvals_show_what_they_allow_and_background_tasks_ask_too(chat, model, workspace):
    (workspace / "a.txt").write_text("old\n")
    write = [call("fs_write_file", filepath="a.txt", content="{{user}}\n"), "Then: {{results}}"]
    hold = "echo $$ > pid; echo started; exec sleep 1000"
    terminal = chat(
        model(
            write=write,
            errand=[call("shell_bash", command=hold)],
            delegate=[call("spawn_agent_task", goal="an errand"), "It is under way."],
        )
    )
    terminal.send("write first\ryes\r")  # The yes is typed before there is anything to allow.
    terminal.until("-old")
    terminal.until("+write first")
    terminal.send("perhaps\r")
    terminal.until("answer with yes or no")
    terminal.send("n\r")
    terminal.until("did not allow")
    assert (workspace / "a.txt").read_text() == "old\n"

    terminal.send("write second\r")
    terminal.until("+write second")
    terminal.send("a\r")
    terminal.until("Then:")
    terminal.send("write third\r")
    terminal.until("Then:")
    assert (workspace / "a.txt").read_text() == "write third\n"

    terminal.send("delegate\r")
    terminal.until("(an errand)")
    terminal.until(hold)
    terminal.send("y\r")
    while not ((workspace / "pid").exists() and (pid := (workspace / "pid").read_text())):
        terminal.until("Ctrl-C stops")
    terminal.until(" an errand")
    terminal.until("exec sleep 1000")
    terminal.type("\x03")
    terminal.until("Ctrl-C again")
    assert alive(int(pid))
    terminal.type("\x03")
    terminal.until("Stopped.")
    assert not alive(int(pid))

    terminal.send("an errand\r")
    terminal.until("Allow shell_bash?")
    terminal.send("\x03")
    terminal.until("Stopped.")
    assert terminal.leave() == 0


def test_ctrl_c_ends_the_foreground_and_lets_background_tasks_finish(chat, model, workspace):
    late = "touch began; until [ -e go ]; do sleep 0.05; done; touch finished"
    hold = call("shell_bash", command="echo $$ > pid.new; mv pid.new pid; exec sleep 1000")
    rules = model(
        errand=[call("shell_bash", command=late), "The errand is run."],
        delegate=[
            call("spawn_agent_task", goal="an errand"),
            {"calls": [hold, call("wait_tasks")]},
        ],
    )
    terminal = chat(rules, "--approval=auto")
    terminal.send("delegate\r")
    while not ((workspace / "pid").exists() and (workspace / "began").exists()):
        terminal.until("Ctrl-C stops")
    terminal.type("\x03")
    terminal.until("Ctrl-C again")
    while alive(int((workspace / "pid").read_text())):
        terminal.until("Ctrl-C stops")
    (workspace / "go").touch()
    terminal.until("The errand is run.")
    terminal.until("Stopped.")
    assert (workspace / "finished").exists()
    terminal.send("hello\r")
    terminal.until("Heard:")
    assert terminal.leave() == 0


def test_nothing_from_a_model_or_a_tool_steers_the_terminal(chat, model, kit):
    replies = [
        {"text": HOSTILE, **call("shout", text=HOSTILE)},
        call("ask_user", question=HOSTILE, options=[HOSTILE, "b"]),
        f"`{HOSTILE}` &#x202e; [link](http://a.example) The end.",
    ]
    terminal = chat(model(hostile=replies), *kit)
    terminal.send("hostile\r")
    terminal.send("b\r")
    terminal.until("The end.")
    terminal.send("/gre")
    terminal.until("Greet $1 warmly.")
    terminal.type("et Ada\r")
    terminal.until("Heard: Greet Ada warmly.")
    assert terminal.leave() == 0
    assert "printed \\x1b]0;title" in terminal.text and "[bold]text" in terminal.text
    for raw in ("\x1b]", "\x07", "\x1b[31;5m", "\x9b", "\u202e"):
        assert raw not in terminal.screen


def test_a_conversation_outlives_a_kill_and_a_hangup(chat, model, workspace):
    asking = [call("shell_bash", command="echo ran >> log"), "It has run."]
    first = chat(model(run=asking))
    first.send("hello there\r")
    first.until("Heard: hello there")
    first.send("run it\r")
    first.until("Allow shell_bash?")
    os.kill(first.popen.pid, signal.SIGKILL)
    first.popen.wait()
    id = re.search(r"conversation (\S+)", first.text)[1]

    second = chat("--resume", id)
    second.until("Heard: hello there")
    second.until("Allow shell_bash?")
    second.until(READY)
    second.hang_up()

    third = chat("--resume=last")
    third.until("Allow shell_bash?")
    third.until(READY)
    [question] = piped("", "--resume", id, "--json").json["questions"]
    subprocess.run([*COMMAND, "tasks", "answer", question["task"], "yes"], check=True)
    third.until("It has run.")
    third.send("\x1b[A\x1b[A\r")
    third.until("Heard: hello there")
    assert third.leave() == 0
    assert (workspace / "log").read_text() == "ran\n"
    assert f"chat --resume {id}" in third.text


def test_a_signal_leaves_the_terminal_as_it_was_and_the_turn_resumable(chat, model):
    terminal = chat(model(wait=[NEVER]))
    terminal.send("wait\r")
    terminal.until("Ctrl-C stops")
    terminal.popen.terminate()
    assert terminal.end() == 130 and terminal.echoes
    listed = subprocess.check_output([*COMMAND, "tasks", "list", "--json"])
    assert [task["status"] for task in json.loads(listed)["tasks"]] == ["pending"]


@pytest.mark.real
@pytest.mark.timeout(900)
def test_the_embedded_model_answers_and_remembers(chat, kit, tmp_path):
    """The agent is bare: a model this small would call any tool that it was offered."""
    (agents := tmp_path / "shelf" / "agents").mkdir()
    (agents / "plain.py").write_text(
        'from callboard.sdk import Agent\nclass Plain(Agent):\n    id, bare = "plain", True\n'
    )
    settings = "--setting=max_tokens=30", "--setting=temperature=0"
    terminal = chat("--model=local", kit[0], "--agent=shelf/plain", *settings)
    terminal.send("What is the capital of France?\r")
    terminal.until("Paris")
    terminal.send("And of Italy?\r")
    terminal.until("Rome")
    terminal.send("/stats\r")
    terminal.until("of 8,192")
    assert terminal.leave() == 0
