"""What the specification and the SDK ask of a server, beyond what a tidy client shows."""

import json
import subprocess
import sys

import pytest
from mcp import MCPError

from tests.mcp_server.support import ARGUMENTS, FakeUser, connect
from tests.mcp_server.test_client import lingering
from tests.support import all_dead


async def test_a_request_state_holds_only_for_the_call_that_was_given_it(home, tmp_path):
    async with connect(home, tmp_path, elicitation_callback=FakeUser()) as mcp:
        call, options = mcp.session.call_tool, {"allow_input_required": True}
        one, two = ({"options": {"count": count}} for count in (1, 2))
        state = (await call("flow_survey", one, **options)).request_state
        assert (await call("flow_survey", one, request_state=state, **options)).input_requests
        with pytest.raises(MCPError, match="requestState"):
            await call("flow_survey", two, request_state=state, **options)


async def test_a_cancel_that_quotes_the_id_as_text_stops_the_task(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *ARGUMENTS], cwd=tmp_path, **pipes) as server:

        def send(method, params, **id):
            message = {"jsonrpc": "2.0", "method": method, "params": params, **id}
            print(json.dumps(message), file=server.stdin, flush=True)

        about = {"capabilities": {}, "clientInfo": {"name": "plain", "version": "1"}}
        send("initialize", {"protocolVersion": "2025-11-25", **about}, id=1)
        assert "result" in json.loads(server.stdout.readline())
        send("notifications/initialized", {})
        send("tools/call", {"name": "flow_wait", "arguments": {}}, id=7)
        pid = await lingering(tmp_path)
        send("notifications/cancelled", {"requestId": "7"})
        await all_dead(pid)
        server.communicate()
