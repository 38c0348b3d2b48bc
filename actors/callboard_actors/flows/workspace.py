"""A flow's files. Run `write` and `append` through `ctx.step`, and each takes effect once."""

import inspect
import os
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from ..config import remote
from ..execution.serialization import text_of
from ..tools.tool import idempotent
from .results import content

Method = TypeVar("Method", bound=Callable[..., Any])


def _where_the_files_are(method: Method) -> Method:
    """Have a flow on another machine run the method on the supervisor's."""

    @wraps(method)
    def run(self: "Workspace", *args: Any, **keywords: Any) -> Any:
        if remote.remote is None:
            return method(self, *args, **keywords)
        _, path, *rest = inspect.signature(method).bind(self, *args, **keywords).args
        if rest and not isinstance(rest[0], bytes):
            rest[0] = text_of(content(rest[0]))
        return remote.remote.call(use_workspace, str(self.root), method.__name__, [path, *rest])

    return cast(Method, run)


def use_workspace(root: str, method: str, arguments: list[Any]) -> Any:
    return getattr(Workspace(root), method)(*arguments)


class Workspace:
    def __init__(self, root: str) -> None:
        self.root = Path(root)

    @_where_the_files_are
    def resolve(self, path: str | Path) -> Path:
        """The real path of a file. Raises PermissionError if that is outside the workspace."""
        real = (self.root / path).resolve()
        if not real.is_relative_to(self.root.resolve()):
            raise PermissionError(f"{path} is outside the workspace {self.root}")
        return real

    @idempotent
    @_where_the_files_are
    def read(self, path: str | Path) -> str:
        return self.resolve(path).read_text(encoding="utf-8-sig")

    @idempotent
    @_where_the_files_are
    def write(self, path: str | Path, data: Any) -> str:
        """Replace a file, whole or not at all, with text, bytes, or other data as JSON."""
        file = self.resolve(path)
        draft = file.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            _put(draft, data if isinstance(data, bytes) else text_of(content(data)).encode())
            with suppress(FileNotFoundError):
                shutil.copymode(file, draft)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
        return str(path)

    @_where_the_files_are
    def append(self, path: str | Path, data: Any) -> str:
        """Add one line: text as it is, and other data as JSON."""
        _put(self.resolve(path), _line(data))
        return str(path)

    @idempotent
    @_where_the_files_are
    def size(self, path: str | Path) -> int:
        file = self.resolve(path)
        return file.stat().st_size if file.exists() else 0

    @idempotent
    @_where_the_files_are
    def finish_append(self, path: str | Path, data: Any, offset: int) -> str:
        """Add what is missing of a line that was begun when the file was `offset` bytes long."""
        file, line, added = self.resolve(path), _line(data), b""
        with suppress(FileNotFoundError), file.open("rb") as stream:
            stream.seek(offset)
            added = stream.read()
        if b"\n" + line not in b"\n" + added:
            _put(file, line[len(added) :] if line.startswith(added) else line)
        return str(path)


def _line(data: Any) -> bytes:
    return text_of(content(data)).removesuffix("\n").encode() + b"\n"


def _put(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
