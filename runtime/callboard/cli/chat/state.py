"""The conversation that a chat is in, and how it gets into another."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from callboard_actors.flows.transcript import COMPACT, transcript
from callboard_actors.protocol.messages import Turn, all_turns
from callboard_actors.protocol.specs import Resolution

from ...client.conversation import Conversation, store_options
from ...client.error_codes import UsageError
from ...client.options import RunOptions
from ...client.runtime import Runtime
from ...client.service_client import ServiceClient, client_of
from ...client.task import id_of
from ...formatting.exit_status import DONE
from ...journal.projections import Summary
from ...journal.records import Setup, UnknownTask
from ...supervisor import conversations
from ...supervisor import messages as requests
from .reading import Reader
from .views import Exchange, View


@dataclass
class Chat:
    runtime: Runtime
    view: View
    reader: Reader
    workflow: dict[str, Any] | None = None
    interrupts: AsyncIterator[object] | None = None
    """Each Ctrl-C of the line that is being dealt with, if somebody is at the terminal."""
    status: int = DONE
    """What to exit with, had the input been piped."""
    unfinished: str = ""
    """The task that this conversation was left in the middle of."""
    has_messages: bool = False
    conversation: Conversation = field(init=False)
    setup: Setup = field(init=False)
    resolution: Resolution = field(init=False)

    @property
    def _service(self) -> ServiceClient:
        return client_of(self.runtime)

    async def enter(self, id: str) -> None:
        """Make that conversation the current one. Every option that it has is in its journal."""
        setup = await self._service.request(requests.GetSetup(id=id))
        frozen = requests.GetTaskResolution(id=id, checksum=setup.job.resolution)
        self.setup, self.resolution = setup, await self._service.request(frozen)
        self.conversation = Conversation(self.runtime, id, setup.key, {}, {})

    async def refresh(self) -> None:
        await self.enter(self.conversation.id)

    async def configure(self, options: RunOptions) -> None:
        """Change the stored options of the current conversation."""
        await store_options(self.runtime, self.conversation.id, options)
        await self.refresh()

    async def enter_earlier(self, name: str) -> None:
        """`name` is a conversation's id or key, the id of one of its tasks, or `last`."""
        known = await self.conversations()
        id = next((id for id in known if name in (task.id for task in known[id])), name)
        if name == "last":
            current = self.conversation.id if hasattr(self, "conversation") else ""
            if not (others := [id for id in known if id != current]):
                raise UsageError("conversation_unknown", "There is no earlier conversation.")
            id = others[-1]
        try:
            await self.enter(conversations.find(id) or id)
        except UnknownTask:
            message = f"There is no conversation {name}. /sessions in `callboard chat` lists them."
            raise UsageError("conversation_unknown", message) from None

    async def enter_new(self) -> None:
        """One with the same options, and no messages."""
        setup = self.setup.model_copy(update={"key": ""})
        await self.enter(id_of(await self._service.request(requests.OpenConversation(setup=setup))))

    async def greet(self) -> None:
        """Show which conversation this is, and find where it had got to."""
        turns, job = await self.turns(), self.setup.job
        self.has_messages = bool(turns)
        self.unfinished = turns[-1].task.intent.id if turns and not turns[-1].task.outcome else ""
        about = {
            "id": self.conversation.id,
            "agent": self.resolution.agent,
            "model": job.model or "no model",
            "approval": job.approval,
            "workspace": job.workspace,
        }
        self.view.opened(about, list(_exchanges(turns)))
        self.warn_of_plugins()

    def warn_of_plugins(self) -> None:
        for problem in self.resolution.warnings:
            self.view.warn(problem.message)

    async def turns(self) -> list[Turn]:
        return await all_turns(self._service.request, requests.Transcript(id=self.conversation.id))

    async def conversations(self) -> dict[str, list[Summary]]:
        """The messages of each that has any. The one that was used last comes last."""
        found: dict[str, list[Summary]] = {}
        for task in await self.runtime.tasks():
            if task.conversation and task.target != COMPACT:
                found[task.conversation] = found.pop(task.conversation, [])
                found[task.conversation].append(task)
        return found


def _exchanges(turns: list[Turn]) -> Iterator[Exchange]:
    for turn in turns:
        if messages := transcript([turn]):
            end = turn.task.outcome
            answer = messages[-1].text if end and end.status == "done" else ""
            yield Exchange(messages[0].text, answer, end.status if end else "")
