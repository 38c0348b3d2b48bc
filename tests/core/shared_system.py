"""One system for a whole module of tests, since starting its nodes takes longer than they do."""

import functools
import inspect
import queue
import threading
from contextlib import contextmanager

import trio

from callboard_actors.core import open_system


@contextmanager
def system_in_thread(nodes, transport="ipc"):
    """Gives the system, with the `token` of the loop that it runs on."""
    ready, done = queue.SimpleQueue(), threading.Event()

    async def serve():
        async with open_system(nodes, transport=transport) as system:
            system.token = trio.lowlevel.current_trio_token()
            ready.put(system)
            await trio.to_thread.run_sync(done.wait)

    thread = threading.Thread(target=trio.run, args=[serve], daemon=True)
    thread.start()
    try:
        yield ready.get(timeout=60)
    finally:
        done.set()
        thread.join()


def shared(test):
    """Run an async test on the loop of its `system` fixture."""

    async def bounded(fixtures):
        with trio.fail_after(60):
            await test(**fixtures)

    def run(**fixtures):
        trio.from_thread.run(bounded, fixtures, trio_token=fixtures["system"].token)

    functools.update_wrapper(run, test)
    del run.__wrapped__  # pytest-trio would take it for one of its own.
    run.__signature__ = inspect.signature(test)
    return run
