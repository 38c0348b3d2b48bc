"""File access for flows, confined to the task's workspace."""

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from ..config import remote
from ..config.atomic_write import atomic_writer
from ..execution.serialization import text_of
from ..tools.tool import idempotent
from .results import content

Method = TypeVar("Method", bound=Callable[..., Any])


def _runs_on_supervisor_machine(method: Method) -> Method:
    """Make a method run on the supervisor's machine, which has the workspace's files."""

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
    """Run a workspace method on behalf of a flow on another machine."""
    return getattr(RecoverableWorkspace(root), method)(*arguments)


class Workspace:
    """The files of a task's workspace, which a flow reaches as `ctx.workspace`.

    Paths are relative to `root`. A path that leads outside it raises `PermissionError`. Run `write`
    and `append` as steps, so that each takes effect once:

        await ctx.step(ctx.workspace.write, "summary.md", text)
    """

    def __init__(self, root: str) -> None:
        self.root = Path(root)
        """The folder of the workspace."""

    @_runs_on_supervisor_machine
    def resolve(self, path: str | Path) -> Path:
        """Return the real path of a file, or raise `PermissionError` if it is outside `root`."""
        real = (self.root / path).resolve()
        if not real.is_relative_to(self.root.resolve()):
            raise PermissionError(f"{path} is outside the workspace {self.root}")
        return real

    @idempotent
    @_runs_on_supervisor_machine
    def read(self, path: str | Path) -> str:
        """Return the content of a UTF-8 text file."""
        return self.resolve(path).read_text(encoding="utf-8-sig")

    @idempotent
    @_runs_on_supervisor_machine
    def write(self, path: str | Path, data: Any) -> str:
        """Replace a file atomically with text, bytes, or other data as JSON. Return `path`."""
        file = self.resolve(path)
        encoded = data if isinstance(data, bytes) else text_of(content(data)).encode()
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic_writer(file, sync=True) as stream:
            stream.write(encoded)
        return str(path)

    @_runs_on_supervisor_machine
    def append(self, path: str | Path, data: Any) -> str:
        """Append one line to a file: text as it is, and other data as JSON. Return `path`."""
        _append_and_sync(self.resolve(path), _line(data))
        return str(path)


class RecoverableWorkspace(Workspace):
    """A workspace with the operations that `Steps` needs to finish an interrupted append."""

    @idempotent
    @_runs_on_supervisor_machine
    def size(self, path: str | Path) -> int:
        file = self.resolve(path)
        return file.stat().st_size if file.exists() else 0

    @idempotent
    @_runs_on_supervisor_machine
    def finish_append(self, path: str | Path, data: Any, offset: int) -> str:
        """Write the missing part of a line that was begun when the file had `offset` bytes."""
        file, line, added = self.resolve(path), _line(data), b""
        with suppress(FileNotFoundError), file.open("rb") as stream:
            stream.seek(offset)
            added = stream.read()
        if b"\n" + line not in b"\n" + added:
            _append_and_sync(file, line[len(added) :] if line.startswith(added) else line)
        return str(path)


def _line(data: Any) -> bytes:
    return text_of(content(data)).removesuffix("\n").encode() + b"\n"


def _append_and_sync(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
