"""Runs a flow's own functions as recorded steps, for `ctx.step`."""

import inspect
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import trio

from callboard_bus import CodecError
from callboard_bus.codec import pack, unpack

from ..execution.decorators import name_of
from ..protocol.tasks import Intent, Outcome
from ..tools.tool import is_idempotent
from .handles import Handle
from .recorder import Recorder, digest
from .results import content, error_of, failure_of
from .workspace import RecoverableWorkspace, Workspace

_MAX_STORED_ARGUMENT_BYTES = 512
"""A digest identifies a step's arguments. They are also stored if they fit in this size."""


class Steps:
    """Creates and runs the steps of one flow."""

    def __init__(self, recorder: Recorder, workspace: str) -> None:
        self._recorder, self._workspace = recorder, RecoverableWorkspace(workspace)
        self._threads = trio.CapacityLimiter(math.inf)
        self._append_locks: defaultdict[Path, trio.Lock] = defaultdict(trio.Lock)

    def handle(self, place: str, work: "partial[Any]", target: str = "") -> Handle:
        """Return the handle of a step. `target` defaults to the name of the function."""
        target = target or name_of(work.func)
        arguments = _pack_leniently([*work.args, *work.keywords.items()])
        fingerprint = digest(target.encode() + arguments)
        name = self._recorder.name(place, fingerprint)
        stored = (
            arguments
            if len(arguments) <= _MAX_STORED_ARGUMENT_BYTES
            else pack(f"{len(arguments)} bytes")
        )
        make = partial(self._recorder.intent, input=stored, place=place, digest=fingerprint)
        intent = make(name, "step", target, repeatable=is_idempotent(work.func))
        if getattr(work.func, "__func__", None) is Workspace.append:
            return Handle(intent.id, target, partial(self._append, name, make, work))
        return Handle(intent.id, target, partial(self._run, intent, work))

    async def _run(self, intent: Intent, work: "partial[Any]") -> Any:
        async def run(watched: bool) -> Outcome:
            try:
                if inspect.iscoroutinefunction(work.func):
                    value = work()
                else:
                    value = await trio.to_thread.run_sync(work, limiter=self._threads)
                if isinstance(value, Awaitable):
                    value = await value
                return Outcome(value=pack(content(value), f"the value of {intent.target}"))
            except (Exception, SystemExit) as error:
                return failure_of(error)

        outcome = await self._recorder.step(intent, run)
        if outcome.status != "done":
            raise error_of(outcome, intent.id)
        return unpack(outcome.value)

    async def _append(self, name: str, make: Callable[..., Intent], work: "partial[Any]") -> Any:
        """Append a line exactly once: record the file's length, and then write the line.

        After a crash, the line is written only if it is not already in the file beyond that length.
        Appends to one file hold a lock, so that an equal line is not mistaken for this one. In a
        replay, the interrupted append takes the lock first, and finished appends do not need it.
        """
        recorder, workspace = self._recorder, self._workspace
        path, data = inspect.signature(work.func).bind(*work.args, **work.keywords).args
        measure = make(f"{name} offset", "step", "size", repeatable=True)
        write = make(name, "step", "append", repeatable=True)
        recorded = recorder.replay.unclaimed.get(write.id)
        if measure.id not in recorder.replay.unclaimed:
            await recorder.replay.finished.wait()
        lock = trio.Lock() if recorded and recorded.outcome else self._append_locks[Path(path)]
        async with lock:
            offset = await self._run(measure, partial(workspace.size, path))
            again = partial(workspace.finish_append, path, data, offset)
            return await self._run(write, again if recorded else work)


def _pack_leniently(arguments: list[Any]) -> bytes:
    """Pack a step's arguments, using the type's name for any that cannot be packed.

    A step runs in its flow's process, so it can take any object.
    """
    try:
        return pack(content(arguments))
    except CodecError:
        if len(arguments) == 1:
            return pack(type(arguments[0]).__name__)
        return pack([unpack(_pack_leniently([argument])) for argument in arguments])
