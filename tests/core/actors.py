"""The actors of these tests. Nodes import this module, so it imports little."""

import math
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import pydantic
import trio

from callboard_actors.core import Gap, Ref, Supervision, SystemActor, handler
from callboard_bus import Message, Refusal


class Declined(Refusal):
    pass


class Echo(Message[Any]):
    value: Any = None


class Note(Message[None]):
    value: Any


class Notes(Message[list[Any]]):
    pass


class Identify(Message[tuple[int, str]]):
    """Replies with the process and the incarnation."""


class Do(Message[Any]):
    """Runs the method of that name."""

    name: str
    arguments: tuple[Any, ...] = ()


def do(name, *arguments):
    return Do(name=name, arguments=arguments)


class Count(Message[int]):
    """Is answered with text."""


class BrokenValidator(Message[None]):
    @pydantic.model_validator(mode="after")
    def check(self):
        raise KeyError("a validator with a bug")


class Subject(SystemActor):
    def __init__(self, number: int = 0):
        self.notes, self.life, self.gate = [], os.urandom(8).hex(), trio.Event()
        self.number = number

    @handler
    async def echo(self, message: Echo):
        return message.value

    @handler
    async def note(self, message: Note | Gap):
        self.notes.append(getattr(message, "value", "gap"))

    @handler
    async def read(self, message: Notes):
        return self.notes

    @handler
    async def identify(self, message: Identify):
        return os.getpid(), self.life

    @handler
    async def count(self, message: Count | BrokenValidator):
        return "many"

    @handler
    async def do(self, message: Do):
        return await getattr(self, message.name)(*message.arguments)

    async def fail(self):
        raise ValueError("boom")

    async def decline(self):
        raise Declined("not today")

    async def quit(self):
        sys.exit(3)

    async def finish(self):
        self.exit()

    async def die(self):
        os._exit(7)

    async def reply_unencodable(self):
        return {"handle": object()}

    async def use_asyncio(self):
        import asyncio

        await asyncio.sleep(1)

    async def overlap(self):
        self.number += 1
        await trio.sleep(0.001)
        self.number -= 1
        return self.number

    async def hold(self, witness):
        """Wait for `release`, and tell `witness` how that goes."""
        try:
            await witness.tell(Note(value="holding"))
            await self.gate.wait()
            return "released"
        except trio.Cancelled:
            with trio.CancelScope(shield=True):
                await witness.ask(Note(value="cancelled"))
            raise

    async def release(self):
        self.gate.set()

    async def ignore_cancel(self, witness):
        with trio.CancelScope(shield=True):
            await self.hold(witness)

    async def block(self, witness):
        await witness.ask(Note(value="holding"))
        os.read(os.pipe()[0], 1)

    async def relay(self, refs, name, *arguments):
        """Ask along `refs`, and have the last of them do `name`."""
        message = do("relay", refs[1:], name, *arguments) if refs[1:] else do(name, *arguments)
        return await refs[0].ask(message, until_stopped=True)

    async def spawn_child(self, restart="transient", rules=None):
        supervision = rules and Supervision(**rules)
        return await self.spawn(Subject, restart=restart, supervision=supervision)

    async def announce(self, topic, values):
        for value in values:
            await self.system.publish(topic, Note(value=value))

    async def environment(self, variable):
        return os.getcwd(), os.environ.get(variable)

    async def start_processes(self):
        """Start a child, a grandchild, one in its own session and one with no environment."""
        sleep = ["/bin/sleep", "300"]
        script = "/bin/sleep 300 & echo $!; wait"
        shell = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, process_group=0)
        self.processes = [
            shell,
            subprocess.Popen(sleep, start_new_session=True),
            subprocess.Popen(sleep, env={}, process_group=0),
        ]
        return [int(shell.stdout.readline()), *(child.pid for child in self.processes)]


class ConcurrentSubject(Subject):
    concurrency = math.inf


class LifecycleLogger(Subject):
    """Writes each step of its life to a file, and fails at the step that it is told to."""

    def __init__(self, log_file: Path, failing: str = "", peer: Ref | None = None):
        super().__init__()
        self.log_file, self.failing, self.peer = log_file, failing, peer

    def write(self, step):
        with self.log_file.open("a") as file:
            print(step, file=file)
        if step == self.failing:
            raise OSError(f"no {step}")

    @asynccontextmanager
    async def lifespan(self):
        self.write("open")
        try:
            async with trio.open_nursery() as self.nursery:
                yield
        finally:
            self.write("close")

    async def on_start(self):
        self.write("start")
        if self.failing == "background":
            await self.fail_in_background()
            await trio.sleep_forever()

    async def on_stop(self):
        if self.peer:
            await self.peer.ask(do("hold", self.peer))
        self.write("stop")

    async def fail_in_background(self):
        self.nursery.start_soon(self.fail)


class StartPublisher(SystemActor):
    async def on_start(self):
        await self.system.publish("starts", Note(value="started"))


class Witness:
    """An actor in the test's process, to which others report."""

    @classmethod
    async def of(cls, system):
        witness = cls()
        witness.ref = await system.spawn(ConcurrentSubject)
        return witness

    async def saw(self, *notes):
        with trio.fail_after(30):
            while await self.ref.ask(Notes()) != list(notes):
                await trio.sleep(0.01)


async def outcome_of(ref, message, **options):
    """The reply, or the exception."""
    try:
        return await ref.ask(message, **options)
    except Exception as error:
        return error


async def begin_ask(nursery, ref, message, **options):
    """Ask in the background, and return a function that waits for the outcome."""
    send, receive = trio.open_memory_channel(1)

    async def ask(task_status):
        task_status.started()
        send.send_nowait(await outcome_of(ref, message, **options))

    await nursery.start(ask)
    return receive.receive
