"""A streaming Chat Completions endpoint that costs as little as it can.

Run as `python -m bench.servers.chat DELAY [MODEL WARMUP COUNT]`, where MODEL is a key of `MODELS`.
It listens on the socket that is its standard input, and parses no JSON. The call ids in a request
show which turn it is, and it is refused unless it holds the right results. So an agent reaches the
answer only by really running its tool.
"""

import asyncio
import json
import re
import socket
import sys
from typing import Any

from bench.script import ANSWER, ARGUMENTS, CALLS, MODEL, TOKEN_SECONDS, TOKENS, TURNS, page

Delta = dict[str, Any]

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
STREAMED = re.compile(rb'"stream": *true')
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
EMPTY = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
REFUSAL = b"HTTP/1.1 400 Not streamed, or a result is missing\r\nContent-Length: 0\r\n\r\n"


def events(turn: int, deltas: list[Delta], finish_reason: str) -> list[str]:
    """The server-sent events of a reply: its opening, one for each delta, and three that end it."""
    choices = [{"delta": d, "finish_reason": None} for d in [{"role": "assistant"}, *deltas]]
    choices.append({"delta": {}, "finish_reason": finish_reason})
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    chunks = [{"choices": [{"index": 0, **choice}]} for choice in choices]
    chunks.append({"choices": [], "usage": usage})
    common = {"id": f"turn-{turn}", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    return [f"data: {data}\n\n" for data in (*(json.dumps(common | c) for c in chunks), "[DONE]")]


def http_chunk(*texts: str) -> bytes:
    data = "".join(texts).encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


def answer(turn: int) -> bytes:
    deltas = [{"content": word} for word in re.findall(r"\S+ ?", ANSWER)]
    return HEAD + http_chunk(*events(turn, deltas, "stop")) + http_chunk()


def tool_calls(turn: int, tool: str, arguments_by_id: dict[str, dict[str, int]]) -> bytes:
    deltas = [
        {"tool_calls": [{"index": index, **part}]}
        for index, (call_id, arguments) in enumerate(arguments_by_id.items())
        for part in (
            {"id": call_id, "type": "function", "function": {"name": tool, "arguments": ""}},
            {"function": {"arguments": json.dumps(arguments)}},
        )
    ]
    return HEAD + http_chunk(*events(turn, deltas, "tool_calls")) + http_chunk()


class Model:
    """What the endpoint replies. The sizes are those of the workload's `Load`."""

    def __init__(self, delay: float, warmup: int, count: int) -> None:
        self.delay, self.warmup, self.count = delay, warmup, count

    def handle(self, head: bytes, body: bytes, client: asyncio.Transport) -> None:
        raise NotImplementedError

    def send(self, reply: bytes, client: asyncio.Transport) -> None:
        asyncio.get_running_loop().call_later(self.delay, client.write, reply)


class Sums(Model):
    """Asks for `CALLS` sums in each of `TURNS` turns, and then answers."""

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        calls = [(f"call_bench_{n:02}", {"a": a, "b": b}) for n, (a, b) in enumerate(ARGUMENTS)]
        turns = [calls[first : first + CALLS] for first in range(0, len(calls), CALLS)]
        self.replies = [tool_calls(n, "add", dict(turn)) for n, turn in enumerate(turns)]
        self.replies.append(answer(TURNS))
        self.last_ids = [turn[-1][0].encode() for turn in turns]
        self.sums = [b"%d" % (a + b) for a, b in ARGUMENTS]

    def handle(self, head: bytes, body: bytes, client: asyncio.Transport) -> None:
        turn = sum(call_id in body for call_id in self.last_ids)
        right = STREAMED.search(body) and all(total in body for total in self.sums[: turn * CALLS])
        self.send(self.replies[turn] if right else REFUSAL, client)


class Withheld(Sums):
    """Like `Sums`, but after the warm-up it sends no answer until a POST to `/release`.

    A POST to `/all-waiting` gets its reply once `count` conversations wait for their answers.
    """

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self.waiting: list[asyncio.Transport] = []
        self.observer: asyncio.Transport | None = None

    def handle(self, head: bytes, body: bytes, client: asyncio.Transport) -> None:
        if b"/all-waiting " in head:
            self.observer = client
        elif b"/release " in head:
            while self.waiting:
                self.waiting.pop().write(self.replies[TURNS])
            client.write(EMPTY)
        else:
            super().handle(head, body, client)
        if self.observer and len(self.waiting) == self.count:
            self.observer.write(EMPTY)
            self.observer = None

    def send(self, reply: bytes, client: asyncio.Transport) -> None:
        if reply is self.replies[TURNS]:
            if not self.warmup:
                self.waiting.append(client)
                return
            self.warmup -= 1
        super().send(reply, client)


class Tokens(Model):
    """Answers with `TOKENS`, and writes one of them every `TOKEN_SECONDS`."""

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        opening, *rest = events(0, [{"content": token} for token in TOKENS], "stop")
        self.writes = [HEAD + http_chunk(opening), *map(http_chunk, rest[: len(TOKENS)])]
        self.writes.append(http_chunk(*rest[len(TOKENS) :]) + http_chunk())

    def handle(self, head: bytes, body: bytes, client: asyncio.Transport) -> None:
        for number, data in enumerate(self.writes if STREAMED.search(body) else [REFUSAL]):
            asyncio.get_running_loop().call_later(number * TOKEN_SECONDS, client.write, data)


class Pages(Model):
    """Asks for one page in each turn, until it has as many as the task says, and then answers.

    It checks only the newest result, and searches from the end, so a long request costs it little.
    """

    TASK = re.compile(rb"Read (\d+) pages")
    ID_PREFIX = b"call_page_"

    def handle(self, head: bytes, body: bytes, client: asyncio.Transport) -> None:
        turn = 0
        if (found := body.rfind(self.ID_PREFIX)) >= 0:
            digits = found + len(self.ID_PREFIX)
            turn = int(body[digits : digits + 6]) + 1
        if turn and body.rfind(page(turn - 1).encode()) < 0:
            reply = REFUSAL
        elif turn == int(self.TASK.search(body)[1]):
            reply = answer(turn)
        else:
            call_id = f"{self.ID_PREFIX.decode()}{turn:06}"
            reply = tool_calls(turn, "read_page", {call_id: {"number": turn}})
        self.send(reply, client)


MODELS = {"sums": Sums, "withheld": Withheld, "tokens": Tokens, "pages": Pages}


class Connection(asyncio.Protocol):
    def __init__(self, model: Model) -> None:
        self.model = model
        self.received = bytearray()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.received += data
        if (end := self.received.find(b"\r\n\r\n")) < 0:
            return
        head = bytes(self.received[: end + 4])
        if len(self.received) - len(head) >= int(LENGTH.search(head)[1]):
            body, self.received = self.received, bytearray()
            del body[: len(head)]
            self.model.handle(head, body, self.transport)


async def serve(delay: str, name: str = "sums", warmup: str = "0", count: str = "0") -> None:
    model = MODELS[name](float(delay), int(warmup), int(count))
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(model), sock=socket.socket(fileno=0), backlog=1024
    )
    print("serving", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
