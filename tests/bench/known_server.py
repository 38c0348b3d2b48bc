"""An MCP server whose tools behave in known ways. It logs each call to `calls.jsonl`.

A line has the monotonic times at which the call was read and at which its reply was about to be
written, so the client's time for that call can only be longer.
"""

import itertools
import json
import os
import sys
import threading
import time

MARKUP = "<img src=x onerror=alert(1)>\x1b[31m[bold]"
TOOLS = ["fixed", "serial", "flaky", "stall", "broken", "hang", "crash", "quick", MARKUP]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
turn, pen = threading.Lock(), threading.Lock()


def send(request, **reply):
    with pen:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


def call(request, number, read):
    tool = request["params"]["name"]
    failed = tool == MARKUP or (tool == "flaky" and number % 10 == 0)
    if tool == "fixed":
        time.sleep(0.02)
    elif tool in ("serial", "stall"):
        with turn:
            time.sleep(0.1 if tool == "serial" else 1 if number == 20 else 0)
    line = {"pid": os.getpid(), "tool": tool, "read": read, "answered": time.monotonic()}
    with pen, open("calls.jsonl", "a") as log:
        print(json.dumps(line | {"failed": failed}), file=log)
    if tool == "crash":
        os._exit(1)
    elif tool == "broken":
        send(request, error={"code": -32603, "message": "broken"})
    elif tool != "hang":
        send(request, result={"content": [{"type": "text", "text": tool}], "isError": failed})


def main():
    numbers = itertools.count(1)
    for line in sys.stdin:
        read, request = time.monotonic(), json.loads(line)
        if request["method"] == "tools/call":
            threading.Thread(target=call, args=(request, next(numbers), read), daemon=True).start()
        elif request["method"] == "initialize":
            about = {"serverInfo": {"name": "known", "version": "1"}, "capabilities": {"tools": {}}}
            send(request, result={"protocolVersion": "2025-06-18", **about})
        elif request["method"] == "tools/list":
            send(request, result={"tools": [{"name": t, "inputSchema": SCHEMA} for t in TOOLS]})
        elif "id" in request:
            send(request, error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    main()
