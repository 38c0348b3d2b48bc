"""What is timed. A case prepares a new home, and gives a request that checks its own reply."""

import json
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

import trio

from callboard import Actor, Message, Runtime, handler, open_runtime
from callboard.client.task import result_event
from callboard.journal.files import path_of
from callboard.journal.records import journal_of

from .ways import MARKETPLACE, CommandLine, Http, Json, Python, Way

Request = Callable[[Any], Awaitable[None]]

_PLUGIN = {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "kit"}
_KIT = f"{MARKETPLACE}/kit"
_TOOL = '''
@tool(read_only=True)
def text_{0}(size: int, word: str = "x") -> str:
    """Repeat a word until the text has that size."""
    return (word * size)[:size]
'''
_ANSWER = "That is all."
_AT_ONCE = 50


class Case(NamedTuple):
    prepare: Callable[[Runtime, int], Awaitable[Request]]
    usual: int = 0
    """The smaller of its two sizes; 0 if it has no size."""
    unit: str = ""
    ways: tuple[type, ...] = (Python, CommandLine, Http)


def write_marketplace(tools: int = 1) -> None:
    plugin = Path(MARKETPLACE, "plugins/kit")
    (folder := plugin / "ai.iowarp.clio/tools").mkdir(parents=True, exist_ok=True)
    (plugin / "plugin.json").write_text(json.dumps(_PLUGIN))
    functions = "".join(map(_TOOL.format, range(tools)))
    (folder / "texts.py").write_text(f"from callboard.sdk import tool\n{functions}")


def _model(*replies: str | Json) -> str:
    Path("replies.json").write_text(json.dumps(replies))
    return f"script:{os.path.abspath('replies.json')}"


def _call(size: int, word: str = "x") -> Json:
    return {"tool": "text_0", "arguments": {"size": size, "word": word}}


def _expect(found: Any, wanted: Any) -> None:
    if found != wanted:
        raise SystemExit(f"expected {wanted!r}, and got {found!r:.2000}")


def _answered(result: Json) -> None:
    _expect(result.get("answer") or result, _ANSWER)


def _running(model: str, *add: str) -> Request:
    async def request(way: Way) -> None:
        _answered(await way.run(model, *add))

    return request


def _listing(count: int) -> Request:
    async def request(way: Way) -> None:
        _expect(len(await way.tasks()), count)

    return request


async def _past_runs(count: int) -> str:
    """Leave one journal of finished runs, and give the id of the last."""
    model, left, ids = _model(_ANSWER), iter(range(count)), []

    async def lane() -> None:
        for _ in left:
            ids.append((await past.run("Go.", model=model)).task)

    async with open_runtime() as past, trio.open_nursery() as nursery:
        for _ in range(_AT_ONCE):
            nursery.start_soon(lane)
    return ids[-1]


def _calls(turns: int) -> list[Json]:
    return [_call(20, str(turn)) for turn in range(turns)]


async def _failed_run(turns: int) -> str:
    """Leave a run that fails after that many tool calls, and again whenever it is resumed."""
    model = _model(*_calls(turns), {"error": "out of credit"})
    async with open_runtime(marketplaces=[MARKETPLACE]) as past:
        return (await past.run("Go.", model=model, add=[_KIT], limits={"turns": turns + 1})).task


async def _talk(runtime: Runtime, turns: int) -> Request:
    conversation = await runtime.open_conversation(model=_model(_ANSWER))
    for turn in range(turns):
        await conversation.send(f"Message {turn}.")

    async def request(way: Way) -> None:
        _answered(await way.send(conversation.id))

    return request


class Note(Message[None]):
    text: str


class WaitFor(Message[None]):
    notes: int


class Subscriber(Actor):
    concurrency = 2

    async def on_start(self) -> None:
        self._heard = trio.Semaphore(0)
        await self.subscribe("notes")

    @handler
    async def hear(self, message: Note) -> None:
        self._heard.release()

    @handler
    async def wait_for(self, message: WaitFor) -> None:
        for _ in range(message.notes):
            await self._heard.acquire()


async def usage(runtime: Runtime, size: int) -> Request:
    async def request(way: CommandLine) -> None:
        _expect((await way.lines("--help"))[0][:6], b"Usage:")

    return request


async def ps(runtime: Runtime, actors: int) -> Request:
    for _ in range(actors):
        await runtime.spawn(Actor, node=runtime.nodes[0])
    count = len((await runtime.ps()).actors)

    async def request(way: Python | CommandLine) -> None:
        _expect(len(await way.ps()), count)

    return request


async def one_turn(runtime: Runtime, size: int) -> Request:
    return _running(_model(_ANSWER))


async def long_run(runtime: Runtime, turns: int) -> Request:
    model = _model(*_calls(turns), _ANSWER)

    async def request(way: Python) -> None:
        result = await runtime.run("Go.", model=model, add=[_KIT], limits={"turns": turns + 1})
        _answered(result_event(result))

    return request


async def list_one_journal(runtime: Runtime, runs: int) -> Request:
    await _past_runs(runs)
    return _listing(runs)


async def list_many_journals(runtime: Runtime, runs: int) -> Request:
    """One real run's files under new names, since running each would take an hour."""
    first = journal_of(await _past_runs(1))
    database, index = path_of(first, ".db"), path_of(first, ".index").read_text()
    for name in map("{:010x}".format, range(runs - 1)):
        copy = database.with_stem(name)
        copy.hardlink_to(database)
        copy.with_suffix(".index").write_text(index.replace(first, name))
        copy.with_suffix(".lock").touch()
    return _listing(runs)


async def show_among_many(runtime: Runtime, runs: int) -> Request:
    id = await _past_runs(runs)

    async def request(way: Way) -> None:
        _answered(await way.show(id))

    return request


async def show_long_run(runtime: Runtime, turns: int) -> Request:
    id = await _failed_run(turns)

    async def request(way: Way) -> None:
        _expect(sum(call["kind"] == "tool" for call in (await way.show(id))["children"]), turns)

    return request


async def resume(runtime: Runtime, turns: int) -> Request:
    id = await _failed_run(turns)

    async def request(way: Way) -> None:
        _expect((await way.resume(id))["error"], "out of credit")

    return request


async def large_result(runtime: Runtime, kilobytes: int) -> Request:
    model = _model(_call(kilobytes * 1000), "{{results}}")

    async def request(way: Way) -> None:
        _expect((await way.run(model, _KIT))["answer"][:10], "x" * 10)

    return request


async def many_tools(runtime: Runtime, tools: int) -> Request:
    write_marketplace(tools)
    return _running(_model(_call(10), _ANSWER), _KIT)


async def topic(runtime: Runtime, subscribers: int) -> Request:
    """Ten messages, until every subscriber has handled them all."""
    refs = [await runtime.spawn(Subscriber, node=runtime.nodes[0]) for _ in range(subscribers)]

    async def request(way: Python) -> None:
        for _ in range(10):
            await runtime.publish("notes", Note(text="x" * 100))
        async with trio.open_nursery() as nursery:
            for ref in refs:
                nursery.start_soon(ref.ask, WaitFor(notes=10))

    return request


async def reopened_conversation(runtime: Runtime, turns: int) -> Request:
    async with open_runtime() as past:
        return await _talk(past, turns)


CASES = {
    "help": Case(usage, ways=(CommandLine,)),
    "ps": Case(ps, 100, "actors", (Python, CommandLine)),
    "run": Case(one_turn),
    "long-run": Case(long_run, 100, "turns", (Python,)),
    "list-one-journal": Case(list_one_journal, 1000, "runs"),
    "list-many-journals": Case(list_many_journals, 1000, "runs"),
    "show-among-many": Case(show_among_many, 1000, "runs"),
    "show-long-run": Case(show_long_run, 100, "turns"),
    "resume": Case(resume, 100, "turns"),
    "large-result": Case(large_result, 1000, "kB"),
    "many-tools": Case(many_tools, 50, "tools"),
    "topic": Case(topic, 100, "subscribers", (Python,)),
    "next-turn": Case(_talk, 20, "turns", (Python,)),
    "next-turn-reopened": Case(reopened_conversation, 20, "turns"),
}
