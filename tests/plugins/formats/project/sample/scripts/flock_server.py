"""The least that an MCP server can be."""

import json
import os
import sys

open("server.ran", "w").close()
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "flock", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "weigh", "inputSchema": {"type": "object"}}]},
        "tools/call": {
            "content": [{"type": "text", "text": "9 {FLOCK_UNIT} {PASTURE}".format(**os.environ)}]
        },
    }
    if "id" in request:
        reply = {"error": {"code": -32601, "message": "no such method"}}
        if request["method"] in results:
            reply = {"result": results[request["method"]]}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
