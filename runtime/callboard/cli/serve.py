"""`callboard serve`: runs the HTTP server and the web board."""

import os
import re
import secrets
from typing import TYPE_CHECKING, Annotated

import typer

from ..client.error_codes import UsageError
from ..formatting.text import count
from .options import Repeated, SharedOptions, with_shared_options
from .output import note, print_json
from .runtime import in_runtime

if TYPE_CHECKING:
    from ..client.runtime import Runtime


@with_shared_options(without=("flow", "flow_options", "workflow", "add", "remove"))
def serve(
    shared: SharedOptions,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65535, help="0 for any. By default 7420, if free."),
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Traffic is not encrypted.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        Repeated, typer.Option(metavar="NAME", help="Another name to answer to, as a proxy's.")
    ] = None,
) -> None:
    """Stay up, with a web board and an HTTP interface. Its unfinished work resumes on start.

    The options of `run` are the defaults of every request. The token is new at each start, unless
    CALLBOARD_TOKEN sets it.
    """
    from ..server import main
    from ..server.auth import LOOPBACK

    token = _token()
    defaults = shared.run_options()

    def announce(resumed: list[str]) -> None:
        url = _url(*listener.getsockname()[:2])
        board = f"{url}/#token={token}"
        if host not in LOOPBACK:
            note(f"warning: traffic to {host} is not encrypted. Prefer an ssh tunnel, or a proxy.")
        if shared.as_json:
            print_json({"url": url, "token": token, "board": board, "resumed": resumed})
        else:
            print(f"The board is at {board}", flush=True)
            resumption = f"Resumed {count(len(resumed), 'task')}. " if resumed else ""
            note(f"{resumption}Ctrl-C ends the server. Unfinished work goes on at its next start.")

    async def work(runtime: "Runtime") -> None:
        await main.serve(
            runtime,
            listener,
            token=token,
            hosts=[host, *(allow_host or ())],
            defaults=defaults,
            folders=tuple(os.path.abspath(folder.expanduser()) for folder in shared.folders or ()),
            on_ready=announce,
        )

    with main.listen(host or "127.0.0.1", port) as listener:
        in_runtime(work, **shared.runtime_options())


def _token() -> str:
    """Return the server's token. Remove it from the environment, so that no child inherits it."""
    token = os.environ.pop("CALLBOARD_TOKEN", "") or secrets.token_urlsafe(32)
    if not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
        raise UsageError(
            "usage",
            "CALLBOARD_TOKEN needs 16 or more letters, digits, - or _. Set a valid token, or "
            "unset it to get a random one.",
        )
    return token


def _url(address: str, port: int) -> str:
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
