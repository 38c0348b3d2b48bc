"""What a flow has put in front of the person: kept in the journal, and announced as it changes.

Each change is a note that holds the whole surface, so a watcher needs only the latest. The note is
a part of the flow's conversation, which is how a later message finds it.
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
    def __init__(self, attempt: Recorder, conversation: str) -> None:
        self._attempt, self._unread = attempt, conversation
        self._latest: dict[str, Any] = {}
        self._changing = trio.Lock()

    async def revise(self, id: str, change: Callable[[Any], Any]) -> Any:
        """Replace a surface with `change(surface)`, and give that. None stands for no surface.

        `change` runs in a thread, and not again in a replay. If it raises, nothing changes, and
        its message is raised here as a `ValueError`.
        """
        replayed = True

        async def work() -> Outcome:
            nonlocal replayed
            replayed = False
            # A replay takes no lock: it could take it in another order than was recorded.
            async with self._changing:
                await self._read_earlier()
                try:
                    surface = await trio.to_thread.run_sync(change, self._latest.get(id))
                    value = pack({"id": id, "surface": surface}, "the surface")
                except Exception as error:  # Recorded, or a replay would wait for it in vain.
                    return failure("error", str(error))
                self._latest[id] = surface
                return Outcome(value=value)

        name = self._attempt.name(f"{_PART} {id}")
        intent = self._attempt.intent(name, "note", _PART, place=name, part=_PART)
        outcome = await self._attempt.note(intent, work)
        if outcome.status != "done":
            raise ValueError(outcome.error)
        surface = unpack(outcome.value)["surface"]
        if replayed:
            self._latest[id] = surface
        return surface

    async def _read_earlier(self) -> None:
        if not self._unread:
            return
        history = GetTurns(conversation=self._unread, before=self._attempt.task)
        changes = (
            unpack(part.outcome.value)
            for turn in await all_turns(self._attempt.task_supervisor.ask, history)
            for part in turn.parts
            if part.intent.part == _PART and part.outcome and part.outcome.status == "done"
        )
        self._latest = {each["id"]: each["surface"] for each in changes} | self._latest
        self._unread = ""
