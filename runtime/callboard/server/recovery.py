"""Records which tasks a server has started, so that the next server resumes them.

Each record is an empty marker file, named by the task's id. Tasks that the command line or a
program started have no marker, because the user may have interrupted them on purpose.
"""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import trio

from callboard_actors.config.atomic_write import sync_folder
from callboard_actors.config.home import state_dir
from callboard_bus import CallboardError

from ..client.runtime import Runtime
from ..client.service_client import client_of
from ..journal.projections import Summary
from ..journal.state import PAUSED
from ..supervisor.messages import ReserveId

log = logging.getLogger("callboard")

_ORPHAN_MARKER_SECONDS = 86400
"""The seconds for which a marker with no task is kept. Another server may be starting that task."""


def _folder() -> Path:
    return state_dir("served-1")


async def reserve(runtime: Runtime, conversation: str = "") -> str:
    """Return the id for a new task, with its marker written.

    The marker is written before the task starts, so that a crash cannot leave a task without one.
    """
    task = await client_of(runtime).request(ReserveId(conversation=conversation))
    await record_task(task)
    return task


async def record_task(task: str) -> None:
    """Write the marker for a task, and sync it to disk."""
    await trio.to_thread.run_sync(_write_marker, task)


def _write_marker(task: str) -> None:
    (_folder() / task).touch()
    sync_folder(_folder())


async def resume_all(runtime: Runtime) -> list[str]:
    """Resume the unfinished tasks that have a marker, delete stale markers, and return the ids.

    Tasks are resumed oldest first, which keeps the messages of a conversation in order.
    """
    markers = set(os.listdir(_folder()))
    known = {task.id: task for task in await runtime.tasks() if task.id in markers}
    unfinished = [task for task in known.values() if task.ended is None]
    for id in markers - {task.id for task in unfinished}:
        with suppress(FileNotFoundError):
            if (
                id in known
                or (_folder() / id).stat().st_mtime < time.time() - _ORPHAN_MARKER_SECONDS
            ):
                (_folder() / id).unlink()
    resumed = []
    for task in filter(_needs_resuming, unfinished):
        try:
            resumed.append((await runtime.resume(task.id)).id)
        except CallboardError as error:
            log.warning("Task %s cannot be resumed: %s", task.id, error)
    return resumed


def _needs_resuming(task: Summary) -> bool:
    """Return False for a task that the user paused, or that another process is running."""
    return task.status != "running" and task.reason != PAUSED
