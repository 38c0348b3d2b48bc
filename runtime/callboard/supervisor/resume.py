"""Which recorded failures a resume takes back, and how much time it has used. No I/O."""

from collections.abc import Iterator, Mapping

from callboard_actors.protocol.tasks import EPILOGUE, FLOWS

from ..journal.records import State, TransitionName

_PASSING = ("limit", "model", "unavailable", "interrupted")
"""Failures that say nothing about the call itself, and after which it has had no effect."""


def seconds_used(states: Mapping[str, State], root: str) -> float:
    """How long a tree has run. Time after the last row of a killed supervisor is not known."""
    # A question can be answered, and a call cancelled, on a day when nobody runs the tree.
    ends = (
        state.ended or 0
        for state in states.values()
        if state.intent.kind != "question" and state.outcome and state.outcome.status != "cancelled"
    )
    last = max(states[root].interrupted, *ends, *(state.started for state in states.values()))
    return max(last - states[root].clock_zero, 0) if states[root].clock_zero else 0


def reopenings(
    states: Mapping[str, State], root: str, retry_lost: bool
) -> Iterator[tuple[State, TransitionName]]:
    """The marks that let a tree go on.

    Only the chain of failures that ended the root is taken back. One that a flow or a model has
    dealt with stays as it is, because what they did next depends on it.
    """
    chain, reopened = [root], set[str]()
    for id in chain:
        state = states.get(id)
        if state is None or state.outcome is None or id in reopened:
            continue
        outcome, intent = state.outcome, state.intent
        if intent.kind in FLOWS and outcome.status == "failed":
            reopened.add(id)
            chain.extend(outcome.causes)
            yield state, "resumed"
        elif outcome.reason in _PASSING or (outcome.status == "lost" and retry_lost):
            yield state, "retried"
    restored = set[str]()
    for state in states.values():
        intent, cancelled = state.intent, state.outcome and state.outcome.status == "cancelled"
        if intent.place == EPILOGUE and intent.parent in reopened:
            yield state, "retried"
        elif (state.dropped and intent.parent in reopened) or (
            intent.parent in restored and cancelled and not state.cancelling
        ):
            if cancelled or state.outcome is None:
                restored.add(intent.id)
            yield state, "restored"
        elif state.outcome is None and (state.stopped or (intent.id == root and not reopened)):
            yield state, "resumed"
        elif state.outcome is None and retry_lost and not intent.repeatable:
            yield state, "retried"
