"""Composes an agent's system prompt from fragments, each attributed to its plugin."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from callboard_actors.agents.agent import AgentSpec
from callboard_actors.protocol.specs import ENV_TEMPLATE, Fragment

from ..records import CORE, FragmentRecord, PluginRecord

SECTIONS = ("identity", "guidelines", "rendering", "capabilities", "domain")


@dataclass(frozen=True)
class PromptContext:
    """The values that a fragment's `when` conditions and templates can use."""

    agent: AgentSpec
    plugins: Sequence[PluginRecord]
    tools: Collection[str]
    delegated: bool


def compose(context: PromptContext, own: Sequence[Fragment]) -> tuple[Fragment, ...]:
    """Return the prompt's fragments in order. In each section, the agent's `own` text is last."""
    parts = [*_from_plugins(context), *own]
    parts.sort(key=lambda part: SECTIONS.index(part.section))
    return tuple(part for part in parts if part.text)


def identity(agent: AgentSpec) -> Fragment:
    who = ", ".join(filter(None, (agent.name or agent.id, agent.role.strip().rstrip("."))))
    return Fragment(plugin=CORE, section="identity", text=f"You are {who}.")


def from_template(plugin: str, section: str, text: str, agent: AgentSpec) -> Fragment:
    """Substitute the agent's fields in `text`. Environment variables are read later, at use."""
    return Fragment(
        plugin=plugin,
        section=section,
        text=re.sub(r"\{\{\s*agent\.(id|name|role)\s*\}\}", lambda m: getattr(agent, m[1]), text),
        reads=tuple(sorted(set(ENV_TEMPLATE.findall(text)))),
    )


def _from_plugins(context: PromptContext) -> Iterator[Fragment]:
    for plugin in context.plugins:
        for fragment in plugin.fragments:
            if fragment.verbatim:
                yield Fragment(plugin=plugin.id, section=fragment.section, text=fragment.text)
            elif _applies(fragment, context):
                yield from_template(plugin.id, fragment.section, fragment.text, context.agent)
        if plugin.skills:
            lines = (f"- {s.name}: {' '.join(s.description.split())}" for s in plugin.skills)
            text = "\n".join(["Skills, which load_skill fetches:", *lines])
            yield Fragment(plugin=plugin.id, section="capabilities", text=text)
    if catalogs := [catalog for plugin in context.plugins for catalog in plugin.catalogs]:
        lines = (f"- {catalog.id}: {', '.join(catalog.components)}" for catalog in catalogs)
        text = "\n".join(["Catalogs of components that can be displayed:", *lines])
        yield Fragment(plugin=CORE, section="rendering", text=text)


def _applies(fragment: FragmentRecord, context: PromptContext) -> bool:
    def has_tool(name: str) -> bool:
        return any(tool == name or tool.startswith(f"{name}_") for tool in context.tools)

    def has_plugin(id: str) -> bool:
        return any(plugin.id == id for plugin in context.plugins)

    return (
        all(map(has_tool, fragment.tools))
        and all(map(has_plugin, fragment.plugins))
        and (not fragment.session or context.delegated == (fragment.session == "delegated"))
    )
