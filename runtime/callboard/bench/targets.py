"""Turns a command or a URL into a server's spec, and into a label that contains no secrets."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

from callboard_actors.execution.environment import looks_secret
from callboard_actors.protocol.specs import ServerSpec

from .errors import BenchError
from .units import LONGEST

_HIDDEN = "***"
_MIN_SECRET_LENGTH = 6


def command_server(command: str | Sequence[str], pass_env: Iterable[str]) -> ServerSpec:
    try:
        words = shlex.split(command) if isinstance(command, str) else list(map(str, command))
    except ValueError as error:
        raise BenchError(f"--mcp cannot be read: {error}. Quote it as for a shell.") from None
    if not words:
        raise BenchError('--mcp is empty. Give the command, like --mcp "python server.py".')
    return ServerSpec(
        name=os.path.basename(words[0]),
        command=words[0],
        args=tuple(words[1:]),
        pass_env=tuple(pass_env),
        tool_timeout=LONGEST,  # The generator enforces the timeout.
    )


def url_server(url: str, bearer_env: str) -> ServerSpec:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("it needs http:// or https:// and a host")
    except ValueError as error:
        raise BenchError(f"--url is wrong: {error}. Write it like http://HOST:PORT/mcp.") from None
    return ServerSpec(
        name=parts.hostname,
        transport="sse" if parts.path.rstrip("/").endswith("/sse") else "streamable-http",
        url=url,
        bearer_env=bearer_env,
        tool_timeout=LONGEST,
    )


def label(server: ServerSpec) -> str:
    """Return the server's command or URL, without the parts that may contain a secret."""
    words = [server.url] if server.url else [server.command, *server.args]
    shown = " ".join(map(_redact, ["", *words], words))
    for name, value in os.environ.items():
        if looks_secret(name) and len(value) >= _MIN_SECRET_LENGTH:
            shown = shown.replace(value, f"${name}")
    return shown


def _redact(previous: str, word: str) -> str:
    if previous.startswith("-") and "=" not in previous and _names_a_secret(previous):
        return _HIDDEN
    if (named := re.match(r"[\w-]+[=:]", word)) and _names_a_secret(named[0]):
        return named[0] + _HIDDEN
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", word) if "://" in word else word


def _names_a_secret(name: str) -> bool:
    return looks_secret(name) or "auth" in name.lower() or "bearer" in name.lower()
