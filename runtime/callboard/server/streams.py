"""Streams a task's events as server-sent events. A client can resume after any event.

The next batch is read from the journal only after the previous one has been sent. A stalled client
therefore holds one batch in memory, and blocks nothing else.
"""

import json
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Self

import trio
from starlette.responses import StreamingResponse

from callboard_actors.protocol.events import Event
from callboard_bus import CallboardError

from ..client.runtime import Runtime
from ..client.service_client import client_of
from ..client.task import result_event, result_from
from ..supervisor.messages import Batch, Cursor, Watch

EVENT_ID = r"^[0-9]{1,15}\.[0-9]{1,15}\.[0-9]{1,15}$"

_HEARTBEAT = 15.0


@dataclass
class StreamPosition:
    """A client's position in the stream. Its string form is the id of an event."""

    row: int = 0
    part: int = 0
    """The number of events already sent for `row`. One journal row can produce several."""
    text: int = 0

    @classmethod
    def parse(cls, id: str) -> Self:
        return cls(*map(int, id.split("."))) if id else cls()

    def __str__(self) -> str:
        return f"{self.row}.{self.part}.{self.text}"

    def cursor(self) -> Cursor:
        return Cursor(row=max(self.row - 1, 0), text=self.text)

    def advance(self, batch: Batch) -> Iterator[Event]:
        """Yield the events that the client has not received, and advance past each one."""
        row = part = 0
        for number, event in zip(batch.numbers, batch.events, strict=True):
            if event["type"] in ("text", "gap"):
                self.text = number
            else:
                row, part = number, part + 1 if number == row else 1
                if (row, part) <= (self.row, self.part):
                    continue
                self.row, self.part = row, part
            yield event
        self.text = batch.cursor.text


class EventStream(StreamingResponse):
    """A response that streams a task's events from a position, and ends with its result."""

    media_type = "text/event-stream"

    def __init__(self, runtime: Runtime, task: str, position: StreamPosition) -> None:
        super().__init__(_chunks(runtime, task, position), headers={"X-Accel-Buffering": "no"})


async def _chunks(runtime: Runtime, task: str, position: StreamPosition) -> AsyncIterator[str]:
    cursor = position.cursor()
    while True:
        batch = None
        try:
            with trio.move_on_after(_HEARTBEAT):
                batch = await client_of(runtime).request(Watch(id=task, cursor=cursor))
        except CallboardError:
            return  # End with no `result`. The client reconnects, and then gets the error.
        if batch is None:
            yield ": nothing new\n\n"
            continue
        if batch.report:
            last = [*batch.events, result_event(result_from(task, batch.report))]
            yield "".join(_frame(event, position) for event in last)
            return
        if chunk := "".join(_frame(event, position) for event in position.advance(batch)):
            yield chunk
        cursor = batch.cursor


def _frame(event: Event, position: StreamPosition) -> str:
    return f"id: {position}\ndata: {json.dumps(event)}\n\n"
