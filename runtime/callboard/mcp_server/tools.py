"""Defines the tools that the MCP server exposes, and the task that each starts. It does no I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcp.types import Tool, ToolAnnotations

from callboard_actors.flows.flow import Flow
from callboard_actors.protocol.specs import FlowSpec, Resolution
from callboard_actors.tools.aliases import aliases

from ..client.options import RunOptions
from ..plugins.reports import agents_in
from ..plugins.resolution.lookup import Library

Schema = dict[str, Any]


def _object_schema(required: list[str], **properties: Schema) -> Schema:
    fields = {"properties": properties, "required": required, "additionalProperties": False}
    return {"type": "object", **fields}


_ID = {"type": "string", "description": "The task's id."}
_TASK = {
    "type": "string",
    "pattern": r"\S",
    "description": "What to do. Give all that it needs: it does not see your conversation.",
}
_INPUT = {
    "anyOf": [{"type": "string"}, {"type": "object"}],
    "description": "What the flow works on: text, or data.",
}
_WORKFLOW = {
    "type": "object",
    "description": '{"workflow": {"steps": [{"id", "target", "input", "after"}]}, "task": ...}. '
    "A target is a tool, subagent or flow. In an input, $task is the task and $ID is the result "
    "of step ID.",
}

ANSWER = Tool(
    name="task_answer",
    description="Answer a question that a task has asked, and wait for the task's result.",
    input_schema=_object_schema(
        ["question", "answer"],
        question={"type": "string", "description": "The question's id."},
        answer={"type": "string", "description": "Text, or JSON if the question has a schema."},
    ),
)
RESUME = Tool(
    name="task_resume",
    description="Go on with a task that is waiting, was interrupted or failed, and wait for its "
    "result. Finished work is not repeated.",
    input_schema=_object_schema(["task"], task=_ID),
)
CANCEL = Tool(
    name="task_cancel",
    description="End a task and all below it, for good.",
    input_schema=_object_schema(["task"], task=_ID),
    annotations=ToolAnnotations(idempotent_hint=True),
)


@dataclass(frozen=True)
class ExposedTool:
    """An agent or a flow that is exposed as an MCP tool."""

    kind: str
    target: str
    description: str
    schema: Schema
    plugin: str = ""
    """The plugin that must be added to the default agent to provide this flow, if any."""

    def tool(self, name: str) -> Tool:
        """Return the MCP definition of this tool."""
        description = self.description or f"Run the {self.kind} {self.target}."
        return Tool(name=name, title=self.target, description=description, input_schema=self.schema)

    def task(self, arguments: dict[str, Any], defaults: RunOptions) -> tuple[Any, RunOptions]:
        """Return the input and the options of the task that a call with `arguments` starts."""
        options = defaults.copy()
        options["by_model"] = True
        if self.kind == "agent":
            options["agent"] = self.target
            return arguments["task"], options
        options["flow"] = Flow(self.target, **arguments.get("options", {}))
        options["add"] = [*defaults.get("add", ()), *filter(None, [self.plugin])]
        return arguments.get("input", ""), options


def exposed_tools(
    library: Library, default: Resolution, *, only_default: bool
) -> dict[str, ExposedTool]:
    """Return the agents and flows to expose, by tool name.

    `default` is the agent that a run uses when it names none. If `only_default` is true, only that
    agent and its flows are exposed.
    """
    found = [
        ExposedTool(
            "agent",
            row["ref"],
            row["description"] or row["role"],
            _object_schema(["task"], task=_TASK),
        )
        for row in agents_in(library).data["agents"]
        if row["ref"] == default.agent or not only_default
    ]
    found += (_flow_tool(flow) for flow in default.flows if flow.id != "react")
    found += () if only_default else _other_flows(library, default)
    named: dict[str, ExposedTool] = {}
    for tool in found:
        name = f"{tool.kind}_{tool.target}"
        named[f"{name}_{tool.plugin}" if name in named else name] = tool
    return {alias: named[name] for name, alias in aliases(list(named)).items()}


def _other_flows(library: Library, default: Resolution) -> Iterator[ExposedTool]:
    """Yield the flows of usable plugins that the default agent neither has nor has removed."""
    excluded = {plugin.id for plugin in default.plugins} | {each.id for each in default.removed}
    for marketplace in library.marketplaces.values():
        for plugin in marketplace.plugins:
            if plugin.id not in excluded and library.is_usable(plugin):
                yield from (_flow_tool(flow, plugin.ref) for flow in plugin.flows)


def _flow_tool(flow: FlowSpec, plugin: str = "") -> ExposedTool:
    schema = _object_schema(["input"], input=_WORKFLOW) if flow.id == "workflow" else None
    schema = schema or _object_schema([], input=_INPUT)
    if options := dict(flow.options):
        if definitions := options.pop("$defs", None):  # A `$ref` is relative to the schema's root.
            schema["$defs"] = definitions
        schema["properties"]["options"] = options | {"additionalProperties": False}
        if options.get("required"):
            schema["required"] += ["options"]
    return ExposedTool("flow", flow.id, flow.description, schema, plugin)
