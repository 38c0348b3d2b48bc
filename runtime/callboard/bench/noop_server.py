"""An MCP server whose only tool does nothing. It is used to measure the load generator's limit.

It runs as a script, and imports only the standard library.
"""

import json
import sys

_RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "noop", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "noop", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": []},
}

if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            result = _RESULTS.get(request["method"], {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
