"""A task's events as server-sent events, which can be taken up again after any one of them.

The next batch is read from the journal only once the last has been sent. So a reader that stalls
holds one batch, and nothing waits for it.
"""

import json
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Self

import trio
from starlette.responses import StreamingResponse

from callboard_actors.protocol.events import (
    Event,
)
from callboard_bus import CallboardError

from ..client.runtime import Runtime
from ..client.service_client import client_of
from ..client.task import result_event, result_from
from ..supervisor.messages import Batch, Cursor, Watch

EVENT_ID = r"^[0-9]{1,15}\.[0-9]{1,15}\.[0-9]{1,15}$"

_HEARTBEAT = 15.0


@dataclass
class Position:
    """How far a reader has come. As text, it is an event's id."""

    row: int = 0
    part: int = 0
    """How many events of that row it has had: one row can give several."""
    text: int = 0

    @classmethod
    def parse(cls, id: str) -> Self:
        return cls(*map(int, id.split("."))) if id else cls()

    def __str__(self) -> str:
        return f"{self.row}.{self.part}.{self.text}"

    def cursor(self) -> Cursor:
        return Cursor(row=max(self.row - 1, 0), text=self.text)

    def advance(self, batch: Batch) -> Iterator[Event]:
        """The events that are new to this reader, moving past each as it is given."""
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
    media_type = "text/event-stream"

    def __init__(self, runtime: Runtime, task: str, position: Position) -> None:
        super().__init__(_chunks(runtime, task, position), headers={"X-Accel-Buffering": "no"})


async def _chunks(runtime: Runtime, task: str, position: Position) -> AsyncIterator[str]:
    cursor = position.cursor()
    while True:
        batch = None
        try:
            with trio.move_on_after(_HEARTBEAT):
                batch = await client_of(runtime).request(Watch(id=task, cursor=cursor))
        except CallboardError:
            return  # With no `result`. The reader asks again, and is then told why.
        if batch is None:
            yield ": nothing new\n\n"
            continue
        if chunk := "".join(_frame(event, position) for event in position.advance(batch)):
            yield chunk
        if batch.report:
            yield _frame(result_event(result_from(task, batch.report)), position)
            return
        cursor = batch.cursor


def _frame(event: Event, position: Position) -> str:
    return f"id: {position}\ndata: {json.dumps(event)}\n\n"
