"""Gives each call of a flow a stable id, and replays it or records it with the task supervisor.

A call's name is made of its place in the code, a digest of its content, and the number of equal
calls before it. Its id is a digest of that name and its parent's id. Ids are stored, so the format
of names must never change.
"""

import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import trio

from callboard_bus import CallboardError, Message
from callboard_bus.codec import pack, unpack

from ..core import Ref, System
from ..protocol.messages import (
    AbandonCall,
    BeginStep,
    FinishStep,
    RecordResult,
    RunFlow,
    StepPermit,
    StreamedText,
    SubmitCall,
)
from ..protocol.tasks import Intent, Kind, Outcome
from .replay import Replay

_branch: ContextVar[str] = ContextVar("branch", default="")
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
_CALLBOARD_FOLDERS = ("/callboard_actors/", "/callboard/builtin/plugins/")


@contextmanager
def branch(name: str) -> Iterator[None]:
    """Count the calls inside the block separately from those of concurrent branches."""
    token = _branch.set(f"{_branch.get()}{name}/")
    try:
        yield
    finally:
        _branch.reset(token)


def place_of_caller() -> str:
    """Return the place in the code of the caller's caller: a function's name and a line offset.

    Edits outside that function do not change the place, and neither does an upgrade. Callboard's
    own flows are not snapshotted, so their places have no line offset. The frames of comprehensions
    are skipped, because they exist only before Python 3.12.
    """
    frame = sys._getframe(2)
    line = frame.f_lineno
    while frame.f_code.co_name in _COMPREHENSIONS and frame.f_back:
        frame = frame.f_back
    function, is_builtin = _describe_function(frame.f_code.co_qualname, frame.f_code.co_filename)
    return function if is_builtin else f"{function}+{line - frame.f_code.co_firstlineno}"


@lru_cache(maxsize=1024)
def _describe_function(name: str, file: str) -> tuple[str, bool]:
    """Return a function's name without comprehensions, and whether it is part of Callboard."""
    parts = (part for part in name.split(".") if part not in _COMPREHENSIONS)
    return ".".join(parts), any(folder in file for folder in _CALLBOARD_FOLDERS)


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=10).hexdigest()


def child_id(parent: str, name: str) -> str:
    """Return the id of the call `name` of the task `parent`. It starts with the root task's id."""
    return f"{parent.partition('-')[0]}-{digest(f'{parent} {name}'.encode(errors='replace'))}"


class Recorder:
    """The journal client of one attempt at running a flow."""

    def __init__(self, system: System, run: RunFlow, replay: Replay) -> None:
        self.system, self.replay = system, replay
        self.task_supervisor: Ref[Any] = run.task_supervisor
        self.token = run.token
        self.task = run.intent.id
        self.closing = False
        """True once the attempt is ending. Only the flow's own code may withdraw a call."""
        self.waiting: set[trio.lowlevel.Task] = set()
        """The trio tasks that wait for the outcome of a child task."""
        self.inbox_changed = trio.lowlevel.ParkingLot()
        """Its waiters are woken when mail arrives or a background task ends."""
        self.permits: AbstractAsyncContextManager[None] = nullcontext()
        """Limits the calls that run at once. Replayed calls and questions take no permit."""
        self._occurrences = Counter[str]()
        self._watched = False
        self.unsent_text: dict[str, list[str]] = {}
        """The text that each running model turn has streamed while nobody was watching."""

    def name(self, place: str, fingerprint: str = "", key: str = "") -> str:
        """Name a call by its key, or by its place, its content and a count of equal calls."""
        if key:
            return f"key {key}"
        name = f"{_branch.get()}{place} {fingerprint}"
        self._occurrences[name] += 1
        return f"{name} {self._occurrences[name]}"

    def id_of(self, name: str) -> str:
        return child_id(self.task, name)

    def intent(self, name: str, kind: Kind, target: str, **more: Any) -> Intent:
        return Intent(id=self.id_of(name), parent=self.task, kind=kind, target=target, **more)

    def is_recorded(self, name: str) -> bool:
        """Return whether an earlier attempt made this call and this attempt has not yet."""
        return self.id_of(name) in self.replay.unclaimed

    async def submit(
        self, intent: Intent, prepare: Callable[[SubmitCall], Awaitable[None]] | None = None
    ) -> Outcome:
        """Ask the task supervisor to run a call. Cancelling this cancels the call.

        `prepare` can complete the message before it is sent. It does not run for a replayed call.
        """

        async def live(again: bool) -> Outcome:
            message = SubmitCall(token=self.token, intent=intent, again=again)
            if prepare:
                await prepare(message)
            async with nullcontext() if intent.kind == "question" else self.permits:
                self.waiting.add(task := trio.lowlevel.current_task())
                try:
                    outcome: Outcome = await self.task_supervisor.ask(message)
                finally:
                    self.waiting.discard(task)
            return outcome

        return await self._replay_or_run(intent, live)

    async def step(self, intent: Intent, work: Callable[[bool], Awaitable[Outcome]]) -> Outcome:
        """Record the intent, run `work` in this process, and record its outcome.

        The argument of `work` says whether a client is watching the task.
        """

        async def live(again: bool) -> Outcome:
            begin = BeginStep(token=self.token, intent=intent, again=again)
            permit: StepPermit = await self.task_supervisor.ask(begin)
            if permit.outcome:
                return permit.outcome
            outcome = await work(permit.watched)
            await self._tell(FinishStep(token=self.token, task=intent.id, outcome=outcome))
            return outcome

        return await self._replay_or_run(intent, live)

    async def note(
        self, intent: Intent, work: Callable[[], Awaitable[Outcome]], seconds: float = 0
    ) -> Outcome:
        """Run `work`, which must have no side effects, and then record its intent and outcome."""

        async def live(again: bool) -> Outcome:
            await trio.lowlevel.checkpoint()
            outcome = await work()
            note = RecordResult(token=self.token, intent=intent, outcome=outcome, seconds=seconds)
            await self._tell(note)
            return outcome

        return await self._replay_or_run(intent, live)

    async def _replay_or_run(
        self, intent: Intent, live: Callable[[bool], Awaitable[Outcome]]
    ) -> Outcome:
        """Return the recorded outcome, or else run `live`, telling it if the call began before."""
        try:
            record = await self.replay.claim(intent)
            return (record and record.outcome) or await live(record is not None)
        except trio.Cancelled as cancelled:
            if not self.closing:
                by_error = cancelled.source == "nursery"
                await self._tell(AbandonCall(token=self.token, intent=intent, by_error=by_error))
            raise

    async def record(self, intent: Intent, outcome: Outcome, seconds: float = 0) -> Outcome:
        """Record an outcome that is already known. A replay returns the recorded one."""

        async def known() -> Outcome:
            return outcome

        return await self.note(intent, known, seconds)

    async def observe(
        self, name: str, target: str, read: Callable[[], Awaitable[Any]], part: str = ""
    ) -> Any:
        """Record and return the value of `read`, such as the winner of a race, or replay it."""

        async def work() -> Outcome:
            return Outcome(value=pack(await read()))

        intent = self.intent(name, "note", target, place=name, part=part)
        return unpack((await self.note(intent, work)).value)

    def watch(self) -> None:
        """Start forwarding streamed text, including what the running turns have streamed so far."""
        self._watched = True
        while self.unsent_text:
            task, pieces = self.unsent_text.popitem()
            self.stream(task, "".join(pieces))

    def stream(self, task: str, text: str | None) -> None:
        """Forward or buffer a piece of a model's text. None discards the turn's text so far."""
        if not self._watched:
            if text is None:
                self.unsent_text.pop(task, None)
            else:
                self.unsent_text.setdefault(task, []).append(text)
        elif link := self.system.route(self.task_supervisor.address):
            link.tell_nowait(self.task_supervisor.id, StreamedText(task=task, text=text))

    async def _tell(self, message: Message[None]) -> None:
        """Send a message to the task supervisor, even if the flow is being cancelled."""
        link = self.system.route(self.task_supervisor.address)
        if link is None:
            raise CallboardError("The connection to the supervisor was lost.")
        if not link.tell_nowait(self.task_supervisor.id, message):
            with trio.CancelScope(shield=True):
                await link.tell(self.task_supervisor.id, message)
