"""Named points on the call path, at which a test can inject faults."""

from collections.abc import Callable
from typing import Literal

from callboard_actors.protocol.tasks import Intent

Point = Literal["before_intent", "before_delivery", "before_outcome", "after_outcome"]
"""`before_delivery` comes after the intent's commit, and `after_outcome` before the outcome's."""

observers: list[Callable[[Point, Intent], None]] = []
"""These are called in the supervisor's process, for every task."""


def reached(point: Point, intent: Intent) -> None:
    for observer in observers:
        observer(point, intent)
