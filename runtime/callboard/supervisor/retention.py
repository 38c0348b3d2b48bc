"""Deleting the journals that nothing needs any more, and what only they named."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from callboard_actors.config.toml import prune_overlays
from callboard_bus import CallboardError

from ..journal.lock import Locked
from ..journal.records import JournalError, UnknownTask
from ..journal.store import journals
from ..plugins.store.install import prune_snapshots
from .messages import Prune, Snapshots
from .open_journals import JournalRegistry, OpenJournal

log = logging.getLogger("callboard")

Ask = Callable[[Snapshots], Awaitable[list[str]]]


async def prune(books: JournalRegistry, ask: Ask, request: Prune) -> list[str]:
    """A journal goes whole, or stays whole. One that is in use, or cannot be read, always stays."""
    deleted: list[str] = []
    before = time.time() - request.older_than
    for id in journals():
        with suppress(Locked, UnknownTask, JournalError):
            async with books.using(id) as book:
                ids = [summary.id for summary in await book.summaries()]
                spent = await _is_spent(book, before, request.everything)
                if spent and book.users == 1 and book is not books.own:
                    book.doomed = True
                    deleted += ids
    try:
        needed = await _needed(ask)
        await trio.to_thread.run_sync(prune_snapshots, needed)
        prune_overlays(needed)
    except (CallboardError, OSError) as error:
        log.warning("no plugin snapshot was deleted: %s", error)
    return deleted


async def _needed(ask: Ask) -> set[str]:
    """The snapshots and overlays that journals name. Those yet to be recorded are held apart."""
    needed, asked = set[str](), set[str]()
    while ids := set(journals()) - asked:
        for id in ids:
            with suppress(UnknownTask):
                needed.update(await ask(Snapshots(id=id)))
        asked |= ids
    return needed


async def _is_spent(book: OpenJournal, before: float, everything: bool) -> bool:
    if await book.journal.read("number = ? AND time > ?", book.journal.last, before):
        return False
    finished = all(summary.status in ("done", "cancelled") for summary in await book.summaries())
    talks = await book.journal.read("root = '' AND kind = 'conversation'", limit=1)
    return everything or (finished and not talks)
