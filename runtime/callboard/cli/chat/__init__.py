"""`callboard chat`. Nothing heavy is imported here.

`loop` reads lines from a `Reader` and shows what comes of them on a `View`. A line is either one
of the `commands`, or a message, whose task `turn` follows.
"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...client.error_codes import UsageError
from .. import options as shared
from ..session import in_runtime

if TYPE_CHECKING:
    from ...client.runtime import Runtime
    from .reading import Reader
    from .views import View


def chat(
    resume: Annotated[
        str, typer.Option(metavar="ID", help="Go on with this conversation, or with the `last`.")
    ] = "",
    agent: shared.Agent = "",
    model: shared.Model = "",
    folders: shared.From = None,
    flow: shared.FlowId = "",
    flow_options: shared.FlowOptions = None,
    workflow: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run these steps on each message.")
    ] = None,
    add: shared.Add = None,
    remove: shared.Remove = None,
    approval: shared.Approval = "",
    allow: shared.Allow = None,
    limit: shared.Limit = None,
    setting: shared.Setting = None,
    cwd: shared.Cwd = shared.HERE,
    nodes: shared.Nodes = 1,
    listen: shared.Listen = "",
    on: shared.On = None,
    as_json: shared.Json = False,
) -> int:
    """Talk with an agent. /help lists the commands. Piped input is one message a line."""
    if flow and workflow:
        raise UsageError("usage", "Give either --flow or --workflow, not both.")
    if sys.stdin is None:
        raise UsageError(
            "usage", "Standard input is closed. Chat at a terminal, or pipe messages in."
        )

    async def work(runtime: "Runtime") -> int:
        from ..workflows import use_workflow
        from .loop import converse
        from .state import Chat

        options = shared.run_options(
            agent=agent,
            model=model,
            flow=flow,
            flow_options=flow_options,
            add=add,
            remove=remove,
            approval=approval,
            allow=allow,
            limit=limit,
            setting=setting,
            cwd=cwd,
        )
        state = Chat(runtime, view, reader)
        if workflow:
            state.workflow = await use_workflow(runtime, workflow, options, folders)
        return await converse(state, options, resume)

    with ExitStack() as stack:
        view, reader = _front(stack, as_json)
        return in_runtime(work, nodes=nodes, listen=listen, on=on, folders=folders)


def _front(stack: ExitStack, as_json: bool) -> tuple["View", "Reader"]:
    from .reading import Lines
    from .views import JsonView, View

    if as_json:
        return JsonView(), Lines()
    if not (sys.stdout.isatty() and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        return View(), Lines()
    from .keyboard import Keyboard
    from .screen import Screen
    from .terminal import captured_stderr, unechoed

    screen = Screen(stack.enter_context(captured_stderr()))
    if not os.isatty(0):
        return screen, Lines()
    stack.enter_context(unechoed())
    return screen, Keyboard()
