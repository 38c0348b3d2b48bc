"""Follows a task during one tool call, to report its progress, questions and result.

Up to protocol version 2025-11-25, the server sends questions to the client during the call. From
version 2026-07-28, it ends the request with the questions, and the client repeats the request with
the answers and a position.
"""

from dataclasses import dataclass
from typing import Any

import trio
from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp.types import CallToolResult, ElicitRequest, InputRequiredResult
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel

from callboard_actors.protocol.events import Event, QuestionEvent, ResultEvent

from ..client.runtime import Runtime
from ..client.service_client import client_of
from ..client.task import result_event, result_from
from ..formatting.text import subject
from ..supervisor.messages import Cursor, Questions, Watch, WrongRequest
from .replies import answer_from_reply, question_form, tool_result

HEARTBEAT = 10.0
"""The seconds between progress reports, for clients that reset their timeout on progress."""
MAX_ROUNDS = 10
"""The maximum rounds of forms. Clients abandon a call after more, and then lose the task's id."""
_MAX_REPORTS_PER_BATCH = 20
"""The maximum number of progress messages for one batch of events. The latest are sent."""


class EventPosition(BaseModel):
    """The position of one tool call in its task's events, kept between rounds of forms."""

    task: str
    cursor: Cursor = Cursor()
    progress: int = 0
    rounds: int = 0


@dataclass
class ToolCallSession:
    """One MCP request that follows a task until it ends or needs an answer."""

    runtime: Runtime
    context: ServerRequestContext[Any]
    position: EventPosition

    async def run(self, replies: dict[str, Any]) -> CallToolResult | InputRequiredResult:
        """Follow the task, and return its result or the forms that the client must fill in.

        `replies` holds the client's replies to the previous round of forms, by question id.
        """
        modern = self.context.protocol_version in MODERN_PROTOCOL_VERSIONS
        if not self.position.rounds:
            await self._report(f"task {self.position.task}")
        while True:
            keep_asking, notice = await self._apply_replies(replies)
            result = await self._follow()
            questions = result["questions"]
            if not (questions and keep_asking and self._supports_forms()):
                return tool_result(result, notice)
            if not modern:
                replies = {questions[0]["task"]: await self._elicit(questions[0])}
            elif self.position.rounds >= MAX_ROUNDS:
                return tool_result(result)
            else:
                self.position.rounds += 1
                forms = {
                    each["task"]: ElicitRequest(params=question_form(each)) for each in questions
                }
                return InputRequiredResult(
                    input_requests={**forms}, request_state=self.position.model_dump_json()
                )

    def _supports_forms(self) -> bool:
        capabilities = self.context.session.client_capabilities
        elicitation = capabilities.elicitation if capabilities else None
        return elicitation is not None and (elicitation.form is not None or elicitation.url is None)

    async def _elicit(self, question: QuestionEvent) -> object:
        params = question_form(question)
        try:
            return await self.context.session.elicit_form(
                params.message, params.requested_schema, self.context.request_id
            )
        except MCPError:
            return None  # The tool result explains the other ways to answer.

    async def _apply_replies(self, replies: dict[str, Any]) -> tuple[bool, str]:
        """Pass the client's replies to the task.

        Returns whether every reply answered its question, and a message if an answer was rejected.
        """
        all_answered, notice = True, ""
        for id, reply in replies.items():
            # Another process, or an earlier "always", may have answered the question already.
            if (question := await open_question(self.runtime, self.position.task, id)) is None:
                continue
            if (answer := answer_from_reply(reply, question)) is None:
                all_answered = False
                continue
            try:
                await answer_and_resume(self.runtime, id, answer)
            except WrongRequest as error:
                all_answered, notice = False, f"The user's answer was not taken: {error}."
        return all_answered, notice

    async def _follow(self) -> ResultEvent:
        """Report progress, and return the result once the task ends or is blocked on questions."""
        position = self.position
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._send_heartbeats)
            while True:
                watch = Watch(id=position.task, cursor=position.cursor, unattended=True)
                batch = await client_of(self.runtime).request(watch)
                position.cursor = batch.cursor
                messages = [*filter(None, map(_progress_message, batch.events))]
                for message in messages[-_MAX_REPORTS_PER_BATCH:]:
                    await self._report(message)
                if report := batch.report:
                    nursery.cancel_scope.cancel()
                    break
        return result_event(result_from(position.task, report))

    async def _send_heartbeats(self) -> None:
        while True:
            await trio.sleep(HEARTBEAT)
            await self._report(f"task {self.position.task} is still running")

    async def _report(self, message: str) -> None:
        self.position.progress += 1
        await self.context.session.report_progress(self.position.progress, message=message)


async def open_question(runtime: Runtime, task: str, id: str) -> QuestionEvent | None:
    """Return the question `id` if it is open in the tree that contains `task`."""
    questions = await client_of(runtime).request(Questions(id=task))
    return next((question for question in questions if question["task"] == id), None)


async def answer_and_resume(runtime: Runtime, question: str, answer: Any) -> None:
    """Answer a question, and resume its task if no process is running it."""
    if unowned := await runtime.task(question).answer(answer):
        await runtime.resume(unowned)


def _progress_message(event: Event) -> str:
    """Return the progress message for an event, or "" if the event is not reported."""
    if event["type"] == "call":
        return f"{event['kind']} {event['target']} {subject(event['kind'], event['input'])}".strip()
    return event["text"] if event["type"] == "warning" else ""
