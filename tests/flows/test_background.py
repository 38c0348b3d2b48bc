"""Background tasks that a model starts."""

import json

import pytest
import trio

from tests.flows.lab import asked, call, results, said, shared, turns
from tests.models.endpoint import turn
from tests.support import eventually


def first_task(body):
    return json.loads(results(body)[0])["task"]


def scripted(*steps, child):
    """The top agent takes `steps` in turn, then repeats what it hears. Others are `child`."""

    def model(body):
        if asked(body) != "go":
            return child(body)
        step = steps[turns(body)] if turns(body) < len(steps) else said
        return step(body) if callable(step) else step

    return model


def held(gate):
    async def child(body):
        await gate.wait()
        return f"re: {said(body)}"

    return child


def spawn(goal="work", **more):
    return call("spawn_agent_task", goal=goal, **more)


@shared
async def test_the_model_writes_a_workflow_goes_on_talking_and_gets_its_result(lab):
    gate = trio.Event()
    steps = [
        {"id": "a", "target": "double", "input": {"n": "$task"}},
        {"id": "b", "target": "checker", "input": "Check $a"},
    ]

    def meanwhile(body):
        assert [each["status"] for each in json.loads(said(body))] == ["running"]
        gate.set()
        return "It is running."

    start = call("run_workflow", workflow={"steps": steps}, task=4)
    lab.model(scripted(start, call("query_tasks"), meanwhile, child=held(gate)))
    assert (await lab.answer()).endswith("(workflow) is done: re: Check 8")


@shared
async def test_the_model_runs_a_flow_with_options(lab):
    start = call("run_flow", flow="shout", input="hey", options={"marks": 3})
    lab.model(scripted(start, child=None))
    assert (await lab.answer()).endswith("is done: HEY!!!")


def workflow(target, **more):
    return {"workflow": {"steps": [{"id": "a", "target": target, **more}]}}


@shared
@pytest.mark.parametrize(
    ("tool", "arguments", "problem"),
    [
        ("run_flow", {"flow": "shot"}, "no flow 'shot'"),
        ("run_flow", {"flow": "shout", "options": {"marks": "many"}}, "marks"),
        ("run_flow", {"flow": "shout", "options": {"max_depth": 99}}, "may not set"),
        ("run_workflow", workflow("secret"), "no subagent"),
        ("run_workflow", workflow("self", model="script:x.yaml"), "may not choose"),
        ("run_workflow", workflow("self", input="$a"), "wait for one another"),
        ("spawn_agent_task", {"goal": "x", "agent": "secret"}, "no agent 'secret'"),
        ("wait_tasks", {"tasks": ["x"]}, "started no task x"),
        ("get_task_result", {"task": "x"}, "no task x"),
        ("send_message", {"task": "parent", "message": "x"}, "not a running agent"),
    ],
)
async def test_a_wrong_request_is_answered_at_once(lab, tool, arguments, problem):
    lab.model(scripted(call(tool, **arguments), child=None))
    answer = await lab.answer()
    assert answer.startswith("Error") and problem in answer and len(lab.requests) == 2


@shared
async def test_the_steps_of_a_models_workflow_need_approval(lab, tmp_path):
    steps = workflow("stamp", input={"path": str(tmp_path / "made")})
    lab.model(scripted(call("run_workflow", **steps), child=None))
    assert "did not allow" in await lab.answer(on_question=lambda question: "no")
    assert not (tmp_path / "made").exists()


@shared
async def test_results_that_were_waited_for_are_not_sent_again(lab):
    gate, tasks = trio.Event(), [{"goal": "a"}, {"goal": "b", "agent": "checker"}]

    def wait(body):
        assert {each["status"] for each in json.loads(said(body))} == {"running"}
        reply = call("wait_tasks")
        gate.set()
        return reply

    steps = call("spawn_agents_parallel", tasks=tasks), call("wait_tasks", timeout_s=0), wait
    lab.model(scripted(*steps, child=held(gate)))
    assert [each["result"] for each in json.loads(await lab.answer())] == ["re: a", "re: b"]


@shared
async def test_a_cancelled_child_does_not_end_its_parent(lab):
    def result(body):
        return call("get_task_result", task=first_task(body))

    lab.model(scripted(spawn(), result, call("cancel_tasks"), child=held(trio.Event())))
    assert [each["status"] for each in json.loads(await lab.answer())] == ["cancelled"]
    assert any("has not finished" in said(each) for each in lab.requests)


@shared
async def test_messages_go_down_and_up(lab):
    sent = trio.Event()

    async def child(body):
        await sent.wait()
        if "use kelvin" in said(body):
            return call("send_message", task="parent", message="will do")
        return "finished" if turns(body) else "thinking"

    def send(body):
        return call("send_message", task=first_task(body), message="use kelvin")

    def go_on(body):
        sent.set()
        return "waiting"

    lab.model(scripted(spawn(), send, go_on, child=child))
    assert (await lab.answer()).endswith("is done: finished")
    assert any("will do" in said(each) for each in lab.requests if asked(each) == "go")


@shared
async def test_background_work_goes_on_while_its_parent_is_stopped(lab):
    gate = trio.Event()
    lab.model(scripted(spawn(), child=held(gate)))
    task = await lab.start()
    await eventually(lambda: any(asked(each) == "work" for each in lab.requests))
    await task.stop()
    gate.set()
    stopped = await task.wait()
    children = [each["status"] for each in await lab.tree(stopped) if each["target"] == "self"]
    assert (stopped.status, children) == ("waiting", ["done"])
    assert (await lab.resume(stopped)).answer.endswith("is done: re: work")
    assert sum(asked(each) == "work" for each in lab.requests) == 1


@shared
async def test_a_long_result_is_cut_and_stays_readable(lab):
    def long() -> str:
        return "x" * 100_000 + "the end"

    def rest(body):
        id = said(body).partition('task="')[2].partition('"')[0]
        return turn(calls=[("get_task_result", {"task": id, "offset": 100_000})])

    lab.model(scripted(call("long"), rest, child=None))
    assert await lab.answer(tools=[long]) == "the end"
