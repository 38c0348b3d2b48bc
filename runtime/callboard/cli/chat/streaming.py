"""Shows one turn of a chat on a terminal while it runs."""

import json
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import trio
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from callboard_actors.protocol.events import (
    CallEvent,
    CustomEvent,
    Event,
    FinishedEvent,
    GapEvent,
    QuestionEvent,
    SurfaceEvent,
    TextEvent,
    ViewEvent,
    WarningEvent,
)
from callboard_bus import background

from ...formatting.text import brief, plain
from ..display.call_tree import CallNode, CallTree
from ..display.events import Display, surface_lines
from ..display.live import spinner
from .blocks import Block, BlockSplitter
from .markdown import render_markdown
from .rendering import call_line, main_arguments, one_line, result_lines

_FRAME_SECONDS = 0.08
_CALL_ROWS = 12


class LiveTurn(Display):
    """A display in which final lines scroll up, above a few lines that are redrawn.

    The method `_on_x` handles events of the type `x`. These methods only queue lines, and the next
    frame prints them. While a question uses the terminal, the lines stay queued.
    """

    def __init__(self, console: Console, printed: deque[str], activity: str) -> None:
        self._console, self._printed, self._activity = console, printed, activity
        self._tree, self._started = CallTree(), time.monotonic()
        self._calls: dict[str, CallNode] = {}
        """The calls that have not ended."""
        self._live: Live | None = None
        self._final: list[Text] = []
        self._last_kind = ""
        self._splitter = BlockSplitter()
        self._reply_call, self._pieces, self._missed = "", list[str](), False
        """The model call that streams the reply, its text so far, and whether any was missed."""
        self._last_reply = ""
        self._preview: tuple[Block, list[Text]] | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        self._start()
        try:
            async with background(self._animate):
                yield
        finally:
            self._add_blocks(self._splitter.end())
            self._stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._add("question", [])
        self._last_kind = "answer"
        self._stop()
        try:
            yield
        finally:
            self._start()

    def show(self, event: Event) -> None:
        call = self._tree.apply(event)
        if handle := getattr(self, f"_on_{event['type']}", None):
            handle(event, call)

    def notify(self, text: str) -> None:
        self._add("call", [Text(plain(text), "yellow")])

    def show_answer(self, answer: Any) -> None:
        """Show the answer, unless it equals the reply that was already streamed."""
        if answer is None or answer == self._last_reply != "":
            return
        if not isinstance(answer, str):
            answer = f"```json\n{json.dumps(answer, indent=2, ensure_ascii=False)}\n```"
        splitter = BlockSplitter()
        self._add_blocks([*splitter.feed(answer or "*(no answer)*"), *splitter.end()])
        self._print_final()

    def subagent_path(self, question: QuestionEvent) -> str:
        """Return the chain of subagents that a question comes from."""
        names, call = list[str](), self._calls.get(question["parent"])
        while call and call.parent:
            names.insert(0, f"{call.name} ({brief(call.subject, 30)})")
            call = call.parent
        return " / ".join(names)

    def _on_call(self, event: CallEvent, call: CallNode) -> None:
        self._calls[call.id] = call
        if call.kind not in ("model", "question"):
            call.subject = main_arguments(event["input"])
        elif call.kind == "model" and self._is_direct_child(call):
            if event["label"]:
                self.notify("Summarising the conversation…")
            elif call.parent and call.parent.kind == "agent":
                self._reply_call, self._pieces, self._missed = call.id, [], False

    def _on_text(self, event: TextEvent, call: CallNode | None) -> None:
        if event["task"] != self._reply_call:
            return
        if event["text"] is None:
            self._restart_reply()
        elif not self._missed:
            self._pieces.append(event["text"])
            self._add_blocks(self._splitter.feed(event["text"]))

    def _on_gap(self, event: GapEvent, call: None) -> None:
        self._missed = True

    def _on_finished(self, event: FinishedEvent, call: CallNode | None) -> None:
        self._calls.pop(event["task"], None)
        if event["task"] == self._reply_call:
            self._finish_reply(event.get("value"))
        elif call and self._is_direct_child(call) and call.kind not in ("model", "question"):
            self._add("call", [call_line(call, self._console.width), *result_lines(event)])

    def _on_warning(self, event: WarningEvent, call: CallNode | None) -> None:
        self.notify(f"warning: {event['text']}")

    def _on_event(self, event: CustomEvent | ViewEvent, call: CallNode | None) -> None:
        self._add("call", [one_line(f"· {brief(event['data'])}", "dim")])

    _on_view = _on_event

    def _on_surface(self, event: SurfaceEvent, call: CallNode | None) -> None:
        self._add("surface", [Text(line) for line in surface_lines(event)])

    def _is_direct_child(self, call: CallNode) -> bool:
        return call.parent is not None and call.parent is self._tree.root

    def _finish_reply(self, whole: str | None) -> None:
        """Show the rest of the recorded reply, `whole`. The stream may have missed some of it."""
        if whole is not None:
            if not whole.startswith("".join(self._pieces)):
                self._restart_reply()
            self._add_blocks(self._splitter.feed(whole[sum(map(len, self._pieces)) :]))
        self._add_blocks(self._splitter.end())
        self._reply_call, self._last_reply = "", whole or ""

    def _restart_reply(self) -> None:
        if self._pieces:
            self.notify("The model starts its reply again.")
        self._splitter, self._pieces, self._missed = BlockSplitter(), [], False

    def _add_blocks(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            if not block.continues:
                self._last_kind = ""
            self._add("text", render_markdown(self._console, block.text))

    def _add(self, kind: str, lines: list[Text]) -> None:
        """Queue final lines. A blank line separates them from lines of another kind."""
        if kind != self._last_kind:
            self._final.append(Text())
        self._final += lines
        self._last_kind = kind

    def _start(self) -> None:
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def _stop(self) -> None:
        if self._live:
            self._live.update(Group())
            self._live.stop()
            self._live = None
        self._print_final()

    def _print_final(self) -> None:
        if self._final:
            self._console.print(Group(*self._final))
            self._final = []

    async def _animate(self) -> None:
        while True:
            if self._live:
                while self._printed:
                    if line := self._printed.popleft():
                        self._add("call", [Text(plain(line), "dim")])
                with self._console:  # This makes one write, which avoids flicker.
                    self._live.update(Group(*self._live_lines()), refresh=True)
                    self._print_final()
            await trio.sleep(_FRAME_SECONDS)

    def _live_lines(self) -> list[Text]:
        seconds = time.monotonic() - self._started
        status = one_line(f"{self._activity} {seconds:.0f}s · Ctrl-C stops", "dim")
        status = one_line("").append(f"{spinner()} ", "cyan").append_text(status)
        calls = list(self._unfinished_call_lines())
        if calls and (self._last_kind != "call" or self._reply_call):
            calls.insert(0, Text())
        lines = [*self._unfinished_block_lines(), *calls, Text(), status]
        height = max(self._console.height - 2, 2)
        return lines if len(lines) <= height else [Text("…", "dim"), *lines[1 - height :]]

    def _unfinished_block_lines(self) -> list[Text]:
        block = self._splitter.unfinished
        if not self._preview or self._preview[0] != block:
            lines = render_markdown(self._console, block.text) if block.text.strip() else []
            if lines and not block.continues:
                lines.insert(0, Text())
            self._preview = block, lines
        return self._preview[1]

    def _unfinished_call_lines(self) -> Iterator[Text]:
        """Yield a line for each unfinished call, including background tasks, above its children."""
        pending = [(self._tree.root, -1)] if self._tree.root else []
        shown = 0
        while pending and shown < _CALL_ROWS:
            call, depth = pending.pop()
            if call.kind == "model" and call.id != self._reply_call and call.streamed:
                tail = brief(call.streamed[-max(self._console.width - 2 * depth - 2, 20) :], 500)
                yield one_line("  " * depth + tail, "dim italic")
            elif depth >= 0 and call.kind != "model":
                yield call_line(call, self._console.width, "  " * depth)
                shown += 1
            children = reversed(call.children.values())
            pending += ((child, depth + 1) for child in children if child.ended is None)
        if pending:
            yield one_line(f"… and {len(pending):,} more", "dim")
