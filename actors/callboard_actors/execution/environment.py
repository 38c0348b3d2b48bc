"""The environment variables that shells, hooks and MCP servers inherit."""

import os
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from ..config.home import config_file
from ..config.toml import read_toml
from .call_context import current_call, tool_settings

_SECRET = re.compile("KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)|^OTEL_.*HEADERS$|_CUSTOM_HEADERS$")
_PASSWORD_IN_URL = re.compile(r"://[^/\s:]*:[^/\s?#@]+@|[?&;]password=[^&;\s]", re.IGNORECASE)


def looks_secret(name: str) -> bool:
    """Return whether a variable is named like a secret, in any letter case."""
    return bool(_SECRET.search(name.upper()))


def holds_secret(name: str, value: str) -> bool:
    """Return whether a variable is named like a secret, or contains a URL with a password."""
    return looks_secret(name) or bool(_PASSWORD_IN_URL.search(value))


def child_environment(pass_env: Collection[str] = ()) -> dict[str, str]:
    """Return the environment variables for a subprocess: those of this process, without secrets.

    The `[shell_environment]` settings can withhold more variables, add some, or allow secrets.

    Args:
        pass_env: The names of variables that are never withheld.

    Raises:
        SettingsError: `config.toml` cannot be read, or a setting is invalid.

    Example:
        subprocess.run(["make"], env=child_environment() | {"CC": "clang"})
    """
    settings = tool_settings(current_call().workspace).shell_environment
    keys = set(_named_as_keys(read_toml(config_file())))

    def is_withheld(name: str) -> bool:
        is_secret = name in keys or holds_secret(name, os.environ[name])
        if is_secret and not settings.ignore_default_excludes:
            return True
        return any(fnmatchcase(name.upper(), glob.upper()) for glob in settings.exclude_patterns)

    names = (name for name in os.environ if name in pass_env or not is_withheld(name))
    return {name: os.environ[name] for name in names} | settings.set_vars


def _named_as_keys(table: dict[str, object]) -> Iterator[str]:
    """Yield the variables that the configuration names as holding an API key or a token."""
    for field, value in table.items():
        if isinstance(value, dict):
            yield from _named_as_keys(value)
        elif field in ("api_key_env", "bearer_env"):
            yield str(value)
