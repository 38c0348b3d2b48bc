"""Runs a script in a Ray actor, as ssh does on a host: `ray_driver ADDRESS OPTIONS < SCRIPT`.

This is a separate process because Ray kills its driver when the head node is lost, and the
supervisor must survive that. Ray stops the actor when the driver exits, which closes the shell's
input.
"""

import json
import logging
import os
import subprocess
import sys
import threading
from typing import Any

import ray

from .base import SHELL


class Shell:
    """The Ray actor that runs bash. Ray sends it by value, so a worker need not have Callboard."""

    def __init__(self, script: bytes) -> None:
        self._bash = subprocess.Popen(
            SHELL,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert self._bash.stdin
        self._bash.stdin.write(script)
        self._bash.stdin.flush()

    def read(self) -> bytes:
        assert self._bash.stdout
        return os.read(self._bash.stdout.fileno(), 2**16)

    def wait(self) -> int:
        return self._bash.wait()


def _result(method: Any) -> Any:
    return ray.get(method.remote())


def _exit_when_input_ends() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def main(address: str, options: str) -> int | str:
    script = sys.stdin.buffer.readline()
    threading.Thread(target=_exit_when_input_ends, daemon=True).start()
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.WARNING)
        shell: Any = ray.remote(Shell).options(**json.loads(options)).remote(script)
        while output := _result(shell.read):
            sys.stdout.buffer.write(output)
        status: int = _result(shell.wait)
    except (ConnectionError, RuntimeError, TypeError, ValueError, ray.exceptions.RayError) as error:
        return f"Ray: {error}"
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
