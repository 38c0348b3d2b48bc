"""The restart policy: pure functions that decide which actors restart, and when."""

from collections.abc import Iterable, Sequence
from itertools import dropwhile
from typing import Literal, TypeVar

from callboard_bus import Data

Restart = Literal["permanent", "transient", "temporary"]
"""When an actor restarts: after any exit, only after a crash, or never."""

Sibling = TypeVar("Sibling")


class Supervision(Data):
    """The rules for restarting an actor after it exits.

    Set it as an actor class's `supervision`, which applies to its children, or pass it to `spawn`:

        await runtime.spawn(Worker, supervision=Supervision(max_restarts=10, window=30))
    """

    strategy: Literal["one_for_one", "one_for_all", "rest_for_one"] = "one_for_one"
    """Whether to restart only that child, all the children, or that child and the later ones."""
    max_restarts: int = 5
    """The restart limit. An actor that needs more restarts within `window` fails permanently."""
    window: float = 60
    """The number of seconds for which a restart counts towards `max_restarts`."""
    backoff: float = 0.05
    """The seconds before the second restart. The first is immediate, and later delays double."""
    max_backoff: float = 5
    """The longest delay before a restart, in seconds."""


def wants_restart(restart: Restart, crashed: bool) -> bool:
    return restart == "permanent" or (restart == "transient" and crashed)


def recent(rules: Supervision, restarts: Sequence[float], now: float) -> tuple[float, ...]:
    """Return the restarts within the window. A successful start does not reset the count."""
    return tuple(moment for moment in restarts if now - moment < rules.window)


def delay(rules: Supervision, restarts: int) -> float | None:
    """Return the delay before the next restart, or None if the restart limit is exceeded."""
    if restarts >= rules.max_restarts:
        return None
    return min(rules.backoff * 2.0 ** min(restarts - 1, 32), rules.max_backoff) if restarts else 0


def affected(rules: Supervision, siblings: Iterable[Sibling], child: Sibling) -> list[Sibling]:
    """Return the children that restart with `child`, in the order in which they first started."""
    match rules.strategy:
        case "one_for_one":
            return [child]
        case "one_for_all":
            return list(siblings)
        case "rest_for_one":
            return list(dropwhile(lambda sibling: sibling is not child, siblings))
