"""The state machine of a task, and the status that follows from it."""

from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard.journal.projections import EventProjection
from callboard.journal.records import Row, Transition, TransitionName
from callboard.journal.state import (
    TRANSITIONS,
    InvalidTransition,
    Phase,
    always_live,
    fold,
    never_live,
)
from callboard_actors.protocol.tasks import Intent, Outcome, Question
from callboard_bus.codec import encode, pack

OUTCOMES = ("done", "failed", "cancelled", "lost")
EVENTS = (*get_args(TransitionName), *OUTCOMES)
TREE = {
    "root": ("", "flow"),
    "flow": ("root", "flow"),
    "tool": ("flow", "tool"),
    "question": ("flow", "question"),
}


def rows(*events, tasks=TREE):
    """The intents of `tasks`, and then a row for each `(task, event)`."""
    found = []
    for task, event in [*((task, "intent") for task in tasks), *events]:
        parent, kind = TREE[task]
        if event == "intent":
            given = pack(Question(text="Go on?"))
            row = "intent", Intent(id=task, parent=parent, kind=kind, target=task, input=given)
        elif event in OUTCOMES:
            row = "outcome", Outcome(status=event, value=pack({"answer": ""}))
        else:
            row = "mark", Transition(name=event, text="for a node")
        number = len(found) + 1
        found.append(Row(number, number, row[0], "root", parent, task, encode(row[1])))
    return found


def statuses(*events, is_live=always_live, **more):
    return {id: state.status(is_live) for id, state in fold(rows(*events, **more), {}).items()}


def test_the_table_has_every_event_and_leaves_no_task_stuck():
    assert {event for _, event in TRANSITIONS} == set(EVENTS)
    for phase in Phase:
        if phase.value not in OUTCOMES:
            assert all((phase, outcome) in TRANSITIONS for outcome in OUTCOMES)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_task_that_has_ended_cannot_be_delivered_or_end_again(outcome):
    tool = fold(rows(("tool", outcome)), {})["tool"]
    for event in ("attempt", "done"):
        with pytest.raises(InvalidTransition, match=f"tool is {outcome}"):
            tool.check(event)


def test_a_flow_waits_only_when_all_the_work_below_it_does():
    assert statuses(("tool", "attempt"))["root"] == ("running", "")
    assert statuses(("tool", "done"))["root"] == ("waiting", "for an answer")
    assert statuses(("question", "done"), ("tool", "unplaced"))["root"] == ("waiting", "for a node")
    assert statuses(("flow", "stopped"))["root"] == ("waiting", "for the stopped task flow")


def test_a_cancellation_reaches_the_tasks_below():
    assert statuses(("flow", "cancelling"))["tool"] == ("cancelling", "")
    assert statuses(("flow", "cancelling"), is_live=never_live)["tool"] == ("cancelled", "")
    assert statuses(("flow", "done"))["tool"] == ("cancelled", "its parent ended")
    assert statuses(("flow", "failed"), is_live=never_live)["tool"][0] == "pending"


def test_a_request_to_cancel_outlives_a_failure_and_a_resume():
    events = ("root", "cancelling"), ("root", "failed"), ("root", "resumed")
    assert fold(rows(*events), {})["root"].phase is Phase.CANCELLING


def test_every_attempt_keeps_its_node_and_times():
    events = [("tool", event) for event in ("attempt", "attempt_lost", "attempt", "done")]
    first, second = fold(rows(*events), {})["tool"].attempts
    assert (first[1:], second[1:]) == ((5, 6, "for a node"), (7, 8, ""))


@given(st.lists(st.tuples(st.sampled_from(list(TREE)), st.sampled_from(EVENTS)), max_size=25))
def test_any_rows_can_be_read_and_leave_a_consistent_state(events):
    projection = EventProjection()
    for row in rows(*events):
        projection.apply(row)
    for state in fold(rows(*events), {}).values():
        assert (state.outcome.status if state.outcome else None) == (
            state.phase.value if state.phase.value in OUTCOMES else None
        )
        if state.parent and state.phase is not Phase.FAILED:
            assert (state.intent.id in state.parent.children) == (state.outcome is None)
        assert state.status(never_live)[0] not in ("running", "cancelling")


def test_a_resume_tells_again_the_statuses_that_a_kill_changed():
    *before, resume = rows(("root", "limited"), ("tool", "attempt"), ("root", "limited"))
    projection = EventProjection()
    for row in before:
        projection.apply(row)
    killed = {event["task"]: event["status"] for event in projection.unsupervised()}
    assert killed == dict.fromkeys(["root", "flow", "tool"], "pending")
    resumed = {event["task"]: event["status"] for event in projection.apply(resume)}
    assert resumed == dict.fromkeys(killed, "running")


def test_a_question_follows_the_statuses_that_it_causes():
    projection = EventProjection()
    *_, events = map(projection.apply, rows(tasks=["root", "flow", "question"]))
    assert [(event["type"], event.get("status")) for event in events] == [
        ("call", "waiting"),
        ("status", "waiting"),
        ("status", "waiting"),
        ("question", None),
    ]
