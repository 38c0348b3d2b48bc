"""The `callboard` command. It imports only the subcommand that was requested."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import typer

from ..client.error_codes import UsageError
from ..formatting.exit_status import DONE, FAILED, INTERRUPTED, USAGE_ERROR
from .output import report_error

COMMANDS = {
    "run": ("run:run", "Run a task with an agent, a flow or a workflow."),
    "chat": ("chat:chat", "Talk with an agent, in a conversation that can be resumed."),
    "tasks": ("tasks:app", "List, watch, steer and resume tasks."),
    "serve": ("serve:serve", "Stay up, with a web board and an HTTP interface."),
    "mcp": ("mcp:mcp", "Offer the agents and flows as tools to an MCP client."),
    "ps": ("ps:ps", "Show the nodes and actors of every live supervisor."),
    "tool": ("tool:app", "Try one of an agent's tools, with no model."),
    "bench": ("bench:bench", "Load the tools of an MCP server or an agent, and report."),
    "experiment": ("experiment:app", "Run a dataset over a grid of agents, and report."),
    "node": ("node:app", "Invite other machines, join one, or shut one out."),
    "doctor": ("doctor:doctor", "Check this machine for what breaks on clusters."),
    "plugin": ("plugin:app", "Write, install, trust and inspect plugins."),
}
"""For each subcommand: its function or `Typer` in this package, and its summary in `--help`."""


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status."""
    # Imports create many objects and almost no garbage. This threshold is above the one in
    # `callboard_actors.core.gc_settings`, so opening a runtime leaves it unchanged.
    gc.set_threshold(50_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Standard error does this by default.
    try:
        status = dispatch(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout at exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = FAILED
    gc.freeze()  # This skips the slow collection of every module and class at exit.
    sys.exit(status)


def dispatch(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    if list(arguments) == ["--version"]:
        from importlib.metadata import version

        print(f"callboard {version('callboard')}")
        return DONE
    as_json = "--json" in arguments
    command = typer.main.get_command(_app(arguments[0] if arguments else ""))
    try:
        return command.main(arguments or ["--help"], "callboard", standalone_mode=False) or 0
    except typer.Abort:
        return INTERRUPTED
    except typer.TyperException as error:
        if as_json or not hasattr(error, "show"):
            return report_error(UsageError("usage", error.format_message()), as_json)
        error.show()
        return USAGE_ERROR
    except Exception as error:
        return report_error(error, as_json)


def _app(wanted: str) -> typer.Typer:
    """Build the typer app. Every subcommand except `wanted` is a placeholder for `--help`."""
    app = typer.Typer(
        help="LLM agents, subagents, tools and hooks as supervised actors.",
        epilog="Every command takes --json and --help. callboard --version prints the version.",
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, (location, summary) in COMMANDS.items():
        module, _, attribute = location.partition(":")
        found = (
            getattr(import_module(f".{module}", __name__), attribute) if name == wanted else None
        )
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name)
        else:
            app.command(name, short_help=summary)(found or (lambda: None))
    return app
