"""Named points on the call path, at which a test or an experiment can make things go wrong."""

from collections.abc import Callable
from typing import Literal

from callboard_actors.protocol.tasks import Intent

Point = Literal["before_intent", "before_delivery", "before_outcome", "after_outcome"]
"""`before_delivery` is after the intent's commit; `after_outcome` is before the outcome's."""

observers: list[Callable[[Point, Intent], None]] = []
"""Called in the supervisor's process, for every task."""


def reached(point: Point, intent: Intent) -> None:
    for observer in observers:
        observer(point, intent)
