"""Durable conversations, found by their keys from any process that shares the home."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio

from callboard_actors.config.atomic_write import write_atomically
from callboard_actors.config.home import state_dir
from callboard_actors.protocol.specs import Resolve
from callboard_actors.protocol.tasks import Job, Limits
from callboard_bus.codec import decode, encode

from ..journal.records import Setup, UnknownTask, journal_of
from ..journal.store import path_of
from ..plugins.references import without
from .open_journals import OpenJournal


def _signpost(key: str) -> Path:
    """A file that holds the conversation's id. Whoever writes it first has the key."""
    return state_dir("conversations") / hashlib.sha256(key.encode(errors="replace")).hexdigest()


def find(key: str) -> str:
    """The id of the conversation with that key; empty if there is none."""
    with suppress(FileNotFoundError):
        id = _signpost(key).read_text()
        if path_of(journal_of(id), ".db").exists():
            return id
        _signpost(key).unlink()
    return ""


def with_plugins(old: Resolve, add: tuple[str, ...], remove: tuple[str, ...]) -> Resolve:
    """`old` with plugins added and removed. Each change takes back an earlier, opposite one."""
    added, removed = without(old.add, remove), without(old.remove, add)
    return old.model_copy(update={"add": (*added, *add), "remove": (*removed, *remove)})


async def create(book: OpenJournal, setup: Setup) -> str:
    """The id of a new conversation; or of the one that got that key first."""
    id = f"{book.journal.id}-c{book.journal.last + 1}"
    job = setup.job.model_copy(update={"conversation": id})
    await save(book, setup.model_copy(update={"job": job, "key": setup.key or id}))
    await trio.to_thread.run_sync(_put_up, _signpost(setup.key or id), id)
    return find(setup.key or id)


def _put_up(signpost: Path, id: str) -> None:
    with suppress(FileExistsError):
        write_atomically(signpost, id, durable=True, replace=False)


async def save(book: OpenJournal, setup: Setup) -> None:
    book.journal.append("conversation", "", setup.job.conversation, "", encode(setup))
    await book.journal.sync()


def changed(setup: Setup, job: dict[str, Any], limits: dict[str, Any]) -> Setup:
    request = setup.resolve.model_copy(update={"model": job.get("model", setup.resolve.model)})
    update: dict[str, Any] = {"job": Job(**(dict(setup.job) | job)), "resolve": request}
    update["chosen"] = tuple(dict.fromkeys((*setup.chosen, *job, *limits)))
    return setup.model_copy(update=update | {"limits": Limits(**(dict(setup.limits) | limits))})


async def setup_of(book: OpenJournal, id: str) -> Setup:
    rows = await book.journal.read("parent = ? AND kind = 'conversation'", id)
    if not rows:
        raise UnknownTask(f"there is no conversation {id}")
    return decode(Setup, rows[-1].body)
