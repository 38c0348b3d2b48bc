"""Does the I/O that resolution needs: listing servers' tools, and reading model capabilities."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import trio

from callboard_actors.config.logging import debug
from callboard_actors.core import System
from callboard_actors.protocol.specs import (
    Problem,
    Resolve,
    ResolveChild,
    Resolved,
    ServerSpec,
    ToolSpec,
)
from callboard_bus import CallboardError

from .composition import Environment, resolve, unmet_requirements
from .lookup import Library
from .request import AgentPlan


async def resolve_plan(
    system: System,
    library: Library,
    plan: AgentPlan,
    request: Resolve | ResolveChild,
    warnings: Sequence[Problem] = (),
) -> Resolved:
    """Resolve a plan. If a server fails, its tools are left out, with a warning."""
    environment = replace(_model_environment(plan, request.model), warnings=warnings)
    plugins = plan.selection.plugins
    # No server is started if there is already a problem, such as an untrusted plugin.
    if not plan.selection.problems and any(plugin.servers for plugin in plugins):
        from .server_settings import prepare_servers

        plugins = [prepare_servers(plugin, plan.defaults.overlay) for plugin in plugins]
        plan = replace(plan, selection=replace(plan.selection, plugins=plugins))
        servers = [server for plugin in plugins for server in plugin.servers]
        tools, failures = await _list_tools(system, servers, request.workspace)
        environment = replace(environment, server_tools=tools, warnings=[*warnings, *failures])
    resolved = resolve(library, plan, environment)
    if (resolution := resolved.resolution) and plan.defaults.debug:
        for tool in resolution.tools:
            debug("tools", f"{resolution.agent} has {tool.name} ({tool.kind}) from {tool.plugin}")
        for hook in resolution.hooks:
            debug("hooks", f"{resolution.agent} has {hook.id} on {hook.event}")
    return resolved


async def _list_tools(
    system: System, servers: Sequence[ServerSpec], workspace: str
) -> tuple[dict[str, Sequence[ToolSpec]], list[Problem]]:
    from callboard_actors.mcp.routing import ToolList, tools_of

    listings: dict[str, ToolList] = {}

    async def ask(server: ServerSpec) -> None:
        try:
            listings[server.name] = await tools_of(system, server, workspace)
        except CallboardError as error:
            cause = str(error).rpartition("ServerFailed: ")[2]  # Leave out the actor's id.
            message = f"The server {server.name} of {server.plugin} is left out: {cause}"
            problem = Problem(code="mcp_server_unavailable", message=message)
            listings[server.name] = ToolList(warnings=(problem,))

    async with trio.open_nursery() as nursery:
        for server in {server.name: server for server in servers}.values():
            nursery.start_soon(ask, server)
    warnings = [warning for name in sorted(listings) for warning in listings[name].warnings]
    return {name: listing.tools for name, listing in listings.items()}, warnings


def _model_environment(plan: AgentPlan, named: str) -> Environment:
    """Choose the model. A preferred one is used only if it can work, so it never blocks a run."""
    prefers = any(each.model or each.role for each in plan.preferences)
    needs = (plan.agent.requires, *(plugin.model for plugin in plan.selection.plugins))
    if not prefers and not any(need and need.model_fields_set for need in needs):
        return Environment()
    from callboard_actors.models.config import read_config
    from callboard_actors.models.names import capabilities, choose_model

    usable = ""
    with suppress(CallboardError):
        preferred = plan.preferred_model(read_config().roles)
        if preferred and (chosen := choose_model(preferred)):
            unmet = unmet_requirements(plan, chosen, capabilities(chosen).model_dump())
            usable = "" if unmet else chosen
    with suppress(CallboardError):  # An unusable model is reported when the agent runs.
        defaults = plan.defaults
        model = named or usable or choose_model(default=defaults.model, at=defaults.endpoint)
        offered = capabilities(model).model_dump()
        return Environment(model=model, capabilities=offered, preferred_model=usable)
    return Environment(preferred_model=usable)
