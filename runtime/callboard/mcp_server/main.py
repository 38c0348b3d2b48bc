"""Runs the MCP server, which lists its tools and turns each tool call into a task."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import trio
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity

from callboard_bus import CallboardError
from callboard_bus.errors import unwrap_group

from ..client.error_codes import describe_error
from ..client.options import RunOptions, job_options, resolution_of, setup_of
from ..client.runtime import Runtime
from ..client.service_client import client_of
from ..client.task import result_event
from ..plugins.resolution.loader import Loader
from ..plugins.store.snapshots import Leases
from ..supervisor.messages import GetCall, WrongRequest
from .connection import ClientConnection
from .replies import error_result, how_to_approve, tool_result
from .tool_call import EventPosition, ToolCallSession, answer_and_resume, open_question
from .tools import ANSWER, CANCEL, RESUME, ExposedTool, exposed_tools

RequestContext = ServerRequestContext[Any]
ToolResponse = types.CallToolResult | types.InputRequiredResult

_INSTRUCTIONS = (
    "Each agent_ and flow_ tool runs a Callboard task and returns its answer. A task that needs an "
    "answer, or was interrupted, keeps its work: do not start again, but use the task_ tools."
)
_FORM_TTL = 365 * 86400.0
"""The seconds for which a form is valid. Questions are durable, so the SDK's 600 is too short."""


async def serve(runtime: Runtime, options: RunOptions, folders: Sequence[Path]) -> None:
    """Serve one client until it disconnects. Invalid options raise before any I/O with it."""
    await setup_of(runtime, options, await job_options(runtime, options))
    default = await resolution_of(runtime, options, folders)
    with Leases() as leases:
        library = await Loader(client_of(runtime).system, leases).library(folders)
    connection = ClientConnection()
    exposed = exposed_tools(library, default, only_default="agent" in options)
    tools = ToolHandlers(runtime, connection, exposed, options)
    server = Server(
        "callboard",
        version=version("callboard"),
        instructions=_INSTRUCTIONS,
        on_list_tools=tools.list,
        on_call_tool=tools.call,
    )
    # The client sends an `EventPosition` back, and that selects the task that receives its answers.
    # It is therefore protected against tampering.
    security = RequestStateSecurity.ephemeral(ttl=_FORM_TTL)
    server.middleware.append(RequestStateBoundary(security, default_audience=server.name))
    await connection.run(server)


class ToolHandlers:
    """The handlers of the MCP requests `tools/list` and `tools/call`."""

    def __init__(
        self,
        runtime: Runtime,
        connection: ClientConnection,
        exposed: dict[str, ExposedTool],
        options: RunOptions,
    ) -> None:
        self._runtime, self._connection = runtime, connection
        self._exposed, self._options = exposed, options
        tools = [*(each.tool(name) for name, each in exposed.items()), ANSWER, RESUME, CANCEL]
        self._tools = {tool.name: tool for tool in tools}

    async def list(self, context: RequestContext, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*self._tools.values()])

    async def call(
        self, context: RequestContext, params: types.CallToolRequestParams
    ) -> ToolResponse:
        """Run a tool call. Errors are returned as results, so the client's model can fix them."""
        with self._connection.watch_cancellation(context.request_id) as cancelled:
            if (tool := self._tools.get(params.name)) is None:
                raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name!r}.")
            errors = Draft202012Validator(tool.input_schema).iter_errors(params.arguments or {})
            if invalid := best_match(errors):
                return error_result(
                    f"Wrong arguments at {invalid.json_path}: {invalid.message[-500:]}"
                )
            try:
                return await self._call(context, params, cancelled)
            except Exception as error:
                return error_result(
                    "\n".join(each["message"] for each in describe_error(unwrap_group(error))[1])
                )

    async def _call(
        self, context: RequestContext, params: types.CallToolRequestParams, cancelled: trio.Event
    ) -> ToolResponse:
        runtime, arguments = self._runtime, params.arguments or {}
        if params.name == CANCEL.name:
            await (task := runtime.task(arguments["task"])).cancel()
            result = result_event(await task.wait())
            return tool_result(result).model_copy(update={"is_error": False})
        # Without the shield, a cancellation could leave a started task whose id nobody knows.
        with trio.CancelScope(shield=True):
            if params.request_state:
                position = EventPosition.model_validate_json(params.request_state)
            else:
                position = EventPosition(task=await self._start_task(params.name, arguments))
        try:
            return await ToolCallSession(runtime, context, position).run(
                params.input_responses or {}
            )
        finally:
            if cancelled.is_set():
                with trio.CancelScope(shield=True), suppress(CallboardError):
                    await runtime.task(position.task).cancel()

    async def _start_task(self, name: str, arguments: dict[str, Any]) -> str:
        """Start or resume the task that a tool call asks for, and return its id."""
        if name == ANSWER.name:
            return await self._answer(arguments["question"], arguments["answer"])
        if name == RESUME.name:
            return (await self._runtime.resume(arguments["task"])).id
        task, options = self._exposed[name].task(arguments, self._options)
        return (await self._runtime.start(task, **options)).id

    async def _answer(self, id: str, answer: str) -> str:
        """Answer a question, and return the id of its top-level task.

        Approvals are rejected, because the caller is a model and must not approve its own requests.
        """
        runtime = self._runtime
        if (question := await open_question(runtime, id, id)) is None:
            raise WrongRequest(f"{id} is not an open question. {RESUME.name} shows those that are.")
        if question["approves"]:
            raise WrongRequest(how_to_approve(question))
        await answer_and_resume(runtime, id, answer)
        while parent := (await client_of(runtime).request(GetCall(id=id))).intent.parent:
            id = parent
        return id
