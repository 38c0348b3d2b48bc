import os
import re

import pytest

import callboard
from callboard.testing import call, script, when


async def test_a_run_is_replayed_with_no_model_until_it_diverges(tmp_path):
    readings = ["20 degrees"]

    def measure() -> str:
        return readings[0]

    file = tmp_path / "model.json"
    options = {"tools": [measure], "flow": "debate", "cwd": tmp_path}
    async with callboard.open_runtime() as runtime:
        model = script(file, call("measure"), "It is {{results}}.")
        recorded = await runtime.run("How warm?", model=model, **options)
    os.remove(file)
    async with callboard.open_runtime() as runtime:
        options["model"] = f"replay:{recorded.task}"
        same = await runtime.run("How warm?", **options)
        assert (same.status, same.answer) == ("done", "It is 20 degrees.")
        assert same.usage.calls == recorded.usage.calls == 18

        other_task = await runtime.run("How cold?", **options)
        assert (other_task.status, other_task.reason) == ("failed", "mismatch")
        assert "no such call with 'How cold?'" in other_task.error

        readings[0] = "21 degrees"
        other_result = await runtime.run("How warm?", **options)
        assert re.search(
            r"diverges before turn 1 of self \(member \d\).* the result of measure was "
            r"'20 degrees', and is now '21 degrees'",
            other_result.error,
        )
        with pytest.raises(callboard.UnknownTask):
            await runtime.run("How warm?", model="replay:nothing-1")


async def test_a_changed_task_or_prompt_is_named(tmp_path):
    async with callboard.open_runtime() as runtime:
        model = script(tmp_path / "m.json", "Hello")
        recorded = await runtime.run("Say hello", model=model, instructions="Use Dutch.")
        model = f"replay:{recorded.task}"
        result = await runtime.run("Say bye", model=model, instructions="Use Dutch.")
        assert "the task was 'Say hello', and is now 'Say bye'" in result.error
        result = await runtime.run("Say hello", model=model, instructions="Use French.")
        assert re.search(r"the prompt was .*Dutch.*, and is now .*French", result.error)


async def test_a_reply_that_names_a_task_gets_the_id_of_its_twin(tmp_path):
    def start_work() -> str:
        return ids.pop()

    ids = [f"{digit * 10}-{digit * 20}" for digit in "ba"]
    model = script(tmp_path / "m.json", when(call("start_work"), "See {{results}}", user="Go"))
    async with callboard.open_runtime() as runtime:
        recorded = await runtime.run("Go", model=model, tools=[start_work])
        replayed = await runtime.run("Go", model=f"replay:{recorded.task}", tools=[start_work])
    assert replayed.answer == recorded.answer.replace("a", "b") != recorded.answer
