"""An MCP server whose one tool does nothing, to find what the generator can do at best.

It is run as a script, and imports only the standard library.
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
