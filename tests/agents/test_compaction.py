"""Pruning, summaries and loops, in a real runtime whose model is a server on loopback."""

import json
from contextlib import asynccontextmanager
from itertools import count

import pytest

import callboard
from callboard_actors.agents.compaction import SUMMARISE
from callboard_actors.agents.context_window import PRUNED
from callboard_actors.agents.loop_detection import WARNING
from callboard_actors.flows.transcript import SUMMARY
from tests.models.endpoint import error, serve, turn
from tests.plugins.support import CLIO, IMPORTS, plugin


def page(number: int, tokens: int = 1000) -> str:
    """Read a page."""
    return f"page {number} " + "word" * tokens


OPTIONS = {"model": "openai:m", "tools": [page], "instructions": "Read."}


class Reader:
    """Reads `pages` pages and then answers. It numbers its summaries."""

    def __init__(self, pages, tokens=1000):
        self.pages, self.tokens = iter(range(pages)), tokens
        self.asked, self.summarised = [], []

    def __call__(self, body):
        messages = body["messages"]
        if messages[0]["content"] == SUMMARISE:
            self.summarised.append(messages[1]["content"])
            return turn(f"summary {len(self.summarised)}")
        self.asked.append(messages[1:])
        return self.reply(messages)

    def reply(self, messages):
        number = next(self.pages, None)
        if number is None:
            return turn("done", usage=None)
        return turn(calls=[("page", {"number": number, "tokens": self.tokens})], usage=None)


@pytest.fixture
def running(home, monkeypatch, tmp_path):
    @asynccontextmanager
    async def running(model, window=1_000_000, **options):
        (home / "config.toml").write_text(f"[model]\ncontext_window = {window}")
        monkeypatch.chdir(tmp_path)
        async with serve(model) as endpoint:
            monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
            async with callboard.open_runtime(**options) as runtime:
                yield runtime

    return running


def results(messages):
    return [message["content"][:7] for message in messages if message["role"] == "tool"]


async def test_old_output_is_pruned_and_the_history_keeps_it(running):
    async with running(model := Reader(7, tokens=9000)) as runtime:
        conversation = await runtime.open_conversation(**OPTIONS)
        assert (await conversation.send("go")).answer == "done"
        history = await conversation.history()
    whole = [f"page {number} " for number in range(7)]
    assert (results(history), model.summarised) == (whole, [])
    assert results(model.asked[-1]) == [PRUNED[:7]] * 2 + whole[2:]


async def test_later_messages_start_from_the_summary_in_any_process(running):
    async with running(model := Reader(9, tokens=2000), window=12_000) as runtime:
        conversation = await runtime.open_conversation("k", **OPTIONS)
        result = await conversation.send("go")
    last, summaries = model.asked[-1], len(model.summarised)
    assert result.answer == "done" and summaries >= 2
    assert result.usage.calls == 10 + summaries
    assert "User: go" in model.summarised[0] and "summary 1" in model.summarised[1]
    assert last[0]["content"] == f"{SUMMARY}summary {summaries}"
    assert max(len(json.dumps(messages)) for messages in model.asked) < 12_000 * 4

    async with running(model) as runtime:
        conversation = await runtime.open_conversation("k", **OPTIONS)
        await conversation.send("more")
        history = await conversation.history()
    assert model.asked[-1][:-2] == last and len(model.summarised) == summaries
    assert results(history) == [f"page {number} " for number in range(9)]
    assert "summary" not in json.dumps(history)


async def test_a_resume_replays_the_summary_whatever_the_window_is_by_then(running):
    class Fails(Reader):
        broken = True

        def reply(self, messages):
            return error(400) if self.summarised and self.broken else super().reply(messages)

    async with running(model := Fails(6, tokens=2000), window=12_000) as runtime:
        failed = await runtime.run("go", **OPTIONS)
    assert failed.status == "failed"
    model.broken, model.pages = False, iter(())
    async with running(model) as runtime:
        assert (await (await runtime.resume(failed.task, tools=[page])).wait()).answer == "done"
    assert len(model.summarised) == 1 and model.asked[-1] == model.asked[-2]


@pytest.mark.parametrize(("refusals", "status"), [(1, "done"), (9, "failed")])
async def test_an_overflow_gets_one_summary_and_one_more_try(running, refusals, status):
    class Overflows(Reader):
        def reply(self, messages):
            if 4 < len(self.asked) <= 4 + refusals:
                return error(400, "This model's maximum context length is 4000 tokens.")
            return super().reply(messages)

    async with running(model := Overflows(4)) as runtime:
        assert (await runtime.run("go", **OPTIONS)).status == status
    [quoted] = model.summarised
    assert len(quoted) < 4000 * 4
    assert len(model.asked) == 6 and results(model.asked[-1]) == ["page 3 "]


async def test_compacting_on_request_runs_the_hooks_first(running, tmp_path):
    log = tmp_path / "log"
    source = f"{IMPORTS}@hook('pre_compact')\ndef note(event):\n"
    source += f"    with open({str(log)!r}, 'a') as log: log.write(event.payload['trigger'])\n"
    plugin(tmp_path / "market", "watch", {f"{CLIO}/hooks/note.py": source})
    model, logged = Reader(1), []

    def reply(body):
        logged.append(log.read_text() if log.exists() else "")
        return model(body)

    async with running(reply, marketplaces=[tmp_path / "market"]) as runtime:
        conversation = await runtime.open_conversation(add=["watch"], **OPTIONS)
        assert (await conversation.compact()).answer == ""
        await conversation.send("go")
        before = await conversation.history()
        assert (await conversation.compact()).answer == "summary 1"
        assert await conversation.history() == before
        await conversation.send("more")
    assert logged == ["", "", "manual", "manual"]
    assert [message["content"] for message in model.asked[-1]] == [f"{SUMMARY}summary 1", "more"]


async def test_a_model_in_a_loop_is_told_and_then_stopped(running):
    model = Reader(0, tokens=1)
    model.pages = count(0, step=0)
    async with running(model) as runtime:
        result = await runtime.run("go", **OPTIONS)
    assert result.status == "failed" and "loop" in result.error
    assert [messages[-1]["content"] == WARNING for messages in model.asked] == [0, 0, 0, 1, 0]
