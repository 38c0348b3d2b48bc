"""Decides which recorded outcomes a resume undoes, and how long a task has run. No I/O."""

from collections.abc import Container, Iterator, Mapping

from callboard_actors.protocol.tasks import EPILOGUE

from ..journal.records import TransitionName
from ..journal.state import Phase, TaskState

_TRANSIENT = ("limit", "model", "unavailable", "interrupted")
"""The failures that say nothing about the call itself, and after which it has had no effect."""


def seconds_used(states: Mapping[str, TaskState], root: str) -> float:
    """Return how long a tree has run. The time after a killed supervisor's last row is unknown."""
    # A question can be answered, and a call cancelled, on a day when nobody runs the tree.
    ends = (
        state.ended or 0
        for state in states.values()
        if state.intent.kind != "question" and state.phase is not Phase.CANCELLED
    )
    last = max(states[root].interrupted, *ends, *(state.started for state in states.values()))
    return max(last - states[root].clock_zero, 0) if states[root].clock_zero else 0


def reopenings(
    states: Mapping[str, TaskState], root: str, retry_lost: bool
) -> Iterator[tuple[TaskState, TransitionName]]:
    """Yield the transitions that let a tree continue.

    Only the chain of failures that ended the root is undone. A failure that a flow or a model has
    handled stays, because what they did next depends on it.
    """
    chain, reopened = [root], set[str]()
    for id in chain:
        state = states.get(id)
        if state is None or state.outcome is None or id in reopened:
            continue
        if state.is_flow and state.phase is Phase.FAILED:
            reopened.add(id)
            chain.extend(state.outcome.causes)
            yield state, "resumed"
        elif state.outcome.reason in _TRANSIENT or (state.phase is Phase.LOST and retry_lost):
            yield state, "retried"
    dropped = {id for id, each in states.items() if each.dropped and each.intent.parent in reopened}
    restored = set(restorations(states, dropped))
    for id, state in states.items():
        intent = state.intent
        if intent.place == EPILOGUE and intent.parent in reopened:
            yield state, "retried"
        elif state in restored:
            yield state, "restored"
        elif state.outcome is None and (state.paused or (id == root and not reopened)):
            yield state, "resumed"
        elif state.outcome is None and retry_lost and not intent.repeatable:
            yield state, "retried"


def restorations(states: Mapping[str, TaskState], calls: Container[str]) -> list[TaskState]:
    """Return the given withdrawn calls, and the tasks that were cancelled only along with them."""
    found, reopened = [], set[str]()
    for id, state in states.items():
        cancelled = state.phase is Phase.CANCELLED
        with_parent = state.intent.parent in reopened and cancelled and not state.cancel_requested
        if id in calls or with_parent:
            found.append(state)
            if cancelled or state.outcome is None:
                reopened.add(id)
    return found
