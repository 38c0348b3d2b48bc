"""Parses server-sent events from chunks of bytes that may be split anywhere."""

from ..retry import RequestFailure

MAX_EVENT_BYTES = 16 * 2**20


class EventSplitter:
    """A parser that extracts each event's data, and skips comments, other fields and empty events.

    It works on bytes, where only CR and LF end a line. In text, U+2028 and U+0085 would too.
    """

    def __init__(self) -> None:
        self._partial = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the events that `chunk` completes. Raise `RequestFailure` if one is too long."""
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        tail = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += tail

        events = []
        for line in lines:
            if not line:
                if event := b"\n".join(self._data).strip():
                    events.append(event)
                self._data.clear()
                self._size = 0
            elif line.startswith((b"data:", b"\xef\xbb\xbfdata:")):
                self._data.append(line.partition(b":")[2].removeprefix(b" "))
                self._size += len(line)
        if self._size + len(self._partial) > MAX_EVENT_BYTES:
            raise RequestFailure(f"it sent an event of more than {MAX_EVENT_BYTES // 2**20} MiB")
        return events
