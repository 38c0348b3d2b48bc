"""`callboard mcp`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from . import options as shared
from .output import note
from .session import in_runtime

if TYPE_CHECKING:
    from ..client.runtime import Runtime


def mcp(
    agent: Annotated[
        str, typer.Option(metavar="REF", help="Offer only this agent, and its flows.")
    ] = "",
    model: shared.Model = "",
    folders: shared.From = None,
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
) -> None:
    """Offer the agents and flows as tools, to the MCP client on standard input and output.

    The options of `run` apply to every call. Work that is unfinished when the client leaves can
    be resumed.
    """
    from ..mcp_server.main import serve

    options = shared.run_options(
        agent=agent,
        model=model,
        add=add,
        remove=remove,
        approval=approval,
        allow=allow,
        limit=limit,
        setting=setting,
        cwd=cwd,
    )

    async def work(runtime: "Runtime") -> None:
        if sys.stdin.isatty():
            note("This command is for an MCP client to start. It is waiting for one; Ctrl-C ends.")
        await serve(runtime, options, folders or ())

    in_runtime(work, nodes=nodes, listen=listen, on=on, folders=folders)
