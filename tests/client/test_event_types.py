"""Real events and trees match their types, and have no key that the types lack."""

from typing import get_args, get_type_hints

from pydantic import ConfigDict, TypeAdapter

from callboard import Event, QuestionEvent, TaskInfo
from callboard.client.service_client import client_of
from callboard.sdk import CallFailed, Flow
from callboard.supervisor.messages import Questions
from tests.flows.lab import below, broken, call, said, shared, turns


def check(annotation, values):
    config = ConfigDict(strict=True, extra="forbid")
    assert TypeAdapter(list[annotation], config=config).validate_python(values) == values


class Everything(Flow):
    async def forward(self, task, ctx):
        await ctx.record_event({"seen": 1})
        await ctx.publish("half way")
        await ctx.surfaces.revise("form", lambda _: {"text": "Sample"})
        try:
            await ctx.step(broken)
        except CallFailed:
            await ctx.ask("Go on?", options=["yes", "no"])
        return (await ctx.react("delegate")).answer


def model(body):
    if said(body) == "check":
        return "checked"
    return "done" if turns(body) else call("spawn_agent_task", agent="checker", goal="check")


@shared
async def test_a_run_with_every_type_of_event(lab, tmp_path):
    (tools := tmp_path / ".callboard" / "tools").mkdir(parents=True)
    (tools / "untrusted.py").write_text("print()")  # This causes a warning.
    lab.model(model)
    task, questions, events = await lab.start(flow=Everything, cwd=tmp_path), [], []
    async for event in task.events():
        events.append(event)
        if event["type"] == "question":
            questions += await client_of(lab.runtime).request(Questions(id=task.id))
            await task.answer("yes")
    assert events[-1]["status"] == "done", events[-1]["error"]
    check(Event, events)
    types = {get_args(get_type_hints(each)["type"])[0] for each in get_args(Event)}
    assert {event["type"] for event in events} == types - {"gap"}  # This reader misses no text.

    check(QuestionEvent, questions)
    assert [question["text"] for question in questions] == ["Go on?"]

    tree = await task.show()
    check(TaskInfo, [tree])
    assert {key for each in below(tree) for key in each} == get_type_hints(TaskInfo).keys()
