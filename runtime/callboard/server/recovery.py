"""The tasks that a server has taken on, so that the next one to start goes on with them.

Each is an empty file, named by the task. Work that a shell or a program started is not among
them: whoever interrupted that may have meant to.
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
from ..journal.projections import STOPPED, Summary
from ..supervisor.messages import ReserveId

log = logging.getLogger("callboard")

_STARTING = 86400
"""Seconds for which a duty with no task may be one that another server is still starting."""


def _folder() -> Path:
    return state_dir("served-1")


async def reserve(runtime: Runtime, conversation: str = "") -> str:
    """The id for a new task, taken on first, so that no kill can leave a task without its duty."""
    task = await client_of(runtime).request(ReserveId(conversation=conversation))
    await take_on(task)
    return task


async def take_on(task: str) -> None:
    await trio.to_thread.run_sync(_write, task)


def _write(task: str) -> None:
    (_folder() / task).touch()
    sync_folder(_folder())


async def resume_all(runtime: Runtime) -> list[str]:
    """Resume the unfinished ones, oldest first, which keeps a conversation's messages in order."""
    duties = set(os.listdir(_folder()))
    known = {task.id: task for task in await runtime.tasks() if task.id in duties}
    unfinished = [task for task in known.values() if task.ended is None]
    for id in duties - {task.id for task in unfinished}:
        with suppress(FileNotFoundError):
            if id in known or (_folder() / id).stat().st_mtime < time.time() - _STARTING:
                (_folder() / id).unlink()
    resumed = []
    for task in filter(_needs_resuming, unfinished):
        try:
            resumed.append((await runtime.resume(task.id)).id)
        except CallboardError as error:
            log.warning("%s cannot be resumed: %s", task.id, error)
    return resumed


def _needs_resuming(task: Summary) -> bool:
    """One that a person has stopped stays so, and one that is running has another owner."""
    return task.status != "running" and task.reason != STOPPED
