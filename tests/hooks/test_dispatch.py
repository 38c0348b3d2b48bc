"""Running hooks on an event, in real hook hosts."""

import os
from pathlib import Path

import pytest
import trio

from callboard_actors.core import open_system
from callboard_actors.hooks.dispatch import HookDispatcher
from callboard_actors.protocol.hooks import HookEvent
from callboard_actors.protocol.specs import HookSpec, ToolSpec
from tests.tools.plugins import execute, install, number_in

TESTS = Path(__file__).parents[1]
WRITE = HookEvent(event="tool_call", tool_name="fs_write_file", tool_input={"filepath": "raw/a"})


@pytest.fixture
async def system():
    async with open_system(nodes=0) as system:
        yield system


@pytest.fixture
def hooks(system, tmp_path):
    code = install(TESTS / "hooks/sample_hooks.py", tmp_path / "lab")

    def make(*names, event="tool_call", timeout=30, **more):
        specs = [
            HookSpec(id=f"lab.{name}", plugin="lab", event=event, code=code(name), **more)
            for name in names
        ]
        return HookDispatcher(system, specs, str(tmp_path), timeout)

    return make


async def test_a_refusal_stands_and_context_accumulates(hooks):
    verdict = await hooks("location", "meddle", "refuse", "location").fire(WRITE)
    assert (verdict.refused, verdict.broken, verdict.hook) == (True, False, "lab.refuse")
    assert verdict.reason == "The hook lab.refuse refused: raw/a is raw data"
    assert len(verdict.context) == 2


async def test_hooks_run_in_the_workspace_apart_from_tools(system, hooks, tmp_path):
    code = install(TESTS / "tools/sample_tools.py", tmp_path / "tools")("plain")
    tool = await execute(system, ToolSpec(name="plain", code=code), tmp_path)
    pid, *folders = (await hooks("location").fire(WRITE)).context[0].split()
    assert int(pid) not in (os.getpid(), tool.value["pid"])
    assert folders == [str(tmp_path)] * 2


async def test_tools_matches_the_whole_name(hooks):
    guard = hooks("refuse", tools="fs_write|shell_.*")
    assert guard.wants("tool_call", "shell_bash")
    assert not guard.wants("tool_call", "fs_write_file")
    assert not guard.wants("tool_result", "shell_bash")
    assert not (await guard.fire(WRITE)).refused


@pytest.mark.parametrize("name", ["exit_two", "locked_out", "junk", "die", "absent"])
async def test_a_broken_guard_refuses_and_a_broken_observer_warns(hooks, name):
    verdict = await hooks(name, "location").fire(WRITE)
    assert (verdict.refused, verdict.broken, len(verdict.context)) == (True, True, 1)
    assert verdict.reason.startswith(f"The hook lab.{name} is broken: ")
    lenient = await hooks(name, fail_closed=False).fire(WRITE)
    observer = await hooks(name, event="tool_result").fire(HookEvent(event="tool_result"))
    for verdict in (lenient, observer):
        assert (verdict.refused, len(verdict.warnings)) == (False, 1)


async def test_a_guard_that_does_not_answer_is_broken(hooks):
    await hooks("meddle").fire(WRITE)
    verdict = await hooks("hang", timeout=0.05).fire(WRITE)
    assert verdict.broken
    assert "did not answer within 0.05 s" in verdict.reason


async def test_an_event_that_cannot_be_carried_is_not_let_through(hooks):
    event = HookEvent(event="tool_call", tool_input={"lock": object()})
    assert (await hooks("meddle").fire(event)).broken


async def test_a_cancel_gives_no_verdict(hooks, tmp_path):
    verdicts = []

    async def fire():
        verdicts.append(await hooks("hang").fire(WRITE))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(fire)
        await number_in(tmp_path / "started")
        nursery.cancel_scope.cancel()
    assert verdicts == []


async def test_each_answer_hook_sees_the_last_revision(hooks):
    event = HookEvent(event="answer", answer="42")
    verdict = await hooks("revise", "revise", event="answer").fire(event)
    assert (verdict.answer, verdict.notes) == ("42!!", ("louder", "louder"))
    assert [check.passed for check in verdict.checks] == [True, True]
