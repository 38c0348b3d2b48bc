"""Tasks, from Python."""

import json

import pytest
import trio

import callboard
from callboard import Actor, Message, handler
from callboard.client.task import result_event
from tests.flows.lab import call, echo, said, shared, turns
from tests.models.endpoint import DONE, HANG, Response, delta, error, in_order
from tests.support import eventually


@shared
async def test_events_are_json_in_order_and_can_be_read_again(lab):
    watching = trio.Event()

    async def model(body):
        await watching.wait()
        return "it is 4" if turns(body) else call("double", n=2)

    lab.model(model)
    task, events = await lab.start(), []
    async for event in task.events():
        watching.set()
        events.append(event)
    assert json.loads(json.dumps(events)) == events
    assert (events[0]["type"], events[0]["task"]) == ("started", task.id)
    assert events[-1] == result_event(await task.wait()) and events[-1]["answer"] == "it is 4"
    assert [each["kind"] for each in events if each["type"] == "call"] == ["model", "tool", "model"]
    assert "".join(each["text"] for each in events if each["type"] == "text") == "it is 4"
    assert [each async for each in task.events()] == events


@shared
async def test_a_watcher_who_comes_in_mid_turn_gets_all_its_text(lab):
    received = trio.Event()

    async def pieces():
        yield delta(content="it")
        await received.wait()
        yield delta("stop", content=" is 4")
        yield DONE

    lab.model(lambda body: Response(pieces()))
    task, texts = await lab.start(), []
    await eventually(lambda: lab.requests)
    async for event in task.events():
        if event["type"] == "text":
            texts.append(event["text"])
            received.set()
    assert texts == ["it", " is 4"]


@shared
async def test_a_stop_ends_the_turn_and_a_resume_repeats_only_that(lab):
    lab.model(in_order(call("double", n=2), Response([delta(content="it"), HANG]), "it is 4"))
    lab.endpoint.hung_up = trio.Event()
    task = await lab.start()
    await eventually(lambda: len(lab.requests) == 2)
    await task.stop()
    stopped = await task.wait()
    assert (stopped.status, stopped.error) == ("waiting", "it was stopped")
    await lab.endpoint.hung_up.wait()
    assert (await lab.resume(stopped)).answer == "it is 4"
    assert lab.requests[1] == lab.requests[2]


@shared
@pytest.mark.parametrize("at_once", [True, False])
async def test_a_cancel_is_for_good(lab, at_once):
    lab.model(lambda body: trio.sleep_forever())
    task = await lab.start()
    await eventually(lambda: at_once or lab.requests)
    await task.cancel()
    lab.model(echo)
    assert (await (await task.resume()).wait()).status == "cancelled"


@shared
async def test_cancelling_the_caller_of_run_cancels_the_task(lab):
    async def model(body):
        scope.cancel()
        await trio.sleep_forever()

    lab.model(model)
    with trio.CancelScope() as scope:
        await lab.run()
    assert (await lab.runtime.tasks())[-1].status == "cancelled"


@shared
async def test_a_task_whose_model_failed_can_be_resumed(lab):
    lab.model(in_order(error(503, "down"), "[1]"))
    result = await lab.run(output=list[int])
    assert (result.status, result.reason) == ("failed", "model") and "down" in result.error
    assert (await lab.resume(result, output=list[int])).output == [1]


@shared
@pytest.mark.parametrize(
    ("options", "kind", "problem"),
    [
        ({"modle": "x"}, TypeError, "Did you mean 'model'"),
        ({"agent": "lab/chef"}, callboard.ResolutionError, "chief"),
        ({"approval": "sure"}, callboard.ResolutionError, "on-request"),
        ({"settings": {"temprature": 1}}, callboard.ResolutionError, "temprature"),
        ({"cwd": "/no/such/folder"}, callboard.ResolutionError, "no folder"),
        ({"model": "nowhere:m"}, callboard.ModelError, "nowhere"),
        ({"output": {"type": "object"}}, TypeError, "`output` must be a type"),
        ({"flow": 3}, TypeError, "`flow` must be"),
    ],
)
async def test_a_wrong_option_is_refused_before_anything_starts(lab, options, kind, problem):
    with pytest.raises(kind, match=problem):
        await lab.start(**options)


class Question(Message[list[str]]):
    text: str


class Persona(Actor):
    @handler
    async def consider(self, question: Question) -> list[str]:
        def whose() -> str:
            return self.runtime.local.name

        conversation = await self.runtime.open_conversation("persona", tools=[whose])
        said = await conversation.send(question.text)
        ran = await self.runtime.run(question.text, agent="lab/crier")
        return [said.answer, ran.answer]


@shared
async def test_an_actor_runs_agents_and_its_functions_stay_with_it(lab):
    lab.model(lambda body: said(body) if turns(body) else call("whose"))
    persona = await lab.runtime.spawn(Persona, node=lab.runtime.nodes[0])
    assert await persona.ask(Question(text="who")) == ["worker-1", "WHO!!"]
