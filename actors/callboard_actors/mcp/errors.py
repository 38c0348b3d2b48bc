"""The error for a failed MCP server, and the removal of secrets from its messages."""

import os
from contextlib import suppress

from pydantic import ValidationError

from callboard_bus import CallboardError

from ..config.toml import SettingsError, load_overlay
from ..execution.environment import holds_secret
from ..protocol.specs import ServerSpec

_SHORTEST_SECRET = 6


class ServerFailed(CallboardError):
    """A server could not be started or reached, or its connection has ended."""


def explain(error: BaseException) -> str:
    """Return the cause of `error`, without exception groups or pydantic's formatting."""
    if isinstance(error, BaseExceptionGroup):
        return explain((error.subgroup(ServerFailed) or error).exceptions[0])
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        return f"its reply breaks the protocol at {place}: {first['msg']}"
    return str(error) or type(error).__name__


def redact(text: str, spec: ServerSpec) -> str:
    """Replace each secret that the server was given with the name of its variable."""
    secrets = {name: os.environ.get(name, "") for name in (spec.bearer_env, *spec.pass_env)}
    with suppress(SettingsError):  # Then the server was never given them.
        secrets |= dict(pair for pair in private_env(spec).items() if holds_secret(*pair))
    for name, secret in secrets.items():
        if len(secret.strip()) >= (1 if name == spec.bearer_env else _SHORTEST_SECRET):
            text = text.replace(secret.strip(), f"${name}")
    return text


def private_env(spec: ServerSpec) -> dict[str, str]:
    """Return the server's `env` from `config.toml`, which is not in its spec.

    Raises:
        SettingsError: The project's settings are no longer stored.
    """
    return load_overlay(spec.overlay).server_env.get(f"{spec.plugin}/{spec.name}", {})
