"""Declares and parses the options that commands share. This module imports nothing heavy."""

import inspect
import json
import sys
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast

import typer

from ..client.error_codes import UsageError
from .runtime import RuntimeOptions

if TYPE_CHECKING:
    from ..client.options import RunOptions

Value = TypeVar("Value")


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, show_default=False)


Repeated = list[str] | None

Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
Agent = Annotated[
    str,
    _option(
        "--agent", "REF", "As marketplace/id. By default, the only one of --from, or standard."
    ),
]
Add = Annotated[list[str] | None, typer.Option(metavar="PLUGIN", help="Add a plugin.")]
Remove = Annotated[list[str] | None, typer.Option(metavar="PLUGIN", help="Remove a plugin.")]
From = Annotated[
    list[Path] | None,
    typer.Option("--from", metavar="DIR", help="Use this marketplace too. This runs its code."),
]
Model = Annotated[
    str, _option("--model", "MODEL", "openai:NAME, local, script:FILE or ENDPOINT:NAME.")
]
FlowId = Annotated[str, _option("--flow", "ID", "Run this flow in place of the agent's own.")]
FlowOptions = Annotated[Repeated, _option("--option", "NAME=VALUE", "Set an option of --flow.")]
WorkflowFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Run the steps in a JSON or YAML file.")
]
Approval = Annotated[
    str,
    _option(
        "--approval", "POLICY", "on-request (default), auto-edit, auto, on-failure, never, yolo."
    ),
]
Allow = Annotated[Repeated, _option("--allow", "PATTERN", "Tools that need no approval.")]
Limit = Annotated[
    Repeated, _option("--limit", "NAME=N", "depth, descendants, turns, tokens, cost or seconds.")
]
Setting = Annotated[
    Repeated,
    _option("--setting", "NAME=VALUE", "temperature, seed, max_tokens, effort or extra_body."),
]
Cwd = Annotated[Path, _option("--cwd", "DIR", "The workspace. By default, this folder.")]
Nodes = Annotated[
    int, typer.Option("--nodes", metavar="N", min=1, max=256, help="Worker nodes for flows.")
]
Listen = Annotated[
    str, _option("--listen", "URL", "Let invited machines join at tcp://HOST[:PORT].")
]
On = Annotated[
    Repeated,
    _option("--on", "CLUSTER", "Start machines: ssh:HOST,HOST, slurm, ray[:ADDRESS] or a name."),
]

HERE = Path()


@dataclass(frozen=True)
class SharedOptions:
    """The options that `run`, `chat`, `serve`, `mcp` and `tool` share, in the order of `--help`."""

    agent: Agent = ""
    model: Model = ""
    folders: From = None
    flow: FlowId = ""
    flow_options: FlowOptions = None
    workflow: WorkflowFile = None
    add: Add = None
    remove: Remove = None
    approval: Approval = ""
    allow: Allow = None
    limit: Limit = None
    setting: Setting = None
    cwd: Cwd = HERE
    nodes: Nodes = 1
    listen: Listen = ""
    on: On = None
    as_json: Json = False

    def __post_init__(self) -> None:
        if self.flow and self.workflow:
            raise UsageError("usage", "Give either --flow or --workflow, not both.")

    def run_options(self) -> "RunOptions":
        """Return the options of a task in the form of the Python API, which validates them."""
        from callboard_actors.flows.flow import Flow

        if self.flow_options and not self.flow:
            message = "--option sets an option of a flow. Name the flow with --flow."
            raise UsageError("usage", message)
        options = {
            "agent": self.agent,
            "model": self.model,
            "flow": self.flow and Flow(self.flow, **parse_pairs("--option", self.flow_options)),
            "add": self.add,
            "remove": self.remove,
            "approval": self.approval,
            "allow": self.allow,
            "limits": parse_pairs("--limit", self.limit),
            "settings": parse_pairs("--setting", self.setting),
            "cwd": self.cwd,
        }
        return cast("RunOptions", {name: value for name, value in options.items() if value})

    def runtime_options(self) -> RuntimeOptions:
        """Return the options that say which runtime to open."""
        return {"nodes": self.nodes, "listen": self.listen, "on": self.on, "folders": self.folders}


def with_shared_options(
    *, only: Container[str] | None = None, without: Container[str] = (), **overrides: Any
) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Add the shared options to a command, whose first parameter receives the `SharedOptions`.

    typer reads a command's options from its signature, so this extends the signature.

    Args:
        only: The fields to add. The default is all of them.
        without: The fields to leave out. A field that is left out has its default value.
        overrides: Other annotations for some fields, to give them other help.
    """
    added = {
        name: field.replace(annotation=overrides.get(name, field.annotation))
        for name, field in inspect.signature(SharedOptions).parameters.items()
        if (only is None or name in only) and name not in without
    }

    def decorate(command: Callable[..., Value]) -> Callable[..., Value]:
        @wraps(command)
        def run(**values: Any) -> Value:
            shared = SharedOptions(**{name: values.pop(name) for name in added})
            return command(shared, **values)

        _, *own = inspect.signature(command).parameters.values()
        parameters = [*own, *added.values()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def parse_pairs(flag: str, texts: Iterable[str] | None) -> dict[str, Any]:
    """Parse `NAME=VALUE` options. A value is parsed as JSON if possible, and is text otherwise."""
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
    """Read standard input as UTF-8 text of at most `limit` bytes."""
    data = sys.stdin.buffer.read(limit + 1)
    if len(data) > limit:
        raise UsageError(
            "input_invalid",
            f"Standard input is over {limit >> 20} MiB. Save the text in a file, and name that "
            "file in the task.",
        )
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except UnicodeDecodeError:
        raise UsageError("input_invalid", "Standard input is not text. Send it as UTF-8.") from None


def read_arguments(given: str) -> dict[str, Any]:
    """Parse the JSON object of `--args`. The value `-` reads it from standard input."""
    text = read_stdin() if given == "-" else given
    try:
        if isinstance(arguments := json.loads(text), dict):
            return arguments
        problem = "is not an object"
    except (ValueError, RecursionError) as error:
        problem = f"is not JSON ({error})"
    raise UsageError("usage", f"""--args {problem}. Write it like '{{"name": "value"}}'.""")
