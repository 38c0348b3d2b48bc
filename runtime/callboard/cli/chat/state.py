"""The state of a chat: its current conversation, and how it switches to another."""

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
from .readers import Reader
from .views import Exchange, View


@dataclass
class Chat:
    """The state that the main loop and the slash commands of a chat share."""

    runtime: Runtime
    view: View
    reader: Reader
    workflow: dict[str, Any] | None = None
    interrupts: AsyncIterator[object] | None = None
    """Yields each Ctrl-C while a line is handled. It is None if the input is not a terminal."""
    status: int = DONE
    """The exit status to use if the input is piped."""
    unfinished: str = ""
    """The id of the conversation's unfinished task, which is resumed before the next message."""
    has_messages: bool = False
    conversation: Conversation = field(init=False)
    setup: Setup = field(init=False)
    resolution: Resolution = field(init=False)

    @property
    def _service(self) -> ServiceClient:
        return client_of(self.runtime)

    async def switch_to(self, id: str) -> None:
        """Make the conversation `id` the current one. All its options come from its journal."""
        setup = await self._service.request(requests.GetSetup(id=id))
        request = requests.GetTaskResolution(id=id, checksum=setup.job.resolution)
        self.setup, self.resolution = setup, await self._service.request(request)
        self.conversation = Conversation(self.runtime, id, setup.key, {}, {})

    async def refresh(self) -> None:
        """Read the current conversation's options and plugins again."""
        await self.switch_to(self.conversation.id)

    async def configure(self, options: RunOptions) -> None:
        """Change the stored options of the current conversation."""
        await store_options(self.runtime, self.conversation.id, options)
        await self.refresh()

    async def switch_to_earlier(self, name: str) -> None:
        """Switch to a conversation. `name` is its id or key, one of its task ids, or `last`."""
        known = await self.conversations()
        id = next((id for id in known if name in (task.id for task in known[id])), name)
        if name == "last":
            current = self.conversation.id if hasattr(self, "conversation") else ""
            if not (others := [id for id in known if id != current]):
                raise UsageError(
                    "conversation_unknown",
                    "There is no earlier conversation to continue. Start a new one.",
                )
            id = others[-1]
        try:
            await self.switch_to(conversations.find(id) or id)
        except UnknownTask:
            message = f"There is no conversation {name}. /sessions in `callboard chat` lists them."
            raise UsageError("conversation_unknown", message) from None

    async def switch_to_new(self) -> None:
        """Switch to a new conversation that has the same options."""
        setup = self.setup.model_copy(update={"key": ""})
        await self.switch_to(
            id_of(await self._service.request(requests.OpenConversation(setup=setup)))
        )

    async def show_current(self) -> None:
        """Show the current conversation, and find its unfinished task, if it has one."""
        turns, job = await self.turns(), self.setup.job
        self.has_messages = bool(turns)
        self.unfinished = turns[-1].task.intent.id if turns and not turns[-1].task.outcome else ""
        details = {
            "id": self.conversation.id,
            "agent": self.resolution.agent,
            "model": job.model or "no model",
            "approval": job.approval,
            "workspace": job.workspace,
        }
        self.view.show_conversation(details, list(_exchanges(turns)))
        self.show_plugin_warnings()

    def show_plugin_warnings(self) -> None:
        for problem in self.resolution.warnings:
            self.view.warn(problem.message)

    async def turns(self) -> list[Turn]:
        return await all_turns(self._service.request, requests.Transcript(id=self.conversation.id))

    async def conversations(self) -> dict[str, list[Summary]]:
        """Return the tasks of each conversation that has any. The most recently used is last."""
        found: dict[str, list[Summary]] = {}
        for task in await self.runtime.tasks():
            if task.conversation and task.target != COMPACT:
                found[task.conversation] = found.pop(task.conversation, [])
                found[task.conversation].append(task)
        return found


def _exchanges(turns: list[Turn]) -> Iterator[Exchange]:
    for turn in turns:
        if messages := transcript([turn]):
            outcome = turn.task.outcome
            answer = messages[-1].text if outcome and outcome.status == "done" else ""
            yield Exchange(messages[0].text, answer, outcome.status if outcome else "")
