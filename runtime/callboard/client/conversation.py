"""A conversation that outlives its process. Each message to it is a task."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from callboard_actors.flows.transcript import COMPACT, as_dict, transcript
from callboard_actors.protocol.messages import all_turns
from callboard_actors.protocol.specs import Code, FlowChoice
from callboard_bus.codec import pack

from ..supervisor import messages
from .options import RunOptions, job_options, setup_of
from .service_client import client_of
from .task import Answerer, Result, Task, id_of

if TYPE_CHECKING:
    from .runtime import Runtime


class Conversation:
    """It keeps the plugins that it was made with. Other options may differ at each opening."""

    def __init__(
        self, runtime: Runtime, id: str, key: str, options: RunOptions, job: dict[str, Any]
    ) -> None:
        self.id, self.key = id, key
        self._runtime, self._options, self._job = runtime, options, job

    async def send(self, message: Any, *, on_question: Answerer | None = None) -> Result:
        """Like `Runtime.run`. Messages are dealt with one at a time, in the order sent."""
        return await (await self.start(message)).see_through(on_question)

    async def start(self, message: Any, *, reserved: str = "") -> Task:
        return await self._start(message, self._job, self._options.get("output"), reserved)

    async def compact(self) -> Result:
        """Have later messages start from a summary, which is the answer. `history` keeps all."""
        return await (await self.start_compacting()).see_through()

    async def start_compacting(self) -> Task:
        code = Code(root="", file="builtin:compact", name="")
        job = self._job | {"flow": FlowChoice(id=COMPACT), "code": code, "output": None}
        return await self._start("", job, None)

    async def _start(self, message: Any, job: dict[str, Any], output: Any, task: str = "") -> Task:
        limits = dict(self._options.get("limits") or {})
        packed = pack(message, "the message")
        send = messages.Send(id=self.id, input=packed, job=job, limits=limits, task=task)
        id = id_of(await client_of(self._runtime).request(send))
        return Task(self._runtime, id, output)

    async def history(self) -> list[dict[str, Any]]:
        """Every message so far, each with a `role` of user, assistant or tool, and `content`."""
        turns = await all_turns(client_of(self._runtime).request, messages.Transcript(id=self.id))
        return [as_dict(message) for message in transcript(turns)]

    async def change(self, *, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        """Add and remove plugins for later messages. Raises `ResolutionError`, changing nothing."""
        change = messages.ChangePlugins(id=self.id, add=tuple(add), remove=tuple(remove))
        id_of(await client_of(self._runtime).request(change))

    async def configure(self, options: RunOptions) -> None:
        """Set `model`, `approval`, `allow`, `settings` or `limits`, for later openings too."""
        job = await job_options(self._runtime, options)
        await setup_of(self._runtime, options, job)  # This checks the values.
        limits = dict(options.get("limits") or {})
        await client_of(self._runtime).request(
            messages.Configure(id=self.id, job=job, limits=limits)
        )
        self._job = self._job | job
        if limits:
            self._options = {**self._options, "limits": limits}


async def open_conversation(runtime: Runtime, key: str, options: RunOptions) -> Conversation:
    job = await job_options(runtime, options)
    setup = (await setup_of(runtime, options, job)).model_copy(update={"key": key})
    id = id_of(await client_of(runtime).request(messages.OpenConversation(setup=setup)))
    return Conversation(runtime, id, key or id, options, job)
