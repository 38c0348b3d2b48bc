"""The line editor. prompt-toolkit needs asyncio, so each prompt runs in its own thread and loop."""

import asyncio
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

import trio
from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style

from callboard_actors.config.home import state_dir
from callboard_actors.protocol.events import QuestionEvent

from ...formatting.hints import choices
from ...formatting.text import brief
from .readers import InputInterrupted, Reader

_STYLE = Style.from_dict(
    {
        "mark": "bold ansicyan",
        "question": "bold ansiyellow",
        "hint": "ansibrightblack",
        "completion-menu": "bg:default default",
        "completion-menu.completion.current": "bg:default ansicyan noreverse bold",
        "completion-menu.meta.completion": "bg:default ansibrightblack",
        "completion-menu.meta.completion.current": "bg:default default",
    }
)
_CANCEL_POLL_SECONDS = 0.1
"""How often a prompt checks whether it has been cancelled."""


class LineEditor(Reader):
    """Reads from a terminal, with editing keys, history and completion of commands."""

    reads_ctrl_c = True

    def __init__(self) -> None:
        output = Vt100_Output.from_pty(sys.stdout, os.environ.get("TERM"), enable_bell=False)
        output.enable_cpr = False  # Only a toolbar needs it, and not every terminal replies.
        self._completer = _CommandCompleter()
        self._messages = PromptSession[str](
            [("class:mark", "> ")],
            multiline=True,
            prompt_continuation="  ",
            history=_History(state_dir("chat") / "history-v1"),
            auto_suggest=AutoSuggestFromHistory(),
            completer=self._completer,
            complete_while_typing=Condition(self._is_typing_command_name),
            key_bindings=_keys(),
            enable_suspend=True,
            enable_open_in_editor=True,
            tempfile_suffix=".md",
            interrupt_exception=InputInterrupted,
            style=_STYLE,
            output=output,
        )
        self._answers = PromptSession[str](
            interrupt_exception=InputInterrupted, style=_STYLE, output=output
        )

    async def message(self, commands: Mapping[str, str]) -> str:
        self._completer.commands, self._messages.placeholder = commands, None
        while True:
            try:
                return await _prompt(self._messages)
            except InputInterrupted:
                self._messages.placeholder = [("class:hint", "Ctrl-D leaves")]

    async def answer(self, question: QuestionEvent) -> str:
        options = brief(choices(question), 1000)
        self._answers.message = [("class:question", f"{options} > ".lstrip())]
        return await _prompt(self._answers)

    def discard_typed(self) -> None:
        super().discard_typed()
        clear_typeahead(self._answers.app.input)

    def _is_typing_command_name(self) -> bool:
        return _is_command_name(self._messages.default_buffer.text)


async def _prompt(session: PromptSession[str]) -> str:
    app = session.app

    async def poll_for_cancellation() -> None:
        try:
            while True:
                trio.from_thread.check_cancelled()
                await asyncio.sleep(_CANCEL_POLL_SECONDS)
        except trio.Cancelled as cancelled:
            if not app.is_done:
                app.exit(exception=cancelled)

    def begin() -> None:
        app.create_background_task(poll_for_cancellation())

    def prompt() -> str:
        return _encodable(session.prompt(pre_run=begin, handle_sigint=False))

    return await trio.to_thread.run_sync(prompt)


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif buffer.text.strip():
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys


def _is_command_name(text: str) -> bool:
    return text.startswith("/") and " " not in text


def _encodable(text: str) -> str:
    """Replace surrogates, which stand for bytes that are not UTF-8 and cannot be sent or saved."""
    return text.encode(errors="replace").decode()


class _CommandCompleter(Completer):
    """Completes the names of slash commands."""

    commands: Mapping[str, str] = {}

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        if _is_command_name(typed := document.text_before_cursor):
            for name, description in self.commands.items():
                if name.startswith(typed[1:]):
                    yield Completion(f"/{name}", -len(typed), display_meta=brief(description, 70))


class _History(FileHistory):
    """A history file that ignores write errors."""

    def store_string(self, string: str) -> None:
        with suppress(OSError):  # The message must be sent even if the disk is full.
            super().store_string(_encodable(string))
