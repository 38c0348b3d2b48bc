"""A file that reserves disk space for the rows that arrive after the disk has filled up.

Without it, a tool that finished just as the disk filled would have an intent and no outcome, and
its work would be lost. The next owner of the journal moves these rows into the database.
"""

import os
import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from callboard_bus.codec import pack, unpack

from .records import Row

SIZE = 256 * 1024
_HEADER = struct.Struct("<II")


class DiskReserve:
    """A fixed amount of space, filled with rows that each have a length and a checksum."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._used = SIZE
        """There is no room until `set_aside`, because the file may hold another owner's rows."""
        self._overflowed = False
        self._unknown: set[str] = set()

    def set_aside(self) -> None:
        """Reserve the space, and discard any rows that the file holds."""
        self.path.write_bytes(bytes(SIZE))
        self._used = 0

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def keep(self, rows: Iterable[Row]) -> None:
        """Write as many of `rows` as there is room for, without making the file larger.

        Once a row has been left out, so is every task that starts after it. That task may depend on
        the missing row, and a replay could then never reach it.
        """
        entries = bytearray()
        for row in rows:
            if self._overflowed and row.kind == "intent":
                self._unknown.add(row.task)
            if row.task in self._unknown:
                continue
            data = pack(list(row)) if len(row.body) < SIZE else row.body
            if self._used + len(entries) + _HEADER.size + len(data) <= SIZE:
                entries += _HEADER.pack(len(data), zlib.crc32(data)) + data
                continue
            self._overflowed = True
            if row.kind == "intent":
                self._unknown.add(row.task)
        if entries:
            offset, self._used = self._used, self._used + len(entries)
            with suppress(OSError), self.path.open("r+b", buffering=0) as file:
                os.pwrite(file.fileno(), entries, offset)
                os.fsync(file.fileno())

    def rows(self) -> list[Row]:
        """Return the rows that were kept, up to the first one that is incomplete."""
        data = self.path.read_bytes() if self.path.exists() else b""
        rows, offset = [], 0
        while offset + _HEADER.size <= len(data):
            length, checksum = _HEADER.unpack_from(data, offset)
            offset += _HEADER.size + length
            if not length or zlib.crc32(entry := data[offset - length : offset]) != checksum:
                break
            rows.append(Row(*unpack(entry)))
        return rows
