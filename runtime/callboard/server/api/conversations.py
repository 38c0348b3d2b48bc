"""Routes for conversations. Each message starts a task, which the task routes control."""

from typing import Any

from pydantic import BaseModel

from ...client.conversation import Conversation, start_message
from ...client.service_client import client_of
from ...journal.projections import Summary
from ...supervisor.messages import GetSetup
from .. import recovery
from ..routing import ApiRoutes
from ..service import Service
from .options import Created, RequestBody, RunOptionsBody, require_value

api = ApiRoutes()


class NewConversation(RunOptionsBody):
    """The options of a new conversation."""

    key: str = ""
    """A unique key. If a conversation already has this key, that conversation is returned."""


@api.post("/conversations")
async def open_conversation(service: Service, body: NewConversation) -> Created:
    """Start a conversation. Its options apply to all of its messages."""
    opened = await service.runtime.open_conversation(body.key, **service.options(body.given()))
    return Created(id=opened.id)


class ConversationSummary(BaseModel):
    """A conversation, with one task for each message that it was sent."""

    id: str
    tasks: list[Summary]


class ConversationList(BaseModel):
    """The conversations that have at least one message, oldest first."""

    conversations: list[ConversationSummary]


@api.get("/conversations")
async def list_conversations(service: Service) -> ConversationList:
    """List the conversations that have at least one message, oldest first, with their tasks."""
    found = await _tasks_by_conversation(service)
    return ConversationList(
        conversations=[ConversationSummary(id=id, tasks=tasks) for id, tasks in found.items()]
    )


class ConversationDetail(ConversationSummary):
    """A conversation with its tasks, key, model and workspace."""

    key: str
    model: str
    workspace: str


@api.get("/conversations/{id}")
async def show_conversation(service: Service, id: str) -> ConversationDetail:
    """Show a conversation, with a task for each message that it was sent."""
    setup = await client_of(service.runtime).request(GetSetup(id=id))
    tasks = (await _tasks_by_conversation(service)).get(id, [])
    job = setup.job
    return ConversationDetail(
        id=id, tasks=tasks, key=setup.key, model=job.model, workspace=job.workspace
    )


class MessageList(BaseModel):
    """The messages of a conversation, oldest first."""

    messages: list[dict[str, Any]]


@api.get("/conversations/{id}/messages")
async def list_messages(service: Service, id: str) -> MessageList:
    """List all messages. Each has `content`, and a `role` of user, assistant or tool."""
    return MessageList(messages=await (await _conversation(service, id)).history())


class NewMessage(RequestBody):
    """A message to send to a conversation."""

    message: Any
    """The message, as text or as any JSON value."""


@api.post("/conversations/{id}/messages")
async def send_message(service: Service, id: str, body: NewMessage) -> Created:
    """Send a message, and return its task's id. Messages are handled one at a time, in order."""
    require_value(body.message, "message")
    conversation = await _conversation(service, id)
    reserved = await recovery.reserve(service.runtime, conversation.id)
    task = await start_message(conversation, body.message, reserved)
    return Created(id=task.id)


class PluginChange(RequestBody):
    """The plugins to add and to remove."""

    add: list[str] = []
    remove: list[str] = []


@api.post("/conversations/{id}/plugins")
async def change_plugins(service: Service, id: str, body: PluginChange) -> Created:
    """Add and remove plugins for later messages. If they do not resolve, nothing is changed."""
    await (await _conversation(service, id)).change(add=body.add, remove=body.remove)
    return Created(id=id)


async def _conversation(service: Service, id: str) -> Conversation:
    setup = await client_of(service.runtime).request(GetSetup(id=id))
    return Conversation(service.runtime, id, setup.key, {}, {})


async def _tasks_by_conversation(service: Service) -> dict[str, list[Summary]]:
    found: dict[str, list[Summary]] = {}
    for task in await service.runtime.tasks():
        if task.conversation:
            found.setdefault(task.conversation, []).append(task)
    return found
