"""The exit statuses of commands."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from callboard_actors.protocol.events import ResultEvent

DONE, FAILED, USAGE_ERROR, WAITING, INTERRUPTED = 0, 1, 2, 3, 130


def exit_status(result: ResultEvent) -> int:
    """Return the exit status of a command whose task ended with `result`."""
    if result["status"] == "done":
        return DONE
    if result["status"] in ("failed", "lost"):
        return USAGE_ERROR if "misconfigured" in result["details"] else FAILED
    return WAITING if result["status"] == "waiting" and result["questions"] else INTERRUPTED
