"""Decides what follows when an attempt at a flow is lost. This module does no I/O.

The runtime's `Supervision` is the rule, as it is for actors, with one difference: a flow's
restarts are forgotten when it makes progress, and not after a time window.

Nobody knows which of its flows made a node crash. So a flow that is lost twice with no progress is
moved to a spare node, and again after each further loss, until the flow that causes the crashes
runs alone.
"""

from typing import NamedTuple

from callboard_actors.core import Supervision
from callboard_actors.core.supervision import policy

WAITING_WEIGHT = 0.25
"""What a loss counts for while a flow only waits for other tasks, and so is unlikely the cause."""


class Restart(NamedTuple):
    """The decision to run a flow again."""

    restarts: float
    """The weighted count of restarts since the flow last made progress, including this one."""
    delay: float
    isolate: bool


def after_loss(
    rules: Supervision, restarts: float, *, progressed: bool, was_waiting: bool
) -> Restart | None:
    """Return how to run a flow again after a lost attempt, or None if it has no restarts left."""
    earlier = 0 if progressed else restarts
    if (delay := policy.delay(rules, int(earlier))) is None:
        return None
    restarts = earlier + (WAITING_WEIGHT if was_waiting else 1)
    return Restart(restarts, delay, isolate=restarts > 1)
