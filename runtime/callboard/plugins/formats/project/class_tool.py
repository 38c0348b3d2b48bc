"""Converts a project's Flux-CLI tool classes and subagent definitions into declarations."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from callboard_actors.agents.agent import Subagent
from callboard_actors.execution.call_context import current_call
from callboard_actors.execution.run import explain
from callboard_actors.execution.serialization import jsonable
from callboard_actors.protocol import specs, tools
from callboard_actors.protocol.specs import Code, ToolSpec
from callboard_actors.tools.approval import Assessment
from callboard_actors.tools.tool import ToolDeclaration

from ...records import PluginRecord, SubagentRecord
from .config import tool_names
from .flux_api import (
    SubAgentDefinition,
    ToolConfirmation,
    ToolInvocation,
    ToolKind,
    ToolResult,
    Tools,
)
from .plugin import read_project_manifest


@dataclass(frozen=True)
class ClassTool(ToolDeclaration):
    """The declaration of a tool that is implemented by a `Tools` object."""

    tool: Tools = field(kw_only=True)

    def check(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            problems = self.tool.validate_params(dict(arguments))
        except Exception as error:
            problems = [explain(error)]
        if problems:
            listed = "; ".join(map(str, problems[:10]))
            raise tools.InvalidArguments(f"Invalid arguments for {self.name}: {listed}")
        return dict(arguments)

    def settle(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return self.check(arguments)

    def spec(self, code: Code, plugin: str = "") -> ToolSpec:
        tool, cls = self.tool, type(self.tool)
        schema = tool.schema
        json_schema = schema if isinstance(schema, dict) else schema.model_json_schema()
        assessed = (
            cls.is_mutating is not Tools.is_mutating
            or cls.get_confirmation is not Tools.get_confirmation
        )
        return ToolSpec(
            name=self.name,
            plugin=plugin,
            description=tool.description or inspect.cleandoc(cls.__doc__ or ""),
            parameters={"type": "object", "properties": {}}
            | json_schema.get("parameters", json_schema),
            kind=ToolKind(tool.kind).value,
            read_only=tool.kind == ToolKind.READ and cls.is_mutating is Tools.is_mutating,
            assessed=assessed,
            code=code,
        )


def declare(tool: Tools) -> ClassTool:
    """Return the declaration through which a tool host runs `tool`."""
    if not tool.name:
        raise TypeError(f"{type(tool).__name__} has no `name`")

    async def execute(**params: Any) -> tools.ToolResult:
        invocation = ToolInvocation(params, current_call().workspace, approved=True)
        return _result(await _awaited(tool.execute(invocation)))

    async def assess(**params: Any) -> tools.ToolResult:
        invocation = ToolInvocation(params, current_call().workspace)
        confirmation = await _awaited(tool.get_confirmation(invocation))
        return _assessment(ToolKind(tool.kind), tool.is_mutating(params), confirmation)

    return ClassTool(execute, tool.name, preview=assess, tool=tool)


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _result(result: object) -> tools.ToolResult:
    if not isinstance(result, ToolResult):
        returned = type(result).__name__
        raise TypeError(f"`execute` returned a {returned}. Return ToolResult.success_result(...)")
    text = str(result.to_model_output())
    extra = {"exit_code": result.exit_code, "diff": result.diff and result.diff.to_diff()}
    given = {key: value for key, value in extra.items() if value is not None}
    given |= result.metadata or {}
    metadata = {str(key): jsonable(value) for key, value in given.items()}
    if not result.success:
        error = text.removeprefix("Error: ") or "it failed"
        return tools.ToolResult(error=error, fault="tool", metadata=metadata)
    notice = "\n[The tool cut its output.]" if result.truncated else ""
    return tools.ToolResult(value=text, text=text + notice, metadata=metadata)


def _assessment(
    kind: ToolKind, mutates: bool, confirmation: ToolConfirmation | None
) -> tools.ToolResult:
    """Return a call's risk. It can exceed the tool's kind, but only a write can be lowered."""
    assessed_kind: specs.ToolKind = kind.value
    if kind == ToolKind.READ and (mutates or confirmation):
        assessed_kind = "write"
    elif kind == ToolKind.WRITE and not (mutates or confirmation):
        assessed_kind = "read"
    if confirmation is None:
        return tools.ToolResult(value=Assessment(kind=assessed_kind).model_dump(), text="")
    diff = confirmation.diff
    paths = [*confirmation.affected_paths, *([diff.path] if diff else [])]
    assessment = Assessment(
        kind="shell" if confirmation.command else assessed_kind,
        paths=tuple(dict.fromkeys(map(str, paths))),
        dangerous=confirmation.is_dangerous,
    )
    shown = (confirmation.description, confirmation.command, diff.to_diff() if diff else "")
    return tools.ToolResult(value=assessment.model_dump(), text="\n".join(filter(None, shown)))


def declared_by(value: object, code: Code, plugin: PluginRecord) -> PluginRecord | None:
    """Return `plugin` with `value` added as a tool or a subagent, or None if it is neither."""
    if isinstance(value, SubAgentDefinition):
        subagent = _subagent(value)
        return plugin.model_copy(update={"subagents": (*plugin.subagents, subagent)})
    if not (isinstance(value, type) and issubclass(value, Tools)) or value is Tools:
        return None
    if not value.name and (inspect.isabstract(value) or value.__subclasses__()):
        return None  # This is a base class of other tools.
    config = read_project_manifest(Path(plugin.root)).config
    code = code.model_copy(update={"name": f"{code.name}._declaration", "arguments": (config,)})
    tool = value._declaration(config).spec(code, plugin.id)
    return plugin.model_copy(update={"tools": (*plugin.tools, tool)})


def _subagent(definition: SubAgentDefinition) -> SubagentRecord:
    allowed = definition.allowed_tools
    declared = Subagent(
        definition.name,
        definition.goal_prompt,
        description=definition.description,
        derive="caller",
        tools=None if allowed is None else tool_names(allowed),
        max_iters=definition.max_turns,
        timeout=definition.timeout_seconds,
    )
    return SubagentRecord(declared=declared, lenient=True)
