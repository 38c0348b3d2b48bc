"""Installs a plugin's `requirements.txt` into a folder that only its nodes import from."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import trio

from callboard_actors.config.atomic_write import sync_folder
from callboard_actors.protocol.specs import Problem, ServerSpec

from ..file_tree import sync_tree
from ..paths import store_folder
from ..records import PluginRecord
from .git import without_credentials
from .snapshots import scratch_folder

TIME_LIMIT = 1800.0

_NAMES_FILES = re.compile(r"^\s*[-.]|/|\.(whl|zip|gz)\b", re.MULTILINE)


async def with_dependencies(plugin: PluginRecord, marketplace: str) -> PluginRecord:
    """Install the requirements. Return the plugin with its `site`, or else with a warning."""
    # Snapshots with the same requirements share a site, unless those refer to local files.
    scope = plugin.root if _NAMES_FILES.search(plugin.requirements) else ""
    site = site_folder(plugin.requirements, scope)
    if not site.is_dir() and (failure := await install(Path(plugin.root), site)):
        file = os.path.relpath(f"{plugin.root}/requirements.txt", marketplace)
        message = f"{file}: it could not be installed: {failure}\nFix that, then trust it again."
        problem = Problem(code="dependency_missing", file=file, message=message)
        return plugin.model_copy(update={"warnings": (*plugin.warnings, problem)})
    servers = tuple(_using_site(server, site) for server in plugin.servers)
    return plugin.model_copy(update={"site": str(site), "servers": servers})


def site_folder(*identity: str) -> Path:
    """Return the folder for the packages of `identity`, on this interpreter and platform."""
    key = [*identity, sys.implementation.cache_tag, sysconfig.get_platform()]
    return store_folder("environments") / hashlib.sha256(repr(key).encode()).hexdigest()[:32]


async def install(root: Path, site: Path) -> str:
    """Install the requirements of the plugin at `root` into `site`. Return the error, if any."""
    if (installer := _installer()) is None:
        return f"neither uv nor pip was found. Run: {sys.executable} -m ensurepip"
    with ExitStack() as stack:
        scratch = scratch_folder(stack)
        # Building a local package writes next to its source, so the build uses a copy.
        copy = await trio.to_thread.run_sync(shutil.copytree, root, scratch / "plugin", True)
        (scratch / "site").mkdir()
        command = [*installer, "--quiet", "--target", str(scratch / "site")]
        with trio.move_on_after(TIME_LIMIT):
            done = await trio.run_process(
                [*command, "--requirement", "requirements.txt"],
                cwd=copy,
                capture_stdout=True,
                stderr=subprocess.STDOUT,
                check=False,
            )
            if done.returncode:
                return without_credentials(done.stdout.decode(errors="replace").strip())[-2000:]
            await trio.to_thread.run_sync(_publish, scratch / "site", site)
            return ""
    return f"the installation was stopped after {TIME_LIMIT:g} s."


def _installer() -> list[str] | None:
    """Return the command that installs packages: uv, which is faster, or else pip."""
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    if uv := shutil.which("uv", path=os.pathsep.join(folders)):
        return [os.path.abspath(uv), "pip", "install", "--color=never", "--python", sys.executable]
    if find_spec("pip"):
        # With -P, a file in the plugin's folder cannot take the place of a module that pip imports.
        options = ["--no-color", "--no-input", "--disable-pip-version-check"]
        return [sys.executable, "-P", "-m", "pip", "install", *options]
    return None


def _publish(draft: Path, site: Path) -> None:
    sync_tree(draft)
    try:
        draft.rename(site)
    except OSError:
        if not site.is_dir():  # Otherwise another process installed the same.
            raise
    sync_folder(site.parent)


def _using_site(server: ServerSpec, site: Path) -> ServerSpec:
    """Make a Python server use `site`, and the interpreter that its packages were built for."""
    if server.command in ("python", "python3"):
        command = sys.executable
    elif server.command and "/" not in server.command and (site / "bin" / server.command).exists():
        command = str(site / "bin" / server.command)
    else:
        return server
    path = os.pathsep.join(filter(None, (server.env.get("PYTHONPATH"), str(site))))
    return server.model_copy(update={"command": command, "env": server.env | {"PYTHONPATH": path}})
