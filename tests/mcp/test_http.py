"""JSON replies over HTTP, in the forms that servers and gateways give them."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from callboard_actors.mcp.stdio_rpc import MAX_MESSAGE
from callboard_actors.protocol.specs import ServerSpec
from tests.mcp.support import call

ANY_RESULT = {
    "resultType": "complete",
    "ttlMs": 0,
    "cacheScope": "public",
    "supportedVersions": ["2026-07-28"],
    "capabilities": {"tools": {}},
    "tools": [{"name": "reply", "inputSchema": {"type": "object"}}],
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        wish = request["params"].get("arguments", {})
        result = ANY_RESULT | {"content": [{"type": "text", "text": "x" * wish.get("size", 0)}]}
        reply = wish.get("body") or {"jsonrpc": "2.0", "id": request["id"], "result": result}
        body = json.dumps(reply).encode()
        self.send_response(wish.get("status", 200))
        self.send_header("Content-Type", "application/json")
        if wish.get("form") == "gzip":
            body = gzip.compress(body, 1)
            self.send_header("Content-Encoding", "gzip")
        if wish.get("form") != "unmeasured":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def spec():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{http.server_port}/mcp"
        yield ServerSpec(name="far", transport="streamable-http", url=url)
        http.shutdown()


@pytest.mark.parametrize("form", ["measured", "unmeasured", "gzip"])
async def test_the_limit_holds_however_the_reply_is_sent(start, spec, form):
    server = await start(spec)
    large = await call(server, "reply", form=form, size=MAX_MESSAGE)
    assert large.fault == "protocol" and "over the limit" in large.error
    assert (await call(server, "reply", form=form, size=3)).value == "xxx"


async def test_a_gateway_that_fails_in_json_leaves_the_outcome_unknown(start, spec):
    server = await start(spec)
    gateway = await call(server, "reply", status=504, body={"message": "Timed out"})
    assert gateway.fault == "transport" and "HTTP 504" in gateway.error
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32603, "message": "out of cheese"}}
    own = await call(server, "reply", status=500, body=error)
    assert own.fault == "protocol" and "cheese" in own.error
