"""Work that a model started and went on without, and how word of it gets back to the model."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from ..protocol.messages import CancelChild, GetRecord, SendMail
from .calls import CallRequest
from .handles import Handle
from .recorder import place_of_caller
from .results import CallFailed, status_of
from .steps import Steps
from .tool_calls import acting_for_model
from .transcript import MAX_SHOWN, result_text

if TYPE_CHECKING:
    from .context import Context
    from .flow import Flow

_STARTING = 0.02
"""The pause before mail is offered again to a child that is still on its way through the hooks."""


class Background:
    """Whatever depends on timing here is recorded, so a replay tells the model the same.

    The places, such as "Background.query", are part of stored call ids and must never change.
    """

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._attempt = ctx, ctx.attempt
        self._handles: dict[str, Handle] = {}
        self._unreported: dict[str, Handle] = {}
        self._mail_read = 0

    def start(self, target: str | Flow, input: Any = None, *, model: str = "") -> str:
        """Start a call, and return its id. Its result will reach the model as a message."""
        self._ctx.check(target, model)
        by_model = acting_for_model.get()
        call = CallRequest(
            target, input, place_of_caller(), model=model, by_model=by_model, background=True
        )
        handle = self._ctx.launch(call)
        self._handles[handle.id] = self._unreported[handle.id] = handle
        handle.when_ended(self._attempt.news.unpark_all)
        return handle.id

    async def query(self) -> list[dict[str, str]]:
        async def look() -> list[dict[str, str]]:
            return [_summary(handle) for handle in self._handles.values()]

        found: list[dict[str, str]] = await self._observe("Background.query", look)
        return found

    async def wait(self, ids: Sequence[str], seconds: float | None) -> list[dict[str, str]]:
        """Wait for the tasks, or for all if none is named, and report on each."""
        return await self._report(self._named(ids), seconds, cancel=False)

    async def cancel(self, ids: Sequence[str]) -> list[dict[str, str]]:
        """Cancel the tasks, or all if none is named, and wait until they have stopped."""
        return await self._report(self._named(ids), None, cancel=True)

    async def _report(
        self, handles: list[Handle], seconds: float | None, *, cancel: bool
    ) -> list[dict[str, str]]:
        async def look() -> list[dict[str, str]]:
            for handle in handles if cancel else ():
                await self._attempt.task_supervisor.ask(
                    CancelChild(token=self._attempt.token, task=handle.id)
                )
            with trio.move_on_after(math.inf if seconds is None else max(seconds, 0)):
                for handle in handles:
                    await handle.ended.wait()
            return [_summary(handle, with_result=True) for handle in handles]

        reports: list[dict[str, str]] = await self._observe("Background._report", look)
        for report in reports:
            if report["status"] != "running":
                self._unreported.pop(report["task"], None)
        return reports

    async def result(self, id: str, offset: int = 0) -> str | None:
        """The result of any task of this tree, from `offset` on; None if it has none yet."""

        async def look() -> str | None:
            record = await self._attempt.task_supervisor.ask(
                GetRecord(token=self._attempt.token, task=id)
            )
            if record is None and id not in self._handles:
                return f"Error: there is no task {id}."
            if record is None or record.outcome is None:
                return None
            return result_text(record.intent, record.outcome, offset)

        text: str | None = await self._observe("Background.result", look)
        if text is not None:
            self._unreported.pop(id, None)
        return text

    async def send(self, id: str, text: str) -> None:
        """Send a message to a running agent of this tree, or to `parent`."""
        to = self._ctx.run.intent.parent if id == "parent" else id

        async def send_message(text: str) -> str:
            message = SendMail(token=self._attempt.token, task=to, text=text)
            while True:
                problem: str = await self._attempt.task_supervisor.ask(message)
                child = self._handles.get(to)
                if not problem or child is None or child.ended.is_set():
                    return problem
                await trio.sleep(_STARTING)

        work = partial(send_message, f"From {self._ctx.run_id}: {text}")
        steps = Steps(self._attempt, self._ctx.workspace)
        if problem := await steps.handle("Background.send", work, "send_message"):
            raise CallFailed(problem)

    async def news(self, name: str, *, wait: bool) -> str:
        """What the model has not been told yet. With `wait`, wait for it if any is to come."""
        attempt, mail = self._attempt, self._ctx.run.mail
        name = f"{name} news {wait}"

        def ended() -> list[str]:
            return [id for id, handle in self._unreported.items() if handle.ended.is_set()]

        async def look() -> tuple[list[str], int]:
            while wait and self._unreported and not ended() and len(mail) == self._mail_read:
                await attempt.news.park()
            return ended(), len(mail)

        expected = attempt.is_recorded(name) or (wait and self._unreported)
        fresh = attempt.replay.finished.is_set() and (ended() or len(mail) > self._mail_read)
        if not (expected or fresh):
            return ""
        ids, read = await attempt.observe(name, "news", look)
        lines, self._mail_read = mail[self._mail_read : read], read
        for id in ids:
            handle = self._unreported.pop(id)
            await handle.ended.wait()
            report = _summary(handle, with_result=True)
            lines.append(f"Task {id} ({handle.target}) is {report['status']}: {report['result']}")
        return "\n\n".join(lines)

    def _observe(self, place: str, look: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        return self._attempt.observe(self._attempt.name(place), "observation", look)

    def _named(self, ids: Sequence[str]) -> list[Handle]:
        if unknown := [id for id in ids if id not in self._handles]:
            known = ", ".join(self._handles) or "none"
            raise CallFailed(f"You started no task {unknown[0]}. Your tasks: {known}.")
        return [self._handles[id] for id in ids or self._handles]


def _summary(handle: Handle, *, with_result: bool = False) -> dict[str, str]:
    summary = {"task": handle.id, "target": handle.target, "status": "running"}
    if handle.ended.is_set():
        summary["status"] = status_of(handle.result)
        if with_result:
            text = str(handle.result)
            more = "\n[Cut. Call get_task_result for the rest.]" * (len(text) > MAX_SHOWN)
            summary["result"] = text[:MAX_SHOWN] + more
    return summary
