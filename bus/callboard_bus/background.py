"""Background tasks that run for the duration of a block."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio

from .errors import unwrap_group


@asynccontextmanager
async def background(*services: Callable[[], Awaitable[object]]) -> AsyncIterator[trio.Nursery]:
    """Open a nursery whose tasks are cancelled when the block exits, and not before.

    The tasks are shielded from a cancellation of the block, so that its clean-up can still use
    them. A single exception is raised as itself, not wrapped in a group.
    """

    async def hold(task_status: trio.TaskStatus[trio.Nursery]) -> None:
        async with trio.open_nursery() as inner:
            inner.cancel_scope.shield = True
            task_status.started(inner)
            await trio.sleep_forever()

    try:
        async with trio.open_nursery() as outer:
            nursery: trio.Nursery = await outer.start(hold)
            try:
                for service in services:
                    nursery.start_soon(service)
                yield nursery
            finally:
                nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        error = unwrap_group(group)
    else:
        return
    raise error
