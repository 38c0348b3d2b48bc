"""The private parts of the MCP SDK and of its HTTP client that remote servers depend on."""

import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

from callboard_actors.mcp.http import BadResponse


async def test_a_per_request_error_reaches_its_caller_and_leaves_the_connection_open(nursery):
    def refuse(request):
        raise BadResponse("it is busy", 429)

    async with (
        httpx2.AsyncClient(transport=httpx2.MockTransport(refuse)) as client,
        streamable_http_client("http://127.0.0.1/mcp", http_client=client) as streams,
    ):
        dispatcher = JSONRPCDispatcher(*streams)
        await nursery.start(dispatcher.run, None, None)
        for _ in range(2):
            with pytest.raises(BadResponse, match="it is busy"):
                await dispatcher.send_raw_request("ping", None)


async def test_a_response_is_read_again_from_its_content_attribute():
    async def chunks():
        yield b"body"

    response = httpx2.Response(200, content=chunks())
    response._content = b"".join([chunk async for chunk in response.aiter_bytes()])
    assert await response.aread() == response.content == b"body"
