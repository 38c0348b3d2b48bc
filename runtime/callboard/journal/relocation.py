"""Reading a journal after its home, or Callboard itself, has moved.

Rows name plugin files by absolute paths, and are never changed. So a journal lists every place that
its owners have had, and a row is read as if it had been written where things are now. Only the
addresses of plugins are mapped: inputs, results, options and the workspace stay as they were.
"""

import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from callboard_bus.codec import pack, unpack

from ..plugins.paths import BUILT_IN_ROOT, store_folder
from .records import Row


def current() -> dict[str, str]:
    return {"store": str(store_folder()), "built-in": str(BUILT_IN_ROOT), "python": sys.executable}


class Relocation:
    def __init__(self, now: Mapping[str, str], earlier: Iterable[tuple[str, str]]) -> None:
        # Today's paths are matched too, since one of them may hold an earlier one.
        self._paths = {path: now[name] for name, path in (*earlier, *now.items())}
        self._has_moved = any(old != new for old, new in self._paths.items())
        paths = "|".join(map(re.escape, sorted(self._paths, key=len, reverse=True)))
        self._pattern = rf"(?<![\w./])(?:{paths})(?![\w.-])"

    def follow(self, rows: list[Row]) -> list[Row]:
        return list(map(self._row, rows)) if self._has_moved else rows

    def _row(self, row: Row) -> Row:
        if row.kind not in ("resolution", "conversation", "intent"):
            return row
        body = unpack(row.body)
        if row.kind == "resolution":
            body = self._mapped(body)
        elif job := body.get("job"):
            job |= {name: self._mapped(job[name]) for name in job.keys() & {"code", "output"}}
        else:
            return row
        return row._replace(body=pack(body))

    def _mapped(self, value: Any) -> Any:
        match value:
            case str():
                return re.sub(self._pattern, lambda found: self._paths[found[0]], value)
            case list() | tuple():
                return type(value)(map(self._mapped, value))
            case dict():
                return {key: self._mapped(item) for key, item in value.items()}
        return value
