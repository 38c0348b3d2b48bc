"""What the user's and the project's folders give to a run in one workspace.

Trust is decided here, once. What an untrusted project may not do is left out of the result, so
nothing further on needs to ask.
"""

import os
import shlex
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

from callboard_actors.config.home import config_file
from callboard_actors.config.toml import Overlay, merged
from callboard_actors.models.config import OVERLAID
from callboard_actors.protocol.specs import Defaults, Problem

from ..formats.project.config import ProjectConfig, read_config, tool_names
from ..formats.project.folder import PROJECT, ProjectFolder, find_folder, read_instructions
from ..records import USER
from ..store.project_trust import trusted_code
from ..store.trust import changes
from .project_discovery import user_places


@dataclass
class ProjectScan:
    """Raises `PluginError` for a file that cannot be used."""

    workspace: Path
    warnings: list[Problem] = field(default_factory=list)
    layers: list[tuple[Path, ProjectConfig]] = field(default_factory=list)
    """Each `config.toml` in force, the user's own first."""
    folders: list[ProjectFolder] = field(default_factory=list)
    """Those that become plugins."""

    @property
    def config(self) -> ProjectConfig:
        return _combined([config for _, config in self.layers])

    def add_user(self) -> None:
        self.layers.append((config_file(), self._read(config_file(), is_users_own=True)))
        found = (find_folder(place, config_file().parent, self.warnings) for place in user_places())
        if path := next(filter(None, found), None):
            self.layers.append((path / "config.toml", self._read(path / "config.toml")))
        hooks = tuple(hook for _, config in self.layers for hook in config.hooks)
        self._add(ProjectFolder(USER, self.config.model_copy(update={"hooks": hooks}), path))

    def project(self) -> ProjectFolder:
        """The workspace's folder, whole, whether or not it is trusted."""
        path = find_folder(self.workspace, config_file().parent, self.warnings)
        if path and any(self.workspace == place.resolve() for place in user_places()):
            path = None  # It is the user's.
        config = self._read(path / "config.toml") if path else ProjectConfig.model_construct()
        if config.hooks and config.hooks_enabled is None:
            config = config.model_copy(update={"hooks_enabled": self.config.hooks_enabled})
        instructions = read_instructions(self.workspace, self.warnings)
        return ProjectFolder(PROJECT, config, path, self.workspace, instructions)

    def add_project(self, trusting: bool = False) -> None:
        project = self.project()
        if path := project.path:
            if not trusting and (why := self.distrust(project)):
                self.warnings.append(Problem(code="project_untrusted", message=f"{path} {why}"))
                project = replace(project, config=project.config.harmless(self.config), path=None)
            self.layers.append((path / "config.toml", project.config))
        self._add(project)

    def defaults(self) -> Defaults:
        if not any(config.model_fields_set for _, config in self.layers):
            return Defaults()
        # The user's own file is also read where it is used, so an overlay holds only the rest.
        config, above = self.config, _combined([config for _, config in self.layers[1:]])
        given = above.given()
        endpoint = self._endpoint()
        overlay = Overlay(
            tools={key: given[key] for key in ("web", "shell_environment") if key in given},
            server_env={
                f"{folder.plugin}/{name}": server.env
                for folder in self.folders
                for name, server in folder.servers.items()
                if server.env
            },
            endpoint=endpoint,
        ).keep()
        model = above.model.name
        if model.startswith("script:"):
            model = f"script:{self.workspace / os.path.expanduser(model.removeprefix('script:'))}"
        allowed = config.allowed_tools
        return Defaults(
            model=model,
            endpoint=OVERLAID + overlay if endpoint else "",
            temperature=config.model.temperature,
            context_window=above.model.context_window,
            approval=config.approval or "",
            max_turns=config.max_turns,
            allowed_tools=None if allowed is None else (*allowed, *tool_names(allowed)),
            debug=config.debug,
            overlay=overlay,
        )

    def _endpoint(self) -> dict[str, Any]:
        """Where the URL and the key are, if a folder gives either."""
        if not any(config.base_url or config.api_key for _, config in self.layers[1:]):
            return {}
        keyed = [(str(path), config.base_url) for path, config in self.layers if config.api_key]
        file, url = keyed[-1] if keyed else ("", "")
        return {"base_url": self.config.base_url, "key_file": file, "key_url": url}

    def distrust(self, project: ProjectFolder) -> str:
        """Why its code is left out, or nothing."""
        if not (project.has_python or project.config.guarded(self.config)):
            return ""
        if (trusted := trusted_code(self.workspace)) is None:
            state = "is not trusted"
        elif changed := changes(trusted, project.code(self.config)):
            more = f" and {len(changed) - 3} more" * (len(changed) > 3)
            state = f"has changed since it was trusted ({', '.join(changed[:3])}{more})"
        else:
            return ""
        place = "." if Path.cwd() == self.workspace else shlex.quote(str(self.workspace))
        return (
            f"{state}, so its tools, subagents, hooks, servers, model, environment and approval "
            f"policy are left out. Review it with `callboard plugin trust {place}`."
        )

    def _read(self, path: Path, *, is_users_own: bool = False) -> ProjectConfig:
        config, warnings = read_config(path, is_users_own=is_users_own)
        self.warnings += warnings
        return config

    def _add(self, folder: ProjectFolder) -> None:
        if folder.config.hooks and folder.config.hooks_enabled is None:
            message = (
                f"The hooks in {self.layers[-1][0]} do not run. "
                "Put `hooks_enabled = true` at the top of that file."
            )
            self.warnings.append(Problem(code="hooks_disabled", message=message))
        if not folder.is_empty:
            self.folders.append(folder)


def scan_project(
    workspace: str, removed: tuple[str, ...] = (), trusting: bool = False
) -> ProjectScan:
    """With `project` among `removed`, nothing in the workspace is read."""
    found = ProjectScan(Path(os.path.realpath(workspace)))
    found.add_user()
    if PROJECT in removed:
        found.folders.append(ProjectFolder(PROJECT, ProjectConfig.model_construct()))
    else:
        found.add_project(trusting)
    return found


def _combined(configs: list[ProjectConfig]) -> ProjectConfig:
    given = [config.given() for config in configs if config.model_fields_set]
    return (
        ProjectConfig.model_validate(reduce(merged, given))
        if given
        else ProjectConfig.model_construct()
    )
