"""Resolutions, which describe an agent with all its plugins, and the messages that request them.

A resolution is plain data. It is stored in the journal and sent to nodes, so it holds the names of
secrets and never their values.
"""

import os
import re
from difflib import get_close_matches
from typing import Any, Literal

from pydantic import model_validator

from callboard_bus import Data, Message

from . import legacy_paths

RESOLVER = "resolver"
"""The name of the actor that answers `Resolve` and `ResolveChild`."""

ENV_TEMPLATE = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")

ToolKind = Literal["read", "write", "shell", "network", "memory", "mcp", "other"]


class Problem(Data):
    """An error or a warning about a marketplace or a resolution. The message says how to fix it."""

    code: str
    message: str
    file: str = ""


class Code(Data):
    """The location of a declaration. `execution.loader.load` returns the object that it names."""

    root: str
    """The plugin's folder in an immutable snapshot, or empty for the caller's own code."""
    file: str
    """The file under `root`, a module's name, or a `builtin:` id for Callboard's own code."""
    name: str
    """The qualified name in that file. It is empty for a `builtin:` id."""
    site: str = ""
    """The folder of the plugin's own Python dependencies, if it has any."""
    arguments: tuple[str, ...] = ()
    """If there are any, `name` is a function that builds the declaration from them."""

    @model_validator(mode="before")
    @classmethod
    def _replace_legacy_path(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            path = str(fields.get("file")), str(fields.get("name"))
            if id := legacy_paths.IDS.get(path):
                return fields | {"file": id, "name": ""}
        return fields


class ToolSpec(Data):
    """The description of a tool: its parameters, its permissions and where it runs."""

    name: str
    """The name that flows, hooks and allowlists use."""
    alias: str = ""
    """The name that a model sees, if `name` is not valid for a model."""
    plugin: str = ""
    description: str = ""
    parameters: dict[str, Any] = {}
    kind: ToolKind = "other"
    paths: tuple[str, ...] = ()
    """The arguments that name files, which the approval policy checks."""
    has_preview: bool = False
    """True if the tool's host handles `Preview`."""
    read_only: bool = False
    idempotent: bool = False
    permission: Literal["", "allow", "ask", "deny"] = ""
    hidden: bool = False
    """True if the tool can be called but is not offered to a model."""
    timeout: float | None = None
    placement: str = ""
    in_flow: bool = False
    """True if the function takes `ctx` first, and runs as part of the flow that calls it."""
    code: Code | None = None
    assessed: bool = False
    """True if the preview also reports the kind of each call and the files that it touches."""
    server: str = ""
    """The name of the MCP server that provides the tool, if any. `code` is then None."""
    remote_name: str = ""


class ServerSpec(Data):
    """The configuration for starting or connecting to an MCP server."""

    name: str
    plugin: str = ""
    transport: Literal["stdio", "streamable-http", "sse"] = "stdio"
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    pass_env: tuple[str, ...] = ()
    """Variables that the server inherits although they are named like secrets."""
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    bearer_env: str = ""
    protocol: Literal["auto", "modern", "legacy"] = "auto"
    startup_timeout: float = 30
    tool_timeout: float = 120
    overlay: str = ""
    """The name of the stored settings that provide further environment variables."""
    watched: dict[str, str] = {}
    """Workspace files and their fingerprints. The server starts only if they still match."""


class HookSpec(Data):
    """The description of a hook: its event, its order and the location of its code."""

    id: str
    plugin: str = ""
    event: str
    tools: str = ""
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    fail_closed: bool = True
    timeout: float | None = None
    code: Code


class FlowSpec(Data):
    """The description of a flow: its options and the location of its code."""

    id: str
    plugin: str = ""
    description: str = ""
    options: dict[str, Any] = {}
    """The JSON schema of the flow's options."""
    code: Code


class FlowChoice(Data):
    """A flow's id, with values for its options."""

    id: str = "react"
    options: dict[str, Any] = {}


class SubagentSpec(Data):
    """The description of a subagent, as its callers see it."""

    id: str
    plugin: str = ""
    description: str = ""
    internal: bool = False
    """True if flows can call it but it is not offered to a model."""
    timeout: float | None = None
    placement: str = ""


class SkillSpec(Data):
    """The description of a skill, and the folder that holds its files."""

    name: str
    plugin: str
    description: str
    folder: str
    places: dict[str, str] = {}
    """The folders that the skill's text may refer to as `${NAME}`."""


class Fragment(Data):
    """A part of the system prompt, which one plugin provides."""

    plugin: str
    section: str
    text: str
    reads: tuple[str, ...] = ()
    """The variables whose `{{env.NAME}}` is expanded on use. Only trusted plugins have any."""

    def filled(self) -> str:
        """Return the text with the variables in `reads` expanded from the environment."""
        return ENV_TEMPLATE.sub(
            lambda found: os.environ.get(found[1], "") if found[1] in self.reads else found[0],
            self.text,
        )


class CommandSpec(Data):
    """A slash command that a plugin provides."""

    name: str
    plugin: str
    description: str = ""
    argument_hint: str = ""
    body: str


class CatalogSpec(Data):
    """A plugin's catalog of the components that surfaces may use, in the A2UI format.

    `ctx.resolution.catalogs` lists those of an agent. `file` is the catalog's JSON file.
    """

    id: str
    plugin: str
    file: str
    components: tuple[str, ...] = ()
    kernels: dict[str, str] = {}
    """Maps a component to the component that the host draws in its place."""
    presets: dict[str, dict[str, Any]] = {}
    """The default properties of each component."""


class PluginUse(Data):
    """A plugin that is part of a resolution."""

    id: str
    version: str = ""
    marketplace: str
    source: str
    """Why the plugin is included: `agent`, `added`, `pack:ID` or `required:ID`."""


class Removal(Data):
    """A plugin that was removed from a resolution, and the reason."""

    id: str
    because: str


class Pin(Data):
    """The snapshot of a marketplace that a conversation uses for its whole life."""

    name: str
    snapshot: str
    trusted: bool


class Defaults(Data):
    """The run settings from the user's and the project's configuration. Caller options win."""

    model: str = ""
    endpoint: str = ""
    """The endpoint for a model whose name does not include one."""
    temperature: float | None = None
    context_window: int | None = None
    approval: str = ""
    max_turns: int | None = None
    allowed_tools: tuple[str, ...] | None = None
    """The only tools that the agent and its descendants may call."""
    debug: bool = False
    overlay: str = ""
    """The name under which the other settings are stored, because they may hold secrets."""


class Resolution(Data):
    """An agent or subagent with all that its plugins provide. It is fixed for a conversation."""

    checksum: str
    agent: str
    flow: FlowChoice = FlowChoice()
    model: str = ""
    """The model that the agent prefers, used when the caller names none."""
    effort: str | None = None
    """The reasoning effort that the agent prefers, used when the caller names none."""
    max_turns: int = 0
    tools: tuple[ToolSpec, ...] = ()
    servers: tuple[ServerSpec, ...] = ()
    hooks: tuple[HookSpec, ...] = ()
    """The hooks in running order. A child's hooks include those of every ancestor."""
    flows: tuple[FlowSpec, ...] = ()
    subagents: tuple[SubagentSpec, ...] = ()
    agents: tuple[str, ...] = ()
    """Every `marketplace/id` that a flow may call."""
    skills: tuple[SkillSpec, ...] = ()
    prompt: tuple[Fragment, ...] = ()
    snapshots: tuple[str, ...] = ()
    """The checksums of the snapshots that it was resolved from."""
    warnings: tuple[Problem, ...] = ()
    plugins: tuple[PluginUse, ...] = ()
    removed: tuple[Removal, ...] = ()
    """The plugins that were removed. A child cannot add them again."""
    commands: tuple[CommandSpec, ...] = ()
    catalogs: tuple[CatalogSpec, ...] = ()
    outputs: tuple[str, ...] = ()
    """The names of a subagent's `structured_outputs`, which it returns with its answer."""
    read_only: bool = False
    """True if the agent and all its descendants have only read-only tools."""
    pins: tuple[Pin, ...] = ()
    """The marketplaces from which children are resolved, besides the built-in one."""
    defaults: Defaults = Defaults.model_construct()

    def tool_named(self, name: str) -> ToolSpec:
        """Return the tool with this name or alias, or raise `LookupError` with suggestions."""
        tools = {key: tool for tool in self.tools for key in (tool.alias, tool.name) if key}
        if name not in tools:
            close = get_close_matches(name, tools)
            hint = f"Did you mean {' or '.join(close)}?" if close else "See `callboard tool list`."
            warnings = "".join(f"\n{warning.message}" for warning in self.warnings)
            raise LookupError(f"{self.agent} has no tool {name!r}. {hint}{warnings}")
        return tools[name]

    def system_prompt(self) -> str:
        return "\n\n".join(fragment.filled() for fragment in self.prompt)


class Inline(Data):
    """The caller's `instructions=`, `tools=` and `flow=`, which are resolved as one more plugin."""

    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    flows: tuple[FlowSpec, ...] = ()


class Resolved(Data):
    """A resolution, or all the problems that prevent it."""

    resolution: Resolution | None = None
    problems: tuple[Problem, ...] = ()


class Resolve(Message[Resolved]):
    """Resolve an agent for a new conversation, or again after its plugins were changed."""

    agent: str = ""
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    marketplaces: tuple[str, ...] = ()
    """Folders that are snapshotted and trusted for this runtime alone."""
    inline: Inline | None = None
    workspace: str
    model: str = ""
    flow: FlowChoice | None = None
    """A flow that replaces the agent's own."""


class ResolveChild(Message[Resolved]):
    """Resolve a subagent id or a `marketplace/agent` from the snapshots that `parent` uses."""

    parent: Resolution
    target: str
    workspace: str
    model: str = ""
    """The model that the child will use. The child's requirements are checked against it."""
