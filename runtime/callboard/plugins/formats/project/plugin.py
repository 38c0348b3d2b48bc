"""Converts a project folder to the files of its snapshot, and reads those back as a plugin.

A snapshot holds the folder's files except for `config.toml`. That file is replaced by
`project.json`, which describes the plugin and contains no API key and no value of a variable.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from callboard_actors.protocol.builtin_ids import PROJECT_PACKAGE
from callboard_actors.protocol.specs import Code, HookSpec, Problem, ServerSpec
from callboard_bus import Data

from ...records import FragmentRecord, Marketplace, PluginRecord
from .flux_api import ToolConfig
from .folder import PYTHON_FOLDERS, ProjectFolder
from .shell_analysis import unexpanded
from .shell_hook import EVENTS, GUARDABLE, ShellHook

MANIFEST = "project.json"
_STARTUP_TIME = 10.0
"""The time, in seconds, that a hook's node has to start, in addition to the command's timeout."""
_TOOL_CONFIG_KEYS = {"model", "base_url", "approval", "max_turns", "allowed_tools", "debug"}


class ProjectManifest(Data):
    """The contents of `project.json`."""

    format: Literal[1] = 1
    plugin: PluginRecord
    config: str
    """The `ToolConfig` that the folder's `Tools` classes receive, as JSON."""


def read_project_manifest(root: Path) -> ProjectManifest:
    return ProjectManifest.model_validate_json((root / MANIFEST).read_bytes())


def read_project(root: Path, name: str) -> Marketplace:
    """Read a project's snapshot as a marketplace with one plugin."""
    plugin = read_project_manifest(root).plugin
    hooks = tuple(
        hook.model_copy(update={"code": hook.code.model_copy(update={"root": str(root)})})
        for hook in plugin.hooks
    )
    placed = plugin.model_copy(update={"root": str(root), "hooks": hooks})
    return Marketplace(name=name, root=str(root), plugins=(placed,))


def python_files(folder: ProjectFolder) -> list[str]:
    """Return the files that may have declarations. A name that starts with `_` is a helper."""
    paths = (path for path in map(Path, folder.files) if len(path.parts) == 3)
    kept = (path for path in paths if path.parts[1] in PYTHON_FOLDERS and path.suffix == ".py")
    return [str(path) for path in kept if path.name[0] not in "_."]


def record_of(folder: ProjectFolder) -> PluginRecord:
    """Return the plugin's record, without the declarations of its Python."""
    return PluginRecord(
        id=folder.plugin,
        marketplace=f".{folder.plugin}",
        fragments=tuple(_fragments(folder)),
        servers=tuple(_servers(folder)),
        hooks=tuple(_hooks(folder)),
        python=tuple(python_files(folder)),
        warnings=tuple(_warnings(folder)),
    )


def snapshot_files(folder: ProjectFolder) -> dict[str, bytes]:
    """Return the contents of the folder's snapshot, by file name."""
    files = dict(folder.files)
    if folder.path and files:
        files[f"{folder.path.name}/__init__.py"] = PROJECT_PACKAGE
        if requirements := files.get(f"{folder.path.name}/requirements.txt"):
            files["requirements.txt"] = requirements
    packages = files.get("requirements.txt", b"").decode("utf-8-sig", "replace").strip()
    plugin = record_of(folder).model_copy(update={"requirements": packages})
    public = {
        key: value
        for key, value in folder.config.explicit_values().items()
        if key in _TOOL_CONFIG_KEYS
    }
    config = ToolConfig(**public, workspace=folder.workspace).model_dump_json(exclude_unset=True)
    manifest = ProjectManifest(plugin=plugin, config=config)
    return files | {MANIFEST: manifest.model_dump_json().encode()}


def _fragments(folder: ProjectFolder) -> Iterator[FragmentRecord]:
    config = folder.config
    texts = [
        *folder.instructions.items(),
        ("config.toml", config.developer_instructions),
        ("config.toml", config.user_instructions),
    ]
    for file, text in texts:
        if text.strip():
            yield FragmentRecord(file=file, section="domain", text=text.strip(), verbatim=True)


def _servers(folder: ProjectFolder) -> Iterator[ServerSpec]:
    for name, server in folder.servers.items():
        is_sse = server.url.rstrip("/").endswith("/sse")
        yield ServerSpec(
            name=name,
            plugin=folder.plugin,
            transport="sse" if is_sse else "streamable-http" if server.url else "stdio",
            command=os.path.expanduser(server.command),
            args=server.args,
            cwd=os.path.expanduser(server.cwd),
            url=server.url,
            bearer_env=server.bearer_env,
            pass_env=server.pass_env,
            startup_timeout=server.startup_timeout_sec,
            tool_timeout=server.tool_timeout_sec,
            watched=folder.fingerprints.get(f"server {name}", {}),
        )


def _hooks(folder: ProjectFolder) -> Iterator[HookSpec]:
    for number, (id, hook) in enumerate(zip(_hook_ids(folder), folder.hooks, strict=True)):
        shell = ShellHook(
            trigger=hook.trigger,
            command=hook.text,
            timeout=hook.timeout_sec,
            guard=hook.guard and hook.trigger in GUARDABLE,
            watched=folder.fingerprints.get(f"hook {number}", {}),
        )
        yield HookSpec(
            id=id,
            plugin=folder.plugin,
            event=EVENTS[hook.trigger],
            fail_closed=shell.guard,
            timeout=hook.timeout_sec + _STARTUP_TIME,
            code=Code(
                root="",
                file="builtin:shell_hook",
                name="",
                arguments=(shell.model_dump_json(),),
            ),
        )


def _hook_ids(folder: ProjectFolder) -> list[str]:
    ids: dict[str, None] = {}
    for number, hook in enumerate(folder.hooks, start=1):
        id = f"{folder.plugin}.{hook.name or hook.trigger}"
        ids[f"{id}#{number}" if id in ids else id] = None
    return list(ids)


def _warnings(folder: ProjectFolder) -> Iterator[Problem]:
    for id, hook in zip(_hook_ids(folder), folder.hooks, strict=True):
        if names := unexpanded(hook.text):
            yield Problem(
                code="hook_quoting",
                message=f"config.toml: the hook {id} has ${', $'.join(names)} in single quotes, "
                "where the shell does not expand a variable. Use double quotes.",
            )
        if hook.guard and hook.trigger not in GUARDABLE:
            yield Problem(
                code="hook_cannot_guard",
                message=f"config.toml: the hook {id} only observes, since {hook.trigger} cannot "
                f"be refused. Use `guard` with {' or '.join(GUARDABLE)}.",
            )
