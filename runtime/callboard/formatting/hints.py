"""Tells the user what a question asks, why a task is not done, and what to do next."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .exit_status import WAITING, exit_status
from .text import command

if TYPE_CHECKING:
    from callboard_actors.protocol.events import QuestionEvent, ResultEvent


_RAISABLE_LIMITS = ("depth", "descendants", "turns", "tokens", "cost", "seconds")
_TRANSIENT_REASONS = ("model", "unavailable", "interrupted", "journal")


def question_text(question: QuestionEvent) -> str:
    """Return the full text of a question, with its reason first."""
    return "\n".join(filter(None, (question["reason"], question["text"])))


def choices(question: QuestionEvent) -> str:
    """Describe the accepted answers. Return an empty string if any text is accepted."""
    if question["approves"]:
        return "yes/no/always"
    kind = question["schema"].get("type", "JSON")
    named = "yes/no" if kind == "boolean" else "" if kind == "string" else str(kind)
    return "/".join(question["options"]) or named


def how_to_answer(question: QuestionEvent) -> str:
    """Return a question's text, and the command that answers it."""
    answer = command(f"tasks answer {question['task']} VALUE")
    accepted = f"  # {choices(question)}" if choices(question) else ""
    return f"{question_text(question)}\n  {answer}{accepted}"


def next_steps(result: ResultEvent) -> Iterator[str]:
    """Yield the reason that the task is not done, and the commands that would help."""
    id, status, error = result["task"], result["status"], result["error"]
    resume = command(f"tasks resume {id}")
    if exit_status(result) == WAITING:
        yield f"Task {id} is waiting for an answer."
        yield from map(how_to_answer, result["questions"])
        yield f"Then go on with:\n  {resume}"
    elif status in ("pending", "waiting"):
        yield f"Task {id} is not finished: {error}. Go on with:\n  {resume}"
    elif status == "cancelled":
        yield f"Task {id} was cancelled."
    elif status in ("failed", "lost"):
        yield f"Task {id} failed: {error}"
        yield from _suggested_fix(result, resume)


def _suggested_fix(result: ResultEvent, resume: str) -> Iterator[str]:
    limit = result["details"].get("limit")
    if result["details"].get("misconfigured") == "":
        return  # A task keeps the model and the options that it started with.
    if result["uncertain"]:
        yield f"Check whether that call took effect. To make it again:\n  {resume} --retry-lost"
    elif limit in _RAISABLE_LIMITS:
        yield f"Go on with a higher limit:\n  {resume} --limit {limit}=N"
    elif result["reason"] in _TRANSIENT_REASONS:
        yield f"Once that is put right, go on with:\n  {resume}"
    elif result["traceback"]:
        yield "Its traceback is in the result of:\n  " + command(
            f"tasks watch {result['task']} --json"
        )
