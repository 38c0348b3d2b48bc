"""`callboard plugin`: manages plugins. Each subcommand imports only the modules that it uses."""

import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..formatting.exit_status import FAILED, USAGE_ERROR
from .options import Add, From, Json, Remove
from .output import print_json, show

if TYPE_CHECKING:
    from callboard_actors.protocol.specs import Resolve

    from ..plugins.reports import CommandReport

app = typer.Typer(help="Write, install, trust and inspect plugins.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="An installed marketplace.", metavar="NAME")]

_FAILURES = ("fetch_failed", "snapshot_failed", "file_error")
"""The error codes that are not the user's mistake. Their exit status is 1, not 2."""


@app.command()
def new(folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: Json = False) -> None:
    """Write a small marketplace that works, to start from."""
    from ..plugins import commands

    _run_and_report(as_json, lambda: commands.new(folder))


@app.command()
def check(path: Path, as_json: Json = False) -> None:
    """Report every problem in a marketplace or a project, which runs its code."""
    from ..plugins import commands

    validate = commands.check_project if commands.is_only_a_project(path) else commands.check
    _run_and_report(as_json, _in_trio(lambda: validate(path)))


@app.command()
def install(
    source: Annotated[str, typer.Argument(help="A folder, a git URL, or MARKETPLACE/ENTRY.")],
    ref: Annotated[str, typer.Option(help="A branch, tag or commit.")] = "",
    as_json: Json = False,
) -> None:
    """Copy a marketplace or a plugin into the store. None of its code runs."""
    from ..plugins import reports
    from ..plugins.store import install

    _run_and_report(as_json, lambda: reports.changed(install.install(source, ref)))


@app.command()
def trust(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")] = False,
    as_json: Json = False,
) -> None:
    """Show what a marketplace would run, and let it. The NAME . is this folder's project."""
    from ..plugins import commands

    def confirm(lines: list[str]) -> None:
        if not as_json:
            show(lines, sys.stdout)
            if sys.stdin.isatty() and not yes:
                typer.confirm("Trust it?", abort=True)

    async def work() -> "CommandReport":
        workspace = commands.workspace_named(name)
        return await (
            commands.trust_project(workspace, confirm)
            if workspace
            else commands.trust(name, confirm)
        )

    _run_and_report(as_json, _in_trio(work))


@app.command()
def update(name: Name, as_json: Json = False) -> None:
    """Fetch a marketplace again. A change to trusted code waits for `trust`."""
    from ..plugins import reports
    from ..plugins.store import install

    _run_and_report(as_json, lambda: reports.changed(install.update(name)))


@app.command()
def uninstall(name: Name, as_json: Json = False) -> None:
    """Remove a marketplace, or a saved agent user/ID. Tasks that use it can still finish."""
    from ..plugins import commands

    def work() -> "CommandReport":
        workspace = commands.workspace_named(name)
        return commands.distrust_project(workspace) if workspace else commands.uninstall(name)

    _run_and_report(as_json, work)


@app.command("list")
def list_plugins(as_json: Json = False) -> None:
    """List the installed plugins, your own and this folder's project."""
    from ..plugins import commands

    _run_and_report(as_json, lambda: commands.plugins(os.getcwd()))


@app.command()
def agents(folders: From = None, as_json: Json = False) -> None:
    """List the agents that can be run."""
    from ..plugins import commands

    _run_and_report(as_json, _in_trio(lambda: commands.agents(folders or ())))


@app.command()
def resolve(
    agent: Annotated[str, typer.Argument(help="As marketplace/id.")] = "",
    add: Add = None,
    remove: Remove = None,
    folders: From = None,
    model: Annotated[str, typer.Option(help="Check the requirements against this model.")] = "",
    prompt: Annotated[bool, typer.Option("--prompt", help="Show the composed prompt.")] = False,
    as_json: Json = False,
) -> None:
    """Show what an agent is made of, and where each part is from."""
    from ..plugins import commands

    request = _request(agent, add, remove, folders, model)
    _run_and_report(as_json, _in_trio(lambda: commands.resolve(request, show_prompt=prompt)))


@app.command()
def save_agent(
    id: str,
    parent: Annotated[
        str, typer.Option("--parent", "--agent", help="The agent that it follows.")
    ] = "",
    add: Add = None,
    remove: Remove = None,
    as_json: Json = False,
) -> None:
    """Save an agent, with plugins added and removed, as user/ID."""
    from ..plugins import commands

    _run_and_report(
        as_json, _in_trio(lambda: commands.save_agent(id, _request(parent, add, remove)))
    )


def _request(
    agent: str,
    add: list[str] | None,
    remove: list[str] | None,
    folders: list[Path] | None = None,
    model: str = "",
) -> "Resolve":
    from callboard_actors.protocol.specs import Resolve

    return Resolve(
        agent=agent,
        add=tuple(add or ()),
        remove=tuple(remove or ()),
        marketplaces=tuple(map(str, folders or ())),
        workspace=os.getcwd(),
        model=model,
    )


def _in_trio(work: Callable[[], Awaitable["CommandReport"]]) -> Callable[[], "CommandReport"]:
    """Wrap an async function in a plain function that runs it under trio."""

    def run() -> "CommandReport":
        import trio

        from callboard_bus.errors import unwrap_group

        try:
            return trio.run(work)
        except BaseExceptionGroup as group:
            raise unwrap_group(group) from None

    return run


def _run_and_report(as_json: bool, work: Callable[[], "CommandReport"]) -> None:
    """Run `work`, print its report or its errors, and exit with the matching status."""
    from callboard_actors.protocol.specs import Problem

    from ..plugins.records import PluginError

    try:
        report = work()
    except (PluginError, OSError) as error:
        file_error = Problem(code="file_error", message=f"{error}. Fix that and try again.")
        problems = error.problems if isinstance(error, PluginError) else (file_error,)
        if as_json:
            print_json({"errors": [problem.model_dump() for problem in problems]})
        else:
            show((f"error {p.code}: {p.message}" for p in problems), sys.stderr)
        raise typer.Exit(FAILED if problems[0].code in _FAILURES else USAGE_ERROR) from None
    if as_json:
        print_json(report.data | {"warnings": [w.model_dump() for w in report.warnings]})
    else:
        show((f"warning {w.code}: {w.message}" for w in report.warnings), sys.stderr)
        show(report.lines, sys.stdout)
    raise typer.Exit(report.status)
