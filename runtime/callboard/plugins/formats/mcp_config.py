"""`mcp.json`, as Agent Plugins 1.0.0 defines it. One invalid entry costs only itself."""

import ipaddress
import re
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field

from callboard_actors.protocol.specs import ServerSpec
from callboard_bus import Data

from .folder import Folder, Invalid, inside

FILE = "mcp.json"
SCHEMA = "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json"


class StdioServer(Data, extra="forbid", strict=True):
    type: Literal["stdio"]
    command: str = Field(min_length=1)
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = "${PLUGIN_ROOT}"


class HttpServer(Data, extra="forbid", strict=True):
    type: Literal["streamable-http", "sse"]
    url: str
    headers: dict[str, str] = Field(default_factory=dict)


def read_servers(folder: Folder, plugin: str, data: Path) -> tuple[ServerSpec, ...]:
    entries: dict[str, Any] = {}
    if folder.has(FILE):
        with folder.boundary("mcp_server_invalid", FILE):
            entries = _entries(folder.json(FILE))
    servers = []
    for name, entry in entries.items():
        with folder.boundary("mcp_server_invalid", FILE, f"the server {name!r} is left out: "):
            kind = entry.get("type") if isinstance(entry, dict) else None
            if kind == "stdio":
                servers.append(
                    _stdio(name, plugin, StdioServer.model_validate(entry), folder, data)
                )
            elif kind in ("streamable-http", "sse"):
                servers.append(remote(name, plugin, HttpServer.model_validate(entry)))
            else:
                raise Invalid('give it a "type" of "stdio", "streamable-http" or "sse".')
    return tuple(servers)


def _entries(fields: dict[str, Any]) -> dict[str, Any]:
    if fields.get("$schema") != SCHEMA:
        raise Invalid(f'no server is loaded. Set "$schema": "{SCHEMA}".')
    entries = fields.get("mcpServers")
    if len(fields) != 2 or not isinstance(entries, dict):
        raise Invalid('no server is loaded. Beside "$schema" keep only the object "mcpServers".')
    return entries


def _stdio(name: str, plugin: str, entry: StdioServer, folder: Folder, data: Path) -> ServerSpec:
    places = {"PLUGIN_ROOT": str(folder.root), "PLUGIN_DATA": str(data)}

    def expand(text: str) -> str:
        return re.sub(r"\$\{(PLUGIN_ROOT|PLUGIN_DATA)\}", lambda found: places[found[1]], text)

    if entry.command.startswith("./"):
        command = str(folder.path(entry.command))
    elif re.search(r"[\s/\\]", entry.command):
        raise Invalid('"command" must be one bare name or start with "./". Put the rest in "args".')
    else:
        command = entry.command
    if places.keys() & entry.env.keys():
        raise Invalid('Callboard sets PLUGIN_ROOT and PLUGIN_DATA. Take them out of "env".')
    start = re.match(r"\./|\$\{PLUGIN_(ROOT|DATA)\}(/|\Z)", entry.cwd)
    if not start:
        raise Invalid('"cwd" must start with "./", "${PLUGIN_ROOT}" or "${PLUGIN_DATA}".')
    cwd = inside(data if start[1] == "DATA" else folder.root, folder.root / expand(entry.cwd))
    return ServerSpec(
        name=name,
        plugin=plugin,
        command=command,
        args=tuple(map(expand, entry.args)),
        env={key: expand(value) for key, value in entry.env.items()} | places,
        cwd=str(cwd),
    )


def remote(name: str, plugin: str, entry: HttpServer) -> ServerSpec:
    try:
        url = urlsplit(entry.url)
        host, _ = url.hostname, url.port
    except ValueError:
        host = None
    if not host or url.scheme not in ("http", "https") or re.search(r"\s", entry.url):
        raise Invalid('"url" must be a whole http or https URL.')
    if "@" in url.netloc or "#" in entry.url:
        raise Invalid('"url" may hold no user name and no fragment. Take them out.')
    if url.scheme == "http" and not _is_loopback(host):
        raise Invalid('"url" must use https unless its host is this machine.')
    for header, value in entry.headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", header, re.ASCII):
            raise Invalid(f"{header!r} cannot name an HTTP header. Correct it.")
        if re.search(r"[^\t\x20-\x7e\x80-\xff]", value):
            raise Invalid(f"the header {header} holds a character that HTTP forbids. Remove it.")
    if len({header.lower() for header in entry.headers}) < len(entry.headers):
        raise Invalid('"headers" gives one name twice. Keep one.')
    return ServerSpec(
        name=name, plugin=plugin, transport=entry.type, url=entry.url, headers=entry.headers
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
