import json
import re
import signal
import socket
import subprocess
import sys
import tomllib
from contextlib import closing

import pytest
import trio

import callboard
from callboard.sdk import Flow
from callboard.testing import call, script
from tests.cli.support import Process
from tests.manual import blocks, read
from tests.mcp_server.support import MARKETPLACE
from tests.supervisor.tracing.collector import attributes, collecting
from tests.support import eventually

pytestmark = pytest.mark.real


@pytest.fixture
def collector(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with collecting() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
        yield collector


def assert_one_whole_trace(spans):
    ids = {span.span_id for span in spans}
    assert len(ids) == len(spans) and len({span.trace_id for span in spans}) == 1
    assert {span.parent_span_id for span in spans} <= {b"", *ids}


async def run(task, **options):
    async with callboard.open_runtime(2, marketplaces=[MARKETPLACE]) as runtime:
        started = await runtime.start(task, **options)
        return await started.wait(on_question=lambda question: "yes"), await started.show()


def family(task):
    return [task, *(below for child in task["children"] for below in family(child))]


async def test_a_span_for_each_task_on_any_node(collector, tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=private-key")
    answer = {"text": "private answer", "usage": {"input_tokens": 7, "output_tokens": 3}}
    replies = call("stamp", text="private argument"), call("stamp", private=1), answer
    model = script(tmp_path / "model.json", *replies)
    result, tree = await run("private prompt", flow=Flow("council", members=2), model=model)
    assert result.status == "done"

    assert_one_whole_trace(spans := collector.spans())
    by_task = {attributes(span)["callboard.task.id"]: span for span in spans}
    assert by_task.keys() == {task["id"] for task in family(tree)}
    for task in family(tree):
        span = by_task[task["id"]]
        assert attributes(span)["callboard.task.status"] == task["status"]
        assert attributes(span)["callboard.node"] == task["node"] or not task["node"]
        assert all(by_task[c["id"]].parent_span_id == span.span_id for c in task["children"])
    assert len({attributes(span)["callboard.node"] for span in spans}) >= 3

    assert by_task[result.task].name == "invoke_workflow council"
    assert len(collector.spans("invoke_")) == 4
    turns = collector.spans("chat ")
    assert {(attributes(s)["gen_ai.provider.name"], s.kind) for s in turns} == {
        ("script", turns[0].SPAN_KIND_CLIENT)
    }
    tokens = sum(attributes(span).get("gen_ai.usage.input_tokens", 0) for span in spans)
    assert tokens == result.usage.input_tokens >= 21
    tools = collector.spans("execute_tool stamp")
    assert all(attributes(span)["gen_ai.tool.call.id"] for span in tools)
    endings = {(attributes(span).get("error.type"), span.status.code) for span in tools}
    assert endings == {(None, 0), ("arguments", tools[0].status.STATUS_CODE_ERROR)}

    assert b"private" not in b"".join(collector.bodies).replace(str(tmp_path).encode(), b"")
    assert collector.headers[0]["x-team"] == "private-key"
    assert attributes(collector.batches()[0].resource)["service.name"] == "callboard"


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
async def test_a_resume_adds_to_the_same_trace(collector, tmp_path, monkeypatch, ending):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "office")
    with closing(Process("run", "--from", MARKETPLACE, "--flow", "wait")) as first:
        first.until(target="linger")
        await eventually(lambda: collector.spans("execute_tool stamp"))
        await eventually((tmp_path / "pid").exists)
        first.popen.send_signal(ending)
        await trio.to_thread.run_sync(first.popen.wait)
    (tmp_path / "open").touch()
    async with callboard.open_runtime() as runtime:
        assert (await (await runtime.resume(first.task)).wait()).answer == "opened"

    assert_one_whole_trace(collector.spans())
    roots, [stamp] = collector.spans("invoke_workflow"), collector.spans("execute_tool stamp")
    statuses = [attributes(span)["callboard.task.status"] for span in roots]
    assert statuses == ["interrupted"] * (ending == signal.SIGINT) + ["done"]
    assert stamp.parent_span_id == roots[0].span_id
    assert roots[0].start_time_unix_nano <= stamp.start_time_unix_nano
    assert attributes(collector.batches()[0].resource)["service.name"] == "office"


async def test_a_collector_that_never_answers_costs_only_its_spans(collector, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "30")
        result, _ = await run("a", flow=Flow("repeat", style={"times": 2}), add=["spare"])
    assert result.answer == "aa" and "spans were dropped" in caplog.text


async def test_the_console_is_standard_error(collector, monkeypatch, capfd):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console")
    await run("a", flow=Flow("repeat", style={"times": 2}), add=["spare"])
    out, err = capfd.readouterr()
    assert (out, json.loads(err)["name"], collector.bodies) == ("", "invoke_workflow repeat", [])


async def test_an_unknown_exporter_does_not_stop_a_run(collector, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "pigeon")
    result, _ = await run("a", flow=Flow("repeat", style={"times": 2}), add=["spare"])
    assert result.answer == "aa" and "no exporter 'pigeon'" in caplog.text


def test_the_manuals_example(tmp_path):
    install, export = blocks("docs/tracing.md", "sh")[0].splitlines()
    extras = tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"]
    assert re.search(r"\[(\w+)\]", install)[1] in extras
    model = script(tmp_path / "model.json", "Hello")
    run = [sys.executable, "-m", "callboard", "run", "Hi", "--model", model]
    with collecting() as collector:
        shell = export.replace("http://localhost:4318", collector.url) + '; exec "$@"'
        subprocess.run(["sh", "-c", shell, "sh", *run], cwd=tmp_path, check=True)
    assert {span.name.split()[0] for span in collector.spans()} == {"invoke_agent", "chat"}
