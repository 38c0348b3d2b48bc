"""Running a flow's own functions as recorded steps."""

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
from .workspace import Workspace

_SHOWN = 512
"""Arguments are identified by their digest, and are kept as well only if they are this short."""


class Steps:
    def __init__(self, attempt: Recorder, workspace: Workspace) -> None:
        self._attempt, self._workspace = attempt, workspace
        self._threads = trio.CapacityLimiter(math.inf)
        self._appending: defaultdict[Path, trio.Lock] = defaultdict(trio.Lock)

    def handle(self, place: str, work: "partial[Any]", target: str = "") -> Handle:
        target = target or name_of(work.func)
        arguments = _pack_leniently([*work.args, *work.keywords.items()])
        fingerprint = digest(target.encode() + arguments)
        name = self._attempt.name(place, fingerprint)
        shown = arguments if len(arguments) <= _SHOWN else pack(f"{len(arguments)} bytes")
        make = partial(self._attempt.intent, input=shown, place=place, digest=fingerprint)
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

        outcome = await self._attempt.step(intent, run)
        if outcome.status != "done":
            raise error_of(outcome, intent.id)
        return unpack(outcome.value)

    async def _append(self, name: str, make: Callable[..., Intent], work: "partial[Any]") -> Any:
        """Record the file's length, then add the line: after a crash, unless it is beyond that.

        Appends to one file take turns, so that an equal line is not mistaken for this one. After
        a crash the one that was in doubt has the first turn, and finished ones need none.
        """
        attempt, workspace = self._attempt, self._workspace
        path, data = inspect.signature(work.func).bind(*work.args, **work.keywords).args
        measure = make(f"{name} offset", "step", "size", repeatable=True)
        write = make(name, "step", "append", repeatable=True)
        recorded = attempt.replay.unclaimed.get(write.id)
        if measure.id not in attempt.replay.unclaimed:
            await attempt.replay.finished.wait()
        turn = trio.Lock() if recorded and recorded.outcome else self._appending[Path(path)]
        async with turn:
            offset = await self._run(measure, partial(workspace.size, path))
            again = partial(workspace.finish_append, path, data, offset)
            return await self._run(write, again if recorded else work)


def _pack_leniently(arguments: list[Any]) -> bytes:
    """A step runs where it is called, so it may take anything. What cannot be packed is a name."""
    try:
        return pack(content(arguments))
    except CodecError:
        if len(arguments) == 1:
            return pack(type(arguments[0]).__name__)
        return pack([unpack(_pack_leniently([argument])) for argument in arguments])
