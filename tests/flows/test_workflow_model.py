"""The validation, references and step order of a workflow, without running it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard.sdk import Step, Workflow, WorkflowError
from callboard_actors.flows.workflow.model import Schedule, expand


@st.composite
def graphs(draw):
    """For each step, those that it waits for. The steps come in any order."""
    ids = draw(st.lists(st.text("ab1-_", min_size=1, max_size=3), unique=True, min_size=1))
    graph = {
        id: draw(st.sets(st.sampled_from(ids[:n]))) if n else set() for n, id in enumerate(ids)
    }
    return dict(draw(st.permutations(list(graph.items()))))


def written(graph):
    steps = []
    for id, needs in graph.items():
        names = sorted(needs)
        input = {"text": [f"see ${name}." for name in names[::2]], "task": "$task"}
        steps.append(Step(id, "tool", input, after=names[1::2]))
    return Workflow(steps)


@given(graphs())
def test_a_reference_implies_after_and_survives_json(graph):
    workflow = written(graph)
    assert Workflow.from_dict(json.loads(json.dumps(workflow.to_dict()))) == workflow
    assert {id: set(needs) for id, needs in workflow.dependencies().items()} == graph


@given(graphs(), st.data())
def test_a_step_starts_exactly_when_all_that_it_needs_is_done(graph, data):
    schedule, running, done, started = Schedule(graph), [], set(), []
    schedule.start_ready(running.append)
    while running:
        assert {*running, *started} == {id for id in graph if graph[id] <= done}
        started.append(id := running.pop(data.draw(st.integers(0, len(running) - 1))))
        schedule.ended(id, status := data.draw(st.sampled_from(["done", "done", "failed"])))
        done |= {id} if status == "done" else set()
        schedule.start_ready(running.append)
    assert len(set(started)) == len(started)
    skipped = {id for id, status in schedule.statuses.items() if status == "skipped"}
    assert skipped == {id for id in graph if graph[id] - done}


@given(graphs().filter(lambda graph: any(graph.values())))
def test_a_cycle_is_refused(graph):
    id, needs = next(item for item in graph.items() if item[1])
    graph[min(needs)].add(id)
    with pytest.raises(WorkflowError, match="wait for one another"):
        written(graph)


@given(st.text("$a b-task"))
def test_values_and_escaped_text_are_never_expanded(text):
    known = {"a": text, "task": 1}
    assert expand("<$a>", known) == f"<{text}>"
    assert expand(text.replace("$", "$$"), known) == text


@pytest.mark.parametrize(
    ("input", "expected"),
    [
        ("$a", {"n": 1}),
        ({"x": ["$b", 3]}, {"x": [2, 3]}),
        ("got $a.", 'got {"n": 1}.'),
        ("$b-$a-b", "2-both"),
        ("$5 of $HOME, for $task", "$5 of $HOME, for go"),
    ],
)
def test_a_reference_keeps_its_type_alone_and_is_text_in_text(input, expected):
    assert expand(input, {"a": {"n": 1}, "b": 2, "a-b": "both", "task": "go"}) == expected


STEP = {"id": "a", "target": "t"}


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ([], "at least one"),
        ("a", "a workflow is"),
        ([STEP, STEP], "two steps"),
        ([STEP | {"id": "task"}], "cannot be a step's id"),
        ([STEP | {"id": "North"}], "lower case"),
        ([{"id": "a"}], "needs a `target`"),
        ([STEP | {"after": "b"}], "which is no step"),
        ([STEP | {"input": "$b"}], r"write \$\$"),
        ([STEP | {"input": "$a"}], "wait for one another"),
        ([STEP | {"retry": 1}], "retry"),
        ([STEP | {"self": 1}], "self"),
        ([STEP | {"retries": -1}], "retries"),
    ],
)
def test_a_malformed_workflow_is_refused_in_words(steps, problem):
    with pytest.raises(WorkflowError, match=problem):
        Workflow.from_dict({"steps": steps})


KEYS = st.sampled_from(["steps", *Step.model_fields])
LEAVES = st.none() | st.integers() | st.sampled_from(["a", "$a", "$b", ""])
DATA = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6
)


@given(DATA | st.dictionaries(KEYS, DATA).map(lambda step: [STEP | step]))
def test_any_data_is_a_workflow_or_is_refused(data):
    try:
        workflow = Workflow.from_dict(data)
    except WorkflowError as error:
        assert str(error)
    else:
        assert Workflow.from_dict(workflow.to_dict()) == workflow
