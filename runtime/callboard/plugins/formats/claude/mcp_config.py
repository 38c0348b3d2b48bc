"""Reads Claude Code's `.mcp.json`.

The file refers to the user's environment variables as `${NAME}`. Their values must never be stored
in a record, so a record has only their names, and the values are read when the server starts.
"""

import re
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from callboard_actors.protocol.specs import ServerSpec
from callboard_bus import Data

from ..detection import CLAUDE_MANIFEST
from ..folder import Folder, InvalidFile
from ..mcp_config import HttpServer, http_server_spec

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)


class _Server(Data):
    """One entry in `.mcp.json`."""

    type: str = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = Field(default_factory=dict)


def folder_variables(root: Path, data: Path) -> dict[str, str]:
    """Return the environment variables that tell a plugin's processes where its folders are."""
    variables = {"PLUGIN_ROOT": str(root), "PLUGIN_DATA": str(data)}
    return variables | {f"CLAUDE_{name}": value for name, value in variables.items()}


def expand_variables(text: str, known: dict[str, str]) -> str:
    """Return `text` with the `known` variables expanded and the others unchanged."""
    return _VARIABLE.sub(lambda found: known.get(found[1], found[0]), text)


def read_servers(
    folder: Folder, plugin: str, data: Path, documents: Sequence[str | dict[str, Any]]
) -> tuple[ServerSpec, ...]:
    servers = {}
    for document in documents:
        file = document if isinstance(document, str) else CLAUDE_MANIFEST
        with folder.catching_errors("mcp_server_invalid", file):
            fields = folder.json(document) if isinstance(document, str) else document
            entries = fields.get("mcpServers", fields)
            if not isinstance(entries, dict):
                raise InvalidFile('"mcpServers" must be an object with one member for each server.')
            for name, entry in entries.items():
                if name == "$schema":
                    continue
                with folder.catching_errors("mcp_server_invalid", file, f"{name!r} is left out: "):
                    server = _Server.model_validate(entry)
                    if server.command:
                        servers[name] = _stdio(
                            name, plugin, server, folder_variables(folder.root, data)
                        )
                    else:
                        servers[name] = _remote(name, plugin, server)
    return tuple(servers.values())


def _stdio(name: str, plugin: str, server: _Server, known: dict[str, str]) -> ServerSpec:
    expand = partial(expand_variables, known=known)
    words = [expand(word) for word in (server.command, *server.args)]
    env = {key: expand(value) for key, value in server.env.items()}
    deferred = {key: value for key, value in env.items() if _VARIABLE.search(value)}
    needed = sorted(
        {v[1] for text in (*words, *deferred.values()) for v in _VARIABLE.finditer(text)}
    )
    if needed:  # A shell expands the variables at start-up, and then executes the server.
        exports = "".join(f"export {shlex.quote(k)}={_quoted(v)}; " for k, v in deferred.items())
        words = ["sh", "-c", f"{exports}exec {' '.join(map(_quoted, words))}"]
    return ServerSpec(
        name=name,
        plugin=plugin,
        command=words[0],
        args=tuple(words[1:]),
        env={key: value for key, value in env.items() if key not in deferred} | known,
        pass_env=tuple(needed),
        cwd=expand(server.cwd),
    )


def _quoted(text: str) -> str:
    """Quote `text` as one shell word in which only the variable references are expanded."""
    parts, end = [], 0
    for found in _VARIABLE.finditer(text):
        default = re.sub(r'([$`"\\])', r"\\\1", found[2] or "")
        parts += [shlex.quote(text[end : found.start()]), f'"${{{found[1]}:-{default}}}"']
        end = found.end()
    return "".join([*parts, shlex.quote(text[end:])])


def _remote(name: str, plugin: str, server: _Server) -> ServerSpec:
    if server.type not in ("", "http", "streamable-http", "sse") or not server.url:
        raise InvalidFile(
            'it does not say how to reach the server. Give it a "command", or a "url" and a '
            '"type" of "http" or "sse".'
        )

    def with_defaults(text: str) -> str:
        if missing := [found[1] for found in _VARIABLE.finditer(text) if found[2] is None]:
            raise InvalidFile(
                f"${{{missing[0]}}} can be read only as a bearer token. Write its value."
            )
        return _VARIABLE.sub(lambda found: found[2], text)

    headers, bearer = {}, ""
    for header, value in server.headers.items():
        token = _VARIABLE.fullmatch(value.removeprefix("Bearer "))
        if token and header.lower() == "authorization" and value.startswith("Bearer "):
            bearer = token[1]
        else:
            headers[header] = with_defaults(value)
    entry = HttpServer(
        type="sse" if server.type == "sse" else "streamable-http",
        url=with_defaults(server.url),
        headers=headers,
    )
    return http_server_spec(name, plugin, entry).model_copy(update={"bearer_env": bearer})
