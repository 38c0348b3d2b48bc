"""Reading a journal after its home, or Callboard itself, has moved.

Rows name plugin files by absolute paths, and are never changed. So a journal lists the paths that
each of its owners used, and a row is read as if it had been written with today's paths. Only the
addresses of plugins are mapped. Inputs, results, options and the workspace stay as they were.
"""

import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from callboard_bus.codec import pack, unpack

from ..plugins.paths import BUILT_IN_ROOT, store_folder
from .records import Row


def current() -> dict[str, str]:
    """Return the paths that can move, by name."""
    return {"store": str(store_folder()), "built-in": str(BUILT_IN_ROOT), "python": sys.executable}


class Relocation:
    """Maps the paths of earlier owners to the current ones."""

    def __init__(self, now: Mapping[str, str], earlier: Iterable[tuple[str, str]]) -> None:
        # Today's paths are matched too, because one of them may contain an earlier one.
        self._paths = {path: now[name] for name, path in (*earlier, *now.items())}
        self._has_moved = any(old != new for old, new in self._paths.items())
        paths = "|".join(map(re.escape, sorted(self._paths, key=len, reverse=True)))
        self._pattern = rf"(?<![\w./])(?:{paths})(?![\w.-])"

    def follow(self, row: Row) -> Row:
        """Return `row` with the paths of its plugins as they are now."""
        if not self._has_moved or row.kind not in ("resolution", "conversation", "intent"):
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
