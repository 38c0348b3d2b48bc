"""Looks up plugins and agents by reference in the available marketplaces."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from callboard_actors.agents.agent import AgentSpec
from callboard_actors.protocol.specs import Pin, Problem, ToolSpec

from ..records import BUILT_IN, CORE, USER, Marketplace, PluginError, PluginRecord, UserAgent
from ..references import Reference, major, without


@dataclass(frozen=True)
class FoundAgent:
    """An agent that was looked up. For a saved agent, `add` and `remove` are its changes."""

    ref: str
    marketplace: str
    spec: AgentSpec
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()

    def with_changes(self, add: Sequence[str], remove: Sequence[str]) -> UserAgent:
        """Return an agent to save. It copies a saved parent's changes, so no chains form."""
        return UserAgent(
            parent=f"{self.marketplace}/{self.spec.id}",
            major=major(self.spec.version),
            add=(*self.add, *add),
            remove=(*without(self.remove, add), *remove),
        )


class Library:
    """The marketplaces and saved agents that a resolution can use.

    If two marketplaces have the same name, the later one is used. Failed lookups raise
    `PluginError`.
    """

    def __init__(
        self, marketplaces: Iterable[Marketplace], saved: Mapping[str, UserAgent] | None = None
    ) -> None:
        by_name = {marketplace.name: marketplace for marketplace in marketplaces}
        self.marketplaces = dict(sorted(by_name.items()))
        self.saved = saved or {}
        self.plugins_by_id: dict[str, dict[str, PluginRecord]] = defaultdict(dict)
        """The plugins by id, and then by the name of their marketplace."""
        for marketplace in self.marketplaces.values():
            for plugin in marketplace.plugins:
                self.plugins_by_id[plugin.id][marketplace.name] = plugin

    def plugin(self, reference: Reference, origin: str) -> PluginRecord:
        """Return the plugin that `reference` names when written in the marketplace `origin`."""
        candidates = self.plugins_by_id.get(reference.id, {})
        present = {name: plugin for name, plugin in candidates.items() if not plugin.remote}
        if reference.id == CORE:
            search_order = [BUILT_IN]
        elif not reference.marketplace:
            search_order = [origin, BUILT_IN]
        elif reference.marketplace in candidates:
            # A remote entry is installed as a marketplace that is named after the plugin.
            search_order = [reference.marketplace, reference.id]
        else:
            search_order = [reference.marketplace]
        if found := next(
            (
                present[marketplace_name]
                for marketplace_name in search_order
                if marketplace_name in present
            ),
            None,
        ):
            return found
        if not reference.marketplace and len(present) == 1:
            return next(iter(present.values()))
        if not reference.marketplace and present:
            choices = " or ".join(plugin.ref for plugin in present.values())
            message = f"Several marketplaces have a plugin {reference.id!r}. Write {choices}."
            raise PluginError.of("plugin_ambiguous", message)
        raise PluginError.of("plugin_not_installed", self._not_installed_message(reference))

    def _not_installed_message(self, reference: Reference) -> str:
        name = f"{reference.marketplace}/{reference.id}".lstrip("/")
        absent = f"The plugin {name!r} is not installed."
        for plugin in self.plugins_by_id.get(reference.id, {}).values():
            if plugin.remote:
                return f"{absent} Fetch it with `callboard plugin install {plugin.ref}`."
        for marketplace in self.marketplaces.values():
            for problem in marketplace.problems:
                if reference.id in (marketplace.name, *problem.file.split("/")):
                    return f"{absent} {marketplace.name} could not load it: {problem.message}"
        return f"{absent} See `callboard plugin list`, and `callboard plugin install SOURCE`."

    def is_usable(self, plugin: PluginRecord) -> bool:
        return self.marketplaces[plugin.marketplace].trusted or not plugin.needs_trust

    def native_tool(self, name: str) -> ToolSpec | None:
        tools = (tool for plugin in self.marketplaces[BUILT_IN].plugins for tool in plugin.tools)
        return next((tool for tool in tools if tool.name == name), None)

    def agents(self) -> Iterator[FoundAgent]:
        for name, marketplace in self.marketplaces.items():
            for spec in marketplace.agents:
                yield FoundAgent(f"{name}/{spec.id}", name, spec)

    def agent(self, text: str) -> FoundAgent:
        """Return the agent `marketplace/id` or `user/id`, or the only agent with a bare id."""
        wanted = Reference.parse(text)
        found = [
            agent
            for agent in self.agents()
            if agent.spec.id == wanted.id and wanted.marketplace in ("", agent.marketplace)
        ]
        if wanted.id in self.saved and wanted.marketplace in ("", USER):
            found.append(self._saved_agent(wanted.id))
        if len(found) > 1:
            choices = " or ".join(agent.ref for agent in found)
            raise PluginError.of(
                "agent_ambiguous", f"Several agents match {text!r}. Write {choices}."
            )
        if not found:
            raise PluginError(*self._agent_not_found(text, wanted.marketplace))
        if problem := version_problem(wanted, found[0].spec.version, "the caller"):
            raise PluginError(problem)
        return found[0]

    def _saved_agent(self, id: str) -> FoundAgent:
        saved = self.saved[id]
        parent = self.agent(saved.parent)
        if major(parent.spec.version) != saved.major:
            raise PluginError.of(
                "plugin_version_mismatch",
                f"{USER}/{id} follows version {saved.major} of {parent.ref}, which is now "
                f"{parent.spec.version}. Review what changed, then save it again.",
            )
        return FoundAgent(f"{USER}/{id}", parent.marketplace, parent.spec, saved.add, saved.remove)

    def _agent_not_found(self, text: str, marketplace_name: str) -> Iterator[Problem]:
        searched = [m for m in self.marketplaces.values() if marketplace_name in ("", m.name)]
        causes = [problem for m in searched for problem in self.missing_agents(m)]
        yield from causes
        if not (marketplace_name and causes):
            known = ", ".join(agent.ref for agent in self.agents())
            message = f"There is no agent {text!r}. Choose from: {known}."
            yield Problem(code="agent_not_installed", message=message)

    @staticmethod
    def missing_agents(marketplace: Marketplace) -> list[Problem]:
        """Return the reasons why agents in the marketplace's files are unavailable."""
        if marketplace.agent_files and not marketplace.trusted:
            return [untrusted_problem(f"Each agent of {marketplace.name}", marketplace.name)]
        failures = (problem for problem in marketplace.problems if problem.code != "unknown_key")
        return [problem for problem in failures if problem.file in marketplace.agent_files]

    def pins(self, used: Iterable[str]) -> tuple[Pin, ...]:
        """Pin the marketplaces in `used`, and every other that a descendant task could need."""
        waiting = {*used, *(agent.marketplace for agent in self.agents())}
        reached: set[str] = set()
        while waiting:
            reached |= waiting
            ids = {
                Reference.parse(text).id
                for name in waiting
                for text in _references_in(self.marketplaces[name])
            }
            waiting = {name for id in ids for name in self.plugins_by_id.get(id, ())} - reached
        pinned = (self.marketplaces[name] for name in sorted(reached - {BUILT_IN}))
        return tuple(Pin(name=m.name, snapshot=m.snapshot, trusted=m.trusted) for m in pinned)


def untrusted_problem(subject: str, marketplace: str) -> Problem:
    return Problem(
        code="plugin_untrusted",
        message=f"{subject} contains code that you have not trusted. "
        f"Review it with `callboard plugin trust {marketplace}`.",
    )


def version_problem(reference: Reference, version: str, referrer: str) -> Problem | None:
    try:
        if reference.accepts(version):
            return None
        cause = f"the installed one is {version or 'without a version'}"
    except ValueError as error:
        cause = str(error)
    return Problem(
        code="plugin_version_mismatch",
        message=f"{reference.id}@{reference.range} is needed by {referrer}, but {cause}. "
        "Update it, or change the range.",
    )


def _references_in(marketplace: Marketplace) -> Iterator[str]:
    for agent in marketplace.agents:
        yield from agent.plugins
    for plugin in marketplace.plugins:
        yield from (*plugin.requires, *plugin.members)
        for subagent in plugin.subagents:
            yield from subagent.declared.plugins
