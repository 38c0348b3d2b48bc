from hypothesis import given
from hypothesis import strategies as st

from callboard.server.streams import StreamPosition
from callboard.supervisor.messages import Batch, Cursor


def batch_after(cursor, pieces):
    """Each piece is a text if it is 0, and otherwise a row with that many events."""
    numbered, row, text = [], 0, 0
    for events in pieces:
        row, text = row + bool(events), text + (not events)
        if not events and text > cursor.text:
            numbered.append((text, {"type": "text", "text": text}))
        elif row > cursor.row:
            numbered += ((row, {"type": "call", "is": (row, part)}) for part in range(events))
    numbers, events = [n for n, _ in numbered], [event for _, event in numbered]
    return Batch(events=events, numbers=numbers, cursor=Cursor(row=row, text=text))


@given(st.lists(st.integers(0, 3), max_size=20))
def test_a_reader_that_breaks_off_after_every_event_gets_each_once(pieces):
    id, read = "", []
    while True:
        position = StreamPosition.parse(id)
        if not (event := next(position.advance(batch_after(position.cursor(), pieces)), None)):
            break
        read.append(event)
        id = str(position)
    assert read == batch_after(Cursor(), pieces).events


def test_numbers_that_json_lacks_are_sent_as_text(server):
    id = server.http.post("/tasks", content='{"task": {"fit": [NaN, -Infinity]}}').json()["id"]
    assert server.until(id, type="started")["input"] == {"fit": ["NaN", "-Infinity"]}
    assert server.result(id)["status"] == "done"
