"""Options and files, as people write them."""

from pathlib import Path

import pytest

from callboard import BenchError
from callboard.bench.mix import MAX_ENTRIES, MixEntry, read_mix
from callboard.bench.plan import plan_of
from callboard.bench.targets import command_server, label, url_server

GOOD = {"mcp": "server", "tool": "t"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tool": "t"}, "exactly one target"),
        (GOOD | {"agent": "a/b"}, "exactly one target"),
        ({"mcp": "server"}, "needs calls to make"),
        (GOOD | {"mcp": "'server"}, "No closing quotation"),
        ({"url": "localhost:1", "tool": "t"}, "http://"),
        (GOOD | {"rate": 1, "concurrency": 1}, "not both"),
        (GOOD | {"concurrency": "1,x"}, "--concurrency is '1,x'"),
        (GOOD | {"concurrency": 1.5}, "whole numbers"),
        (GOOD | {"rate": "1,000"}, "above 0"),
        (GOOD | {"rate": 1e9}, "up to 100000"),
        (GOOD | {"duration": "nan"}, "--duration"),
        (GOOD | {"replicas": 0}, "--replicas"),
        (GOOD | {"bearer_env": "X"}, "only with --url"),
        (GOOD | {"report": "nowhere/r.html"}, "cannot be written"),
        (GOOD | {"compare": "none.json"}, "none.json: No such file"),
    ],
)
def test_a_wrong_option_is_named(options, words):
    with pytest.raises(BenchError, match=words):
        plan_of(options)


def test_times_and_levels_as_k6_users_write_them():
    plan = plan_of(GOOD | {"rate": "100, 0.5,100", "duration": "2m", "warmup": "500ms"})
    assert [(s.rate, s.duration, s.warmup) for s in plan.stages] == [
        (100, 120, 0.5),
        (0.5, 120, 0.5),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"format": 2}', "Upgrade"),
        ('{"errors": []}', "levels"),
        ("<html>", "Save a run"),
        ('{"levels": []}', "no level of this run"),
    ],
)
def test_an_earlier_run_that_cannot_be_compared(text, words):
    Path("old.json").write_text(text)
    with pytest.raises(BenchError, match=f"old.json.*{words}"):
        plan_of(GOOD | {"compare": "old.json"})


def test_a_mix_as_an_editor_saves_it():
    text = (
        '\ufeff{"Tool": "a", "Weight": "2"}\r\n\r\n{"tool": "b", "arguments": {"X": "\u2028"}}\r\n'
    )
    Path("mix.jsonl").write_bytes((text + '{"tool": "off", "weight": 0}').encode())
    expected = MixEntry(tool="a", weight=2), MixEntry(tool="b", args={"X": "\u2028"})
    assert read_mix(Path("mix.jsonl")) == expected


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no call"),
        (b'{"tool": "a"}\n{"tool": ', "line 2"),
        (b'{"tool": "a", "wieght": 2}', "line 1: wieght"),
        (b'{"tool": "a", "weight": NaN}', "line 1: weight"),
        (b'[{"tool": "a"}]', "one object"),
        ('{"tool": "a"}'.encode("utf-16"), "UTF-8"),
        (b'{"tool": "a"}\n' * (MAX_ENTRIES + 1), "over 10,000"),
    ],
    ids=range(7),
)
def test_a_wrong_mix_says_where(data, words):
    Path("mix.jsonl").write_bytes(data)
    with pytest.raises(BenchError, match=f"mix.jsonl.*{words}"):
        read_mix(Path("mix.jsonl"))


def test_the_name_of_a_target_holds_no_key(monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "hunter2-env")
    command = "env API_KEY=hunter2 db --token hunter2 -x hunter2-env pg://me:hunter2@host/db -v"
    shown = "env API_KEY=*** db --token *** -x $LAB_TOKEN pg://host/db -v"
    assert label(command_server(command, ())) == shown
    assert (
        label(url_server("http://me:hunter2@localhost/mcp?key=hunter2", ""))
        == "http://localhost/mcp"
    )
