"""Deletes the journals that are no longer needed, and the snapshots that only they named."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from callboard_actors.config.toml import prune_overlays
from callboard_bus import CallboardError

from ..journal.files import journal_ids
from ..journal.lock import Locked
from ..journal.records import JournalError, UnknownTask
from ..plugins.store.install import prune_snapshots
from .messages import Prune, Snapshots
from .open_journals import JournalRegistry, OpenJournal

log = logging.getLogger("callboard")

Ask = Callable[[Snapshots], Awaitable[list[str]]]


async def prune(registry: JournalRegistry, ask: Ask, request: Prune) -> list[str]:
    """Delete whole journals, and return their tasks. One that is in use or unreadable stays."""
    deleted: list[str] = []
    before = time.time() - request.older_than
    for id in journal_ids():
        with suppress(Locked, UnknownTask, JournalError):
            async with registry.using(id) as store:
                ids = [summary.id for summary in await store.summaries()]
                deletable = await _may_delete(store, before, request.everything)
                if deletable and store.users == 1 and store is not registry.own:
                    store.delete_on_close = True
                    deleted += ids
    try:
        needed = await _needed(ask)
        await trio.to_thread.run_sync(prune_snapshots, needed)
        prune_overlays(needed)
    except (CallboardError, OSError) as error:
        log.warning("No plugin snapshot was deleted: %s", error)
    return deleted


async def _needed(ask: Ask) -> set[str]:
    """Return the snapshots and overlays that journals name. Locks protect unrecorded ones."""
    needed, asked = set[str](), set[str]()
    while ids := set(journal_ids()) - asked:
        for id in ids:
            with suppress(UnknownTask):
                needed.update(await ask(Snapshots(id=id)))
        asked |= ids
    return needed


async def _may_delete(store: OpenJournal, before: float, everything: bool) -> bool:
    if await store.written_since(before):
        return False
    finished = all(summary.status in ("done", "cancelled") for summary in await store.summaries())
    return everything or (finished and not await store.has_conversations())
