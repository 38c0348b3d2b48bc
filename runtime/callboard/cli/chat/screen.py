"""The view of a chat on a terminal."""

from collections import deque

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from callboard_actors.protocol.events import QuestionEvent, ResultEvent

from ...formatting.text import brief, count, plain
from ..display.events import Display
from ..follow import hook_feedback
from .markdown import THEME, render_markdown
from .rendering import one_line, question_lines
from .streaming import LiveTurn
from .views import CommandReply, Exchange, View, why_unanswered

_BANNER = "{agent} · {model} · {approval} · {workspace}"
_HISTORY_MESSAGES = 3
"""The number of earlier messages that are shown when a conversation is resumed."""
_HISTORY_LINES = 20


class Screen(View):
    """A view with colours and Markdown. Final output is printed once, and stays in scrollback."""

    def __init__(self, printed: deque[str]) -> None:
        self._console = Console(theme=THEME, highlight=False)
        self._printed = printed
        self._turn = LiveTurn(self._console, printed, "")

    def show_conversation(self, details: dict[str, str], history: list[Exchange]) -> None:
        self._console.print(Text(plain(_BANNER.format_map(details)), "bold"))
        self._print(f"conversation {details['id']} · /help lists commands and keys\n", "dim")
        if earlier := len(history[:-_HISTORY_MESSAGES]):
            self._print(f"… {count(earlier, 'earlier message')}\n", "dim")
        for message, answer, status in history[-_HISTORY_MESSAGES:]:
            self.echo(brief(message, 300))
            if status:  # An unfinished message is shown later, from its events.
                lines = render_markdown(self._console, answer[:10_000]) or [
                    Text(f"({status})", "dim")
                ]
                more = [Text("…", "dim")] if len(lines) > _HISTORY_LINES else []
                self._console.print(Group(Text(), *lines[:_HISTORY_LINES], *more, Text()))

    def echo(self, line: str) -> None:
        self._console.print(Text.assemble(("> ", "bold cyan"), plain(line)))

    def start_turn(self, activity: str) -> Display:
        self._turn = LiveTurn(self._console, self._printed, activity)
        return self._turn

    def show_question(self, question: QuestionEvent) -> None:
        for line in question_lines(question, self._turn.subagent_path(question)):
            self._console.print(line)

    def show_result(self, result: ResultEvent) -> None:
        if result["status"] == "done":
            self._turn.show_answer(result["answer"])
            for line in hook_feedback(result):
                self._print(line, "yellow")
        else:
            style = "red" if result["status"] in ("failed", "lost") else "yellow"
            self._print(f"\n{why_unanswered(result)}", style)
        self._console.print()

    def show_reply(self, command: str, reply: CommandReply) -> None:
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
            self._print(f"\n{reply.text}" if reply.rows else reply.text)
        self._console.print()

    def warn(self, text: str) -> None:
        self._print(f"warning: {text}", "yellow")

    def show_errors(self, problems: list[dict[str, str]]) -> None:
        self._print("\n".join(problem["message"] for problem in problems), "red")
        self._console.print()

    def show_exit_hint(self, text: str) -> None:
        self._console.print(Text(plain(text), "dim"), soft_wrap=True)  # Unwrapped, for copying.

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(Text(plain(text), style, overflow="fold"))
