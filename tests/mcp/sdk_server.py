"""An MCP server on the SDK: `sdk_server.py TRANSPORT [LISTENING_DESCRIPTOR]`.

Over HTTP it demands the bearer token in `DEMAND`, if that is set, and answers the next request
with the status in the file `status`, if there is one.
"""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

server = MCPServer("lab", log_level="CRITICAL")


class Peak(BaseModel):
    position: float


@server.tool(annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
def peak(values: list[float]) -> Peak:
    """Find the highest value."""
    return Peak(position=values.index(max(values)))


@server.tool()
def era(ctx: Context) -> str:
    return ctx.request_context.protocol_version


@server.tool()
def fail() -> str:
    raise ToolError(f"no such sample {os.environ.get('DEMAND', '')}")


@server.tool()
def picture() -> Image:
    return Image(data=b"12345", format="png")


@server.tool()
async def ask(ctx: Context) -> str:
    return str(await ctx.elicit("Where is the peak?", Peak))


@server.tool()
async def grow(name: str, ctx: Context) -> str:
    server.add_tool(lambda: "grown", name=name)
    await ctx.notify_tools_changed()
    return name


@server.tool()
async def hang() -> str:
    with open("started", "a") as record:
        print(os.getpid(), file=record)
    try:
        await anyio.sleep_forever()
    finally:
        Path("stopped").write_text("yes\n")


def guarded(app):
    async def guard(scope, receive, send):
        respond, token, status = app, os.environ.get("DEMAND"), Path("status")
        if scope["type"] == "http":
            if token and (b"authorization", f"Bearer {token}".encode()) not in scope["headers"]:
                respond = PlainTextResponse("Who are you?", 401)
            elif scope["method"] == "POST" and status.exists():
                respond = PlainTextResponse("Not now", int(status.read_text()))
                status.unlink()
        await respond(scope, receive, send)

    return guard


if sys.argv[1] == "stdio":
    server.run()
else:
    app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
    listener = socket.socket(fileno=int(sys.argv[2]))
    uvicorn.Server(uvicorn.Config(guarded(app), log_level="critical")).run([listener])
