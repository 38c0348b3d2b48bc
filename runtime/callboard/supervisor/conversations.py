"""Creates conversations, and finds them by their keys from any process that shares the home."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio

from callboard_actors.config.atomic_write import write_atomically
from callboard_actors.config.home import state_dir
from callboard_actors.protocol.specs import Resolve
from callboard_actors.protocol.tasks import Job, Limits

from ..journal.files import path_of
from ..journal.records import Setup, journal_of
from ..plugins.references import without
from .open_journals import OpenJournal


def _key_file(key: str) -> Path:
    """Return the file that holds the conversation's id. Whoever writes it first owns the key."""
    return state_dir("conversations") / hashlib.sha256(key.encode(errors="replace")).hexdigest()


def find(key: str) -> str:
    """Return the id of the conversation with that key, or nothing if there is none."""
    with suppress(FileNotFoundError):
        id = _key_file(key).read_text()
        if path_of(journal_of(id), ".db").exists():
            return id
        _key_file(key).unlink()
    return ""


def with_plugins(old: Resolve, add: tuple[str, ...], remove: tuple[str, ...]) -> Resolve:
    """Return `old` with plugins added and removed. A change undoes an earlier, opposite one."""
    added, removed = without(old.add, remove), without(old.remove, add)
    return old.model_copy(update={"add": (*added, *add), "remove": (*removed, *remove)})


async def create(store: OpenJournal, setup: Setup) -> str:
    """Create a conversation and return its id, or that of the one which got the key first."""
    id = f"{store.journal.id}-c{store.journal.last + 1}"
    job = setup.job.model_copy(update={"conversation": id})
    await store.save_setup(setup.model_copy(update={"job": job, "key": setup.key or id}))
    await trio.to_thread.run_sync(_claim_key, _key_file(setup.key or id), id)
    return find(setup.key or id)


def _claim_key(key_file: Path, id: str) -> None:
    with suppress(FileExistsError):
        write_atomically(key_file, id, durable=True, replace=False)


def changed(setup: Setup, job: dict[str, Any], limits: dict[str, Any]) -> Setup:
    """Return `setup` with the given fields of its job and limits replaced."""
    request = setup.resolve.model_copy(update={"model": job.get("model", setup.resolve.model)})
    update: dict[str, Any] = {"job": Job(**(dict(setup.job) | job)), "resolve": request}
    update["chosen"] = tuple(dict.fromkeys((*setup.chosen, *job, *limits)))
    return setup.model_copy(update=update | {"limits": Limits(**(dict(setup.limits) | limits))})
