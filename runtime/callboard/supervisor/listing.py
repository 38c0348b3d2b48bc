"""Lists the top-level tasks of every journal, from its index file if that is complete."""

import logging
from collections.abc import Awaitable, Callable

import trio

from callboard_bus import CallboardError

from ..journal import index
from ..journal.files import index_paths
from ..journal.projections import Summary
from ..journal.records import JournalError, UnknownTask
from .messages import Summaries

log = logging.getLogger("callboard")


async def list_tasks(ask: Callable[[Summaries], Awaitable[list[Summary]]]) -> list[Summary]:
    """Return the tasks, oldest first. If a journal cannot be read, warn and use its index."""
    found: list[Summary] = []
    for journal, summaries, complete in await trio.to_thread.run_sync(_read_indexes):
        try:
            summaries = summaries if complete else await ask(Summaries(id=journal))
        except UnknownTask:
            continue  # It has just been pruned.
        except CallboardError as error:
            log.warning("%s", error)
            if isinstance(error, JournalError):
                summaries = [_unreadable(summary, error) for summary in summaries]
        found += summaries
    return sorted(found, key=lambda summary: summary.started)


def _unreadable(summary: Summary, error: JournalError) -> Summary:
    """Show a task as pending, because nobody can be running it if its journal cannot be read."""
    if summary.ended is not None:
        return summary
    return summary.model_copy(update={"status": "pending", "reason": str(error)})


def _read_indexes() -> list[tuple[str, list[Summary], bool]]:
    return [(journal, *index.read(path)) for journal, path in index_paths()]
