"""Finds and kills all the processes that a node started."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress

NODE_VARIABLE = "CALLBOARD_NODE"
"""The environment variable that identifies a node. The processes that it starts inherit it."""


def node_tag(folder: str, serial: int) -> str:
    """Return the value of `NODE_VARIABLE` for one node process."""
    return f"{os.path.basename(folder)}-{serial}"


def reap(nodes: Mapping[int, str]) -> None:
    """Kill the processes that are in a node's session or have its tag in their environment.

    `nodes` maps each node's pid to its tag. A child process can leave the session or clear its
    environment, but rarely does both.
    """
    seen, tags = {os.getpid()}, {f"{NODE_VARIABLE}={tag}".encode() for tag in nodes.values()}
    while nodes:
        fresh = _pids() - seen
        seen |= fresh
        killed = False
        for pid in fresh:
            with suppress(OSError):
                if os.getsid(pid) in nodes or not tags.isdisjoint(_environment(pid)):
                    os.kill(pid, signal.SIGKILL)
                    killed = True
        if not killed:  # Otherwise a killed process may have forked after the listing.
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
