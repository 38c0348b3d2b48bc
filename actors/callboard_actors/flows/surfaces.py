"""Stores the surfaces that a flow shows to the user in the journal.

Each change is recorded as a note that holds the whole surface, so a watcher needs only the latest
note. The note is a part of the flow's conversation, so later messages can find it.
"""

from collections.abc import Callable
from typing import Any

import trio

from callboard_bus.codec import pack, unpack

from ..protocol.messages import GetTurns, all_turns
from ..protocol.tasks import Outcome, failure
from .recorder import Recorder

_PART = "surface"


class Surfaces:
    """The surfaces of one conversation, which a flow reaches as `ctx.surfaces`."""

    def __init__(self, recorder: Recorder, conversation: str) -> None:
        self._recorder, self._conversation_to_load = recorder, conversation
        self._latest: dict[str, Any] = {}
        self._lock = trio.Lock()

    async def revise(self, id: str, change: Callable[[Any], Any]) -> Any:
        """Replace the surface `id` with `change(surface)`, and return the new surface.

        None stands for no surface. `change` runs in a thread, and does not run again in a replay.
        If it raises, nothing changes, and its message is raised here as a `ValueError`.
        """
        replayed = True

        async def work() -> Outcome:
            nonlocal replayed
            replayed = False
            # A replay skips the lock, because it could acquire it in a different order.
            async with self._lock:
                await self._load_earlier()
                try:
                    surface = await trio.to_thread.run_sync(change, self._latest.get(id))
                    value = pack({"id": id, "surface": surface}, "the surface")
                except Exception as error:  # Record the failure, or a replay would block on it.
                    return failure("error", str(error))
                self._latest[id] = surface
                return Outcome(value=value)

        name = self._recorder.name(f"{_PART} {id}")
        intent = self._recorder.intent(name, "note", _PART, place=name, part=_PART)
        outcome = await self._recorder.note(intent, work)
        if outcome.status != "done":
            raise ValueError(outcome.error)
        surface = unpack(outcome.value)["surface"]
        if replayed:
            self._latest[id] = surface
        return surface

    async def _load_earlier(self) -> None:
        if not self._conversation_to_load:
            return
        history = GetTurns(conversation=self._conversation_to_load, before=self._recorder.task)
        changes = (
            unpack(part.outcome.value)
            for turn in await all_turns(self._recorder.task_supervisor.ask, history)
            for part in turn.parts
            if part.intent.part == _PART and part.outcome and part.outcome.status == "done"
        )
        self._latest = {each["id"]: each["surface"] for each in changes} | self._latest
        self._conversation_to_load = ""
