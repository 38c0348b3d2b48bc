"""Starts, tracks and kills the subprocesses of plugin code, so that none outlives a cancelled call.

`subprocess`, asyncio and trio all start processes through `subprocess.Popen`, so wrapping that
constructor tracks them all. `os.system` and `multiprocessing` are wrapped separately. Threads are
wrapped too, because a new thread would not know which call it belongs to. These wrappers are
installed only in nodes that exist to run plugin code.
"""

import functools
import inspect
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, NamedTuple

import trio

from .environment import child_environment

if TYPE_CHECKING:
    from multiprocessing.process import BaseProcess


def kill_process_group(leader: int, signal_number: int = signal.SIGKILL) -> None:
    """Send a signal to every process in a group. Do nothing if the group has already ended.

    Args:
        leader: The id of a process that was started with `process_group=0`.
        signal_number: The signal to send.

    Example:
        process = subprocess.Popen(["make"], process_group=0)
        kill_process_group(process.pid)
    """
    # macOS reports EPERM for a group that contains only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal_number)


async def run_shell(
    command: str, *, cwd: str, variables: Mapping[str, str], **streams: Any
) -> subprocess.CompletedProcess[bytes]:
    """Run a bash command in its own process group. Cancellation kills the whole group.

    `variables` are added to `child_environment()`. `streams` are the options of `trio.run_process`
    for stdin, stdout and stderr. A non-zero exit status is returned and not raised.
    """

    async def kill(process: trio.Process) -> None:
        kill_process_group(process.pid)

    return await trio.run_process(
        ["bash", "-c", command],
        check=False,
        cwd=cwd or None,
        env=child_environment() | dict(variables),
        process_group=0,
        deliver_cancel=kill,
        **streams,
    )


class _MultiprocessingChild(NamedTuple):
    """A `multiprocessing` process with the `pid` and `returncode` of a `Popen`."""

    pid: int
    process: "BaseProcess"

    @property
    def returncode(self) -> int | None:
        try:
            return self.process.exitcode
        except ValueError:  # It has ended and been closed.
            return 0


class Subprocesses:
    """The processes that one call has started."""

    __slots__ = ("_started", "starting")

    def __init__(self) -> None:
        self.starting = threading.RLock()
        """Held from before a fork until the new process is recorded.

        Code that interrupts the call must also hold it, because an exception between those two
        steps would lose the process id.
        """
        self._started: list[subprocess.Popen[Any] | _MultiprocessingChild] = []

    def add(self, process: "subprocess.Popen[Any] | _MultiprocessingChild") -> None:
        self._started = [*filter(_may_be_alive, self._started), process]

    def kill(self) -> None:
        """Kill every process and its group, even a group whose leader has already exited."""
        for process in filter(_may_be_alive, self._started):
            kill_process_group(process.pid)
            # It may not lead a group. `Popen.kill` could reap it without asyncio noticing.
            if process.returncode is None:
                with suppress(OSError):
                    os.kill(process.pid, signal.SIGKILL)


OWNER: ContextVar[Subprocesses] = ContextVar("subprocesses")
"""The subprocesses of the running call."""


def _may_be_alive(process: "subprocess.Popen[Any] | _MultiprocessingChild") -> bool:
    if process.returncode is None:
        return True
    # A process id is not reused while its group has members. So if a process has the id of the
    # reaped leader, that process and any group with that id are unrelated to this call.
    return not _exists(process.pid) and _exists(-process.pid)


def _exists(target: int) -> bool:
    try:
        os.kill(target, 0)
    except OSError:
        return False
    return True


@functools.cache
def watch_subprocesses() -> None:
    """Give each later subprocess its own group, an owning call and an environment without secrets.

    Code that passes `env`, or sets up process groups itself, keeps its own choice.
    """
    _watch_popen(node := os.getpid())
    _watch_multiprocessing(node)
    _watch_threads()
    os.system = _system


def _watch_popen(node: int) -> None:
    original = subprocess.Popen.__init__
    names = list(inspect.signature(original).parameters)[1:]

    @functools.wraps(original)
    def start(process: "subprocess.Popen[Any]", *arguments: Any, **options: Any) -> None:
        options.update(zip(names, arguments, strict=False))
        if options.get("env") is None:
            options["env"] = child_environment()
        if os.getpid() != node:  # The children of a forked worker stay in its group.
            return original(process, **options)
        # Both of these may call setsid(), which fails in the leader of a group.
        own_session = options.get("start_new_session") or options.get("preexec_fn")
        if not own_session and options.get("process_group") is None:
            options["process_group"] = 0
        owner = OWNER.get(None) or Subprocesses()
        with owner.starting:
            original(process, **options)
            return owner.add(process)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign, assignment]


def _system(command: Any) -> int:
    """Replace `os.system`, and return a wait status as it does."""
    code = subprocess.call(command, shell=True)
    return code << 8 if code >= 0 else -code


def _watch_multiprocessing(node: int) -> None:
    from multiprocessing.process import BaseProcess

    original = BaseProcess.start
    forking = ContextVar("forking", default=False)

    def lead_group() -> None:
        """Start a group in the child, which may fork before its parent could set the group."""
        if forking.get() and os.getppid() == node:
            os.setpgid(0, 0)

    @functools.wraps(original)
    def start(process: BaseProcess) -> None:
        if os.getpid() != node or (owner := OWNER.get(None)) is None:
            return original(process)
        with owner.starting:
            context = copy_context()
            context.run(forking.set, True)
            context.run(original, process)
            assert process.pid is not None
            return owner.add(_MultiprocessingChild(process.pid, process))

    os.register_at_fork(after_in_child=lead_group)
    BaseProcess.start = start  # type: ignore[method-assign, assignment]


def _watch_threads() -> None:
    """Assign a thread to the call that started it, and pool work to the call that submitted it."""
    from concurrent.futures import ThreadPoolExecutor

    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_owned(thread: threading.Thread) -> None:
        thread.run = _owned(thread.run)  # type: ignore[method-assign]
        start(thread)

    def submit_owned(pool: ThreadPoolExecutor, work: Any, /, *given: Any, **named: Any) -> Any:
        return submit(pool, _owned(work), *given, **named)

    threading.Thread.start = start_owned  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_owned  # type: ignore[method-assign, assignment]


def _owned(work: Callable[..., Any]) -> Callable[..., Any]:
    owner = OWNER.get(None) or Subprocesses()

    def run(*given: Any, **named: Any) -> Any:
        OWNER.set(owner)
        return work(*given, **named)

    return run
