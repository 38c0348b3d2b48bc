"""Conversations. Each message to one is a task, and is followed and steered as any other."""

from typing import Any

from pydantic import BaseModel

from ...client.conversation import Conversation, start_message
from ...client.service_client import client_of
from ...journal.projections import Summary
from ...supervisor.messages import GetSetup
from .. import recovery
from ..endpoints import ApiRoutes
from ..service import Service
from .options import Body, Created, Options, require

api = ApiRoutes()


class NewConversation(Options):
    key: str = ""
    """If a conversation has this key already, that one is returned."""


@api.post("/conversations")
async def open_conversation(service: Service, body: NewConversation) -> Created:
    """Begin a conversation. It keeps these options."""
    opened = await service.runtime.open_conversation(body.key, **service.options(body.given()))
    return Created(id=opened.id)


class Talk(BaseModel):
    id: str
    tasks: list[Summary]


class Talks(BaseModel):
    conversations: list[Talk]


@api.get("/conversations")
async def list_conversations(service: Service) -> Talks:
    """List the conversations that have had a message, oldest first, each with its tasks."""
    found = await _tasks_by_conversation(service)
    return Talks(conversations=[Talk(id=id, tasks=tasks) for id, tasks in found.items()])


class TalkInFull(Talk):
    key: str
    model: str
    workspace: str


@api.get("/conversations/{id}")
async def show_conversation(service: Service, id: str) -> TalkInFull:
    """Show a conversation, with a task for each message that it was sent."""
    setup = await client_of(service.runtime).request(GetSetup(id=id))
    tasks = (await _tasks_by_conversation(service)).get(id, [])
    job = setup.job
    return TalkInFull(id=id, tasks=tasks, key=setup.key, model=job.model, workspace=job.workspace)


class History(BaseModel):
    messages: list[dict[str, Any]]


@api.get("/conversations/{id}/messages")
async def list_messages(service: Service, id: str) -> History:
    """List every message so far, each with a `role` of user, assistant or tool, and `content`."""
    return History(messages=await (await _conversation(service, id)).history())


class NewMessage(Body):
    message: Any
    """Text or data."""


@api.post("/conversations/{id}/messages")
async def send_message(service: Service, id: str, body: NewMessage) -> Created:
    """Send a message, and get its task. Messages are dealt with one at a time, in order."""
    require(body.message, "message")
    conversation = await _conversation(service, id)
    reserved = await recovery.reserve(service.runtime, conversation.id)
    task = await start_message(conversation, body.message, reserved)
    return Created(id=task.id)


class PluginChange(Body):
    add: list[str] = []
    remove: list[str] = []


@api.post("/conversations/{id}/plugins")
async def change_plugins(service: Service, id: str, body: PluginChange) -> Created:
    """Add and remove plugins for later messages. A change that does not resolve changes nothing."""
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
