"""The agent loop: tools, questions, typed answers, seeds, usage and memory."""

import json
import threading

import pytest
import trio
from pydantic import BaseModel, field_validator

from tests.flows.lab import call, results, said, shared, system, turns
from tests.models.endpoint import in_order, turn


def after(*calls):
    """A model that makes these calls in one turn, and answers with their results as JSON."""
    return lambda body: json.dumps(results(body)) if turns(body) else turn(calls=calls)


def offered(body):
    return {each["function"]["name"] for each in body.get("tools", ())}


@shared
async def test_calls_of_one_turn_run_together_and_each_has_its_result(lab):
    barrier = threading.Barrier(3, timeout=60)

    def meet(n: int) -> float:
        barrier.wait()
        return 1 / n

    calls = [("meet", {"n": n}) for n in (1, 0, 2)]
    lab.model(after(*calls, ("meet", {}), ("nothing", {}), ("subagent_checker", {})))
    one, zero, half, missing, unknown, aimless = json.loads(await lab.answer(tools=[meet]))
    assert (one, half) == ("1.0", "0.5") and "ZeroDivisionError" in zero
    assert "required" in missing and "no tool nothing" in unknown and "`goal`" in aimless


@shared
async def test_a_model_is_offered_no_internal_subagent_and_no_denied_tool(lab):
    lab.model(after(("subagent_secret", {"goal": "x"}), ("forbidden", {})))
    assert all(each.startswith("Error") for each in json.loads(await lab.answer()))
    names = offered(lab.requests[0])
    assert "subagent_checker" in names and names.isdisjoint({"subagent_secret", "forbidden"})


@shared
async def test_an_agent_made_of_instructions_and_functions(lab):
    async def add(a: int, b: int) -> int:
        """Add."""
        return a + b

    lab.model(after(("add", {"a": 1, "b": "2"})))
    result = await lab.runtime.run({"sum": [1, 2]}, instructions="Use add.", tools=[add])
    assert result.answer == '["3"]'
    first = lab.requests[0]
    assert "Use add." in system(first) and said(first) == '{"sum": [1, 2]}'
    assert "shell_bash" not in offered(first)


@shared
async def test_a_subagents_question_surfaces_at_the_root(lab):
    def model(body):
        if turns(body):
            return said(body)
        if "the checker" in system(body):
            return call("ask_user", question="Which?", options=["This", "That"])
        return call("subagent_checker", goal="ask")

    lab.model(model)
    waiting = await lab.run()
    [question] = waiting.questions
    assert (waiting.status, question["text"]) == ("waiting", "Which?")
    await lab.runtime.task(question["task"]).answer("That")
    assert (await lab.resume(waiting)).answer == "that"

    async def person(question):
        await trio.lowlevel.checkpoint()
        return question["options"][0]

    assert await lab.answer(on_question=person) == "this"


@shared
@pytest.mark.parametrize("allowed", [True, False])
async def test_an_approval_is_a_question(lab, tmp_path, allowed):
    lab.model(after(("stamp", {"path": str(tmp_path / "made")})))
    answer = await lab.answer(on_question=lambda question: allowed)
    assert ("stamped" in answer, (tmp_path / "made").exists()) == (allowed, allowed)


@shared
async def test_an_answer_of_the_wrong_type_is_sent_back(lab):
    class Even(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def even(cls, n):
            assert n % 2 == 0, "must be even"
            return n

    lab.model(in_order("two", '{"n": 3}', '```json\n{"n": 2}\n```'))
    assert (await lab.run(output=Even)).output == Even(n=2)
    assert "must be even" in said(lab.requests[2])


@shared
async def test_but_not_for_ever(lab):
    result = await lab.run(output=list[int])
    assert (result.status, result.output, turns(lab.requests[-1])) == ("failed", None, 3)
    assert "right type" in result.error


@shared
@pytest.mark.parametrize(("cls", "text", "value"), [(bool, "false", False), (list[int], "[]", [])])
async def test_an_output_need_not_be_a_model_or_true(lab, cls, text, value):
    lab.model(lambda body: text)
    assert (await lab.run(output=cls)).output == value


@shared
async def test_each_turn_has_a_seed_that_is_recorded(lab):
    lab.model(after(("double", {"n": 1})))
    result = await lab.run(settings={"seed": 7, "extra_body": {"top_k": 3}})
    sent = [each["seed"] for each in lab.requests]
    recorded = [each["input"]["seed"] for each in await lab.tree(result) if each["kind"] == "model"]
    assert sent == recorded and len(set(sent)) == 2 and lab.requests[1]["top_k"] == 3


@shared
async def test_usage_covers_the_tree_and_cost_what_has_a_price(lab):
    delegate = after(("subagent_checker", {"goal": "a"}), ("subagent_expert", {"goal": "b"}))
    lab.model(lambda body: delegate(body) if said(body) == "go" else "fine")
    usage = (await lab.run()).usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (4, 40, 20)
    assert usage.cost == pytest.approx(3 * 0.02)
    assert (await lab.run("x", model="lab:large")).usage.cost is None


@shared
async def test_memory_outlives_a_run_and_belongs_to_a_workspace(lab, tmp_path):
    async def use(tool, cwd=lab.workspace, **arguments):
        lab.model(after((tool, arguments)))
        return json.loads(await lab.answer(cwd=cwd))[0]

    await use("memory", action="set", key="unit", value="kelvin")
    assert await use("memory", action="get", key="unit") == "kelvin"
    assert await use("memory", cwd=tmp_path, action="list") == "There are no notes."
    await use("memory", action="delete", key="unit")
    assert "no note" in await use("memory", action="get", key="unit")
    assert "needs a key" in await use("memory", action="set")
    await use("todos", action="add", content="fit")
    await use("todos", action="add", content="fit")
    assert await use("todos", action="complete", id=1) == "1. [x] fit\n2. [ ] fit"
    assert "Error" in await use("todos", action="complete", id=9)
    assert await use("todos", action="clear") == "There is nothing to do."
