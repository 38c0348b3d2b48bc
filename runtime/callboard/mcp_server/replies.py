"""A task's questions as forms, and its result as a tool's. No I/O."""

import json
from collections.abc import Iterator
from typing import Any

from mcp.types import CallToolResult, ElicitRequestFormParams, ElicitResult, TextContent

from callboard_actors.execution.serialization import text_of
from callboard_actors.protocol.events import (
    QuestionEvent,
    ResultEvent,
)

from ..formatting.hints import advice, choices, how_to_answer, wording
from .tools import ANSWER, RESUME

_SHOWN = ("task", "status", "answer", "outputs", "error", "reason", "usage", "questions")
_FORM_TYPES = ("string", "boolean", "integer", "number")


def form(question: QuestionEvent) -> ElicitRequestFormParams:
    """A form has plain fields only, so any other answer is typed as JSON."""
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
        message=wording(question),
        requested_schema={
            "type": "object",
            "properties": {"answer": field},
            "required": ["answer"],
        },
    )


def answer_in(reply: object, question: QuestionEvent) -> Any:
    """None leaves the question open. To decline an approval is to refuse the call."""
    match reply:
        case ElicitResult(action="accept", content={"answer": answer}):
            return answer
        case ElicitResult(action="decline") if question["approves"]:
            return "no"
    return None


def tool_result(result: ResultEvent, remark: str = "") -> CallToolResult:
    """A task that waits for an answer has not gone wrong."""
    waiting = result["status"] == "waiting" and result["questions"]
    if result["status"] == "done":
        text = "" if result["answer"] is None else text_of(result["answer"])
    else:
        lines = _how_to_go_on(result) if waiting else advice(result)
        text = "\n".join(filter(None, [remark, *lines]))
    return CallToolResult(
        content=[TextContent(text=text)],
        structured_content={name: value for name, value in result.items() if name in _SHOWN},
        is_error=not (waiting or result["status"] == "done"),
    )


def refusal(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], is_error=True)


def how_to_approve(question: QuestionEvent) -> str:
    return f"Only the user can approve this, in a terminal:\n{how_to_answer(question)}"


def _how_to_go_on(result: ResultEvent) -> Iterator[str]:
    yield f"Task {result['task']} is waiting for an answer."
    for question in result["questions"]:
        if question["approves"]:
            yield how_to_approve(question)
        else:
            accepted = f" ({choices(question)})" if choices(question) else ""
            yield f"{wording(question)}{accepted}"
            yield f'  Answer with the tool {ANSWER.name}, and question="{question["task"]}".'
    yield f'To go on, or to have the user asked again: {RESUME.name}, task="{result["task"]}".'
