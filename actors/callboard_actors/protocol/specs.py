"""What an agent is made of once its plugins are resolved, and how to ask for that.

A resolution is plain data. It is stored in the journal and sent to nodes, so it holds the names
of secrets and never their values.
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
    """One thing wrong with a marketplace or a resolution, with its cure in the message."""

    code: str
    message: str
    file: str = ""


class Code(Data):
    """Where a declaration lives. `machine.loading.load` turns it into the object."""

    root: str
    """The plugin's folder in an immutable snapshot; empty for the caller's own code."""
    file: str
    """The file under `root`, a module's name, or a `builtin:` id for Callboard's own code."""
    name: str
    """Empty for a `builtin:` id."""
    site: str = ""
    """The folder of the plugin's own Python dependencies, if it has any."""
    arguments: tuple[str, ...] = ()
    """When there are any, `name` is a function that makes the declaration from them."""

    @model_validator(mode="before")
    @classmethod
    def _replace_legacy_path(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            path = str(fields.get("file")), str(fields.get("name"))
            if id := legacy_paths.IDS.get(path):
                return fields | {"file": id, "name": ""}
        return fields


class ToolSpec(Data):
    name: str
    """The name that flows, hooks and allowlists use."""
    alias: str = ""
    """The name that a model sees, when `name` is not fit for one."""
    plugin: str = ""
    description: str = ""
    parameters: dict[str, Any] = {}
    kind: ToolKind = "other"
    paths: tuple[str, ...] = ()
    """The arguments that name files, which approval judges."""
    has_preview: bool = False
    """Its host answers `Preview`."""
    read_only: bool = False
    idempotent: bool = False
    permission: Literal["", "allow", "ask", "deny"] = ""
    hidden: bool = False
    """It can be called, but a model is not offered it."""
    timeout: float | None = None
    placement: str = ""
    in_flow: bool = False
    """The function takes `ctx` first, and runs as part of the flow that calls it."""
    code: Code | None = None
    assessed: bool = False
    """Its preview also says of what kind one call is, and which files it touches."""
    server: str = ""
    """For a tool of an MCP server, the server's name; `code` is then None."""
    remote_name: str = ""


class ServerSpec(Data):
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
    """The name of the settings that give it further variables."""
    watched: dict[str, str] = {}
    """It starts only while these files of the workspace have these marks."""


class HookSpec(Data):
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
    id: str
    plugin: str = ""
    description: str = ""
    internal: bool = False
    """Flows may call it; a model is not offered it."""
    timeout: float | None = None
    placement: str = ""


class SkillSpec(Data):
    name: str
    plugin: str
    description: str
    folder: str
    places: dict[str, str] = {}
    """The folders that its text may name as `${NAME}`."""


class Fragment(Data):
    plugin: str
    section: str
    text: str
    reads: tuple[str, ...] = ()
    """The variables whose `{{env.NAME}}` is filled in at use. Only a trusted plugin has any."""

    def filled(self) -> str:
        return ENV_TEMPLATE.sub(
            lambda found: os.environ.get(found[1], "") if found[1] in self.reads else found[0],
            self.text,
        )


class CommandSpec(Data):
    name: str
    plugin: str
    description: str = ""
    argument_hint: str = ""
    body: str


class CatalogSpec(Data):
    """An A2UI catalog."""

    id: str
    plugin: str
    file: str
    components: tuple[str, ...] = ()
    kernels: dict[str, str] = {}
    """For a component, the one that the host draws in its place."""
    presets: dict[str, dict[str, Any]] = {}
    """For a component, the properties that it has unless a surface sets them."""


class PluginUse(Data):
    id: str
    version: str = ""
    marketplace: str
    source: str
    """What brought it: `agent`, `added`, `pack:ID` or `required:ID`."""


class Removal(Data):
    id: str
    because: str


class Pin(Data):
    """One marketplace as a conversation sees it for life."""

    name: str
    snapshot: str
    trusted: bool


class Defaults(Data):
    """What the user's and the project's configuration say of a run. The caller's options win."""

    model: str = ""
    endpoint: str = ""
    """Where a model is whose name has no endpoint in it."""
    temperature: float | None = None
    context_window: int | None = None
    approval: str = ""
    max_turns: int | None = None
    allowed_tools: tuple[str, ...] | None = None
    """Binds every descendant too."""
    debug: bool = False
    overlay: str = ""
    """The name of the rest, which may hold secrets. See `machine.configuration`."""


class Resolution(Data):
    """An agent or subagent with everything that its plugins bring, frozen for a conversation."""

    checksum: str
    agent: str
    flow: FlowChoice = FlowChoice()
    model: str = ""
    """The model that the agent prefers, used when the caller names none."""
    effort: str | None = None
    """Likewise, how hard the model is asked to think."""
    max_turns: int = 0
    tools: tuple[ToolSpec, ...] = ()
    servers: tuple[ServerSpec, ...] = ()
    hooks: tuple[HookSpec, ...] = ()
    """In running order. A child's include those of every ancestor."""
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
    """A child cannot bring these back."""
    commands: tuple[CommandSpec, ...] = ()
    catalogs: tuple[CatalogSpec, ...] = ()
    outputs: tuple[str, ...] = ()
    """A subagent's `structured_outputs`: what it is asked to give beside its answer."""
    read_only: bool = False
    """It and all its descendants have read-only tools only."""
    pins: tuple[Pin, ...] = ()
    """The marketplaces that its children are resolved from, beside the built-in one."""
    defaults: Defaults = Defaults.model_construct()

    def tool_named(self, name: str) -> ToolSpec:
        """By its name or its alias. Raises LookupError, with what a person could try."""
        tools = {key: tool for tool in self.tools for key in (tool.alias, tool.name) if key}
        if name not in tools:
            close = get_close_matches(name, tools)
            cure = f"Did you mean {' or '.join(close)}?" if close else "See `callboard tool list`."
            warnings = "".join(f"\n{warning.message}" for warning in self.warnings)
            raise LookupError(f"{self.agent} has no tool {name!r}. {cure}{warnings}")
        return tools[name]

    def system_prompt(self) -> str:
        return "\n\n".join(fragment.filled() for fragment in self.prompt)


class Inline(Data):
    """What a caller passes as `instructions=`, `tools=` and `flow=`: one more plugin."""

    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    flows: tuple[FlowSpec, ...] = ()


class Resolved(Data):
    """A resolution, or every problem that stands in its way."""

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
    """Replaces the agent's own flow."""


class ResolveChild(Message[Resolved]):
    """Resolve a subagent id or a `marketplace/agent` from the snapshots that `parent` uses."""

    parent: Resolution
    target: str
    workspace: str
    model: str = ""
    """The model that the child will use, to check its requirements against."""
