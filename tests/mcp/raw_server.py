"""An MCP server as a bare line loop. Each argument names a habit; most are bad ones.

Every message that arrives is appended to `received.jsonl` in the working directory.
"""

import json
import os
import subprocess
import sys

HABITS = set(sys.argv[1:])
CACHE = {"ttlMs": 0, "cacheScope": "public"}
ANYTHING = {"type": "object"}
TWO_NUMBERS = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
    "required": ["a", "b"],
}
tools = {"add": TWO_NUMBERS} | dict.fromkeys(
    ["hang", "exit", "last_words", "reply", "big", "deep", "facts", "helper", "grow", "later"],
    ANYTHING,
)
if "odd_schemas" in HABITS:
    tools["invalid"] = {"type": "object", "properties": {"a": {"type": "float"}}}
    tools["elsewhere"] = {"type": "object", "properties": {"a": {"$ref": "other.json"}}}
    tools["malformed"] = None


def write(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def send(**message):
    if "noisy" in HABITS:
        write(b'\xff\n\n[1]\n{"id": 1}\n{"jsonrpc": "2.0", "id": [], "result": {}}\nworking... ')
        print("x" * 200_000, file=sys.stderr)
    write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\r\n")


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def page(cursor):
    def of(*names, **more):
        return {"tools": [{"name": name, "inputSchema": ANYTHING} for name in names], **more}

    if "two_pages" in HABITS:
        return of("b", "a") if cursor else of("a", nextCursor="2")
    if "stuck_cursor" in HABITS:
        return of("a", nextCursor="same")
    if "empty_cursor_is_real" in HABITS:
        return of("a", nextCursor="") if cursor is None else of("b")
    if "empty_cursor_is_the_end" in HABITS:
        return of("a", nextCursor="")
    if "endless_pages" in HABITS:
        return of(f"t{cursor or 0}", nextCursor=str(int(cursor or 0) + 1))
    return {"tools": [{"name": name, "inputSchema": schema} for name, schema in tools.items()]}


def call(number, params):
    arguments = params["arguments"]
    match params["name"]:
        case "add":
            return text(arguments["a"] + arguments["b"])
        case "hang":
            return None
        case "exit":
            print("the disk is on fire", os.environ.get("LAB_TOKEN", ""), file=sys.stderr)
            sys.exit(3)
        case "last_words":
            send(id=number, result={"resultType": "complete", **text("goodbye")})
            os._exit(0)
        case "reply":
            return send(id=number, **arguments)
        case "big":
            return text("x" * arguments["size"])
        case "deep":
            value = b'{"a":' * arguments["depth"] + b"1" + b"}" * arguments["depth"]
            result = b'{"resultType":"complete","content":[],"structuredContent":%b}' % value
            return write(b'{"result":%b,"jsonrpc":"2.0","id":%d}\n' % (result, number))
        case "facts":
            facts = {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)}
            return {"content": [], "structuredContent": facts}
        case "helper":
            return text(subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"]).pid)
        case "grow":
            tools["new"] = ANYTHING
            send(method="notifications/tools/list_changed")
        case "later" if "requestState" not in params:
            return {"resultType": "input_required", "requestState": "half"}
    return text(params.get("requestState", "done"))


def answer(request):
    method, params = request["method"], request.get("params", {})
    if method == "server/discover":
        if "exits_on_probe" in HABITS:
            sys.exit(1)
        if "ignores_probe" in HABITS:
            return None
        if "wrecked_by_probe" in HABITS:
            sys.stdin.read()
            sys.exit(1)
        if "legacy" not in HABITS:
            can = {"tools": {"listChanged": "promises_changes" in HABITS}}
            return {"supportedVersions": ["2026-07-28"], "capabilities": can, **CACHE}
    if method == "initialize" and "modern_only" not in HABITS:
        about = {"name": "raw", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return page(params.get("cursor")) | CACHE
    if method == "tools/call":
        return call(request["id"], params)
    return send(id=request["id"], error={"code": -32601, "message": "Method not found"})


def requests():
    with open("received.jsonl", "ab", buffering=0) as record:
        for line in sys.stdin.buffer:
            record.write(line)
            if {"id", "method"} <= (message := json.loads(line)).keys():
                yield message


def main():
    incoming = requests()
    # A slow starter reads its first request only once the client has given up and sent another.
    first = [next(incoming) for _ in range(2 if "slow_start" in HABITS else 1)]
    for batch in (first, incoming):
        for request in batch:
            if (result := answer(request)) is not None:
                send(id=request["id"], result={"resultType": "complete", **result})


main()
