"""Converts a task's questions to MCP forms, and its result to a tool result. It does no I/O."""

import json
from collections.abc import Iterator
from typing import Any

from mcp.types import CallToolResult, ElicitRequestFormParams, ElicitResult, TextContent

from callboard_actors.execution.serialization import text_of
from callboard_actors.protocol.events import QuestionEvent, ResultEvent

from ..formatting.hints import choices, how_to_answer, next_steps, question_text
from .tools import ANSWER, RESUME

_RESULT_FIELDS = ("task", "status", "answer", "outputs", "error", "reason", "usage", "questions")
_FORM_TYPES = ("string", "boolean", "integer", "number")


def question_form(question: QuestionEvent) -> ElicitRequestFormParams:
    """Return the form for a question. Fields are scalars, so other answers are entered as JSON."""
    schema = question["schema"]
    field: dict[str, Any]
    if question["approves"]:
        field = {"type": "string", "enum": ["yes", "no", "always"], "title": "Allow it?"}
    elif question["options"]:
        field = {"type": "string", "enum": question["options"]}
    elif schema.get("type") in _FORM_TYPES:
        field = {"type": schema["type"]}
    else:
        field = {"type": "string", "description": f"JSON that fits {json.dumps(schema)}"}
    return ElicitRequestFormParams(
        message=question_text(question),
        requested_schema={
            "type": "object",
            "properties": {"answer": field},
            "required": ["answer"],
        },
    )


def answer_from_reply(reply: object, question: QuestionEvent) -> Any:
    """Return the answer in a form's reply, or None to leave the question open.

    Declining the form of an approval denies the call.
    """
    match reply:
        case ElicitResult(action="accept", content={"answer": answer}):
            return answer
        case ElicitResult(action="decline") if question["approves"]:
            return "no"
    return None


def tool_result(result: ResultEvent, notice: str = "") -> CallToolResult:
    """Return a task's result as a tool result. Waiting for an answer is not an error."""
    waiting = result["status"] == "waiting" and result["questions"]
    if result["status"] == "done":
        text = "" if result["answer"] is None else text_of(result["answer"])
    else:
        lines = _how_to_continue(result) if waiting else next_steps(result)
        text = "\n".join(filter(None, [notice, *lines]))
    return CallToolResult(
        content=[TextContent(text=text)],
        structured_content={
            name: value for name, value in result.items() if name in _RESULT_FIELDS
        },
        is_error=not (waiting or result["status"] == "done"),
    )


def error_result(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], is_error=True)


def how_to_approve(question: QuestionEvent) -> str:
    return f"Only the user can approve this, in a terminal:\n{how_to_answer(question)}"


def _how_to_continue(result: ResultEvent) -> Iterator[str]:
    """Yield the lines that tell the client's model how to continue a waiting task."""
    yield f"Task {result['task']} is waiting for an answer."
    for question in result["questions"]:
        if question["approves"]:
            yield how_to_approve(question)
        else:
            accepted = f" ({choices(question)})" if choices(question) else ""
            yield f"{question_text(question)}{accepted}"
            yield f'  Answer with the tool {ANSWER.name}, and question="{question["task"]}".'
    yield f'To go on, or to have the user asked again: {RESUME.name}, task="{result["task"]}".'
