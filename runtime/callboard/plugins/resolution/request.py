"""Turns a request for an agent, or for an agent's child, into a plan with selected plugins."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from callboard_actors.agents.agent import AgentSpec, Prefers
from callboard_actors.protocol.specs import (
    Defaults,
    Fragment,
    Inline,
    Problem,
    Removal,
    Resolution,
    Resolve,
)

from ..records import BUILT_IN, CORE, FOLDER_MARKETPLACES, PluginError, PluginRecord, SubagentRecord
from ..references import Reference, without
from .lookup import FoundAgent, Library
from .prompt import from_template, identity
from .selection import PluginRequest, Selection, select

DEFAULT_AGENT = f"{BUILT_IN}/standard"
INLINE = "inline"


@dataclass(frozen=True)
class AgentPlan:
    """An agent or subagent whose plugins are selected but whose contents are not yet collected."""

    ref: str
    agent: AgentSpec
    selection: Selection
    own_prompt: Sequence[Fragment]
    inline: Inline | None = None
    parent: Resolution | None = None
    subagent: SubagentRecord | None = None
    configured: Defaults | None = None

    @property
    def defaults(self) -> Defaults:
        if self.parent:
            return self.parent.defaults
        return self.configured or Defaults.model_construct()

    @property
    def preferences(self) -> list[Prefers]:
        """The agent's preferences, then its plugins'. The first one that sets a value wins."""
        return [self.agent.prefers, *(p.prefers for p in self.selection.plugins if p.prefers)]

    def preferred_model(self, roles: Mapping[str, str]) -> str:
        """Return the preferred model, if any. `roles` maps each role to the user's model for it."""
        for prefers in self.preferences:
            if prefers.model:
                has_provider = not prefers.provider or prefers.model.startswith(
                    f"{prefers.provider}:"
                )
                return prefers.model if has_provider else f"{prefers.provider}:{prefers.model}"
            if prefers.role and prefers.role in roles:
                return roles[prefers.role]
        return ""


def plan_agent(library: Library, request: Resolve, named: Collection[str] = ()) -> AgentPlan:
    """Plan a top-level agent. Raise `PluginError` if the agent is not found.

    `named` holds the marketplaces that the caller named. If they have exactly one agent, it is the
    default.
    """
    found = _agent_for(library, request, named)
    removals = [
        Removal(id=Reference.parse(text).id, because=f"{found.ref} removes it")
        for text in without(found.remove, request.add)
    ]
    asked = [Reference.parse(text).id for text in request.remove]
    removals += [Removal(id=id, because="it was removed on request") for id in asked]
    requested = _requested_plugins(found, added=(*found.add, *request.add))
    folders = (name for name in FOLDER_MARKETPLACES if name in library.marketplaces)
    requested += [
        PluginRequest(library.marketplaces[name].plugins[0].ref, name, "folder") for name in folders
    ]
    selection = select(library, requested, removals)

    # Report a misspelled removal, because the plugin that was meant would stay in place.
    if unknown := [id for id in asked if id not in library.plugins_by_id]:
        unmet = " ".join(problem.message for problem in select(library, requested, []).problems)
        for id in (id for id in unknown if f"{id}' is not installed" not in unmet):
            message = f"There is no plugin {id!r} to remove. See `callboard plugin list`."
            selection.problems.append(Problem(code="plugin_not_installed", message=message))

    own = [identity(found.spec)] if found.ref != INLINE else []
    if request.inline:
        section = "domain" if own else "identity"
        own.append(Fragment(plugin=INLINE, section=section, text=request.inline.instructions))
    spec = found.spec.model_copy(update={"flow": request.flow or found.spec.flow})
    return AgentPlan(found.ref, spec, selection, own, inline=request.inline)


def plan_child(library: Library, parent: Resolution, target: str) -> AgentPlan:
    """Plan a subagent of `parent`, or another agent. Raise `PluginError` if `target` is neither."""
    for use in parent.plugins:
        plugin = library.plugins_by_id.get(use.id, {}).get(use.marketplace)
        for subagent in plugin.subagents if plugin else ():
            if plugin and subagent.declared.id == target:
                inherited = [f"{use.marketplace}/{use.id}" for use in parent.plugins]
                selection = select_for(library, plugin, subagent, inherited, parent.removed)
                return _plan_subagent(plugin, subagent, selection, parent)
    found = library.agent(target)
    selection = select(library, _requested_plugins(found), parent.removed)
    return AgentPlan(found.ref, found.spec, selection, [identity(found.spec)], parent=parent)


def select_for(
    library: Library,
    owner: PluginRecord,
    subagent: SubagentRecord,
    inherited: Sequence[str],
    removed: Sequence[Removal],
) -> Selection:
    """Select a subagent's plugins. A plugin that an ancestor removed stays removed."""
    declared = subagent.declared
    texts = [CORE, *(inherited if declared.derive else ()), owner.ref]
    texts += [t for t in declared.plugins if not subagent.lenient or t in library.plugins_by_id]
    return select(library, [PluginRequest(text, owner.marketplace) for text in texts], removed)


def _plan_subagent(
    owner: PluginRecord, subagent: SubagentRecord, selection: Selection, parent: Resolution
) -> AgentPlan:
    declared = subagent.declared
    spec = AgentSpec(
        id=declared.id,
        name=declared.id,
        role=declared.description,
        flow=declared.flow,
        prefers=declared.prefers or Prefers(),
    )
    text = str(declared.prompt)
    own = from_template(owner.id, "identity", text, spec) if text else identity(spec)
    return AgentPlan(declared.id, spec, selection, [own], parent=parent, subagent=subagent)


def _agent_for(library: Library, request: Resolve, named: Collection[str]) -> FoundAgent:
    if request.agent:
        return library.agent(request.agent)
    if request.inline:
        return FoundAgent(INLINE, BUILT_IN, AgentSpec(id=INLINE, name=INLINE))
    offered = [agent for agent in library.agents() if agent.marketplace in named]
    broken = [p for name in named for p in library.missing_agents(library.marketplaces[name])]
    if broken and not offered:  # Running the default agent instead would hide the error.
        raise PluginError(*broken)
    return offered[0] if len(offered) == 1 else library.agent(DEFAULT_AGENT)


def _requested_plugins(found: FoundAgent, added: Sequence[str] = ()) -> list[PluginRequest]:
    own = [PluginRequest(text, found.marketplace) for text in found.spec.plugins]
    return own + [PluginRequest(text, found.marketplace, "added") for text in added]
