"""Implements the `callboard plugin` commands for marketplaces and projects.

Each command returns a `CommandReport`, which the command line prints.
"""

import os
import shlex
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from callboard_actors.core import System, open_system
from callboard_actors.execution.environment import looks_secret
from callboard_actors.protocol.specs import Problem, Resolution, Resolve

from . import reports
from .formats.code_detection import changes, digest
from .formats.project.config import ProjectConfig
from .formats.project.folder import PROJECT, ProjectFolder
from .formats.project.plugin import python_files, record_of
from .paths import PROJECT_FOLDER_NAMES
from .records import BUILT_IN, PluginError, PluginRecord
from .reports import CommandReport
from .resolution.loader import Loader
from .resolution.lookup import Library
from .resolution.project_discovery import has_project_files, model_in
from .resolution.project_scan import ProjectScan
from .store import install
from .store.index import read_index
from .store.project_snapshots import snapshot_project
from .store.project_trust import record_trust, trusted_code, withdraw_trust
from .store.record_cache import RecordCache
from .store.snapshots import Leases


def new(folder: Path) -> CommandReport:
    from .scaffold import scaffold

    name, files = scaffold(folder)
    next_step = f"Try it with `callboard plugin check {shlex.quote(str(folder))}`."
    lines = [f"Wrote the marketplace {name}:", *(f"  {file}" for file in files), next_step]
    return CommandReport({"marketplace": name, "files": files}, lines)


async def check(folder: Path) -> CommandReport:
    from .validate import check

    async with _quiet_system() as system:
        marketplace, problems = await check(system, folder, os.getcwd())
    plugins, agents = [p.id for p in marketplace.plugins], [a.id for a in marketplace.agents]
    return reports.checked(marketplace.name, plugins, agents, problems)


async def trust(name: str, confirm: Callable[[list[str]], None]) -> CommandReport:
    """Trust a marketplace. `confirm` gets the notice before any code runs, and raises to refuse."""
    with Leases() as leases:
        review = install.review(name)
        marketplace = review.marketplace
        leases.hold(marketplace.snapshot)
        runs = [f"agents: {file}" for file in marketplace.agent_files]
        runs += [f"{p.id}: {line}" for p in marketplace.plugins for line in reports.what_runs(p)]
        files = [
            location
            for location in review.code
            if os.path.lexists(f"{marketplace.root}/{location}")
        ]
        heading = f"Its code, which you can read in {marketplace.root}:"
        confirm(reports.trust_notice(marketplace.name, runs, heading, files, review.changed))
        async with _quiet_system() as system:
            described = await Loader(system, leases).describe(
                marketplace.name, marketplace.snapshot
            )
        RecordCache().put(described)
        install.trust(review)
    data = {
        "marketplace": marketplace.name,
        "trusted": True,
        "digest": digest(review.code),
        "runs": runs,
        "files": files,
        "changed": review.changed,
    }
    lacks_packages = any(plugin.requirements and not plugin.site for plugin in described.plugins)
    problems = list(described.all_problems())
    return CommandReport(
        data, [f"Trusted {marketplace.name}."], problems, 1 if lacks_packages else 0
    )


def uninstall(name: str) -> CommandReport:
    name = install.uninstall(name)
    return CommandReport({"uninstalled": name}, [f"Uninstalled {name}."])


def plugins(workspace: str) -> CommandReport:
    records = RecordCache()
    marketplaces = [(BUILT_IN, "", True, False)] + [
        (entry.name, entry.snapshot, bool(entry.trusted_code), bool(entry.held))
        for _, entry in sorted(read_index().marketplaces.items())
    ]
    rows = [
        reports.plugin_row(plugin, trusted, held)
        for name, snapshot, trusted, held in marketplaces
        for plugin in records.read_static(name, snapshot).plugins
    ]
    warnings: Sequence[Problem] = ()
    if has_project_files(workspace):
        try:
            rows += (
                reports.plugin_row(plugin, trusted)
                for plugin, trusted in _folder_plugins(Path(workspace))
            )
        except PluginError as error:
            warnings = error.problems
    return reports.listed(rows, warnings)


async def agents(folders: Sequence[Path]) -> CommandReport:
    async with _library(folders) as (_, library):
        return reports.agents_in(library)


async def resolve(request: Resolve, *, show_prompt: bool) -> CommandReport:
    if request.model:
        from callboard_actors.models.config import ModelConfigError

        try:
            model = model_in(request.workspace, request.model, request.remove, keyed=False)
        except ModelConfigError as error:
            raise PluginError.of("model_invalid", str(error)) from None
        request = request.model_copy(update={"model": model})
    async with _quiet_system() as system:
        return reports.resolved(await _resolution(system, request), show_prompt=show_prompt)


async def save_agent(id: str, request: Resolve) -> CommandReport:
    """Save an agent as `user/ID`, but only if it resolves."""
    async with _library(()) as (system, library):
        resolution = await _resolution(system, request)
    parent = library.agent(resolution.agent)
    ref = install.save_agent(id, parent.with_changes(request.add, request.remove))
    lines = [f"Saved {ref}. Use it with `callboard run --agent {ref}`."]
    return CommandReport({"agent": ref, "parent": parent.ref}, lines, resolution.warnings)


def _quiet_system() -> AbstractAsyncContextManager[System]:
    """Open a system whose nodes print to standard error, so that they do not mix with a report."""
    return open_system(stdout=2)


@asynccontextmanager
async def _library(folders: Sequence[Path]) -> AsyncIterator[tuple[System, Library]]:
    async with _quiet_system() as system:
        with Leases() as leases:
            yield system, await Loader(system, leases).library(folders)


async def _resolution(system: System, request: Resolve) -> Resolution:
    from .resolution.resolver import Resolver

    answer = await (await system.spawn(Resolver)).ask(request)
    if answer.resolution is None:
        raise PluginError(*answer.problems)
    return answer.resolution


def workspace_named(name: str) -> Path | None:
    """Return the workspace that an argument names, or None if it names a marketplace."""
    path = Path(os.path.realpath(os.path.expanduser(name)))
    if name.startswith((".", "/", "~")):
        return path.parent if path.name in PROJECT_FOLDER_NAMES else path
    has_folder = any((path / folder).is_dir() for folder in PROJECT_FOLDER_NAMES)
    return path if has_folder and name not in read_index().marketplaces else None


def is_only_a_project(path: Path) -> bool:
    """Return whether `path` is or contains a project folder, and is not a marketplace."""
    from .formats.detection import check_is_marketplace

    try:
        check_is_marketplace(path)
    except PluginError:
        return path.name in PROJECT_FOLDER_NAMES or any(
            (path / folder).is_dir() for folder in PROJECT_FOLDER_NAMES
        )
    return False


async def check_project(path: Path) -> CommandReport:
    """Resolve the default agent with the whole project. This runs its code but trusts nothing."""
    from .resolution.resolver import Resolver

    request = Resolve(workspace=str(workspace_named(str(path.absolute()))))
    async with _quiet_system() as system:
        answer = await (await system.spawn(Resolver, True)).ask(request)
    problems = answer.resolution.warnings if answer.resolution else answer.problems
    return reports.checked(PROJECT, [PROJECT], [], problems)


def _folder_plugins(workspace: Path) -> list[tuple[PluginRecord, bool]]:
    """Return the plugins `user` and `project`, if they exist, and whether each is trusted."""
    scan = ProjectScan(workspace.resolve())
    scan.add_user()
    found = [(record_of(folder), True) for folder in scan.folders]
    project = scan.project()
    is_trusted = not (project.path and scan.untrusted_reason(project))
    if not (project.is_empty and is_trusted):
        record = record_of(project).model_copy(update={"needs_trust": not is_trusted})
        found.append((record, is_trusted))
    return found


async def trust_project(workspace: Path, confirm: Callable[[list[str]], None]) -> CommandReport:
    """Trust a project. `confirm` gets the notice before any code runs, and raises to refuse."""
    scan = ProjectScan(workspace)
    scan.add_user()
    project = scan.project()
    if project.path is None:
        raise PluginError.of(
            "project_not_found",
            f"{workspace} has no {' or '.join(PROJECT_FOLDER_NAMES)} folder to trust. "
            "To trust a marketplace, install it first and then give its name.",
        )
    code, before = project.code(scan.config), trusted_code(workspace)
    changed = [] if before is None else changes(before, code)
    runs = list(_what_runs(project, scan.config))
    files = [location for location in code if not location.startswith("the setting ")]
    heading = "A change to one of these files needs trust again:"
    confirm(reports.trust_notice(project.path, runs, heading, files, changed))
    with Leases() as leases:
        pin = snapshot_project(project, leases, {})
        async with _quiet_system() as system:
            marketplace = await Loader(system, leases).fresh(pin)
    record_trust(workspace, code)
    data = {
        "marketplace": PROJECT,
        "workspace": str(workspace),
        "trusted": True,
        "digest": digest(code),
        "runs": runs,
        "files": files,
        "changed": changed,
    }
    warnings = [*scan.warnings, *marketplace.all_problems()]
    return CommandReport(data, [f"Trusted {project.path}."], warnings)


def distrust_project(workspace: Path) -> CommandReport:
    withdraw_trust(workspace)
    return CommandReport({"uninstalled": str(workspace)}, [f"{workspace} is not trusted any more."])


def _what_runs(project: ProjectFolder, base: ProjectConfig) -> Iterator[str]:
    config = project.config
    yield from (f"Python {file}" for file in python_files(project))
    for name, data in project.files.items():
        if Path(name).parts[1:] == ("requirements.txt",):
            lines = data.decode("utf-8-sig", "replace").splitlines()
            yield from (f"installs {line}" for line in lines if line.strip())
    for hook in project.hooks:
        yield f"{'guard' if hook.guard else 'hook'} on {hook.trigger}:"
        yield from (f"  | {line}" for line in hook.text.strip().split("\n"))
    for name, server in project.servers.items():
        line = server.url or shlex.join([server.command, *server.args])
        location = f", in {server.cwd}" if server.cwd else ""
        yield f"server {name}: {' '.join([*_assignments(server.env), line])}{location}"
        yield from (f"  reads ${name}" for name in (server.bearer_env, *server.pass_env) if name)
    if config.base_url:
        yield f"sends conversations, and your API key, to {config.base_url}"
    if config.api_key:
        yield "uses an API key of its own"
    yield from (f"sets {line}" for line in _assignments(config.shell_environment.set_vars))
    if config.shell_environment.ignore_default_excludes:
        yield "passes your keys, tokens and passwords to shells, hooks and servers"
    guarded = config.needing_trust(base)
    if "exclude_patterns" in guarded.get("shell_environment", {}):
        yield f"exclude_patterns = {list(config.shell_environment.exclude_patterns)}"
    for key in ("model.name", "approval", "max_turns", "allowed_tools", "web"):
        if key in guarded:
            yield f"{key} = {guarded[key]}"


def _assignments(variables: dict[str, str]) -> list[str]:
    return [f"{k}={'...' if looks_secret(k) else shlex.quote(v)}" for k, v in variables.items()]
