"""Builds the output of the `callboard plugin` commands, as JSON data and as lines of text."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from callboard_actors.protocol.specs import ENV_TEMPLATE, Problem, Resolution

from ..formatting.text import count, table
from .records import USER, PluginError, PluginRecord
from .resolution.lookup import Library
from .store import install

_FILES_SHOWN = 200
_WARNING_CODES = frozenset(
    {"unknown_key", "fragment_budget", "native_tool_unknown", "flow_shadowed"}
    | {"subagent_tool_left_out", "hook_quoting", "hook_cannot_guard", "hooks_disabled"}
)
"""The problems that `plugin check` shows as warnings, because nothing that could work is lost."""


@dataclass(frozen=True)
class CommandReport:
    """The result of one command: its JSON data, its text, its warnings and its exit status."""

    data: dict[str, Any]
    lines: Iterable[str]
    """Each item is shown as a single line, even if a plugin put a line break in it."""
    warnings: Sequence[Problem] = ()
    status: int = 0


def checked(
    name: str, plugins: list[str], agents: list[str], problems: Sequence[Problem]
) -> CommandReport:
    errors = [problem for problem in problems if problem.code not in _WARNING_CODES]
    data = {
        "marketplace": name,
        "plugins": plugins,
        "agents": agents,
        "errors": [problem.model_dump() for problem in errors],
    }
    counts = [count(len(plugins), "plugin"), count(len(agents), "agent")]
    lines = [f"error {problem.code}: {problem.message}" for problem in errors]
    lines.append(f"{name}: {', '.join(counts)}, {count(len(errors), 'error')}.")
    return CommandReport(
        data, lines, [p for p in problems if p.code in _WARNING_CODES], 2 if errors else 0
    )


def changed(change: install.StoreChange) -> CommandReport:
    marketplace, name = change.marketplace, change.entry.name
    has_code = bool(marketplace.agent_files) or any(p.needs_trust for p in marketplace.plugins)
    needs_trust = change.status == "held" or (has_code and not change.entry.trusted_code)
    headline = {
        "installed": f"Installed {name}, with {count(len(marketplace.plugins), 'plugin')}.",
        "updated": f"Updated {name}. The next conversation will use it.",
        "unchanged": f"{name} is up to date.",
        "held": f"The update of {name} changes code, so it is held. The trusted one stays in use.",
    }
    lines = [headline[change.status]]
    if needs_trust:
        lines.append(f"To let its code run, review it with `callboard plugin trust {name}`.")
    data = {
        "marketplace": name,
        "status": change.status,
        "snapshot": change.entry.snapshot,
        "needs_trust": needs_trust,
        "plugins": [plugin.id for plugin in marketplace.plugins],
    }
    return CommandReport(data, lines, list(marketplace.all_problems()))


def listed(rows: list[dict[str, Any]], warnings: Sequence[Problem]) -> CommandReport:
    cells = ("{marketplace}/{id}", "{version}", "{state}", "{description:.60}")
    lines = _table([cell.format_map(row) for cell in cells] for row in rows)
    return CommandReport({"plugins": rows}, lines, warnings)


def plugin_row(plugin: PluginRecord, trusted: bool, held: bool = False) -> dict[str, Any]:
    return {
        "id": plugin.id,
        "version": plugin.version,
        "marketplace": plugin.marketplace,
        "trusted": trusted,
        "skills": [skill.name for skill in plugin.skills],
        "servers": [server.name for server in plugin.servers],
        "description": plugin.description,
        "state": _state(plugin, trusted, held),
    }


def agents_in(library: Library) -> CommandReport:
    found = list(library.agents())
    warnings: list[Problem] = []
    for id in sorted(library.saved):
        try:
            found.append(library.agent(f"{USER}/{id}"))
        except PluginError as error:
            warnings += error.problems
    for marketplace in library.marketplaces.values():
        warnings += library.missing_agents(marketplace)
    rows = [
        agent.spec.model_dump(mode="json") | {"ref": agent.ref, "checksum": agent.spec.checksum}
        for agent in found
    ]
    lines = _table([agent.ref, agent.spec.version, agent.spec.description] for agent in found)
    return CommandReport({"agents": rows}, lines, warnings)


def resolved(resolution: Resolution, *, show_prompt: bool = False) -> CommandReport:
    data = {
        "agent": resolution.agent,
        "plugins": [use.model_dump() for use in resolution.plugins],
        "removed": [removal.model_dump() for removal in resolution.removed],
        "tools": [tool.name for tool in resolution.tools],
        "skills": [skill.name for skill in resolution.skills],
        "hooks": [hook.id for hook in resolution.hooks],
        "subagents": [subagent.id for subagent in resolution.subagents],
        "flows": [flow.id for flow in resolution.flows],
        "commands": [command.name for command in resolution.commands],
        "catalogs": [catalog.id for catalog in resolution.catalogs],
        "prompt": [part.model_dump(exclude={"reads"}) for part in resolution.prompt],
        "checksum": resolution.checksum,
    }
    lines = _prompt(resolution) if show_prompt else _summary(resolution, data)
    return CommandReport(data, lines, resolution.warnings)


def trust_notice(
    subject: object, runs: list[str], heading: str, files: list[str], changed: Iterable[str]
) -> list[str]:
    """Return the lines that a user sees before trusting `subject`. `heading` precedes `files`."""
    shown = [f"Trusting {subject} lets this run, with your permissions:"]
    shown += (f"  {line}" for line in runs or ["nothing by itself"])
    if files:
        shown.append(heading)
    shown += (f"  {file}" for file in files[:_FILES_SHOWN])
    if len(files) > _FILES_SHOWN:
        shown.append(f"  and {len(files) - _FILES_SHOWN} more files")
    shown += (f"Changed since it was last trusted: {location}" for location in changed)
    return shown


def what_runs(plugin: PluginRecord) -> Iterator[str]:
    """Yield a line for each thing that trusting `plugin` would allow."""
    from .formats.claude.hooks import HookCommand

    yield from (f"Python {file}" for file in plugin.python)
    for server in plugin.servers:
        line = server.url or shlex.join([server.command, *server.args])
        settings = [f"{k}={v}" for k, v in server.env.items() if "PLUGIN_" not in k]
        yield f"server {server.name}: {' '.join([*settings, line])}".replace(plugin.root, ".")
        yield from (f"reads ${name}" for name in (server.bearer_env, *server.pass_env) if name)
    for hook in plugin.hooks:
        command = HookCommand.model_validate_json(hook.code.arguments[0]).command
        yield f"hook on {hook.event}: {command}"
    yield from (f"subagent {subagent.declared.id}" for subagent in plugin.subagents)
    yield from (f"brings in the plugin {text}" for text in (*plugin.requires, *plugin.members))
    yield from (f"installs {line}" for line in plugin.requirements.splitlines() if line.strip())
    for fragment in plugin.fragments:
        yield from (f"puts ${name} in the prompt" for name in ENV_TEMPLATE.findall(fragment.text))


def _state(plugin: PluginRecord, trusted: bool, held: bool) -> str:
    if plugin.remote:
        return "not fetched"
    if trusted:
        return "update held" if held else "trusted"
    return "untrusted" if plugin.needs_trust else "text only"


def _summary(resolution: Resolution, data: dict[str, Any]) -> Iterator[str]:
    yield f"{resolution.agent}  {resolution.checksum[:12]}"
    rows = [[f"  {p.marketplace}/{p.id}", p.version, p.source] for p in resolution.plugins]
    yield from _table(rows)
    yield from (f"  without {removal.id}: {removal.because}" for removal in resolution.removed)
    for kind in ("tools", "skills", "hooks", "subagents", "flows", "commands", "catalogs"):
        if data[kind]:
            yield f"{kind}: {', '.join(data[kind])}"


def _prompt(resolution: Resolution) -> Iterator[str]:
    for part in resolution.prompt:
        yield f"[{part.section}, from {part.plugin}]"
        yield from (f"  {line}" for line in part.text.split("\n"))


def _table(rows: Iterable[list[str]]) -> Iterator[str]:
    yield from table(*rows, widest=48)
