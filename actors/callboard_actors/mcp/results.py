"""Converts an MCP server's reply, or a failed request, to a `ToolResult`."""

from base64 import b64decode
from typing import Literal

import mcp_types as types
import trio
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic_core import PydanticSerializationError, to_json

from ..protocol.chat import Image
from ..protocol.specs import ServerSpec
from ..protocol.tools import InvalidArguments, ToolResult
from .errors import explain
from .http import BadResponse

_NEEDS_INPUT = "The tool asked for input, which Callboard does not give to MCP servers"
_INPUT_CODES = (types.URL_ELICITATION_REQUIRED, types.MISSING_REQUIRED_CLIENT_CAPABILITY)


def from_reply(reply: types.CallToolResult | types.InputRequiredResult) -> ToolResult:
    """Return a result whose value is the structured content if there is any, or else the text.

    If the reply has images, the value is a list of that content followed by the images.
    """
    if isinstance(reply, types.InputRequiredResult):
        asked = (
            request.params.message if isinstance(request, types.ElicitRequest) else request.method
            for request in (reply.input_requests or {}).values()
        )
        return ToolResult(error=f"{_NEEDS_INPUT}: {'; '.join(asked)}", fault="tool")
    parts = [_read(block) for block in reply.content]
    text = "\n".join(map(str, parts))
    structured = reply.structured_content
    if reply.is_error:
        detail = "The tool failed." if structured is None else to_json(structured).decode()
        return ToolResult(error=text or detail, fault="tool")
    if images := [part for part in parts if isinstance(part, Image)]:
        return ToolResult(value=[text if structured is None else structured, *images], text=text)
    if structured is None:
        return ToolResult(value=text)
    return ToolResult(value=structured, text=text or None)


def from_error(error: Exception, spec: ServerSpec) -> ToolResult:
    """Return the result for a call that raised `error`."""
    fault: Literal["protocol", "transport"] = "protocol"
    match error:
        case InvalidArguments():
            return ToolResult(error=str(error), fault="arguments")
        case PydanticSerializationError() | UnicodeError():
            return ToolResult(error=f"The arguments are not JSON: {error}", fault="arguments")
        case trio.TooSlowError():
            late = f"The call was cancelled at its `tool_timeout` of {spec.tool_timeout:g} s."
            return ToolResult(error=late, fault="timeout")
        case MCPError() if error.code in _INPUT_CODES:
            return ToolResult(error=f"{_NEEDS_INPUT}: {error}", fault="tool")
        case ConnectionClosedError() | SessionNotFoundError():
            fault = "transport"
        case BadResponse() if error.status >= 500:
            fault = "transport"
    return ToolResult(error=f"The MCP server {spec.name!r} failed: {explain(error)}", fault=fault)


def _read(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            try:
                return Image(b64decode(block.data))
            except ValueError as error:
                return f"[image: {block.mime_type}, {_size(block.data)} bytes; not shown: {error}]"
        case types.AudioContent():
            return f"[{block.type}: {block.mime_type}, {_size(block.data)} bytes]"
        case types.ResourceLink():
            return f"[link to {block.name}: {block.uri}]"
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return f"[resource {resource.uri}]\n{resource.text}"
    return (
        f"[resource {resource.uri}: {resource.mime_type or 'binary'}, {_size(resource.blob)} bytes]"
    )


def _size(base64: str) -> int:
    return len(base64.rstrip("=")) * 3 // 4
