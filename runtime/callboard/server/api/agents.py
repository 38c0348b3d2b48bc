"""Agents, plugins, and what a choice of them resolves to."""

from contextlib import suppress
from typing import Any, get_args

from pydantic import BaseModel

from callboard_actors.protocol.chat import ModelError
from callboard_actors.protocol.specs import Fragment, PluginUse, Problem, Removal, Resolution
from callboard_actors.protocol.tools import Policy

from ...client.options import ResolutionError
from ...client.service_client import client_of
from ...plugins import reports
from ...plugins.store.index import read_index
from ...supervisor.conversations import with_plugins
from ...supervisor.messages import GetCall, GetSetup, GetTaskResolution, WrongRequest
from ...supervisor.resolve import model_of, with_defaults
from ..endpoints import ApiRoutes
from ..service import Service
from .conversations import PluginChange

api = ApiRoutes()


class ServerDefaults(BaseModel):
    agent: str
    model: str
    approval: Policy
    policies: list[Policy]
    cwd: str


@api.get("/defaults")
async def show_defaults(service: Service) -> ServerDefaults:
    """Show what a task runs with if its request says nothing."""
    setup = await service.setup_for({})
    model = setup.job.model
    with suppress(ResolutionError, ModelError):  # A request may still name an agent or a model.
        resolution = await service.resolution(setup.resolve)
        setup = with_defaults(setup, resolution.defaults)
        model = model_of(setup, resolution)
    return ServerDefaults(
        agent=setup.resolve.agent,
        model=model,
        approval=setup.job.approval,
        policies=list(get_args(Policy)),
        cwd=setup.job.workspace,
    )


class Agents(BaseModel):
    agents: list[dict[str, Any]]


@api.get("/agents", Agents)
async def list_agents(service: Service) -> dict[str, Any]:
    """List the agents that can be run, as `callboard plugin agents` does."""
    return reports.agents_in(await service.library()).data


class Plugins(BaseModel):
    plugins: list[dict[str, Any]]


@api.get("/plugins")
async def list_plugins(service: Service) -> Plugins:
    """List the plugins that can be added, as `callboard plugin list` does."""
    held = {name for name, entry in read_index().marketplaces.items() if entry.held}
    rows = [
        reports.plugin_row(plugin, marketplace.trusted, name in held)
        for name, marketplace in (await service.library()).marketplaces.items()
        for plugin in marketplace.plugins
    ]
    return Plugins(plugins=rows)


class Composition(BaseModel):
    """What an agent is made of, as `callboard plugin resolve` shows it."""

    agent: str
    plugins: list[PluginUse]
    removed: list[Removal]
    tools: list[str]
    skills: list[str]
    hooks: list[str]
    subagents: list[str]
    flows: list[str]
    commands: list[str]
    catalogs: list[str]
    prompt: list[Fragment]
    checksum: str
    warnings: list[Problem]


class Choice(PluginChange):
    agent: str = ""
    conversation: str = ""
    """Start from this conversation's plugins."""


@api.post("/resolve", Composition)
async def resolve_agent(service: Service, body: Choice) -> dict[str, Any]:
    """Show what an agent would be made of, with plugins added and removed. Nothing is changed."""
    if body.conversation:
        request = (await client_of(service.runtime).request(GetSetup(id=body.conversation))).resolve
    else:
        request = await service.request_for({"agent": body.agent} if body.agent else {})
    request = with_plugins(request, tuple(body.add), tuple(body.remove))
    return _composition(await service.resolution(request))


@api.get("/conversations/{id}/agent", Composition)
async def show_conversation_agent(service: Service, id: str) -> dict[str, Any]:
    """Show what a conversation's agent is made of now."""
    job = (await client_of(service.runtime).request(GetSetup(id=id))).job
    return _composition(
        await client_of(service.runtime).request(GetTaskResolution(id=id, checksum=job.resolution))
    )


@api.get("/tasks/{id}/agent", Composition)
async def show_task_agent(service: Service, id: str) -> dict[str, Any]:
    """Show what the agent of a task was made of."""
    intent = (await client_of(service.runtime).request(GetCall(id=id))).intent
    if (job := intent.job) is None:
        raise WrongRequest(f"{id} is a {intent.kind}, which has no agent")
    return _composition(
        await client_of(service.runtime).request(GetTaskResolution(id=id, checksum=job.resolution))
    )


def _composition(resolution: Resolution) -> dict[str, Any]:
    return reports.resolved(resolution).data | {"warnings": resolution.warnings}
