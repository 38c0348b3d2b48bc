"""Real `callboard node join` processes on loopback, each with a home and a workspace of its own."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import trio

import callboard
from tests.support import eventually

MARKETPLACE = Path(__file__).parent / "marketplace"
LOOPBACK = "tcp://127.0.0.1"
CALLBOARD = [sys.executable, "-m", "callboard"]
KEY = f"sk-{secrets.token_hex(8)}"
"""In no source file, since those of the main program are sent to the machines."""


class Command:
    """A process whose output goes to files."""

    def __init__(self, arguments, folder, **options):
        folder.mkdir(parents=True, exist_ok=True)
        self._out, self._err = folder / "stdout", folder / "stderr"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                list(map(str, arguments)),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                **options,
            )

    def lines(self, type=None):
        """The JSON lines that it has printed so far."""
        found = map(json.loads, self._out.read_text().split("\n")[:-1])
        return [line for line in found if type in (None, line.get("type"))]

    def errors(self):
        return self._err.read_text()

    async def printed(self, type, count=1, seconds=60):
        def enough():
            ended = self.process.poll() is not None
            lines = self.lines(type)
            assert len(lines) >= count or not ended, (self.lines()[-3:], self.errors())
            return lines[count - 1 : count]

        return (await eventually(enough, seconds))[0]

    async def status(self, seconds=60):
        await eventually(lambda: self.process.poll() is not None, seconds)
        return self.process.returncode

    async def refusal(self):
        assert await self.status() == 2, (self.lines(), self.errors())
        return self.lines()[-1]["errors"][0]["message"]

    def kill(self):
        self.process.kill()
        self.process.wait()


class LocalCluster:
    """A supervisor's workspace and join file, and whatever processes a test starts."""

    def __init__(self, folder):
        self.folder, self.file = folder, folder / "join.json"
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.commands = []
        self._environment = dict(os.environ)

    def start(self, *arguments, program=CALLBOARD, **options):
        logs = self.folder / f"command-{len(self.commands)}"
        options.setdefault("cwd", self.workspace)
        self.commands.append(Command([*program, *arguments], logs, **options))
        return self.commands[-1]

    def start_agent(self, name, *arguments, file=None, environment=(), **options):
        """Start to join a machine. It has none of the variables that the test has set."""
        home, workspace = self.folder / f"{name}-home", self.folder / f"{name}-workspace"
        workspace.mkdir(exist_ok=True)
        env = self._environment | {"CALLBOARD_HOME": str(home)} | dict(environment)
        words = ["node", "join", file or self.file, "--json", "--name", name, *arguments]
        machine = self.start(*words, env=env, cwd=workspace, **options)
        machine.home, machine.workspace = home, workspace
        return machine

    async def join(self, name, *arguments, **options):
        machine = self.start_agent(name, *arguments, **options)
        await machine.printed("joined")
        return machine

    @asynccontextmanager
    async def open(self, nodes=1, marketplaces=(MARKETPLACE,), **more):
        opening = callboard.open_runtime(nodes, listen=LOOPBACK, marketplaces=marketplaces, **more)
        async with opening as runtime:
            if not self.file.exists():
                (await runtime.invite("lab")).write(self.file)
            yield runtime

    def options(self, *replies, **more):
        """Those of a run that makes the calls in its task, with a model that gives `replies`."""
        script = self.folder / "script.json"
        script.write_text(json.dumps(replies or ["done"]))
        usual = {"model": f"script:{script}", "flow": "calls", "approval": "auto"}
        return {"agent": "cluster/spread", "cwd": self.workspace, **usual, **more}

    def marks(self):
        path = self.workspace / "marks"
        return sorted(path.read_text().split()) if path.exists() else []


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


async def done(task):
    with trio.fail_after(90):
        result = await task.wait()
    assert result.status == "done", result.error or result
    return result.answer


async def children(task):
    return (await task.show())["children"]
