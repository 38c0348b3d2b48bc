"""What a chat shows, as plain text and as JSON. `Screen` is the third way, for a terminal."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from callboard_actors.protocol.events import (
    QuestionEvent,
    ResultEvent,
)

from ...formatting.hints import wording
from ...formatting.text import brief, plain, table
from ..display.events import Display, JsonLines, Log
from ..output import note, print_json, print_value
from ..session import verdicts


@dataclass(frozen=True)
class CommandReply:
    """What a slash command has to say: as data, and as a table with text below it."""

    data: dict[str, Any] = field(default_factory=dict)
    text: str = ""
    rows: Sequence[Sequence[str]] = ()


class Exchange(NamedTuple):
    message: str
    answer: str
    status: str
    """Empty if it is not finished."""


def shortfall(result: ResultEvent) -> str:
    """Why a message has no answer."""
    if result["status"] == "cancelled":
        return "Stopped. The conversation is kept."
    if result["status"] in ("failed", "lost"):
        return f"Failed: {result['error']}"
    return f"Not finished: {result['status']} ({result['error']})."


class View:
    """Answers and replies go to stdout, and all else to stderr."""

    def opened(self, about: dict[str, str], history: list[Exchange]) -> None:
        """A conversation has become the current one."""
        note(f"conversation {about['id']}")

    def heard(self, line: str) -> None:
        """A line has been read that nobody typed here."""

    def turn(self, activity: str) -> Display:
        """What shows the events of one task."""
        return Log()

    def ask(self, question: QuestionEvent) -> None:
        note(wording(question))

    def ended(self, result: ResultEvent) -> None:
        if result["status"] != "done":
            note(shortfall(result))
        elif result["answer"] is not None:
            print_value(result["answer"])
        for line in verdicts(result):
            note(line)

    def reply(self, command: str, reply: CommandReply) -> None:
        rows = [[brief(cell, 300) for cell in row] for row in reply.rows]
        print(plain("\n".join(filter(None, [*table(*rows), reply.text]))), flush=True)

    def warn(self, text: str) -> None:
        note(f"warning: {text}")

    def refuse(self, problems: list[dict[str, str]]) -> None:
        for problem in problems:
            note(f"error {problem['code']}: {problem['message']}")

    def farewell(self, text: str) -> None:
        note(text)


class JsonView(View):
    """One object a line. A message gives the events that `callboard run --json` would."""

    def opened(self, about: dict[str, str], history: list[Exchange]) -> None:
        print_json({"type": "conversation", **about})

    def turn(self, activity: str) -> Display:
        return JsonLines()

    def ask(self, question: QuestionEvent) -> None:
        """Its event has been printed."""

    def ended(self, result: ResultEvent) -> None:
        print_json(result)

    def reply(self, command: str, reply: CommandReply) -> None:
        print_json({"type": "command", "command": command, **reply.data})

    def warn(self, text: str) -> None:
        print_json({"type": "warning", "text": text})

    def refuse(self, problems: list[dict[str, str]]) -> None:
        print_json({"type": "error", "errors": problems})

    def farewell(self, text: str) -> None:
        """The first line has named the conversation."""
