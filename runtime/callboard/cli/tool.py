"""`callboard tool`: lists, describes and calls an agent's tools without a model."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ..client.error_codes import UsageError
from ..formatting.text import brief, table
from . import output
from .options import SharedOptions, read_arguments, with_shared_options
from .output import print_json, print_value
from .runtime import in_runtime

if TYPE_CHECKING:
    from callboard_actors.protocol.events import ResultEvent
    from callboard_actors.protocol.specs import Resolution, ToolSpec

    from ..client.runtime import Runtime

app = typer.Typer(help="Try one of an agent's tools, with no model.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="From `callboard tool list`.")]

_SHOWN = {"name", "plugin", "server", "description", "parameters", "read_only", "idempotent"}

_with_options = with_shared_options(only=("agent", "folders", "add", "remove", "cwd", "as_json"))


@app.command("list")
@_with_options
def list_tools(shared: SharedOptions) -> None:
    """List the agent's tools."""
    from ..client.options import resolution_of

    options = shared.run_options()
    resolution = in_runtime(lambda runtime: resolution_of(runtime, options, shared.folders))
    for warning in resolution.warnings:
        output.note(f"warning {warning.code}: {warning.message}")
    if shared.as_json:
        print_json({"tools": [tool.model_dump(include=_SHOWN) for tool in resolution.tools]})
    else:
        rows = ((tool.name, tool.plugin, brief(tool.description, 80)) for tool in resolution.tools)
        output.show(table(("TOOL", "PLUGIN", "DESCRIPTION"), *rows), sys.stdout)


@app.command()
@_with_options
def show(shared: SharedOptions, name: Name) -> None:
    """Show a tool's description and the schema of its arguments."""
    from ..client.options import resolution_of

    options = shared.run_options()
    tool = _find_tool(
        name, in_runtime(lambda runtime: resolution_of(runtime, options, shared.folders))
    )
    if shared.as_json:
        print_json(tool.model_dump(include=_SHOWN))
    else:
        print_value(f"{tool.name}, from {tool.plugin}{', read-only' if tool.read_only else ''}")
        print_value(tool.description)
        print_value(tool.parameters)


@app.command()
@_with_options
def call(
    shared: SharedOptions,
    name: Name,
    args: Annotated[
        str, typer.Option(metavar="JSON", help="An object. - reads it from standard input.")
    ] = "{}",
) -> int:
    """Call a tool and print its value. Hooks apply; approval does not, since you chose the call."""
    from ..client.options import resolution_of
    from ..formatting.exit_status import exit_status
    from ..formatting.hints import next_steps
    from .display.events import Display
    from .follow import show_events
    from .tool_flow import CallTool

    arguments = read_arguments(args)
    options = shared.run_options()

    async def work(runtime: "Runtime") -> "ResultEvent":
        resolution = await resolution_of(runtime, options, shared.folders)
        options["agent"] = resolution.agent
        options["flow"] = CallTool(tool=_find_tool(name, resolution).name)
        return await show_events(runtime, await runtime.start(arguments, **options), Display())

    result = in_runtime(work, nodes=1, folders=shared.folders)
    if result["reason"] == "arguments":
        raise UsageError(
            "arguments_invalid", f"{result['error']} (see `callboard tool show {name}`)"
        )
    value = result["outputs"].get("value")
    if shared.as_json:
        task, status, error = result["task"], result["status"], result["error"]
        print_json({"task": task, "status": status, "error": error, "value": value})
    elif result["status"] == "done":
        print_value(value)
    else:
        output.note("\n".join(next_steps(result)))
    return exit_status(result)


def _find_tool(name: str, resolution: "Resolution") -> "ToolSpec":
    from ..plugins.formats.tool_names import FLUX_NAMES

    try:
        exists = any(tool.name == name for tool in resolution.tools)
        return resolution.tool_named(name if exists else FLUX_NAMES.get(name, name))
    except LookupError as error:
        raise UsageError("tool_unknown", str(error)) from None
