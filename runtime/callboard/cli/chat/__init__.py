"""`callboard chat`: an interactive conversation. This module imports nothing heavy.

The module `loop` reads lines from a `Reader`, and shows their results on a `View`. A line is either
a slash command (see `commands`) or a message, whose task the module `turn` follows.
"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...client.error_codes import UsageError
from ..options import SharedOptions, with_shared_options
from ..runtime import in_runtime

if TYPE_CHECKING:
    from ...client.runtime import Runtime
    from .readers import Reader
    from .views import View

_Workflow = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Run these steps on each message.")
]


@with_shared_options(workflow=_Workflow)
def chat(
    shared: SharedOptions,
    resume: Annotated[
        str, typer.Option(metavar="ID", help="Go on with this conversation, or with the `last`.")
    ] = "",
) -> int:
    """Talk with an agent. /help lists the commands. Piped input is one message a line."""
    if sys.stdin is None:
        raise UsageError(
            "usage", "Standard input is closed. Chat at a terminal, or pipe messages in."
        )

    async def work(runtime: "Runtime") -> int:
        from ..workflows import use_workflow
        from .loop import run_chat
        from .state import Chat

        options = shared.run_options()
        state = Chat(runtime, view, reader)
        if shared.workflow:
            state.workflow = await use_workflow(runtime, shared.workflow, options, shared.folders)
        return await run_chat(state, options, resume)

    with ExitStack() as stack:
        view, reader = _choose_view_and_reader(stack, shared.as_json)
        return in_runtime(work, **shared.runtime_options())


def _choose_view_and_reader(stack: ExitStack, as_json: bool) -> tuple["View", "Reader"]:
    from .readers import LineReader
    from .views import JsonView, View

    if as_json:
        return JsonView(), LineReader()
    if not (sys.stdout.isatty() and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        return View(), LineReader()
    from .keyboard import LineEditor
    from .screen import Screen
    from .terminal import captured_stderr, echo_disabled

    screen = Screen(stack.enter_context(captured_stderr()))
    if not os.isatty(0):
        return screen, LineReader()
    stack.enter_context(echo_disabled())
    return screen, LineEditor()
