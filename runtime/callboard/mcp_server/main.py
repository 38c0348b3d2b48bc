"""The MCP server: listing its tools, and turning a call of one into a task."""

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

from ..client.error_codes import explained
from ..client.options import RunOptions, job_options, resolution_of, setup_of
from ..client.runtime import Runtime
from ..client.service_client import client_of
from ..client.task import result_event
from ..plugins.resolution.loader import Loader
from ..plugins.store.snapshots import Leases
from ..supervisor.messages import GetCall, WrongRequest
from .connection import Connection
from .replies import how_to_approve, refusal, tool_result
from .tool_call import EventPosition, ToolCallSession, answer_and_resume, open_question
from .tools import ANSWER, CANCEL, RESUME, ExposedTool, offers

Context = ServerRequestContext[Any]
Reply = types.CallToolResult | types.InputRequiredResult

_INSTRUCTIONS = (
    "Each agent_ and flow_ tool runs a Callboard task and returns its answer. A task that needs an "
    "answer, or was interrupted, keeps its work: do not start again, but use the task_ tools."
)
_FORM_LASTS = 365 * 86400.0
"""A question is durable, so its form outlasts the SDK's ten minutes."""


async def serve(runtime: Runtime, options: RunOptions, folders: Sequence[Path]) -> None:
    """Returns when the client leaves. Wrong options raise before anything is read or written."""
    await setup_of(runtime, options, await job_options(runtime, options))
    default = await resolution_of(runtime, options, folders)
    with Leases() as leases:
        library = await Loader(client_of(runtime).system, leases).library(folders)
    connection = Connection()
    offered = offers(library, default, only_default="agent" in options)
    tools = ToolHandlers(runtime, connection, offered, options)
    server = Server(
        "callboard",
        version=version("callboard"),
        instructions=_INSTRUCTIONS,
        on_list_tools=tools.list,
        on_call_tool=tools.call,
    )
    # A `EventPosition` comes back through the client, and chooses the task that its answers go to.
    sealing = RequestStateSecurity.ephemeral(ttl=_FORM_LASTS)
    server.middleware.append(RequestStateBoundary(sealing, default_audience=server.name))
    await connection.run(server)


class ToolHandlers:
    def __init__(
        self,
        runtime: Runtime,
        connection: Connection,
        offers: dict[str, ExposedTool],
        options: RunOptions,
    ) -> None:
        self._runtime, self._connection = runtime, connection
        self._offers, self._options = offers, options
        tools = [*(offer.tool(name) for name, offer in offers.items()), ANSWER, RESUME, CANCEL]
        self._tools = {tool.name: tool for tool in tools}

    async def list(self, context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*self._tools.values()])

    async def call(self, context: Context, params: types.CallToolRequestParams) -> Reply:
        """A mistake is a result, which the client's model reads and can put right."""
        with self._connection.watching(context.request_id) as cancelled:
            if (tool := self._tools.get(params.name)) is None:
                raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name!r}.")
            mistakes = Draft202012Validator(tool.input_schema).iter_errors(params.arguments or {})
            if wrong := best_match(mistakes):
                return refusal(f"Wrong arguments at {wrong.json_path}: {wrong.message[-500:]}")
            try:
                return await self._call(context, params, cancelled)
            except Exception as error:
                return refusal(
                    "\n".join(each["message"] for each in explained(unwrap_group(error))[1])
                )

    async def _call(
        self, context: Context, params: types.CallToolRequestParams, cancelled: trio.Event
    ) -> Reply:
        runtime, arguments = self._runtime, params.arguments or {}
        if params.name == CANCEL.name:
            await (task := runtime.task(arguments["task"])).cancel()
            result = result_event(await task.wait())
            return tool_result(result).model_copy(update={"is_error": False})
        with trio.CancelScope(shield=True):  # Or a task could begin whose id nobody knows.
            if params.request_state:
                place = EventPosition.model_validate_json(params.request_state)
            else:
                place = EventPosition(task=await self._begin(params.name, arguments))
        try:
            return await ToolCallSession(runtime, context, place).attend(
                params.input_responses or {}
            )
        finally:
            if cancelled.is_set():
                with trio.CancelScope(shield=True), suppress(CallboardError):
                    await runtime.task(place.task).cancel()

    async def _begin(self, name: str, arguments: dict[str, Any]) -> str:
        """Set a task going, and give its id."""
        if name == ANSWER.name:
            return await self._answer(arguments["question"], arguments["answer"])
        if name == RESUME.name:
            return (await self._runtime.resume(arguments["task"])).id
        task, options = self._offers[name].task(arguments, self._options)
        return (await self._runtime.start(task, **options)).id

    async def _answer(self, id: str, answer: str) -> str:
        """The caller is a model, which must not approve what it has asked for itself."""
        runtime = self._runtime
        if (question := await open_question(runtime, id, id)) is None:
            raise WrongRequest(f"{id} is not an open question. {RESUME.name} shows those that are.")
        if question["approves"]:
            raise WrongRequest(how_to_approve(question))
        await answer_and_resume(runtime, id, answer)
        while parent := (await client_of(runtime).request(GetCall(id=id))).intent.parent:
            id = parent
        return id
