"""Reads and validates `config.toml`, and says which of a project's settings need trust."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from callboard_actors.config.toml import read_toml
from callboard_actors.execution.call_context import ShellEnvironment, WebSettings
from callboard_actors.models.config import Endpoint
from callboard_actors.protocol.specs import Problem
from callboard_actors.protocol.tasks import Limits
from callboard_actors.protocol.tools import Policy
from callboard_bus import Data

from ...records import PluginError
from ..folder import explain
from ..tool_names import FLUX_NAMES

Trigger = Literal["before_agent", "after_agent", "before_tool", "after_tool", "on_error"]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]

USER_ONLY_TABLES = ("endpoints", "roles", "servers", "clusters")
"""Tables that other modules read, and only from the user's own `config.toml`."""


class ModelTable(Data):
    """The `[model]` table."""

    name: str = ""
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    context_window: PositiveInt | None = None


class ServerTable(Data, coerce_numbers_to_str=True):
    """One `[mcp_servers.NAME]` table."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    bearer_env: str = ""
    pass_env: tuple[str, ...] = ()
    enabled: bool = True
    startup_timeout_sec: Seconds = 10
    tool_timeout_sec: Seconds = 120

    @model_validator(mode="after")
    def _check_command_or_url(self) -> Self:
        if self.enabled and bool(self.command) == bool(self.url):
            raise ValueError("give it either `command` or `url`")
        return self


class HookTable(Data):
    """One `[[hooks]]` table."""

    name: str = ""
    trigger: Trigger
    command: str = ""
    script: str = ""
    timeout_sec: Seconds = 30
    enabled: bool = True
    guard: bool = False

    @model_validator(mode="after")
    def _check_command_or_script(self) -> Self:
        if bool(self.command) == bool(self.script):
            raise ValueError("give it either `command` or `script`")
        return self

    @property
    def text(self) -> str:
        return self.command or self.script


class ProjectConfig(Data):
    """The settings of one `config.toml`, or of several that were merged."""

    model: ModelTable = ModelTable.model_construct()
    base_url: str = ""
    api_key: SecretStr | None = None
    approval: Policy | None = None
    max_turns: PositiveInt | None = None
    allowed_tools: tuple[str, ...] | None = None
    debug: bool = False
    developer_instructions: str = ""
    user_instructions: str = ""
    shell_environment: ShellEnvironment = ShellEnvironment.model_construct()
    web: WebSettings = WebSettings.model_construct()
    mcp_servers: dict[str, ServerTable] = {}
    hooks_enabled: bool | None = None
    hooks: tuple[HookTable, ...] = ()

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        try:
            return url and Endpoint(base_url=url).base_url
        except ValidationError:
            raise ValueError("write a complete URL, such as http://localhost:8000/v1") from None

    @field_validator("approval", mode="before")
    @classmethod
    def _normalise_policy(cls, policy: Any) -> Any:
        return policy.lower().replace("_", "-") if isinstance(policy, str) else policy

    def explicit_values(self) -> dict[str, Any]:
        """Return the keys that were set, as plain data, without the API key."""
        return self.model_dump(mode="json", exclude_unset=True, exclude={"api_key"})

    def needing_trust(self, base: "ProjectConfig") -> dict[str, Any]:
        """Return the settings that need trust, by dotted key.

        These are the settings that could run code, redirect data, or loosen a limit of `base`,
        which is the configuration that this one overrides.
        """
        given = self.explicit_values()
        found = {key: given[key] for key in _ALWAYS_NEED_TRUST if given.get(key)}
        if self.model.name:
            found["model.name"] = self.model.name
        if self.api_key:
            found["api_key"] = self.api_key.get_secret_value()
        if (self.max_turns or 0) > (base.max_turns or Limits().turns):
            found["max_turns"] = self.max_turns
        allowed, base_allowed = self.allowed_tools, base.allowed_tools
        if (
            allowed
            and base_allowed is not None
            and not {*tool_names(allowed)} <= {*tool_names(base_allowed)}
        ):
            found["allowed_tools"] = allowed
        return found

    def untrusted_part(self, base: "ProjectConfig") -> "ProjectConfig":
        """Return a copy without the settings that need trust."""
        given = self.explicit_values()
        for key in (*_ALWAYS_NEED_TRUST, *self.needing_trust(base)):
            given.pop(key, None)
        given.get("model", {}).pop("name", None)
        return ProjectConfig.model_validate(given)


_ALWAYS_NEED_TRUST = (
    "base_url",
    "approval",
    "shell_environment",
    "web",
    "mcp_servers",
    "hooks_enabled",
    "hooks",
)


def tool_names(listed: tuple[str, ...] | list[str]) -> tuple[str, ...]:
    """Return Callboard's names for tools. Flux-CLI joins a server and its tool with `__`."""
    return tuple(FLUX_NAMES.get(name, name.replace("__", "_", 1)) for name in listed)


def read_config(path: Path, *, is_users_own: bool = False) -> tuple[ProjectConfig, list[Problem]]:
    """Return the file's settings and a warning for each unknown key, or raise `PluginError`."""
    fields = read_toml(path, _invalid)
    if not fields:
        return ProjectConfig.model_construct(), []
    try:
        config = ProjectConfig.model_validate(fields)
    except ValidationError as error:
        hint = "The keys are listed in docs/projects.md."
        raise _invalid(f"{path}: {explain(error)} {hint}") from None
    if is_users_own:
        fields = {key: value for key, value in fields.items() if key not in USER_ONLY_TABLES}
    notes = _unknown_keys(fields, config, "")
    return config, [Problem(code="unknown_key", message=f"{path}: {note}") for note in notes]


def _invalid(message: str) -> PluginError:
    return PluginError.of("config_invalid", message)


def _unknown_keys(raw: Any, parsed: Any, prefix: str) -> Iterator[str]:
    """Yield a message for each key that is in the `raw` TOML but not in the `parsed` model."""
    if isinstance(parsed, BaseModel):
        known = type(parsed).model_fields
        for key, value in raw.items():
            if key in known:
                yield from _unknown_keys(value, getattr(parsed, key), f"{prefix}{key}.")
            else:
                yield f"the key {prefix + key!r} is ignored. {_hint(key, list(known), prefix)}"
    elif isinstance(parsed, dict):
        for key in parsed:
            yield from _unknown_keys(raw[key], parsed[key], f"{prefix}{key}.")
    elif isinstance(parsed, tuple):
        for raw_item, parsed_item in zip(raw, parsed, strict=True):
            yield from _unknown_keys(raw_item, parsed_item, prefix)


def _hint(key: str, known: list[str], prefix: str) -> str:
    if prefix and key in ProjectConfig.model_fields:
        return "It belongs at the top of the file, above the first [table]."
    if not prefix and key in USER_ONLY_TABLES:
        return "It is read only from your own config.toml."
    if not prefix:
        known = [*known, *USER_ONLY_TABLES, *(f"model.{name}" for name in ModelTable.model_fields)]
    [nearest] = get_close_matches(re.sub(r"\W", "_", key.lower())[:100], known, n=1, cutoff=0)
    return f"The nearest known key is {nearest!r}."
