"""The options that commands share, and their reading. Nothing heavy is imported here."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from ..client.error_codes import UsageError

if TYPE_CHECKING:
    from ..client.options import RunOptions


def _one(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, show_default=False)


Many = list[str] | None

Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
Agent = Annotated[
    str,
    _one("--agent", "REF", "As marketplace/id. By default, the only one of --from, or standard."),
]
Add = Annotated[list[str] | None, typer.Option(metavar="PLUGIN", help="Add a plugin.")]
Remove = Annotated[list[str] | None, typer.Option(metavar="PLUGIN", help="Remove a plugin.")]
From = Annotated[
    list[Path] | None,
    typer.Option("--from", metavar="DIR", help="Use this marketplace too. This runs its code."),
]
Model = Annotated[
    str, _one("--model", "MODEL", "openai:NAME, local, script:FILE or ENDPOINT:NAME.")
]
FlowId = Annotated[str, _one("--flow", "ID", "Run this flow in place of the agent's own.")]
FlowOptions = Annotated[Many, _one("--option", "NAME=VALUE", "Set an option of --flow.")]
Approval = Annotated[
    str,
    _one("--approval", "POLICY", "on-request (default), auto-edit, auto, on-failure, never, yolo."),
]
Allow = Annotated[Many, _one("--allow", "PATTERN", "Tools that need no approval.")]
Limit = Annotated[
    Many, _one("--limit", "NAME=N", "depth, descendants, turns, tokens, cost or seconds.")
]
Setting = Annotated[
    Many, _one("--setting", "NAME=VALUE", "temperature, seed, max_tokens, effort or extra_body.")
]
Cwd = Annotated[Path, _one("--cwd", "DIR", "The workspace. By default, this folder.")]
Nodes = Annotated[
    int, typer.Option("--nodes", metavar="N", min=1, max=256, help="Worker nodes for flows.")
]
Listen = Annotated[str, _one("--listen", "URL", "Let invited machines join at tcp://HOST[:PORT].")]
On = Annotated[
    Many, _one("--on", "CLUSTER", "Start machines: ssh:HOST,HOST, slurm, ray[:ADDRESS] or a name.")
]

HERE = Path()


def run_options(
    *,
    agent: str = "",
    model: str = "",
    flow: str = "",
    flow_options: Many = None,
    add: Many = None,
    remove: Many = None,
    approval: str = "",
    allow: Many = None,
    limit: Many = None,
    setting: Many = None,
    cwd: Path = HERE,
) -> "RunOptions":
    """The options as the Python interface takes them, which is also what checks their values."""
    from callboard_actors.flows.flow import Flow

    if flow_options and not flow:
        raise UsageError("usage", "--option sets an option of a flow. Name the flow with --flow.")
    options = {
        "agent": agent,
        "model": model,
        "flow": flow and Flow(flow, **pairs("--option", flow_options)),
        "add": add,
        "remove": remove,
        "approval": approval,
        "allow": allow,
        "limits": pairs("--limit", limit),
        "settings": pairs("--setting", setting),
        "cwd": cwd,
    }
    return cast("RunOptions", {name: value for name, value in options.items() if value})


def pairs(flag: str, texts: Iterable[str] | None) -> dict[str, Any]:
    """Each `NAME=VALUE`. A value is read as JSON if it is that, and otherwise as text."""
    found = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise UsageError("usage", f"{flag} takes NAME=VALUE, not {text!r}.")
        try:
            found[name] = json.loads(value)
        except (ValueError, RecursionError):
            found[name] = value
    return found


def read_stdin(limit: int = 16 << 20) -> str:
    data = sys.stdin.buffer.read(limit + 1)
    if len(data) > limit:
        raise UsageError("input_invalid", f"Standard input is over {limit >> 20} MiB. Name a file.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except UnicodeDecodeError:
        raise UsageError("input_invalid", "Standard input is not text. Send it as UTF-8.") from None


def read_arguments(given: str) -> dict[str, Any]:
    text = read_stdin() if given == "-" else given
    try:
        if isinstance(arguments := json.loads(text), dict):
            return arguments
        problem = "is not an object"
    except (ValueError, RecursionError) as error:
        problem = f"is not JSON ({error})"
    raise UsageError("usage", f"""--args {problem}. Write it like '{{"name": "value"}}'.""")
