"""What a project's files import as `tools.base` and `tools.subagent`."""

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
    READ = "read"
    WRITE = "write"
    SHELL = "shell"
    NETWORK = "network"
    MEMORY = "memory"
    MCP = "mcp"


@dataclass
class FileDiff:
    path: Path
    old_content: str
    new_content: str
    is_new_file: bool = False
    is_deletion: bool = False

    def to_diff(self) -> str:
        """As a unified diff."""
        old = "/dev/null" if self.is_new_file else str(self.path)
        new = "/dev/null" if self.is_deletion else str(self.path)
        before, after = self.old_content.splitlines(), self.new_content.splitlines()
        return "\n".join(difflib.unified_diff(before, after, old, new, lineterm=""))


@dataclass
class ToolInvocation:
    params: dict[str, Any]
    cwd: Path
    approved: bool = False


@dataclass
class ToolResult:
    success: bool
    output: str = ""
    error: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    truncated: bool = False
    diff: FileDiff | None = None
    exit_code: int | None = None

    @classmethod
    def success_result(cls, output: str = "", **more: Any) -> Self:
        return cls(success=True, output=output, **more)

    @classmethod
    def error_result(cls, error: str, output: str = "", **more: Any) -> Self:
        return cls(success=False, output=output, error=error, **more)

    def to_model_output(self) -> str:
        if self.success:
            return self.output
        return f"Error: {self.error}" + f"\n\nOutput:\n{self.output}" * bool(self.output)


@dataclass
class ToolConfirmation:
    tool_name: str
    params: dict[str, Any]
    description: str
    diff: FileDiff | None = None
    affected_paths: list[Path] = field(default_factory=list)
    command: str | None = None
    is_dangerous: bool = False


class ToolConfig(Data):
    """What a tool's class is built with: its folder's settings, without the API key."""

    model: ModelTable = ModelTable.model_construct()
    base_url: str = ""
    approval: str = "on-request"
    max_turns: int = 100
    allowed_tools: tuple[str, ...] | None = None
    debug: bool = False
    workspace: Path | None = None

    @property
    def cwd(self) -> Path:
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
    """A tool, as a class. Each node that serves it builds one, and awaits it on asyncio."""

    name: str = ""
    description: str = ""
    kind: ToolKind = ToolKind.READ
    schema: type[BaseModel] | dict[str, Any] = {"type": "object", "properties": {}}

    def __init__(self, config: ToolConfig | None = None) -> None:
        self.config = config

    @abstractmethod
    async def execute(self, invocation: ToolInvocation) -> ToolResult: ...

    def validate_params(self, params: dict[str, Any]) -> list[str]:
        """What is wrong with a call's arguments. If anything is, the tool does not run."""
        if isinstance(schema := self.schema, dict):
            from callboard_actors.mcp.schema import Schema

            return Schema(schema.get("parameters", schema)).problems(params)
        try:
            schema.model_validate(params)
        except ValidationError as error:
            return [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        return []

    def is_mutating(self, params: dict[str, Any]) -> bool:
        return self.kind not in (ToolKind.READ, ToolKind.MEMORY)

    async def get_confirmation(self, invocation: ToolInvocation) -> ToolConfirmation | None:
        """What a person who is asked to allow the call should know. It must have no effect."""
        return None

    @classmethod
    def _declaration(cls, config: str) -> "ClassTool":
        """Journals store this method's name, so it must not be renamed."""
        from .class_tool import declare

        return declare(cls(ToolConfig.model_validate_json(config)))


@dataclass
class SubAgentDefinition:
    name: str
    description: str
    goal_prompt: str
    allowed_tools: list[str] | None = None
    max_turns: int = 20
    timeout_seconds: float = 600


def install_names() -> None:
    """Make this module importable by Flux-CLI's names, in a process that loads a project."""
    for package in ("tools", "flux_cli", "flux_cli.tools"):
        if package not in sys.modules:
            sys.modules[package] = ModuleType(package)
            sys.modules[package].__path__ = []
    vars(sys.modules["flux_cli"])["tools"] = sys.modules["flux_cli.tools"]
    for package in ("tools", "flux_cli.tools"):
        for name in ("base", "subagent"):
            sys.modules[f"{package}.{name}"] = sys.modules[__name__]
            setattr(sys.modules[package], name, sys.modules[__name__])
