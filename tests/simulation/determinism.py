"""Makes trio and the clock depend only on a seed. Only this module uses trio's internals."""

import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import trio
from trio._core import _run

from callboard_actors.core import mailbox
from callboard_actors.tools import host


@contextmanager
def deterministic(seed, clock):
    """trio keeps tasks and cancel scopes in sets, whose order follows their memory addresses."""
    serials = {}

    def serial(value):
        if (found := serials.get(id(value))) is None:
            found = serials[id(value)] = len(serials), value  # The reference keeps its id unique.
        return found[0]

    async def run_inline(function, *arguments, **options):
        await trio.lowlevel.checkpoint()
        return function(*arguments)

    replacements = [
        (_run, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
        (_run.Task, "__hash__", serial),
        (_run.CancelStatus, "__hash__", serial),
        (trio.to_thread, "run_sync", run_inline),
        (time, "time", lambda: 1e9 + clock.current_time()),
        (mailbox, "perf_counter", lambda: 0),
        (host, "watch_subprocesses", lambda: None),
    ]
    _run._r.seed(seed)
    with ExitStack() as stack:
        for replacement in replacements:
            stack.enter_context(patch.object(*replacement))
        yield
