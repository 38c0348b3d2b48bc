"""`callboard chat` on pipes: plain text, JSON, and the slash commands."""

import re
import subprocess

import pytest

from callboard.cli.chat.commands import COMMANDS
from tests.cli.chat.support import call, piped, rules
from tests.cli.support import COMMAND, HOSTILE
from tests.manual import blocks, read


def test_a_saved_file_of_messages_gives_plain_answers(model, tmp_path):
    lines = f"\ufeffone\r\n\r\ntwo\\\r\nlines\r\n/etc/hosts {HOSTILE}\r\nfail\r\nlast"
    (saved := tmp_path / "messages.txt").write_bytes(lines.encode())
    with saved.open() as file:
        words = [*COMMAND, "chat", model(fail=[{"error": "No luck."}])]
        ended = subprocess.run(words, stdin=file, capture_output=True, text=True)
    answers = ended.stdout.splitlines()
    assert answers[:3] == ["Heard: one", "Heard: two", "lines"] and answers[4:] == ["Heard: last"]
    assert answers[3].startswith("Heard: /etc/hosts \\x1b]0;")
    assert "\x1b" not in ended.stdout + ended.stderr
    assert ended.returncode == 1 and "No luck." in ended.stderr


def test_every_command(model, kit, tmp_path):
    other = rules(tmp_path / "other.json", who=["The other, with {{tools}}."])
    lines = f"""/help
/greet Ada
/kit:stats
/stats
/tasks
/prompt
/mcp
/plugins remove web
/plugins add nothing
/tools
/model {other.removeprefix("--model=")}
/model nonsense
/approval never
/approval sometimes
/compact
/halp
/clear
who
/sessions
/resume
/exit
never read"""
    ended = piped(lines, model(), "--approval=yolo", "--json", *kit)
    said = {line["command"]: line for line in ended.lines if line["type"] == "command"}
    answers = [line["answer"] for line in ended.lines if line["type"] == "result"]
    errors = [line["errors"][0]["message"] for line in ended.lines if line["type"] == "error"]
    first, second, again = [line for line in ended.lines if line["type"] == "conversation"]

    assert said.keys() == COMMANDS.keys() - {"exit", "quit"}
    assert {"greet", "kit:stats", "stats"} < said["help"]["commands"].keys()
    assert answers[:2] == ["Heard: Greet Ada warmly.", "Heard: Count things."]
    assert (said["stats"]["messages"], said["stats"]["usage"]["input_tokens"]) == (2, 200)
    assert [task["status"] for task in said["tasks"]["tasks"]] == ["done", "done"]
    assert said["prompt"]["prompt"] and said["mcp"]["servers"] == []
    assert [removal["id"] for removal in said["plugins"]["removed"]] == ["web"]
    tools = {tool["name"] for tool in said["tools"]["tools"]}
    assert "shout" in tools and "web_fetch" not in tools
    assert said["compact"]["summary"] == "What went before."
    [_, _, kept] = answers
    assert kept.startswith("The other") and "shout" in kept and "web_fetch" not in kept
    assert [each["id"] for each in said["sessions"]["sessions"]] == [first["id"], second["id"]]
    assert again == first | {"approval": "never", "model": said["model"]["model"]}
    for error, words in zip(errors, ("nothing", "nonsense", "on-request", "/help?"), strict=True):
        assert words in error
    assert ended.status == 2

    ended = piped("/approval\n/model\n/tasks\n", "--resume", first["id"], "--approval=auto")
    assert "The policy is auto." in ended.out and "other.json" in ended.out
    assert "done  Greet Ada warmly." in ended.out and ended.status == 0


def test_the_next_line_answers_a_question_and_with_none_it_waits(model, workspace):
    option = model(run=[call("shell_bash", command="echo ran >> log"), "It has run."])
    ended = piped("run\nyes\nrun\nan unrelated message\nyes\n", option)
    assert (ended.status, ended.out) == (3, "It has run.\n")
    assert (workspace / "log").read_text() == "ran\n"

    id = re.search(r"--resume (\S+)", ended.err)[1]
    ended = piped("yes\nthanks\n", "--resume", id)
    assert (ended.status, ended.out) == (0, "It has run.\nHeard: thanks\n")
    assert (workspace / "log").read_text() == "ran\nran\n"


@pytest.mark.parametrize(
    ("given", "word", "reason"),
    [("", "--resume=nowhere", "no conversation nowhere"), ("hi".encode("utf-16"), "", "UTF-8")],
)
def test_a_mistake_is_explained(model, given, word, reason):
    ended = piped(given, word or model())
    assert ended.status == 2 and reason in ended.err and "Traceback" not in ended.err


def test_the_manual(workspace):
    page = "docs/chat.md"
    assert set(re.findall(r"`/([a-z]+)[ `]", read(page))) >= COMMANDS.keys()
    [script], [printed] = blocks(page, "sh"), blocks(page, "text")
    script = script.replace("callboard chat", " ".join([*COMMAND, "chat"]))
    assert subprocess.check_output(["sh", "-c", script], text=True) == printed


def test_a_command_expands_once_and_an_answers_checks_are_shown(model, kit, tmp_path):
    folder = tmp_path / "shelf/plugins/kit/ai.iowarp.clio"
    (folder / "commands/quote.md").write_text("/greet $1")
    (folder / "hooks").mkdir()
    (folder / "hooks/judge.py").write_text(
        "from callboard.sdk import hook\n@hook('answer')\ndef judge(event):\n"
        "    return {'note': 'Unsourced.', 'check': {'passed': False, 'text': 'No units.'}}"
    )
    ended = piped("/quote Ada\n", model(), *kit)
    assert ended.out == "Heard: /greet Ada\n"
    assert "Check failed: No units.\nNote: Unsourced.\n" in ended.err
