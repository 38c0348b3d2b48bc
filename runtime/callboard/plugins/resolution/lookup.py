"""The marketplaces that one resolution may draw on, and how a reference finds its target."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from callboard_actors.agents.agent import AgentSpec
from callboard_actors.protocol.specs import Pin, Problem, ToolSpec

from ..records import BUILT_IN, CORE, USER, Marketplace, PluginError, PluginRecord, UserAgent
from ..references import Reference


@dataclass(frozen=True)
class FoundAgent:
    ref: str
    marketplace: str
    spec: AgentSpec
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()


class Library:
    """Of two marketplaces with one name, the later is used. Lookups raise `PluginError`."""

    def __init__(
        self, marketplaces: Iterable[Marketplace], saved: Mapping[str, UserAgent] | None = None
    ) -> None:
        by_name = {marketplace.name: marketplace for marketplace in marketplaces}
        self.marketplaces = dict(sorted(by_name.items()))
        self.saved = saved or {}
        self.holders: dict[str, dict[str, PluginRecord]] = defaultdict(dict)
        """For each plugin id, that plugin in each marketplace that has one."""
        for marketplace in self.marketplaces.values():
            for plugin in marketplace.plugins:
                self.holders[plugin.id][marketplace.name] = plugin

    def plugin(self, reference: Reference, home: str) -> PluginRecord:
        """What `reference` means to a referrer in the marketplace `home`."""
        holders = self.holders.get(reference.id, {})
        present = {name: plugin for name, plugin in holders.items() if not plugin.remote}
        if reference.id == CORE:
            places = [BUILT_IN]
        elif not reference.marketplace:
            places = [home, BUILT_IN]
        elif reference.marketplace in holders:
            places = [reference.marketplace, reference.id]  # A fetched entry stands alone.
        else:
            places = [reference.marketplace]
        if found := next((present[place] for place in places if place in present), None):
            return found
        if not reference.marketplace and len(present) == 1:
            return next(iter(present.values()))
        if not reference.marketplace and present:
            choices = " or ".join(plugin.ref for plugin in present.values())
            message = f"Several marketplaces have a plugin {reference.id!r}. Write {choices}."
            raise PluginError.of("plugin_ambiguous", message)
        raise PluginError.of("plugin_not_installed", self._why_absent(reference))

    def _why_absent(self, reference: Reference) -> str:
        name = f"{reference.marketplace}/{reference.id}".lstrip("/")
        absent = f"The plugin {name!r} is not installed."
        for plugin in self.holders.get(reference.id, {}).values():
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
        """The agent `marketplace/id`, `user/id`, or the only one with that id."""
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
                "agent_ambiguous", f"Several agents fit {text!r}. Write {choices}."
            )
        if not found:
            raise PluginError(*self._why_no_agent(text, wanted.marketplace))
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
                f"{parent.spec.version}. Look at what changed, then save it again.",
            )
        return FoundAgent(f"{USER}/{id}", parent.marketplace, parent.spec, saved.add, saved.remove)

    def _why_no_agent(self, text: str, place: str) -> Iterator[Problem]:
        suspects = [m for m in self.marketplaces.values() if place in ("", m.name)]
        causes = [problem for m in suspects for problem in self.missing_agents(m)]
        yield from causes
        if not (place and causes):
            known = ", ".join(agent.ref for agent in self.agents())
            message = f"There is no agent {text!r}. Choose from: {known}."
            yield Problem(code="agent_not_installed", message=message)

    @staticmethod
    def missing_agents(marketplace: Marketplace) -> list[Problem]:
        """Why agents that a marketplace's files may declare are not on offer."""
        if marketplace.agent_files and not marketplace.trusted:
            return [untrusted_problem(f"Each agent of {marketplace.name}", marketplace.name)]
        failures = (problem for problem in marketplace.problems if problem.code != "unknown_key")
        return [problem for problem in failures if problem.file in marketplace.agent_files]

    def pins(self, used: Iterable[str]) -> tuple[Pin, ...]:
        """The marketplaces `used`, and every other that a descendant's resolution could need."""
        waiting = {*used, *(agent.marketplace for agent in self.agents())}
        reached: set[str] = set()
        while waiting:
            reached |= waiting
            ids = {
                Reference.parse(text).id
                for name in waiting
                for text in _references_in(self.marketplaces[name])
            }
            waiting = {name for id in ids for name in self.holders.get(id, ())} - reached
        pinned = (self.marketplaces[name] for name in sorted(reached - {BUILT_IN}))
        return tuple(Pin(name=m.name, snapshot=m.snapshot, trusted=m.trusted) for m in pinned)


def major(version: str) -> str:
    return version.removeprefix("v").partition(".")[0]


def untrusted_problem(subject: str, marketplace: str) -> Problem:
    return Problem(
        code="plugin_untrusted",
        message=f"{subject} holds code that you have not trusted. "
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
