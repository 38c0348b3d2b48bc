"""Seeing a task through one tool call: its progress, its questions, and its result.

Up to protocol 2025-11-25 a server asks the client during the call. From 2026-07-28 it ends the
request with its questions, and the client repeats the request with the answers and a position.
"""

from dataclasses import dataclass
from typing import Any

import trio
from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp.types import CallToolResult, ElicitRequest, InputRequiredResult
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel

from callboard_actors.protocol.events import (
    Event,
    QuestionEvent,
    ResultEvent,
)

from ..client.runtime import Runtime
from ..client.service_client import client_of
from ..client.task import result_event, result_from
from ..formatting.text import subject
from ..supervisor.messages import Cursor, Questions, Watch, WrongRequest
from .replies import answer_in, form, tool_result

HEARTBEAT = 10.0
"""Seconds between signs of life, for clients whose timeout is reset by progress."""
ROUNDS = 10
"""Clients give a call up after so many repeats, and would then not know which task it was."""
_CALLS_REPORTED = 20
"""Of the calls that start at about the same time."""


class EventPosition(BaseModel):
    """How far one tool call has followed its task."""

    task: str
    cursor: Cursor = Cursor()
    progress: int = 0
    rounds: int = 0


@dataclass
class ToolCallSession:
    runtime: Runtime
    context: ServerRequestContext[Any]
    place: EventPosition

    async def attend(self, replies: dict[str, Any]) -> CallToolResult | InputRequiredResult:
        """`replies` are the client's to the last round's forms, by the ids of their questions."""
        modern = self.context.protocol_version in MODERN_PROTOCOL_VERSIONS
        if not self.place.rounds:
            await self._report(f"task {self.place.task}")
        while True:
            keep_asking, remark = await self._take(replies)
            result = await self._follow()
            questions = result["questions"]
            if not (questions and keep_asking and self._has_forms()):
                return tool_result(result, remark)
            if not modern:
                replies = {questions[0]["task"]: await self._elicit(questions[0])}
            elif self.place.rounds >= ROUNDS:
                return tool_result(result)
            else:
                self.place.rounds += 1
                forms = {each["task"]: ElicitRequest(params=form(each)) for each in questions}
                return InputRequiredResult(
                    input_requests={**forms}, request_state=self.place.model_dump_json()
                )

    def _has_forms(self) -> bool:
        capabilities = self.context.session.client_capabilities
        offered = capabilities.elicitation if capabilities else None
        return offered is not None and (offered.form is not None or offered.url is None)

    async def _elicit(self, question: QuestionEvent) -> object:
        asked = form(question)
        try:
            return await self.context.session.elicit_form(
                asked.message, asked.requested_schema, self.context.request_id
            )
        except MCPError:
            return None  # The result says how else it can be answered.

    async def _take(self, replies: dict[str, Any]) -> tuple[bool, str]:
        """Whether every reply settled its question; and why one did not, if that needs saying."""
        settled, remark = True, ""
        for id, reply in replies.items():
            # Another shell, or an "always" before it, may have answered it meanwhile.
            if (question := await open_question(self.runtime, self.place.task, id)) is None:
                continue
            if (answer := answer_in(reply, question)) is None:
                settled = False
                continue
            try:
                await answer_and_resume(self.runtime, id, answer)
            except WrongRequest as error:
                settled, remark = False, f"The user's answer was not taken: {error}."
        return settled, remark

    async def _follow(self) -> ResultEvent:
        """The task's result, once it has ended or only an answer could move it on."""
        place = self.place
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._beat)
            while True:
                watch = Watch(id=place.task, cursor=place.cursor, unattended=True)
                batch = await client_of(self.runtime).request(watch)
                place.cursor = batch.cursor
                for line in [*filter(None, map(_news, batch.events))][-_CALLS_REPORTED:]:
                    await self._report(line)
                if report := batch.report:
                    nursery.cancel_scope.cancel()
                    break
        return result_event(result_from(place.task, report))

    async def _beat(self) -> None:
        while True:
            await trio.sleep(HEARTBEAT)
            await self._report(f"task {self.place.task} is still running")

    async def _report(self, message: str) -> None:
        self.place.progress += 1
        await self.context.session.report_progress(self.place.progress, message=message)


async def open_question(runtime: Runtime, task: str, id: str) -> QuestionEvent | None:
    """The question `id`, if it is open in the tree that `task` is in."""
    questions = await client_of(runtime).request(Questions(id=task))
    return next((question for question in questions if question["task"] == id), None)


async def answer_and_resume(runtime: Runtime, question: str, answer: Any) -> None:
    if idle := await runtime.task(question).answer(answer):
        await runtime.resume(idle)


def _news(event: Event) -> str:
    if event["type"] == "call":
        return f"{event['kind']} {event['target']} {subject(event['kind'], event['input'])}".strip()
    return event["text"] if event["type"] == "warning" else ""
