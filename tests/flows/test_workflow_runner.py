"""Running workflows."""

import json
import os
import signal
import threading

import pytest

from callboard.sdk import Flow, Step, Workflow
from tests.flows.lab import shared
from tests.models.endpoint import error, in_order
from tests.support import eventually


def job(*steps, task="go"):
    return {"workflow": Workflow(steps).to_dict(), "task": task}


@shared
async def test_values_pass_from_step_to_step(lab):
    steps = [
        Step("compare", "checker", "Compare $north with $south for: $task"),
        Step("north", "double", {"n": "$task"}),
        Step("south", "double", {"n": "$north"}),
    ]
    result = await lab.run(job(*steps, task=3), flow="workflow")
    assert result.answer == "re: Compare 6 with 12 for: 3"
    assert result.outputs["results"] == {"north": 6, "south": 12, "compare": result.answer}
    assert result.outputs["workflow"] == dict.fromkeys(["north", "south", "compare"], "done")


@shared
async def test_a_step_with_no_input_gets_the_task_its_description_and_its_inputs(lab):
    first = Step("a", "shout", "$task", options={"marks": 0})
    last = Step("b", "checker", after="a", description="Check it.")
    answer = await lab.answer(job(first, last), flow="workflow")
    given = json.loads(answer.removeprefix("re: "))
    assert given == {"task": "go", "instructions": "Check it.", "inputs": {"a": "GO"}}


class Calls(Flow):
    async def forward(self, task, ctx):
        workflow = Workflow([Step("a", "double", {"n": 1}), Step("b", "shout", "$task")])
        result = await ctx.call("workflow", {"workflow": workflow, "task": task})
        return [result.answer, result.results["a"], result.workflow_state]


@shared
async def test_a_flow_runs_a_workflow(lab):
    assert await lab.answer(flow=Calls) == ['{"a": 2, "b": "GO!"}', 2, {"a": "done", "b": "done"}]


@shared
async def test_a_step_waits_only_for_its_own_dependencies(lab):
    released = threading.Event()

    def slow() -> bool:
        return released.wait(60)

    def release() -> None:
        released.set()

    steps = [Step("slow", "slow"), Step("a", "double", {"n": 1}), Step("b", "release", after="a")]
    result = await lab.run(job(*steps), flow="workflow", tools=[slow, release])
    assert result.outputs["results"]["slow"] is True


@shared
async def test_a_failure_skips_its_dependents_and_a_resume_runs_only_those(lab):
    lab.model(in_order(error(400), "fine"))
    steps = [
        Step("a", "checker"),
        Step("b", "shout", "$a"),
        Step("c", "stamp", {"path": "once"}),
    ]
    result = await lab.run(job(*steps), flow="workflow")
    assert (result.details["stall"], result.details["step"]) == ("step_failed", "a")
    assert result.details["observed"] == {"a": "failed", "b": "skipped", "c": "done"}
    (lab.workspace / "once").unlink()
    assert (await lab.resume(result)).outputs["results"]["b"] == "FINE!"
    assert not (lab.workspace / "once").exists()


@shared
@pytest.mark.parametrize(("retries", "status"), [(1, "failed"), (2, "done"), (5, "done")])
async def test_retries(lab, retries, status):
    tries = []

    def flaky() -> None:
        tries.append(None)
        assert len(tries) == 3

    step = Step("a", "flaky", retries=retries)
    result = await lab.run(job(step), flow="workflow", tools=[flaky])
    assert (result.status, len(tries)) == (status, min(retries + 1, 3))


@shared
@pytest.mark.parametrize("nested", [False, True])
async def test_a_call_whose_outcome_is_unknown_is_not_retried(lab, tmp_path, nested):
    pids = tmp_path / "pids"
    step = Step("a", "hang", {"path": str(pids)}, retries=3)
    step = Step("outer", "workflow", job(step), retries=3) if nested else step
    task = await lab.start(job(step), flow="workflow")
    os.kill(int(await eventually(lambda: pids.exists() and pids.read_text())), signal.SIGKILL)
    assert (await task.wait()).uncertain and len(pids.read_text().split()) == 1


@shared
@pytest.mark.parametrize("step", [Step("b", "nobody"), Step("b", "shout", options={"mark": 1})])
async def test_a_wrong_target_is_refused_before_anything_runs(lab, step):
    result = await lab.run(job(Step("a", "checker"), step), flow="workflow")
    assert "the step 'b'" in result.error and len(await lab.tree(result)) == 1
