"""The main loop of a chat, which reads and handles one line at a time."""

import os
import signal
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import trio

from callboard_bus import CallboardError
from callboard_bus.errors import unwrap_group

from ...client.error_codes import UsageError, describe_error
from ...client.options import RunOptions
from ...client.task import Task
from ...formatting.exit_status import DONE, exit_status
from ...formatting.text import command
from ...plugins.slash_commands import expand_command
from . import commands
from .state import Chat
from .turn import TurnUnfinished, follow


async def run_chat(chat: Chat, options: RunOptions, resume: str) -> int:
    """Run the chat until its input ends, and return the exit status."""
    if resume:
        await _reopen(chat, resume, options)
    else:
        await chat.switch_to((await chat.runtime.open_conversation(**options)).id)
    await chat.show_current()
    try:
        with suppress(EOFError), _catch_interrupts(chat.reader.reads_ctrl_c):
            while True:
                await _read_and_handle(chat)
    except TurnUnfinished as unfinished:
        chat.view.show_result(unfinished.result)
        return exit_status(unfinished.result)
    finally:
        if chat.has_messages:
            with suppress(OSError):  # The terminal may have closed.
                chat.view.show_exit_hint(
                    f"Go on with: {command(f'chat --resume {chat.conversation.id}')}"
                )
    return DONE if chat.reader.at_terminal else chat.status


async def _reopen(chat: Chat, name: str, options: RunOptions) -> None:
    """Switch to an earlier conversation. Apply the options that can change, and warn of others."""
    await chat.switch_to_earlier(name)
    await chat.configure(options)
    if "add" in options or "remove" in options:
        await chat.conversation.change(add=options.get("add", ()), remove=options.get("remove", ()))
        await chat.refresh()
    job, flow = chat.setup.job, options.get("flow", "")
    cwd = os.path.abspath(os.path.expanduser(options.get("cwd", ".")))
    differences = {
        "--agent": not chat.resolution.agent.endswith(options.get("agent", "")),
        "--flow": flow and (flow if isinstance(flow, str) else flow.id) != job.flow.id,
        "--cwd": cwd not in (job.workspace, os.getcwd()),
    }
    for flag in filter(differences.get, differences):
        chat.view.warn(f"{flag} is ignored: a conversation keeps the one that it began with.")


async def _read_and_handle(chat: Chat) -> None:
    line = "" if chat.unfinished else await chat.reader.message(commands.available(chat))
    if line.strip() and not chat.reader.at_terminal:
        chat.view.echo(line)
    try:
        with _catch_interrupts(chat.reader.at_terminal) as chat.interrupts:
            await _handle_line(chat, line)
    except (CallboardError, UsageError, ExceptionGroup) as error:
        chat.status, problems = describe_error(unwrap_group(error))
        chat.view.show_errors(problems)


@contextmanager
def _catch_interrupts(enabled: bool) -> Iterator[AsyncIterator[object] | None]:
    """Yield each Ctrl-C as an item, so that it does not end the chat.

    A Ctrl-C that comes too late to stop anything is dropped.
    """
    if not enabled:
        yield None
        return
    pressed, received = trio.open_memory_channel[None](1)
    token = trio.lowlevel.current_trio_token()

    def press() -> None:
        with suppress(trio.WouldBlock):
            pressed.send_nowait(None)

    before = signal.signal(signal.SIGINT, lambda *_: token.run_sync_soon(press))
    try:
        yield received
    finally:
        signal.signal(signal.SIGINT, before)


async def _handle_line(chat: Chat, line: str) -> None:
    if id := chat.unfinished:
        chat.unfinished = ""
        await _follow_message(chat, await chat.runtime.resume(id))
    elif not (typed := commands.parse(line)):
        await _send(chat, line)
    elif typed[0] in commands.COMMANDS:
        chat.view.show_reply(typed[0], await commands.COMMANDS[typed[0]].run(chat, typed[1]))
    elif (text := expand_command(chat.resolution.commands, line)) is not None:
        await _send(chat, text if chat.workflow else line)  # The supervisor expands plain text.
    else:
        raise commands.unknown_command(chat, typed[0])


async def _send(chat: Chat, text: str) -> None:
    if text.strip():
        message: Any = {"workflow": chat.workflow, "task": text} if chat.workflow else text
        await _follow_message(chat, await chat.conversation.start(message))


async def _follow_message(chat: Chat, task: Task) -> None:
    chat.has_messages = True
    result = await follow(chat, task)
    chat.view.show_result(result)
    chat.status = exit_status(result) or chat.status
