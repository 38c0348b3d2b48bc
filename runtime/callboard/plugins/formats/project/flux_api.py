"""Flux-CLI's API, which a project's files import as `tools.base` and `tools.subagent`."""

import difflib
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ValidationError

from callboard_actors.execution.call_context import ShellEnvironment, current_call, tool_settings
from callboard_bus import Data

from .config import ModelTable

if TYPE_CHECKING:
    from .class_tool import ClassTool


class ToolKind(StrEnum):
    """The kind of effect that a tool has. The approval policy decides by it."""

    READ = "read"
    WRITE = "write"
    SHELL = "shell"
    NETWORK = "network"
    MEMORY = "memory"
    MCP = "mcp"


@dataclass
class FileDiff:
    """A change to one file, which is shown in a result or in a request for approval."""

    path: Path
    old_content: str
    new_content: str
    is_new_file: bool = False
    is_deletion: bool = False

    def to_diff(self) -> str:
        """Return the change as a unified diff."""
        old = "/dev/null" if self.is_new_file else str(self.path)
        new = "/dev/null" if self.is_deletion else str(self.path)
        before, after = self.old_content.splitlines(), self.new_content.splitlines()
        return "\n".join(difflib.unified_diff(before, after, old, new, lineterm=""))


@dataclass
class ToolInvocation:
    """One call of a tool: its arguments (`params`) and the workspace (`cwd`).

    `approved` is true in `Tools.execute` and false in `Tools.get_confirmation`.
    """

    params: dict[str, Any]
    cwd: Path
    approved: bool = False


@dataclass
class ToolResult:
    """What `Tools.execute` returns. Create one with `success_result` or `error_result`."""

    success: bool
    output: str = ""
    error: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    truncated: bool = False
    diff: FileDiff | None = None
    exit_code: int | None = None

    @classmethod
    def success_result(cls, output: str = "", **more: Any) -> Self:
        """Return a successful result. `more` sets other fields, such as `metadata`."""
        return cls(success=True, output=output, **more)

    @classmethod
    def error_result(cls, error: str, output: str = "", **more: Any) -> Self:
        """Return a failed result. The model sees `error`, followed by any `output`."""
        return cls(success=False, output=output, error=error, **more)

    def to_model_output(self) -> str:
        """Return the text that the model sees."""
        if self.success:
            return self.output
        output = f"\n\nOutput:\n{self.output}" if self.output else ""
        return f"Error: {self.error}{output}"


@dataclass
class ToolConfirmation:
    """The details of a call that are shown to the person who is asked to approve it."""

    tool_name: str
    params: dict[str, Any]
    description: str
    diff: FileDiff | None = None
    affected_paths: list[Path] = field(default_factory=list)
    command: str | None = None
    is_dangerous: bool = False


class ToolConfig(Data):
    """The settings that a `Tools` class receives: those of its folder, without the API key."""

    model: ModelTable = ModelTable.model_construct()
    base_url: str = ""
    approval: str = "on-request"
    max_turns: int = 100
    allowed_tools: tuple[str, ...] | None = None
    debug: bool = False
    workspace: Path | None = None

    @property
    def cwd(self) -> Path:
        """The project's workspace or, for a tool in the user's folder, that of the current call."""
        return self.workspace or current_call().workspace

    @property
    def model_name(self) -> str:
        return self.model.name

    @property
    def temperature(self) -> float | None:
        return self.model.temperature

    @property
    def shell_environment(self) -> ShellEnvironment:
        return tool_settings(self.cwd).shell_environment


class Tools(ABC):
    """The base class of a project's tools.

    Set `name`, `description`, `kind` and `schema` (a pydantic model or a JSON Schema), and
    implement `execute`. Each node that serves the tool creates one instance, and runs it on
    asyncio.
    """

    name: str = ""
    description: str = ""
    kind: ToolKind = ToolKind.READ
    schema: type[BaseModel] | dict[str, Any] = {"type": "object", "properties": {}}

    def __init__(self, config: ToolConfig | None = None) -> None:
        self.config = config

    @abstractmethod
    async def execute(self, invocation: ToolInvocation) -> ToolResult:
        """Run the tool. This is called only after the call has been validated and approved."""

    def validate_params(self, params: dict[str, Any]) -> list[str]:
        """Return the problems with a call's arguments. The tool runs only if there are none."""
        if isinstance(schema := self.schema, dict):
            from callboard_actors.mcp.schema import Schema

            return Schema(schema.get("parameters", schema)).problems(params)
        try:
            schema.model_validate(params)
        except ValidationError as error:
            return [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        return []

    def is_mutating(self, params: dict[str, Any]) -> bool:
        """Return whether a call with these arguments changes anything."""
        return self.kind not in (ToolKind.READ, ToolKind.MEMORY)

    async def get_confirmation(self, invocation: ToolInvocation) -> ToolConfirmation | None:
        """Return the details for a request for approval. This must have no side effects."""
        return None

    @classmethod
    def _declaration(cls, config: str) -> "ClassTool":
        """Journals store this method's name, so it must not be renamed."""
        from .class_tool import declare

        return declare(cls(ToolConfig.model_validate_json(config)))


@dataclass
class SubAgentDefinition:
    """A subagent of a project. Assign an instance to a top-level name in `subagents/*.py`.

    `goal_prompt` is its system prompt. If `allowed_tools` is None, it has its caller's tools.
    """

    name: str
    description: str
    goal_prompt: str
    allowed_tools: list[str] | None = None
    max_turns: int = 20
    timeout_seconds: float = 600


def install_names() -> None:
    """Make this module importable under Flux-CLI's names, in a process that loads a project."""
    for package in ("tools", "flux_cli", "flux_cli.tools"):
        if package not in sys.modules:
            sys.modules[package] = ModuleType(package)
            sys.modules[package].__path__ = []
    vars(sys.modules["flux_cli"])["tools"] = sys.modules["flux_cli.tools"]
    for package in ("tools", "flux_cli.tools"):
        for name in ("base", "subagent"):
            sys.modules[f"{package}.{name}"] = sys.modules[__name__]
            setattr(sys.modules[package], name, sys.modules[__name__])
