"""`Conversation`: a durable series of messages to one agent, in which each message is a task."""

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
from .task import QuestionHandler, Result, Task, id_of, wait_or_cancel

if TYPE_CHECKING:
    from .runtime import Runtime


class Conversation:
    """A series of messages to one agent. It is stored, so it outlives its process.

    Get one from `Runtime.open_conversation`. It keeps the plugins and instructions that it was
    created with. The other options may differ each time that it is opened.

        ann = await runtime.open_conversation(key="ann", instructions="You are Ann, a chemist.")
        result = await ann.send("What do you work on?")

    Attributes:
        id: The id of the conversation.
        key: The key that `Runtime.open_conversation` finds it by. The default is the id.
    """

    def __init__(
        self, runtime: Runtime, id: str, key: str, options: RunOptions, job: dict[str, Any]
    ) -> None:
        self.id, self.key = id, key
        self._runtime, self._options, self._job = runtime, options, job

    async def send(self, message: Any, *, on_question: QuestionHandler | None = None) -> Result:
        """Send a message, which is text or JSON data, and wait for its result.

        Messages are handled one at a time, in the order that they were sent. Questions and
        cancellation work as in `Runtime.run`.
        """
        return await wait_or_cancel(await self.start(message), on_question)

    async def start(self, message: Any) -> Task:
        """Send a message, and return its task without waiting for the result."""
        return await start_message(self, message)

    async def compact(self) -> Result:
        """Summarise the conversation, so that later messages start from the summary.

        The answer of the result is the summary. `history` still returns every message.
        """
        return await wait_or_cancel(await start_compaction(self))

    async def history(self) -> list[dict[str, Any]]:
        """Return every message so far, with its `role` (user, assistant or tool) and `content`."""
        turns = await all_turns(client_of(self._runtime).request, messages.Transcript(id=self.id))
        return [as_dict(message) for message in transcript(turns)]

    async def change(self, *, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        """Add and remove plugins for later messages.

        Raises `ResolutionError`, and changes nothing, if the agent could not run with the change.
        """
        change = messages.ChangePlugins(id=self.id, add=tuple(add), remove=tuple(remove))
        id_of(await client_of(self._runtime).request(change))

    async def _start(self, message: Any, job: dict[str, Any], output: Any, task: str = "") -> Task:
        limits = dict(self._options.get("limits") or {})
        packed = pack(message, "the message")
        send = messages.Send(id=self.id, input=packed, job=job, limits=limits, task=task)
        id = id_of(await client_of(self._runtime).request(send))
        return Task(self._runtime, id, output)


async def open_conversation(runtime: Runtime, key: str, options: RunOptions) -> Conversation:
    """Open the conversation that has `key`. Create it if there is none."""
    job = await job_options(runtime, options)
    setup = (await setup_of(runtime, options, job)).model_copy(update={"key": key})
    id = id_of(await client_of(runtime).request(messages.OpenConversation(setup=setup)))
    return Conversation(runtime, id, key or id, options, job)


async def start_message(conversation: Conversation, message: Any, reserved: str = "") -> Task:
    """Send a message, and return its task. `reserved` is the task's id, if one was reserved."""
    output = conversation._options.get("output")
    return await conversation._start(message, conversation._job, output, reserved)


async def start_compaction(conversation: Conversation) -> Task:
    """Start the task that `Conversation.compact` waits for."""
    code = Code(root="", file="builtin:compact", name="")
    job = conversation._job | {"flow": FlowChoice(id=COMPACT), "code": code, "output": None}
    return await conversation._start("", job, None)


async def store_options(runtime: Runtime, id: str, options: RunOptions) -> None:
    """Change the stored `model`, `approval`, `allow`, `settings` or `limits` of a conversation."""
    job = await job_options(runtime, options)
    await setup_of(runtime, options, job)  # This validates the values.
    limits = dict(options.get("limits") or {})
    await client_of(runtime).request(messages.Configure(id=id, job=job, limits=limits))
