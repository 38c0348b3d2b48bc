"""Whole programs, as users write, start and interrupt them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trio

from tests.support import all_dead

PROGRAM = """
import trio
from callboard_actors.core import SystemActor, handler, open_system
from callboard_bus import Data, Message

class Total(Data):
    value: int

class Add(Message[Total]):
    amount: int

class Counter(SystemActor):
    @handler
    async def add(self, message: Add) -> Total:
        return Total(value=message.amount + 1)

async def main():
    async with open_system(1) as system:
        counter = await system.spawn(Counter, node=system.nodes[0])
        print(repr(await counter.ask(Add(amount=1))))
"""
GUARDED = PROGRAM + "if __name__ == '__main__':\n    trio.run(main)\n"
UNGUARDED = PROGRAM + "trio.run(main)\n"
THREADED = f"""{PROGRAM}
from concurrent.futures import ThreadPoolExecutor  # This is no guard: __main__
ThreadPoolExecutor().submit(trio.run, main).result()
"""
CURE = 'under `if __name__ == "__main__":`'


@pytest.mark.parametrize(
    ("source", "arguments", "status", "words"),
    [
        (GUARDED, ["lab/program.py"], 0, "Total(value=2)"),
        ("from . import sibling\n" + GUARDED, ["-m", "lab.program"], 0, "Total(value=2)"),
        (UNGUARDED, ["lab/program.py"], 1, CURE),
        (THREADED, ["lab/program.py"], 1, CURE),
        ("", ["-c", GUARDED], 1, "was defined in a notebook or at a prompt"),
    ],
    ids=["script", "module", "unguarded", "unguarded in a thread", "notebook"],
)
def test_classes_of_the_main_script(tmp_path, source, arguments, status, words):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/sibling.py").touch()
    (tmp_path / "lab/program.py").write_text(source)
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert words in done.stdout + done.stderr
    assert done.returncode == status


HOST = """
import json, os, signal, sys, time, psutil, trio
from callboard_actors.core import SystemActor, handler, open_system
from tests.core.actors import LifecycleLogger, Echo, Identify, do

signal.signal(signal.SIGINT, signal.default_int_handler)

class Spinner(SystemActor):
    @handler
    async def spin(self, message: Echo):
        print(message.value, flush=True)
        while True:
            time.sleep(0.01)

async def main(mode, log_file):
    async with open_system(1) as system:
        ref = await system.spawn(LifecycleLogger, log_file, node=system.nodes[0])
        node, _ = await ref.ask(Identify())
        pids = [psutil.Process(node).ppid(), node, *await ref.ask(do("start_processes"))]
        report = json.dumps([system.control_address.removeprefix("ipc://"), pids])
        if mode == "forked" and not os.fork():
            sys.stdin.read()
            os._exit(0)
        if mode == "spinning":
            await (await system.spawn(Spinner)).ask(Echo(value=report))
        print(report, flush=True)
        while mode == "busy":
            await ref.ask(Echo())
        await trio.sleep_forever()

try:
    trio.run(main, *sys.argv[1:])
except KeyboardInterrupt:
    sys.exit(130)
"""


@asynccontextmanager
async def open_host(mode, folder):
    """Gives a supervisor's process and those below it, and checks that none of them is left."""
    with (folder / "errors").open("w") as errors:
        process = await trio.lowlevel.open_process(
            [
                sys.executable,
                "-W",
                "ignore::DeprecationWarning",
                "-c",
                HOST,
                mode,
                folder / "log_file",
            ],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
        )
    async with process.stdin, process.stdout:
        try:
            line = b""
            while not line.endswith(b"\n"):
                line += (data := await process.stdout.receive_some())
                assert data, (folder / "errors").read_text()
            control_address, pids = json.loads(line)
            yield process, pids, Path(control_address).parent
            await all_dead(process.pid, *pids)
        finally:
            process.kill()
            await process.wait()
    assert (folder / "errors").read_text() == ""


@pytest.mark.parametrize("mode", ["idle", "forked"])
async def test_nothing_outlives_a_killed_supervisor(tmp_path, mode):
    async with open_host(mode, tmp_path) as (process, _, sockets):
        process.kill()
    assert not sockets.exists()


async def test_nothing_outlives_a_supervisor_killed_along_with_its_fork_server(tmp_path):
    async with open_host("idle", tmp_path) as (process, [server, *_], sockets):
        process.send_signal(signal.SIGSTOP)
        os.kill(server, signal.SIGKILL)
        process.kill()
    shutil.rmtree(sockets)


@pytest.mark.parametrize("mode", ["idle", "busy", "spinning"])
async def test_ctrl_c_lets_actors_clean_up_and_leaves_nothing(tmp_path, mode):
    async with open_host(mode, tmp_path) as (process, _, sockets):
        process.send_signal(signal.SIGINT)
        assert await process.wait() == 130
    assert (tmp_path / "log_file").read_text().split() == ["open", "start", "stop", "close"]
    assert not sockets.exists()
