"""Routes that list agents and plugins, and show how an agent resolves."""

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
from ..routing import ApiRoutes
from ..service import Service
from .conversations import PluginChange

api = ApiRoutes()


class ServerDefaults(BaseModel):
    """The options that apply when a request does not set them."""

    agent: str
    model: str
    approval: Policy
    policies: list[Policy]
    cwd: str


@api.get("/defaults")
async def show_defaults(service: Service) -> ServerDefaults:
    """Show the options that a task gets when its request does not set them."""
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


class AgentList(BaseModel):
    """The agents that can be run."""

    agents: list[dict[str, Any]]


@api.get("/agents", AgentList)
async def list_agents(service: Service) -> dict[str, Any]:
    """List the agents that can be run, as `callboard plugin agents` does."""
    return reports.agents_in(await service.library()).data


class PluginList(BaseModel):
    """The plugins that can be added to an agent."""

    plugins: list[dict[str, Any]]


@api.get("/plugins")
async def list_plugins(service: Service) -> PluginList:
    """List the plugins that can be added, as `callboard plugin list` does."""
    held = {name for name, entry in read_index().marketplaces.items() if entry.held}
    rows = [
        reports.plugin_row(plugin, marketplace.trusted, name in held)
        for name, marketplace in (await service.library()).marketplaces.items()
        for plugin in marketplace.plugins
    ]
    return PluginList(plugins=rows)


class ResolvedAgent(BaseModel):
    """The plugins, tools and other parts of an agent, as `callboard plugin resolve` shows them."""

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


class ResolveBody(PluginChange):
    """An agent or a conversation to resolve, with plugins to add and remove."""

    agent: str = ""
    conversation: str = ""
    """The id of a conversation whose plugins are the starting point."""


@api.post("/resolve", ResolvedAgent)
async def resolve_agent(service: Service, body: ResolveBody) -> dict[str, Any]:
    """Show how an agent resolves with plugins added and removed. Nothing is changed."""
    if body.conversation:
        request = (await client_of(service.runtime).request(GetSetup(id=body.conversation))).resolve
    else:
        request = await service.request_for({"agent": body.agent} if body.agent else {})
    request = with_plugins(request, tuple(body.add), tuple(body.remove))
    return _describe_agent(await service.resolution(request))


@api.get("/conversations/{id}/agent", ResolvedAgent)
async def show_conversation_agent(service: Service, id: str) -> dict[str, Any]:
    """Show the current plugins, tools and other parts of a conversation's agent."""
    job = (await client_of(service.runtime).request(GetSetup(id=id))).job
    return _describe_agent(
        await client_of(service.runtime).request(GetTaskResolution(id=id, checksum=job.resolution))
    )


@api.get("/tasks/{id}/agent", ResolvedAgent)
async def show_task_agent(service: Service, id: str) -> dict[str, Any]:
    """Show the plugins, tools and other parts of the agent that ran a task."""
    intent = (await client_of(service.runtime).request(GetCall(id=id))).intent
    if (job := intent.job) is None:
        raise WrongRequest(f"Call {id} has no agent, because its kind is {intent.kind!r}.")
    return _describe_agent(
        await client_of(service.runtime).request(GetTaskResolution(id=id, checksum=job.resolution))
    )


def _describe_agent(resolution: Resolution) -> dict[str, Any]:
    return reports.resolved(resolution).data | {"warnings": resolution.warnings}
