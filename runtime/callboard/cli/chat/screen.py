"""A chat on a terminal. What is final is printed once, and stays in the scrollback."""

from collections import deque

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from callboard_actors.protocol.events import (
    QuestionEvent,
    ResultEvent,
)

from ...formatting.text import brief, count, plain
from ..display.events import Display
from ..session import verdicts
from .drawing import one_line, question_lines
from .markdown import THEME, rendered
from .streaming import LiveTurn
from .views import CommandReply, Exchange, View, shortfall

_BANNER = "{agent} · {model} · {approval} · {workspace}"
_RECALLED = 3
"""How many messages of a resumed conversation are shown again."""
_RECALLED_LINES = 20


class Screen(View):
    def __init__(self, printed: deque[str]) -> None:
        self._console = Console(theme=THEME, highlight=False)
        self._printed = printed
        self._turn = LiveTurn(self._console, printed, "")

    def opened(self, about: dict[str, str], history: list[Exchange]) -> None:
        self._console.print(Text(plain(_BANNER.format_map(about)), "bold"))
        self._say(f"conversation {about['id']} · /help lists commands and keys\n", "dim")
        if earlier := len(history[:-_RECALLED]):
            self._say(f"… {count(earlier, 'earlier message')}\n", "dim")
        for message, answer, status in history[-_RECALLED:]:
            self.heard(brief(message, 300))
            if status:  # Or else its events are about to be shown, from its start.
                lines = rendered(self._console, answer[:10_000]) or [Text(f"({status})", "dim")]
                more = [Text("…", "dim")] * (len(lines) > _RECALLED_LINES)
                self._console.print(Group(Text(), *lines[:_RECALLED_LINES], *more, Text()))

    def heard(self, line: str) -> None:
        self._console.print(Text.assemble(("> ", "bold cyan"), plain(line)))

    def turn(self, activity: str) -> Display:
        self._turn = LiveTurn(self._console, self._printed, activity)
        return self._turn

    def ask(self, question: QuestionEvent) -> None:
        for line in question_lines(question, self._turn.asker(question)):
            self._console.print(line)

    def ended(self, result: ResultEvent) -> None:
        if result["status"] == "done":
            self._turn.conclude(result["answer"])
            for line in verdicts(result):
                self._say(line, "yellow")
        else:
            style = "red" if result["status"] in ("failed", "lost") else "yellow"
            self._say(f"\n{shortfall(result)}", style)
        self._console.print()

    def reply(self, command: str, reply: CommandReply) -> None:
        if reply.rows:
            grid = Table.grid(padding=(0, 2))
            grid.add_column(style="cyan", no_wrap=True)
            for _ in reply.rows[0][2:]:
                grid.add_column(no_wrap=True)
            for row in reply.rows:
                *cells, last = (plain(cell).replace("\n", " ") for cell in row)
                grid.add_row(*map(one_line, cells), Text(last, overflow="fold"))
            self._console.print(grid)
        if reply.text:
            self._say("\n" * bool(reply.rows) + reply.text)
        self._console.print()

    def warn(self, text: str) -> None:
        self._say(f"warning: {text}", "yellow")

    def refuse(self, problems: list[dict[str, str]]) -> None:
        self._say("\n".join(problem["message"] for problem in problems), "red")
        self._console.print()

    def farewell(self, text: str) -> None:
        self._console.print(Text(plain(text), "dim"), soft_wrap=True)  # In one piece, to copy.

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(Text(plain(text), style, overflow="fold"))
