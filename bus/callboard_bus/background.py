"""Tasks that serve a block of code for as long as it runs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio

from .errors import unwrap_group


@asynccontextmanager
async def background(*services: Callable[[], Awaitable[object]]) -> AsyncIterator[trio.Nursery]:
    """A nursery whose tasks end when the block does, and not before.

    They are shielded from a cancellation of the block, so that its clean-up can still use them.
    An exception leaves the block as itself, not wrapped in a group.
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
