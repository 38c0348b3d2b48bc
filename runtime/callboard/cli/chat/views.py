"""The plain text and JSON views of a chat. The view for a terminal is `Screen`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from callboard_actors.protocol.events import QuestionEvent, ResultEvent

from ...formatting.hints import question_text
from ...formatting.text import brief, plain, table
from ..display.events import Display, JsonDisplay, LogDisplay
from ..follow import hook_feedback
from ..output import note, print_json, print_value


@dataclass(frozen=True)
class CommandReply:
    """The output of a slash command: as data, and as a table with text below it."""

    data: dict[str, Any] = field(default_factory=dict)
    text: str = ""
    rows: Sequence[Sequence[str]] = ()


class Exchange(NamedTuple):
    """An earlier message of a conversation, and its answer."""

    message: str
    answer: str
    status: str
    """The status of its task. It is empty if the task is not finished."""


def why_unanswered(result: ResultEvent) -> str:
    """Return a sentence that explains why a message has no answer."""
    if result["status"] == "cancelled":
        return "Stopped. The conversation is kept."
    if result["status"] in ("failed", "lost"):
        return f"Failed: {result['error']}"
    return f"Not finished: {result['status']} ({result['error']})."


class View:
    """The plain text view. Answers and replies go to stdout, and everything else to stderr."""

    def show_conversation(self, details: dict[str, str], history: list[Exchange]) -> None:
        """Show the conversation that has become the current one."""
        note(f"conversation {details['id']}")

    def echo(self, line: str) -> None:
        """Show a line of input that was not typed at this terminal."""

    def start_turn(self, activity: str) -> Display:
        """Return the display for the events of one task."""
        return LogDisplay()

    def show_question(self, question: QuestionEvent) -> None:
        note(question_text(question))

    def show_result(self, result: ResultEvent) -> None:
        if result["status"] != "done":
            note(why_unanswered(result))
        elif result["answer"] is not None:
            print_value(result["answer"])
        for line in hook_feedback(result):
            note(line)

    def show_reply(self, command: str, reply: CommandReply) -> None:
        rows = [[brief(cell, 300) for cell in row] for row in reply.rows]
        print(plain("\n".join(filter(None, [*table(*rows), reply.text]))), flush=True)

    def warn(self, text: str) -> None:
        note(f"warning: {text}")

    def show_errors(self, problems: list[dict[str, str]]) -> None:
        for problem in problems:
            note(f"error {problem['code']}: {problem['message']}")

    def show_exit_hint(self, text: str) -> None:
        note(text)


class JsonView(View):
    """Prints one JSON object per line. A message gives the events of `callboard run --json`."""

    def show_conversation(self, details: dict[str, str], history: list[Exchange]) -> None:
        print_json({"type": "conversation", **details})

    def start_turn(self, activity: str) -> Display:
        return JsonDisplay()

    def show_question(self, question: QuestionEvent) -> None:
        """Print nothing, because the question's event has already been printed."""

    def show_result(self, result: ResultEvent) -> None:
        print_json(result)

    def show_reply(self, command: str, reply: CommandReply) -> None:
        print_json({"type": "command", "command": command, **reply.data})

    def warn(self, text: str) -> None:
        print_json({"type": "warning", "text": text})

    def show_errors(self, problems: list[dict[str, str]]) -> None:
        print_json({"type": "error", "errors": problems})

    def show_exit_hint(self, text: str) -> None:
        """Print nothing, because the first line has already named the conversation."""
