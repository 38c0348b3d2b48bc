"""Applies the user's `[servers.PLUGIN.SERVER]` settings in `config.toml` to plugins' servers."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat, ValidationError

from callboard_actors.config.home import config_file
from callboard_actors.config.toml import read_toml
from callboard_actors.protocol.specs import ServerSpec
from callboard_bus import Data

from ..formats.folder import explain
from ..paths import store_folder
from ..records import PluginError, PluginRecord


class _Settings(Data, extra="forbid"):
    """One server's settings. Secrets are named by variable, so that no resolution holds one."""

    bearer_env: str = ""
    pass_env: tuple[str, ...] = ()
    protocol: Literal["auto", "modern", "legacy"] = "auto"
    startup_timeout: PositiveFloat = 30
    tool_timeout: PositiveFloat = 120


class _Config(Data):
    """The `servers` table of `config.toml`."""

    servers: dict[str, dict[str, _Settings]] = Field(default_factory=dict)


def prepare_servers(plugin: PluginRecord, overlay: str) -> PluginRecord:
    """Return the plugin with the user's settings applied, and create its servers' data folders."""
    if not plugin.servers:
        return plugin
    settings = _read().get(plugin.id, {})
    servers = tuple(_configured(server, settings.get(server.name)) for server in plugin.servers)
    servers = tuple(server.model_copy(update={"overlay": overlay}) for server in servers)
    for server in servers:
        for folder in map(Path, (server.env.get("PLUGIN_DATA", ""), server.cwd)):
            if folder.is_relative_to(store_folder("data")):
                os.makedirs(folder, mode=0o700, exist_ok=True)
    return plugin.model_copy(update={"servers": servers})


def _configured(server: ServerSpec, settings: _Settings | None) -> ServerSpec:
    return server.model_copy(update=settings.model_dump(exclude_unset=True)) if settings else server


def _read() -> dict[str, dict[str, _Settings]]:
    file = config_file()
    fields = read_toml(file, lambda message: PluginError.of("config_invalid", message))
    try:
        return _Config.model_validate(fields).servers
    except ValidationError as error:
        raise PluginError.of("config_invalid", f"{file}: {explain(error)}") from None
