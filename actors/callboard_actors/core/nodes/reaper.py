"""Finding and killing everything that a node started."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress

MARK = "CALLBOARD_NODE"
"""A variable that names a node, and is inherited by the processes that it starts."""


def mark(folder: str, serial: int) -> str:
    return f"{os.path.basename(folder)}-{serial}"


def reap(nodes: Mapping[int, str]) -> None:
    """Kill the processes in the session of each node, by pid, and those that carry its mark.

    A child can leave the session or clear its environment, but rarely does both.
    """
    spared, marks = {os.getpid()}, {f"{MARK}={mark}".encode() for mark in nodes.values()}
    while nodes:
        fresh = _pids() - spared
        spared |= fresh
        killed = False
        for pid in fresh:
            with suppress(OSError):
                if os.getsid(pid) in nodes or not marks.isdisjoint(_environment(pid)):
                    os.kill(pid, signal.SIGKILL)
                    killed = True
        if not killed:  # Otherwise one of them may have forked since the list was made.
            return


# A restart waits for `reap`, and psutil would take most of its time.
if sys.platform == "linux":

    def _pids() -> set[int]:
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}

    def _environment(pid: int) -> list[bytes]:
        with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            return file.read().split(b"\0")

else:
    import psutil

    def _pids() -> set[int]:
        return set(psutil.pids())

    def _environment(pid: int) -> list[bytes]:
        try:
            return [os.fsencode("=".join(pair)) for pair in psutil.Process(pid).environ().items()]
        except psutil.Error:
            return []
