"""Tasks that release 0.1.0 left unfinished resume at another path, and repeat nothing.

If a change fails these tests it breaks users' stored tasks. Mend the change, never the data.
A replay mismatch means that a function whose name is part of a call's id has been renamed.
"""

import json
import shutil
from pathlib import Path

import pytest
import trio

import callboard
from tests.formats.v1.in_flight.model import reply_to
from tests.models.endpoint import serve

STORED = Path(__file__).with_name("v1") / "in_flight"
TASKS = json.loads((STORED / "tasks.json").read_text())


@pytest.fixture(autouse=True)
def effects(home, tmp_path, monkeypatch):
    """Gives the lines that tools and hooks have appended since the data was stored."""
    shutil.copytree(STORED / "home", home, dirs_exist_ok=True)
    (file := tmp_path / "effects").touch()
    monkeypatch.setenv("EFFECTS", str(file))
    return lambda: file.read_text().splitlines()


@pytest.fixture
async def endpoint(monkeypatch):
    async with serve(lambda body: reply_to(body)[0]) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        yield endpoint
    repeated = [each.body["messages"] for each in endpoint.requests if reply_to(each.body)[1]]
    assert not repeated


async def resume(name, answer=None, **options):
    async with callboard.open_runtime() as runtime:
        if answer:
            await runtime.task(TASKS[name]).answer(answer)
        result = await (await runtime.resume(TASKS[name], **options)).wait(unattended=True)
    assert result.status == "done", result
    return result


@pytest.mark.parametrize(
    ("name", "reply", "answer", "requests", "lines"),
    [
        ("shell hook", None, "Noted.", 2, ["before_tool", "after"]),
        ("claude hook", None, "Recorded.", 2, ["PreToolUse", "after"]),
        ("approval", "yes", "Approved.", 1, ["after"]),
        ("workflow", None, "drafted", 1, ["drafted"]),
        ("class", None, "Ran.", 1, []),
        ("debate", None, "Green.", 2, []),
        ("council", None, "Teal.", 1, []),
        ("arena", None, "Blue.", 1, []),
        ("background", "yes", "All done.", 2, []),
        ("overflow", None, "Shortened.", 1, []),
        ("compacting", None, "It was quick.", 1, []),
        ("tool call", "Ada", "Ada", 0, []),
    ],
)
async def test_a_task_resumes(endpoint, effects, name, reply, answer, requests, lines):
    assert (await resume(name, reply)).answer == answer
    assert (len(endpoint.requests), effects()) == (requests, lines)


async def test_typed_output_is_still_checked_by_the_callers_type(endpoint):
    assert (await resume("typed", output=list[int])).output == [1, 2]
    _, corrected = endpoint.requests
    # These are pydantic's words. The stored JSON schema alone would give others.
    assert "should be a valid integer" in corrected.body["messages"][-1]["content"]


async def test_a_compacted_conversation_goes_on_from_its_summary(endpoint):
    async with callboard.open_runtime() as runtime:
        conversation = await runtime.open_conversation("compacted")
        assert (await conversation.send("<later>")).answer == "Welcome back."
        history = [each["content"] for each in await conversation.history()]
    assert history == ["<chat>", "Hello.", "<later>", "Welcome back."]
    [request] = endpoint.requests
    sent = json.dumps(request.body["messages"])
    assert "We said hello." in sent
    assert "Hello." not in sent


@pytest.fixture
def experiment(tmp_path):
    return shutil.copytree(STORED / "experiment", tmp_path / "experiment")


def trials(experiment):
    rows = map(json.loads, (experiment / "results/results.jsonl").read_text().splitlines())
    return [(row["status"], row["score"]) for row in rows]


async def run(experiment, **keys):
    file, out = experiment / "experiment.toml", experiment / "results"
    return await trio.to_thread.run_sync(lambda: callboard.run_experiment(file, out=out, **keys))


def test_a_half_finished_experiment_is_reported(experiment):
    callboard.report_experiment(experiment / "results")
    assert trials(experiment) == [("done", 1), ("pending", None), ("pending", None)]


async def test_a_half_finished_experiment_goes_on(endpoint, effects, experiment):
    assert (await run(experiment)).ran == 2
    assert trials(experiment) == [("done", 1)] * 3
    assert (len(endpoint.requests), effects()) == (2, [])


@pytest.mark.parametrize(
    "change", [{"instructions": "Be brief."}, {"settings": {"temperature": 0.5}}, {"add": "web"}]
)
async def test_a_stored_trial_is_kept_only_for_what_it_ran_with(experiment, monkeypatch, change):
    finished = [{"input": "<quick>", "target": "Quick."}]
    async with serve(lambda body: reply_to(body)[0]) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        assert (await run(experiment, dataset=finished, **change)).ran == 1
        assert (await run(experiment, dataset=finished)).ran == 0
    assert len(endpoint.requests) == 1
