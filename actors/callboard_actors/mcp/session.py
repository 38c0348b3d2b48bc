"""The MCP SDK's session, with a fast path for tool calls over stdio."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import mcp_types as types
import trio
from mcp import ClientSession
from mcp.shared.dispatcher import Dispatcher

from .stdio_rpc import PipeDispatcher
from .tool_list import drop_malformed_tools

CallReply = types.CallToolResult | types.InputRequiredResult


class Session(ClientSession):
    """A session that declares no capabilities, so it offers no elicitation, sampling or roots."""

    def __init__(self, dispatcher: Dispatcher[Any], on_tools_changed: Callable[[], None]) -> None:
        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                on_tools_changed()

        client = {"name": "callboard", "version": version("callboard")}
        super().__init__(
            dispatcher=dispatcher,
            client_info=types.Implementation.model_validate(client),
            message_handler=on_message,
            middleware=[drop_malformed_tools],
        )
        self._pipe = dispatcher if isinstance(dispatcher, PipeDispatcher) else None
        self._client_meta = {
            types.CLIENT_INFO_META_KEY: client,
            types.CLIENT_CAPABILITIES_META_KEY: {},
        }

    async def call(
        self, tool: str, arguments: dict[str, Any], state: str | None, deadline: float
    ) -> CallReply:
        """Call a tool. Over stdio, this skips the HTTP headers and validates the reply only once.

        It raises what `call_tool` raises, or `trio.TooSlowError` at `deadline`.
        """
        if self._pipe is None:
            with trio.fail_at(deadline):
                return await self.call_tool(
                    tool, arguments, request_state=state, allow_input_required=True
                )
        params: dict[str, Any] = {"name": tool, "arguments": arguments}
        if self.discover_result is not None:
            revision = {types.PROTOCOL_VERSION_META_KEY: self.protocol_version}
            params["_meta"] = revision | self._client_meta
        if state is not None:
            params["requestState"] = state
        raw = await self._pipe.request("tools/call", params, deadline)
        if raw.get("resultType") == "input_required":
            return types.InputRequiredResult.model_validate(raw, by_name=False)
        reply = types.CallToolResult.model_validate(raw, by_name=False)
        if not reply.is_error:
            await self.validate_tool_result(tool, reply)
        return reply
