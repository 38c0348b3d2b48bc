"""Reads `mcp.json`, as Agent Plugins 1.0.0 defines it. Only invalid entries are left out."""

import ipaddress
import re
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field

from callboard_actors.protocol.specs import ServerSpec
from callboard_bus import Data

from .folder import Folder, InvalidFile, inside

FILE = "mcp.json"
SCHEMA = "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json"


class StdioServer(Data, extra="forbid", strict=True):
    """An entry for an MCP server that runs as a subprocess."""

    type: Literal["stdio"]
    command: str = Field(min_length=1)
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = "${PLUGIN_ROOT}"


class HttpServer(Data, extra="forbid", strict=True):
    """An entry for an MCP server that is reached over HTTP."""

    type: Literal["streamable-http", "sse"]
    url: str
    headers: dict[str, str] = Field(default_factory=dict)


def read_servers(folder: Folder, plugin: str, data: Path) -> tuple[ServerSpec, ...]:
    entries: dict[str, Any] = {}
    if folder.has(FILE):
        with folder.catching_errors("mcp_server_invalid", FILE):
            entries = _entries(folder.json(FILE))
    servers = []
    for name, entry in entries.items():
        with folder.catching_errors(
            "mcp_server_invalid", FILE, f"the server {name!r} is left out: "
        ):
            kind = entry.get("type") if isinstance(entry, dict) else None
            if kind == "stdio":
                servers.append(
                    _stdio(name, plugin, StdioServer.model_validate(entry), folder, data)
                )
            elif kind in ("streamable-http", "sse"):
                servers.append(http_server_spec(name, plugin, HttpServer.model_validate(entry)))
            else:
                raise InvalidFile(
                    'its "type" is missing or unknown. Set it to "stdio", "streamable-http" or '
                    '"sse".'
                )
    return tuple(servers)


def _entries(fields: dict[str, Any]) -> dict[str, Any]:
    if fields.get("$schema") != SCHEMA:
        raise InvalidFile(
            'no server is loaded, because "$schema" is missing or unsupported. Set "$schema": '
            f'"{SCHEMA}".'
        )
    entries = fields.get("mcpServers")
    if len(fields) != 2 or not isinstance(entries, dict):
        raise InvalidFile(
            'no server is loaded, because the file has the wrong structure. Keep only "$schema" '
            'and the object "mcpServers".'
        )
    return entries


def _stdio(name: str, plugin: str, entry: StdioServer, folder: Folder, data: Path) -> ServerSpec:
    variables = {"PLUGIN_ROOT": str(folder.root), "PLUGIN_DATA": str(data)}

    def expand(text: str) -> str:
        return re.sub(r"\$\{(PLUGIN_ROOT|PLUGIN_DATA)\}", lambda found: variables[found[1]], text)

    if entry.command.startswith("./"):
        command = str(folder.path(entry.command))
    elif re.search(r"[\s/\\]", entry.command):
        raise InvalidFile(
            '"command" must be one bare name or start with "./". Put the rest in "args".'
        )
    else:
        command = entry.command
    if variables.keys() & entry.env.keys():
        raise InvalidFile('Callboard sets PLUGIN_ROOT and PLUGIN_DATA. Remove them from "env".')
    start = re.match(r"\./|\$\{PLUGIN_(ROOT|DATA)\}(/|\Z)", entry.cwd)
    if not start:
        raise InvalidFile('"cwd" must start with "./", "${PLUGIN_ROOT}" or "${PLUGIN_DATA}".')
    cwd = inside(data if start[1] == "DATA" else folder.root, folder.root / expand(entry.cwd))
    return ServerSpec(
        name=name,
        plugin=plugin,
        command=command,
        args=tuple(map(expand, entry.args)),
        env={key: expand(value) for key, value in entry.env.items()} | variables,
        cwd=str(cwd),
    )


def http_server_spec(name: str, plugin: str, entry: HttpServer) -> ServerSpec:
    """Return the spec of an HTTP server. Raise `InvalidFile` for a bad URL or header."""
    try:
        url = urlsplit(entry.url)
        host, _ = url.hostname, url.port
    except ValueError:
        host = None
    if not host or url.scheme not in ("http", "https") or re.search(r"\s", entry.url):
        raise InvalidFile('"url" must be a complete http or https URL.')
    if "@" in url.netloc or "#" in entry.url:
        raise InvalidFile('"url" must not contain a user name or a fragment. Remove them.')
    if url.scheme == "http" and not _is_loopback(host):
        raise InvalidFile('"url" must use https unless its host is this machine.')
    for header, value in entry.headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", header, re.ASCII):
            raise InvalidFile(f"{header!r} is not a valid HTTP header name. Correct it.")
        if re.search(r"[^\t\x20-\x7e\x80-\xff]", value):
            raise InvalidFile(f"the header {header} has a character that HTTP forbids. Remove it.")
    if len({header.lower() for header in entry.headers}) < len(entry.headers):
        raise InvalidFile('"headers" has the same name twice. Remove one.')
    return ServerSpec(
        name=name, plugin=plugin, transport=entry.type, url=entry.url, headers=entry.headers
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
