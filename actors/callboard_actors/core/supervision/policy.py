"""Who is restarted, and when: the supervisor's decisions, with no I/O."""

from collections.abc import Iterable, Sequence
from itertools import dropwhile
from typing import Literal, TypeVar

from callboard_bus import Data

Restart = Literal["permanent", "transient", "temporary"]
"""Restart after any exit, after a crash only, or never."""

Child = TypeVar("Child")


class Supervision(Data):
    """How a parent treats its children when one of them exits."""

    strategy: Literal["one_for_one", "one_for_all", "rest_for_one"] = "one_for_one"
    """Restart that child alone, all the children, or that child and those started after it."""
    max_restarts: int = 5
    """A child that needs more restarts than this within `window` is parked instead."""
    window: float = 60
    backoff: float = 0.05
    """The first restart is at once. The second waits this long, and each further one doubles."""
    max_backoff: float = 5


def wants_restart(restart: Restart, crashed: bool) -> bool:
    return restart == "permanent" or (restart == "transient" and crashed)


def recent(rules: Supervision, restarts: Sequence[float], now: float) -> tuple[float, ...]:
    """The restarts that still count. A clean start forgives none of them; only time does."""
    return tuple(moment for moment in restarts if now - moment < rules.window)


def delay(rules: Supervision, restarts: int) -> float | None:
    """How long to wait after so many recent restarts, or None if the budget is spent."""
    if restarts >= rules.max_restarts:
        return None
    return min(rules.backoff * 2.0 ** min(restarts - 1, 32), rules.max_backoff) if restarts else 0


def affected(rules: Supervision, siblings: Iterable[Child], child: Child) -> list[Child]:
    """The children that restart along with `child`, in the order in which they first started."""
    match rules.strategy:
        case "one_for_one":
            return [child]
        case "one_for_all":
            return list(siblings)
        case "rest_for_one":
            return list(dropwhile(lambda sibling: sibling is not child, siblings))
