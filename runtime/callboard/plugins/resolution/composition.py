"""Builds a resolution from the selected plugins. These are the last three steps, and do no I/O.

A child is at least as restricted as its parent. It keeps all of the parent's hooks, does not regain
a removed plugin, and is read-only if the parent is.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from callboard_actors.agents.agent import Requires
from callboard_actors.protocol.specs import (
    FlowSpec,
    HookSpec,
    PluginUse,
    Problem,
    Resolution,
    Resolved,
    SubagentSpec,
    ToolSpec,
)
from callboard_actors.tools.aliases import aliases

from ..records import BUILT_IN, CORE, PluginError, PluginRecord, SubagentRecord
from .hook_order import order_hooks
from .lookup import Library
from .prompt import PromptContext, compose
from .request import INLINE, AgentPlan, select_for


@dataclass(frozen=True)
class Environment:
    """What resolution needs to know about servers and models."""

    server_tools: Mapping[str, Sequence[ToolSpec]] = field(default_factory=dict)
    """The tools of each server, by the server's name. A server that failed has none."""
    model: str = ""
    capabilities: Mapping[str, int | None] = field(default_factory=dict)
    preferred_model: str = ""
    warnings: Sequence[Problem] = ()


def resolve(library: Library, plan: AgentPlan, environment: Environment) -> Resolved:
    """Return the resolution, or else all the problems that prevent it."""
    plugins, parent = plan.selection.plugins, plan.parent
    declared = plan.subagent.declared if plan.subagent else None
    problems = list(plan.selection.problems)
    warnings = [
        *environment.warnings,
        *(warning for plugin in plugins for warning in plugin.warnings),
    ]

    # 5. Collect.
    tools = _tools(library, plan, environment, warnings)
    subagents = _subagents(library, plan, problems, warnings)
    skills = tuple(skill for plugin in plugins for skill in plugin.skills)
    servers = tuple(server for plugin in plugins for server in plugin.servers)
    names = [(tool.name, tool.plugin) for tool in tools]
    names += [(subagent_tool_name(subagent.id), subagent.plugin) for subagent in subagents]
    problems += _collisions("tool_collision", "tool", names)
    problems += _collisions("skill_collision", "skill", ((s.name, s.plugin) for s in skills))
    problems += _collisions("mcp_server_collision", "server", ((s.name, s.plugin) for s in servers))
    flows = _flows(plan, warnings)
    if plan.agent.flow.id not in flows and not plan.selection.problems:
        problems.append(_flow_missing(plan.ref, plan.agent.flow.id, flows))

    read_only = bool(parent and parent.read_only) or bool(declared and declared.effects == "read")
    tools = _callable_tools(
        plan, tools, aliases([name for name, _ in names]), read_only, bool(skills)
    )

    # 6. Combine the model requirements.
    problems += unmet_requirements(plan, environment.model, environment.capabilities)

    # 7. Order the hooks and compose the prompt.
    try:
        hooks = order_hooks(_hooks(plan))
    except PluginError as error:
        problems += error.problems
    if problems:
        return Resolved(problems=tuple(dict.fromkeys(problems)))
    visible = [tool.name for tool in tools]
    visible += [subagent_tool_name(subagent.id) for subagent in subagents if not subagent.internal]
    context = PromptContext(plan.agent, plugins, visible, delegated=parent is not None)

    pins = parent.pins if parent else library.pins(plugin.marketplace for plugin in plugins)
    outputs = (declared and declared.structured_outputs) or {}
    resolution = Resolution(
        checksum="",
        agent=plan.ref,
        flow=plan.agent.flow,
        model=environment.preferred_model,
        effort=next((prefers.effort for prefers in plan.preferences if prefers.effort), None),
        max_turns=(declared and declared.max_iters) or 0,
        tools=tuple(tools),
        servers=servers,
        hooks=hooks,
        flows=tuple(flows.values()),
        subagents=tuple(subagents),
        agents=tuple(agent.ref for agent in library.agents()),
        skills=skills,
        prompt=() if plan.agent.bare else compose(context, plan.own_prompt),
        snapshots=tuple(pin.snapshot for pin in pins),
        plugins=tuple(_use(plugin, plan.selection.sources[plugin.id]) for plugin in plugins),
        removed=tuple(plan.selection.removed),
        commands=tuple(command for plugin in plugins for command in plugin.commands),
        catalogs=tuple(catalog for plugin in plugins for catalog in plugin.catalogs),
        outputs=tuple(outputs),
        read_only=read_only,
        pins=pins,
        defaults=plan.defaults,
    )
    checksum = hashlib.sha256(resolution.model_dump_json().encode()).hexdigest()
    finished = {"checksum": checksum, "warnings": tuple(dict.fromkeys(warnings))}
    return Resolved(resolution=resolution.model_copy(update=finished))


def subagent_tool_name(subagent: str) -> str:
    """Return the name of the tool through which a model calls a subagent."""
    return "subagent_" + re.sub(r"[^A-Za-z0-9_-]", "_", subagent)


def unmet_requirements(
    plan: AgentPlan, model: str, capabilities: Mapping[str, int | None]
) -> list[Problem]:
    """Return the model requirements that are not met. An unknown capability counts as met."""
    needs = [(f"The agent {plan.ref}", plan.agent.requires)]
    needs += [(f"The plugin {p.id}", p.model) for p in plan.selection.plugins if p.model]
    return [
        Problem(
            code="model_requirement_unmet",
            message=f"{subject} needs {name} = {needed}, but {model} has {name} = {given}. "
            "Choose another model, or remove the requirement.",
        )
        for subject, requires in needs
        for name in Requires.model_fields
        if (needed := getattr(requires, name))
        and (given := capabilities.get(name)) is not None
        and given < needed
    ]


def _use(plugin: PluginRecord, source: str) -> PluginUse:
    return PluginUse(
        id=plugin.id, version=plugin.version, marketplace=plugin.marketplace, source=source
    )


def _tools(
    library: Library, plan: AgentPlan, environment: Environment, warnings: list[Problem]
) -> list[ToolSpec]:
    tools: list[ToolSpec] = []
    for plugin in plan.selection.plugins:
        tools += plugin.tools
        for server in plugin.servers:
            tools += (
                t for t in environment.server_tools.get(server.name, ()) if t.plugin == plugin.id
            )
    for plugin in plan.selection.plugins:
        for name in plugin.native_tools:
            if (native := library.native_tool(name)) is None:
                message = f"{plugin.ref} claims the tool {name!r}, which Callboard does not have."
                warnings.append(Problem(code="native_tool_unknown", message=message))
            elif native not in tools and all(r.id != native.plugin for r in plan.selection.removed):
                tools.append(native)
    if plan.inline:
        tools += (
            tool.model_copy(update={"plugin": tool.plugin or INLINE}) for tool in plan.inline.tools
        )
    if plan.parent and plan.subagent and plan.subagent.declared.derive:
        tools += (tool for tool in plan.parent.tools if tool.code and not tool.code.root)
    return tools


def _callable_tools(
    plan: AgentPlan,
    tools: list[ToolSpec],
    alias: Mapping[str, str],
    read_only: bool,
    has_skills: bool,
) -> list[ToolSpec]:
    """Return the tools that this agent may call, with names that a model can use."""
    declared = plan.subagent.declared if plan.subagent else None
    tools = [
        tool.model_copy(update={"alias": alias[tool.name]})
        if alias[tool.name] != tool.name
        else tool
        for tool in tools
        if _is_allowed(tool, plan) and (tool.read_only or not read_only)
    ]
    if declared and declared.tools is not None and not has_skills:
        # A small model calls whatever it is offered, so hide the tools that it does not need.
        unneeded = ["load_skill"] if declared.tools else [tool.name for tool in tools]
        tools = [t.model_copy(update={"hidden": True}) if t.name in unneeded else t for t in tools]
    return tools


def _is_allowed(tool: ToolSpec, plan: AgentPlan) -> bool:
    listed = plan.defaults.allowed_tools
    if listed is not None and tool.name not in listed and tool.plugin not in (CORE, INLINE):
        return False
    if not (plan.parent and plan.subagent):
        return not plan.agent.bare
    declared = plan.subagent.declared
    # A subagent that derives from its caller does not regain a tool that the caller was denied.
    is_inherited = declared.derive and any(use.id == tool.plugin for use in plan.parent.plugins)
    if is_inherited and all(tool.name != held.name for held in plan.parent.tools):
        return False
    return declared.tools is None or tool.name in declared.tools or tool.plugin == CORE


def _subagents(
    library: Library, plan: AgentPlan, problems: list[Problem], warnings: list[Problem]
) -> list[SubagentSpec]:
    own = plan.subagent.declared if plan.subagent else None
    specs = []
    for plugin in plan.selection.plugins:
        for subagent in plugin.subagents:
            declared = subagent.declared
            if not plan.parent and not plan.selection.problems:
                inherited = [plugin.ref for plugin in plan.selection.plugins]
                for problem in _subagent_problems(library, plan, plugin, subagent, inherited):
                    if subagent.lenient:
                        warnings.append(
                            problem.model_copy(update={"code": "subagent_tool_left_out"})
                        )
                    else:
                        problems.append(problem)
            is_hidden = plan.agent.bare or (
                own is not None
                and (own.id == declared.id or not _is_listed(declared.id, own.tools))
            )
            is_hidden |= not _is_listed(declared.id, plan.defaults.allowed_tools)
            specs.append(
                SubagentSpec(
                    id=declared.id,
                    plugin=plugin.id,
                    description=declared.description,
                    internal=declared.internal or is_hidden,
                    timeout=declared.timeout,
                    placement=declared.placement,
                )
            )
    return specs


def _is_listed(subagent: str, allowlist: Sequence[str] | None) -> bool:
    tool_names = {
        subagent,
        subagent_tool_name(subagent),
        "spawn_agent_task",
        "spawn_agents_parallel",
    }
    return allowlist is None or not tool_names.isdisjoint(allowlist)


def _subagent_problems(
    library: Library,
    plan: AgentPlan,
    owner: PluginRecord,
    subagent: SubagentRecord,
    inherited: Sequence[str],
) -> Iterator[Problem]:
    """Yield the reasons why a subagent cannot work, except those that a removal caused."""
    declared, subject = subagent.declared, f"The subagent {subagent.declared.id} of {owner.ref}"
    selection = select_for(library, owner, subagent, inherited, plan.selection.removed)
    for problem in selection.problems:
        yield problem.model_copy(update={"message": f"{subject}: {problem.message}"})
    if selection.problems or (plan.selection.removed and (declared.plugins or declared.derive)):
        return
    names = {tool.name for plugin in selection.plugins for tool in plugin.tools}
    names |= {tool.name for tool in plan.inline.tools} if plan.inline and declared.derive else set()
    prefixes: tuple[str, ...] = ()
    flows = set()
    for plugin in selection.plugins:
        ids = [other.declared.id for other in plugin.subagents]
        names |= {*plugin.native_tools, *ids, *map(subagent_tool_name, ids)}
        prefixes += tuple(f"{server.name}_" for server in plugin.servers)
        flows |= {flow.id for flow in plugin.flows}
    for name in declared.tools or ():
        if name not in names and not name.startswith(prefixes):
            yield Problem(
                code="subagent_tool_unavailable",
                message=f"{subject} lists the tool {name!r}, which none of its plugins provides. "
                "Add the tool's plugin to its `plugins`, or remove the tool from the list.",
            )
    if declared.flow.id not in flows:
        yield _flow_missing(f"{declared.id} of {owner.ref}", declared.flow.id, flows)


def _flows(plan: AgentPlan, warnings: list[Problem]) -> dict[str, FlowSpec]:
    """Return the flows by id. A later plugin's flow wins, and any flow wins over a built-in one."""
    plugins = sorted(plan.selection.plugins, key=lambda plugin: plugin.marketplace != BUILT_IN)
    flows: dict[str, FlowSpec] = {}
    for flow in (flow for plugin in plugins for flow in plugin.flows):
        if earlier := flows.get(flow.id):
            message = f"The flow {flow.id!r} of {flow.plugin} hides that of {earlier.plugin}."
            warnings.append(Problem(code="flow_shadowed", message=message))
        flows[flow.id] = flow
    return flows | {flow.id: flow for flow in (plan.inline.flows if plan.inline else ())}


def _flow_missing(agent: str, flow: str, flows: Iterable[str]) -> Problem:
    return Problem(
        code="flow_missing",
        message=f"{agent} runs the flow {flow!r}, which none of its plugins provides. "
        f"Add the flow's plugin, or choose from: {', '.join(sorted(flows))}.",
    )


def _hooks(plan: AgentPlan) -> list[HookSpec]:
    inherited = plan.parent.hooks if plan.parent else ()
    own = (hook for plugin in reversed(plan.selection.plugins) for hook in plugin.hooks)
    return [*(hook for hook in own if hook not in inherited), *inherited]


def _collisions(code: str, what: str, claims: Iterable[tuple[str, str]]) -> Iterator[Problem]:
    owners: dict[str, str] = {}
    for name, plugin in claims:
        if name in owners:
            yield Problem(
                code=code,
                message=f"The plugins {owners[name]} and {plugin} both provide the {what} "
                f"{name!r}. Remove one plugin, or rename one {what}.",
            )
        owners.setdefault(name, plugin)
