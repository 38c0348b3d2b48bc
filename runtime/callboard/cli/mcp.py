"""`callboard mcp`: serves the agents and flows to an MCP client."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from .options import SharedOptions, with_shared_options
from .output import note
from .runtime import in_runtime

if TYPE_CHECKING:
    from ..client.runtime import Runtime

_Agent = Annotated[str, typer.Option(metavar="REF", help="Offer only this agent, and its flows.")]


@with_shared_options(without=("flow", "flow_options", "workflow"), agent=_Agent)
def mcp(
    shared: SharedOptions,
) -> None:
    """Offer the agents and flows as tools, to the MCP client on standard input and output.

    The options of `run` apply to every call. Work that is unfinished when the client leaves can
    be resumed.
    """
    from ..mcp_server.main import serve

    options = shared.run_options()

    async def work(runtime: "Runtime") -> None:
        if sys.stdin.isatty():
            note("This command is for an MCP client to start. It is waiting for one; Ctrl-C ends.")
        await serve(runtime, options, shared.folders or ())

    in_runtime(work, **shared.runtime_options())
