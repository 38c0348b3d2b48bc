"""One attempt at running a flow: it names each call, and replays it or takes it to the ledger."""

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
_INLINED = ("<listcomp>", "<setcomp>", "<dictcomp>")
_OURS = ("/callboard_actors/", "/callboard/builtin/plugins/")


@contextmanager
def branch(name: str) -> Iterator[None]:
    """Count the calls made inside the block apart from those of concurrent branches."""
    token = _branch.set(f"{_branch.get()}{name}/")
    try:
        yield
    finally:
        _branch.reset(token)


def place_of_caller() -> str:
    """Where the caller's caller is in the code. Edits outside its function do not move it.

    Nor does an upgrade: Callboard's own flows are not snapshotted, so their lines are left out, and
    so are the frames that comprehensions have only before Python 3.12.
    """
    frame = sys._getframe(2)
    line = frame.f_lineno
    while frame.f_code.co_name in _INLINED and frame.f_back:
        frame = frame.f_back
    function, is_ours = _function(frame.f_code.co_qualname, frame.f_code.co_filename)
    return function if is_ours else f"{function}+{line - frame.f_code.co_firstlineno}"


@lru_cache(maxsize=1024)
def _function(name: str, file: str) -> tuple[str, bool]:
    parts = (part for part in name.split(".") if part not in _INLINED)
    return ".".join(parts), any(folder in file for folder in _OURS)


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=10).hexdigest()


def child_id(parent: str, name: str) -> str:
    return f"{parent.partition('-')[0]}-{digest(f'{parent} {name}'.encode(errors='replace'))}"


class Recorder:
    def __init__(self, system: System, run: RunFlow, replay: Replay) -> None:
        self.system, self.replay = system, replay
        self.task_supervisor: Ref[Any] = run.task_supervisor
        self.token = run.token
        self.task = run.intent.id
        self.closing = False
        self.waiting: set[trio.lowlevel.Task] = set()
        """The trio tasks that wait for another task's outcome."""
        self.news = trio.lowlevel.ParkingLot()
        """Woken by mail, and by the end of background work."""
        self.permits: AbstractAsyncContextManager[None] = nullcontext()
        """Held while a call is being carried out. Replayed calls and questions need none."""
        self._occurrences = Counter[str]()
        self._watched = False
        self.held: dict[str, list[str]] = {}
        """What each running turn has streamed while nobody was watching."""

    def name(self, place: str, fingerprint: str = "", key: str = "") -> str:
        """Name a call by its key, or by its place, its content, and how often it came before."""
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
        """Whether an earlier attempt made this call, and this one has not yet."""
        return self.id_of(name) in self.replay.unclaimed

    async def submit(
        self, intent: Intent, prepare: Callable[[SubmitCall], Awaitable[None]] | None = None
    ) -> Outcome:
        """Have the ledger carry out a call. Cancelling this cancels the call."""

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

        return await self._replayed_or(intent, live)

    async def step(self, intent: Intent, work: Callable[[bool], Awaitable[Outcome]]) -> Outcome:
        """Run `work` here, between its intent and its outcome. It is told if anyone watches."""

        async def live(again: bool) -> Outcome:
            begin = BeginStep(token=self.token, intent=intent, again=again)
            permit: StepPermit = await self.task_supervisor.ask(begin)
            if permit.outcome:
                return permit.outcome
            outcome = await work(permit.watched)
            await self._tell(FinishStep(token=self.token, task=intent.id, outcome=outcome))
            return outcome

        return await self._replayed_or(intent, live)

    async def note(
        self, intent: Intent, work: Callable[[], Awaitable[Outcome]], seconds: float = 0
    ) -> Outcome:
        """Record what `work`, which must have no effect, comes to."""

        async def live(again: bool) -> Outcome:
            await trio.lowlevel.checkpoint()
            outcome = await work()
            note = RecordResult(token=self.token, intent=intent, outcome=outcome, seconds=seconds)
            await self._tell(note)
            return outcome

        return await self._replayed_or(intent, live)

    async def _replayed_or(
        self, intent: Intent, live: Callable[[bool], Awaitable[Outcome]]
    ) -> Outcome:
        try:
            record = await self.replay.claim(intent)
            return (record and record.outcome) or await live(record is not None)
        except trio.Cancelled as cancelled:
            if not self.closing:
                by_error = cancelled.source == "nursery"
                await self._tell(AbandonCall(token=self.token, intent=intent, by_error=by_error))
            raise

    async def record(self, intent: Intent, outcome: Outcome, seconds: float = 0) -> Outcome:
        async def known() -> Outcome:
            return outcome

        return await self.note(intent, known, seconds)

    async def observe(
        self, name: str, target: str, look: Callable[[], Awaitable[Any]], part: str = ""
    ) -> Any:
        """The value that `look` gives, or gave the first time: who won a race, say."""

        async def work() -> Outcome:
            return Outcome(value=pack(await look()))

        intent = self.intent(name, "note", target, place=name, part=part)
        return unpack((await self.note(intent, work)).value)

    def watch(self) -> None:
        """Pass on what models stream, from the start of the turns that are running."""
        self._watched = True
        while self.held:
            task, pieces = self.held.popitem()
            self.stream(task, "".join(pieces))

    def stream(self, task: str, text: str | None) -> None:
        if not self._watched:
            if text is None:
                self.held.pop(task, None)
            else:
                self.held.setdefault(task, []).append(text)
        elif link := self.system.route(self.task_supervisor.address):
            link.tell_nowait(
                self.task_supervisor.id, StreamedText(root=self.token[3], task=task, text=text)
            )

    async def _tell(self, message: Message[None]) -> None:
        """What has happened is reported even if the flow is being cancelled."""
        link = self.system.route(self.task_supervisor.address)
        if link is None:
            raise CallboardError("the supervisor has gone")
        if not link.tell_nowait(self.task_supervisor.id, message):
            with trio.CancelScope(shield=True):
                await link.tell(self.task_supervisor.id, message)
