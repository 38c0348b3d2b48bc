"""`callboard node`: creates and revokes invites, and joins this machine to a supervisor."""

import math
import signal
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..client.error_codes import UsageError
from ..formatting.exit_status import DONE
from ..formatting.text import command
from .options import HERE, Json, Repeated
from .output import note, print_json

if TYPE_CHECKING:
    from ..cluster.messages import Welcome
    from ..cluster.node_agent import JoinSession

app = typer.Typer(help="Invite other machines, join one, or shut one out.", no_args_is_help=True)

_DEFAULT_FILE = Path("callboard-join.json")


def _option(flag: str, metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, **more)


@app.command()
def invite(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help=f"By default, {_DEFAULT_FILE}.")
    ] = None,
    name: Annotated[str, _option("--name", "NAME", "What to revoke it by.")] = "",
    listen: Annotated[
        str, _option("--listen", "URL", "Where the supervisor will listen, if it is not live.")
    ] = "",
    as_json: Json = False,
) -> None:
    """Write a join file. It holds a secret key, and any number of machines can use it."""
    import trio

    from ..cluster import access, invites

    issued = trio.run(access.invite, name, listen)
    if file := file or (None if as_json else _DEFAULT_FILE):
        try:
            issued.write(file)
        except BaseException:
            invites.delete(issued.name)
            raise
    if as_json:
        print_json(issued.model_dump())
    else:
        print(f"Wrote the invite {issued.name} to {file}. Copy it privately to a machine, and run:")
        print(f"  {command(f'node join {file}')}")


@app.command()
def join(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `callboard node invite`.")],
    label: Annotated[
        Repeated, _option("--label", "LABEL", "Take work with this placement.")
    ] = None,
    workspace: Annotated[Path, _option("--workspace", "DIR", "For tools placed here.")] = HERE,
    name: Annotated[str, _option("--name", "NAME", "By default, the host's name.")] = "",
    nodes: Annotated[int, _option("--nodes", "N", "Worker nodes.", min=1, max=256)] = 1,
    listen: Annotated[
        str, _option("--listen", "URL", "By default, the interface that faces the supervisor.")
    ] = "",
    grace: Annotated[
        float, _option("--grace", "SECONDS", "How long to wait for a supervisor.", min=0)
    ] = 300,
    until: Annotated[
        str, _option("--until", "TIME", "Be gone by then: ISO 8601, Unix time, or +SECONDS.")
    ] = "",
    as_json: Json = False,
) -> int:
    """Run nodes for a supervisor. SIGTERM or Ctrl-C moves their work elsewhere first."""
    import trio

    from ..cluster.node_agent import DRAIN_AHEAD, JoinOptions, JoinSession

    if (end := _parse_time(until)) - time.time() <= DRAIN_AHEAD:
        raise UsageError(
            "usage",
            f"--until must be over {DRAIN_AHEAD:g} s away, so that the node has time to drain. "
            "Give a later time.",
        )
    labels = tuple(dict.fromkeys(label or ()))

    def joined(welcome: "Welcome") -> None:
        if as_json:
            print_json({"type": "joined", **welcome.model_dump(), "labels": labels})
        else:
            print(f"Joined as {welcome.name}, with {', '.join(welcome.nodes)}.", flush=True)

    options = JoinOptions(
        file, name, labels, workspace, nodes, listen, grace, end, sys.stderr.fileno()
    )
    trio.run(_until_signal, JoinSession(options, joined, note))
    return DONE


async def _until_signal(session: "JoinSession") -> None:
    """Run the session, and drain it on a signal. A second Ctrl-C ends it immediately.

    SIGTERM always drains, because schedulers may send it more than once.
    """
    import trio

    from callboard_bus import background

    async def listen() -> None:
        leaving = False
        async for number in signals:
            if leaving and number == signal.SIGINT:
                scope.cancel()
            leaving = True
            session.leave()

    with (
        trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals,
        trio.CancelScope() as scope,
    ):
        async with background(listen):
            await session.run()
    if scope.cancelled_caught:
        raise KeyboardInterrupt


def _parse_time(text: str) -> float:
    """Parse the value of `--until` as a Unix time. Return infinity if it is empty."""
    try:
        if text.removeprefix("+").replace(".", "", 1).isdecimal():
            return time.time() + float(text) if text.startswith("+") else float(text)
        return datetime.fromisoformat(text).timestamp() if text else math.inf
    except ValueError:
        forms = "a time such as 2030-01-31T18:00, a Unix time, or +SECONDS"
        raise UsageError("usage", f"--until takes {forms}, not {text!r}.") from None


@app.command()
def revoke(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="An invite, or a machine or node that used it.")
    ],
    as_json: Json = False,
) -> None:
    """Withdraw an invite. Every machine that joined by it loses its links at once."""
    import trio

    from ..cluster import access

    names = trio.run(access.revoke, name)
    if as_json:
        print_json({"revoked": names})
    else:
        print(f"Revoked {', '.join(names)}.")
