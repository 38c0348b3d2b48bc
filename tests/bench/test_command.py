"""`callboard bench`, on each kind of target."""

import json
import os
import signal
from itertools import islice
from pathlib import Path

import pytest

import callboard
from callboard.bench.schedule import picks
from tests.bench.known_server import MARKUP
from tests.bench.support import KNOWN, NO_ERRORS, logged
from tests.cli.support import Terminal
from tests.mcp.support import sdk_server

BRIEFLY = ("--rate", "100", "--duration", "0.1")


def test_json_comparison_and_exit_status(cli):
    run = ("bench", "--mcp", KNOWN, "--tool", "fixed", *BRIEFLY)
    first = cli(*run, "--max-errors", "0", "--json")
    [level] = first.json["levels"]
    assert (first.status, level["rate"], level["ok"], level["errors"]) == (0, 100, 10, NO_ERRORS)
    assert "concurrency" not in level
    assert level["p99_ms"] >= level["p50_ms"] >= 20
    assert first.json["baseline"]["per_s"] > 0
    Path("earlier.json").write_text(first.out, encoding="utf-16")  # As PowerShell's `>` does.
    second = cli(*run, "--compare", "earlier.json", "--max-p99", "19")
    assert second.status == 1
    assert "Against the earlier run" in second.out
    assert "over the --max-p99 of 19 ms" in second.out


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (("--mcp", KNOWN, "--tool", "fixd"), "arguments_invalid", "Did you mean 'fixed'"),
        (("--mcp", KNOWN, "--tool", "fixed", "--args", '{"n": ""}'), "arguments_invalid", "n: "),
        (("--mcp", "./no-such-server", "--tool", "t"), "server_failed", "cannot run"),
    ],
)
def test_a_run_that_could_not_succeed_is_refused_before_any_call(cli, words, code, cause):
    ended = cli("bench", *words, "--json")
    [error] = ended.json["errors"]
    assert (ended.status, error["code"]) == (2, code)
    assert cause in error["message"]
    assert not Path("calls.jsonl").exists()


def test_a_servers_text_stays_text(cli):
    lines = (json.dumps({"tool": tool}) for tool in (MARKUP, "quick"))
    Path("mix.jsonl").write_text("\n".join(lines))
    ended = cli("bench", "--mcp", KNOWN, "--mix", "mix.jsonl", *BRIEFLY, "--report", "r.html")
    assert ended.out.count(r"\x1b[31m[bold]") == 2
    assert "\x1b" not in ended.out
    page = Path("r.html").read_text()
    assert "<img" not in page
    assert "&lt;img src=x" in page


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
def test_over_http_with_a_token_that_is_never_shown(cli, tmp_path, monkeypatch, transport):
    monkeypatch.setenv("LAB_BEARER", "hunter2")
    Path("mix.jsonl").write_text('{"tool": "peak", "args": {"values": [1]}}\n{"tool": "fail"}')
    with sdk_server(transport, tmp_path, DEMAND="hunter2") as server:
        target = ("--url", server.spec().url, "--bearer-env", "LAB_BEARER")
        ended = cli(
            "bench", *target, "--mix", "mix.jsonl", *BRIEFLY, "--report", "r.html", "--json"
        )
    [level] = ended.json["levels"]
    assert (level["ok"], level["errors"]) == (5, NO_ERRORS | {"tool": 5})
    assert "no such sample $LAB_BEARER" in ended.out
    assert "hunter2" not in ended.out + ended.err + Path("r.html").read_text()


def test_an_agents_tools_are_called_through_its_hooks(cli):
    assert cli("plugin", "new", "mine").status == 0
    server = {"type": "stdio", "command": "sh", "args": ["-c", f"cd '{Path.cwd()}'; exec {KNOWN}"]}
    schema = "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json"
    servers = {"$schema": schema, "mcpServers": {"known": server}}
    Path("mine/plugins/words/mcp.json").write_text(json.dumps(servers))
    mix = [{"tool": "count_words", "args": {"text": text}} for text in ("a b", " ")]
    mix.append({"tool": "known_broken"})
    result = callboard.run_bench(marketplaces=["mine"], mix=mix, rate=120, duration=0.1)
    [level] = result.levels
    good, refused, broken = map(list(islice(picks([1, 1, 1]), 12)).count, range(3))
    assert (level.ok, level.errors) == (good, NO_ERRORS | {"tool": refused, "protocol": broken})
    assert len(logged()) == broken
    assert "nothing to count" in level.first_errors["tool"]
    assert result.target == "agent mine/assistant"
    wrong = cli("bench", "--from", "mine", "--tool", "count_word", "--json")
    assert (wrong.status, wrong.json["errors"][0]["code"]) == (2, "tool_unknown")


def test_a_function_of_the_callers():
    seen = []

    def note(n: int) -> None:
        seen.append(n)

    first = callboard.run_bench(tool=note, args={"n": 7}, concurrency=[1, 2], duration=0.1)
    assert seen == [7] * sum(row["ok"] for row in first.rows)
    assert [(row["concurrency"], row["tool"]) for row in first.tool_rows] == [
        (1, "note"),
        (2, "note"),
    ]
    with pytest.raises(callboard.BenchError, match="valid integer"):
        callboard.run_bench(tool=note, args={"n": "seven"}, compare=first)


def test_a_level_whose_node_dies_is_not_replayed(cli):
    seen = []

    def kill_the_generator() -> None:
        seen.append("called")
        [worker] = (n for n in cli("ps", "--json").json["nodes"] if n["name"].startswith("worker"))
        os.kill(worker["pid"], signal.SIGKILL)

    with pytest.raises(callboard.CallboardError, match="its times would be wrong"):
        callboard.run_bench(tool=kill_the_generator, duration=60)
    assert seen == ["called"]


def test_the_live_table_and_ctrl_c_which_keeps_the_finished_levels(start):
    levels = ("--rate", "1,0.5,2,3,4,5,6,7,8,9,10,11,12", "--duration", "1.1")
    words = ("bench", "--mcp", KNOWN, "--tool", "fixed", *levels, "--report", "r.html")
    terminal = start(*words, kind=Terminal)
    terminal.until("rate 2/s")
    terminal.popen.send_signal(signal.SIGINT)
    assert terminal.end() == 130
    assert "of 13 levels were run: it was interrupted" in terminal.screen
    assert "rate 0.5/s" in Path("r.html").read_text()
