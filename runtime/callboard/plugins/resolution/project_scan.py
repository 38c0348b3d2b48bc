"""Combines the user's and the project's folders into the settings and plugins of one workspace.

Project trust is checked here and nowhere else. Whatever an untrusted project may not do is left out
of the result, so later steps need no check.
"""

import os
import shlex
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

from callboard_actors.config.home import config_file
from callboard_actors.config.toml import Overlay, merged
from callboard_actors.models.config import PROJECT_PREFIX
from callboard_actors.protocol.specs import Defaults, Problem

from ..formats.code_detection import changes
from ..formats.project.config import ProjectConfig, read_config, tool_names
from ..formats.project.folder import PROJECT, ProjectFolder, find_folder, read_instructions
from ..records import USER
from ..store.project_trust import trusted_code
from .project_discovery import user_folder_parents


@dataclass
class ProjectScan:
    """The folders and settings found so far. Methods raise `PluginError` for an unusable file."""

    workspace: Path
    warnings: list[Problem] = field(default_factory=list)
    layers: list[tuple[Path, ProjectConfig]] = field(default_factory=list)
    """Each `config.toml` that applies, starting with the user's own."""
    folders: list[ProjectFolder] = field(default_factory=list)
    """The folders that become plugins."""

    @property
    def config(self) -> ProjectConfig:
        return _combined([config for _, config in self.layers])

    def add_user(self) -> None:
        self.layers.append((config_file(), self._read(config_file(), is_users_own=True)))
        found = (
            find_folder(place, config_file().parent, self.warnings)
            for place in user_folder_parents()
        )
        if path := next(filter(None, found), None):
            self.layers.append((path / "config.toml", self._read(path / "config.toml")))
        hooks = tuple(hook for _, config in self.layers for hook in config.hooks)
        self._add(ProjectFolder(USER, self.config.model_copy(update={"hooks": hooks}), path))

    def project(self) -> ProjectFolder:
        """Return all of the workspace's folder, whether or not it is trusted."""
        path = find_folder(self.workspace, config_file().parent, self.warnings)
        if path and any(self.workspace == place.resolve() for place in user_folder_parents()):
            path = None  # This is the user's folder, which is already loaded.
        config = self._read(path / "config.toml") if path else ProjectConfig.model_construct()
        if config.hooks and config.hooks_enabled is None:
            config = config.model_copy(update={"hooks_enabled": self.config.hooks_enabled})
        instructions = read_instructions(self.workspace, self.warnings)
        return ProjectFolder(PROJECT, config, path, self.workspace, instructions)

    def add_project(self, assume_trusted: bool = False) -> None:
        project = self.project()
        if path := project.path:
            if not assume_trusted and (reason := self.untrusted_reason(project)):
                self.warnings.append(Problem(code="project_untrusted", message=f"{path} {reason}"))
                project = replace(
                    project, config=project.config.untrusted_part(self.config), path=None
                )
            self.layers.append((path / "config.toml", project.config))
        self._add(project)

    def defaults(self) -> Defaults:
        if not any(config.model_fields_set for _, config in self.layers):
            return Defaults()
        # The user's own file is also read where it is used, so an overlay holds only the rest.
        config, overrides = self.config, _combined([config for _, config in self.layers[1:]])
        given = overrides.explicit_values()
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
        ).save()
        model = overrides.model.name
        if model.startswith("script:"):
            model = f"script:{self.workspace / os.path.expanduser(model.removeprefix('script:'))}"
        allowed = config.allowed_tools
        return Defaults(
            model=model,
            endpoint=PROJECT_PREFIX + overlay if endpoint else "",
            temperature=config.model.temperature,
            context_window=overrides.model.context_window,
            approval=config.approval or "",
            max_turns=config.max_turns,
            allowed_tools=None if allowed is None else (*allowed, *tool_names(allowed)),
            debug=config.debug,
            overlay=overlay,
        )

    def _endpoint(self) -> dict[str, Any]:
        """Return the URL and the location of the API key, if a folder sets either."""
        if not any(config.base_url or config.api_key for _, config in self.layers[1:]):
            return {}
        keyed = [(str(path), config.base_url) for path, config in self.layers if config.api_key]
        file, url = keyed[-1] if keyed else ("", "")
        return {"base_url": self.config.base_url, "key_file": file, "key_url": url}

    def untrusted_reason(self, project: ProjectFolder) -> str:
        """Return why the project's code is left out, or an empty string if it may be used."""
        if not (project.has_python or project.config.needing_trust(self.config)):
            return ""
        if (trusted := trusted_code(self.workspace)) is None:
            state = "is not trusted"
        elif changed := changes(trusted, project.code(self.config)):
            more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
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
    workspace: str, removed: tuple[str, ...] = (), assume_trusted: bool = False
) -> ProjectScan:
    """Scan the user's folder and the workspace. If `project` is `removed`, skip the workspace."""
    found = ProjectScan(Path(os.path.realpath(workspace)))
    found.add_user()
    if PROJECT in removed:
        found.folders.append(ProjectFolder(PROJECT, ProjectConfig.model_construct()))
    else:
        found.add_project(assume_trusted)
    return found


def _combined(configs: list[ProjectConfig]) -> ProjectConfig:
    given = [config.explicit_values() for config in configs if config.model_fields_set]
    return (
        ProjectConfig.model_validate(reduce(merged, given))
        if given
        else ProjectConfig.model_construct()
    )
