"""Background tasks that a model starts, and the delivery of their results to the model."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from ..protocol.messages import CancelChild, GetRecord, SendMail
from .calls import CallRequest
from .errors import CallFailed
from .handles import CallState, state_of
from .recorder import place_of_caller
from .results import status_of
from .tool_calls import acting_for_model
from .transcript import MAX_SHOWN, result_text

if TYPE_CHECKING:
    from .flow import Flow
    from .running import RunningFlow

_MAIL_RETRY_SECONDS = 0.02
"""The pause before mail is sent again to a child whose call is still passing the hooks."""


class Background:
    """The tasks that run while an agent's model continues its conversation.

    Everything here that depends on timing is recorded, so a replay gives the model the same text.
    The places, such as "Background.query", are part of stored call ids and must never change.
    """

    def __init__(self, running: RunningFlow) -> None:
        self._running, self._recorder = running, running.recorder
        self._calls: dict[str, CallState] = {}
        self._unreported: dict[str, CallState] = {}
        self._mail_read = 0

    def start(self, target: str | Flow, input: Any = None, *, model: str = "") -> str:
        """Start a call, and return its task id. The model receives the result as a message.

        Raises what `ctx.check` raises.
        """
        self._running.caller.check(target, model)
        by_model = acting_for_model.get()
        request = CallRequest(
            target, input, place_of_caller(), model=model, by_model=by_model, background=True
        )
        call = state_of(self._running.call(request))
        call.start(self._running.nursery)
        self._calls[call.id] = self._unreported[call.id] = call
        call.when_ended(self._recorder.inbox_changed.unpark_all)
        return call.id

    async def query(self) -> list[dict[str, str]]:
        """Return the `task` id, `target` and `status` of each task that was started here."""

        async def read() -> list[dict[str, str]]:
            return [_summary(call) for call in self._calls.values()]

        found: list[dict[str, str]] = await self._observe("Background.query", read)
        return found

    async def wait(self, ids: Sequence[str], seconds: float | None) -> list[dict[str, str]]:
        """Wait up to `seconds` for the tasks, or for all if `ids` is empty, and report on each."""
        return await self._report(self._named(ids), seconds, cancel=False)

    async def cancel(self, ids: Sequence[str]) -> list[dict[str, str]]:
        """Cancel the tasks, or all if `ids` is empty, and report on each after it stops."""
        return await self._report(self._named(ids), None, cancel=True)

    async def _report(
        self, calls: list[CallState], seconds: float | None, *, cancel: bool
    ) -> list[dict[str, str]]:
        async def read() -> list[dict[str, str]]:
            for call in calls if cancel else ():
                await self._recorder.task_supervisor.ask(
                    CancelChild(token=self._recorder.token, task=call.id)
                )
            with trio.move_on_after(math.inf if seconds is None else max(seconds, 0)):
                for call in calls:
                    await call.ended.wait()
            return [_summary(call, with_result=True) for call in calls]

        reports: list[dict[str, str]] = await self._observe("Background._report", read)
        for report in reports:
            if report["status"] != "running":
                self._unreported.pop(report["task"], None)
        return reports

    async def result(self, id: str, offset: int = 0) -> str | None:
        """Return the result text of any task in this tree from `offset`, or None if it runs."""

        async def read() -> str | None:
            record = await self._recorder.task_supervisor.ask(
                GetRecord(token=self._recorder.token, task=id)
            )
            if record is None and id not in self._calls:
                return f"Error: there is no task {id}."
            if record is None or record.outcome is None:
                return None
            return result_text(record.intent, record.outcome, offset)

        text: str | None = await self._observe("Background.result", read)
        if text is not None:
            self._unreported.pop(id, None)
        return text

    async def send(self, id: str, text: str) -> None:
        """Send a message to a running agent of this tree or to `parent`, or raise `CallFailed`."""
        to = self._running.request.intent.parent if id == "parent" else id

        async def send_message(text: str) -> str:
            message = SendMail(token=self._recorder.token, task=to, text=text)
            while True:
                problem: str = await self._recorder.task_supervisor.ask(message)
                child = self._calls.get(to)
                if not problem or child is None or child.ended.is_set():
                    return problem
                await trio.sleep(_MAIL_RETRY_SECONDS)

        work = partial(send_message, f"From {self._running.id}: {text}")
        steps = self._running.steps
        if problem := await steps.handle("Background.send", work, "send_message"):
            raise CallFailed(problem)

    async def take_updates(self, name: str, *, wait: bool) -> str:
        """Return the mail and results that the model has not seen. The agent loop calls this.

        With `wait`, wait for an update if a task has not been reported yet.
        """
        recorder, mail = self._recorder, self._running.request.mail
        name = f"{name} news {wait}"

        def ended() -> list[str]:
            return [id for id, call in self._unreported.items() if call.ended.is_set()]

        async def read() -> tuple[list[str], int]:
            while wait and self._unreported and not ended() and len(mail) == self._mail_read:
                await recorder.inbox_changed.park()
            return ended(), len(mail)

        expected = recorder.is_recorded(name) or (wait and self._unreported)
        fresh = recorder.replay.finished.is_set() and (ended() or len(mail) > self._mail_read)
        if not (expected or fresh):
            return ""
        ids, mail_count = await recorder.observe(name, "news", read)
        lines, self._mail_read = mail[self._mail_read : mail_count], mail_count
        for id in ids:
            call = self._unreported.pop(id)
            await call.ended.wait()
            report = _summary(call, with_result=True)
            lines.append(f"Task {id} ({call.target}) is {report['status']}: {report['result']}")
        return "\n\n".join(lines)

    def _observe(self, place: str, read: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        return self._recorder.observe(self._recorder.name(place), "observation", read)

    def _named(self, ids: Sequence[str]) -> list[CallState]:
        if unknown := [id for id in ids if id not in self._calls]:
            known = ", ".join(self._calls) or "none"
            raise CallFailed(f"You started no task {unknown[0]}. Your tasks: {known}.")
        return [self._calls[id] for id in ids or self._calls]


def _summary(call: CallState, *, with_result: bool = False) -> dict[str, str]:
    summary = {"task": call.id, "target": call.target, "status": "running"}
    if call.ended.is_set():
        summary["status"] = status_of(call.result)
        if with_result:
            text = str(call.result)
            more = "\n[Cut. Call get_task_result for the rest.]" if len(text) > MAX_SHOWN else ""
            summary["result"] = text[:MAX_SHOWN] + more
    return summary
