"""Every key of `config.toml`, and which of them a project may set only once it is trusted."""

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

USERS_OWN = ("endpoints", "roles", "servers", "clusters")
"""Tables that other modules read, from the user's own file alone."""


class ModelTable(Data):
    name: str = ""
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    context_window: PositiveInt | None = None


class ServerTable(Data, coerce_numbers_to_str=True):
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
    def _has_one_way_in(self) -> Self:
        if self.enabled and bool(self.command) == bool(self.url):
            raise ValueError("give it either `command` or `url`")
        return self


class HookTable(Data):
    name: str = ""
    trigger: Trigger
    command: str = ""
    script: str = ""
    timeout_sec: Seconds = 30
    enabled: bool = True
    guard: bool = False

    @model_validator(mode="after")
    def _has_one_text(self) -> Self:
        if bool(self.command) == bool(self.script):
            raise ValueError("give it either `command` or `script`")
        return self

    @property
    def text(self) -> str:
        return self.command or self.script


class ProjectConfig(Data):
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
    def _is_http(cls, url: str) -> str:
        try:
            return url and Endpoint(base_url=url).base_url
        except ValidationError:
            raise ValueError("write a whole URL, such as http://localhost:8000/v1") from None

    @field_validator("approval", mode="before")
    @classmethod
    def _in_any_spelling(cls, policy: Any) -> Any:
        return policy.lower().replace("_", "-") if isinstance(policy, str) else policy

    def given(self) -> dict[str, Any]:
        """The keys that were set, as plain data, but never the API key."""
        return self.model_dump(mode="json", exclude_unset=True, exclude={"api_key"})

    def guarded(self, below: "ProjectConfig") -> dict[str, Any]:
        """What needs trust: all that could run, redirect or loosen anything, by dotted key."""
        given = self.given()
        found = {key: given[key] for key in _GUARDED if given.get(key)}
        if self.model.name:
            found["model.name"] = self.model.name
        if self.api_key:
            found["api_key"] = self.api_key.get_secret_value()
        if (self.max_turns or 0) > (below.max_turns or Limits().turns):
            found["max_turns"] = self.max_turns
        ours, theirs = self.allowed_tools, below.allowed_tools
        if ours and theirs is not None and not {*tool_names(ours)} <= {*tool_names(theirs)}:
            found["allowed_tools"] = ours
        return found

    def harmless(self, below: "ProjectConfig") -> "ProjectConfig":
        """What is left without what needs trust."""
        given = self.given()
        for key in (*_GUARDED, *self.guarded(below)):
            given.pop(key, None)
        given.get("model", {}).pop("name", None)
        return ProjectConfig.model_validate(given)


_GUARDED = (
    "base_url",
    "approval",
    "shell_environment",
    "web",
    "mcp_servers",
    "hooks_enabled",
    "hooks",
)


def tool_names(listed: tuple[str, ...] | list[str]) -> tuple[str, ...]:
    """Our names for listed tools. Flux-CLI puts `__` between a server's name and its tool's."""
    return tuple(FLUX_NAMES.get(name, name.replace("__", "_", 1)) for name in listed)


def read_config(path: Path, *, is_users_own: bool = False) -> tuple[ProjectConfig, list[Problem]]:
    """The file's settings, and a warning for each unknown key. Raises `PluginError`."""
    fields = read_toml(path, _invalid)
    if not fields:
        return ProjectConfig.model_construct(), []
    try:
        config = ProjectConfig.model_validate(fields)
    except ValidationError as error:
        cure = "The keys are listed in docs/projects.md."
        raise _invalid(f"{path}: {explain(error)} {cure}") from None
    if is_users_own:
        fields = {key: value for key, value in fields.items() if key not in USERS_OWN}
    notes = _unknown(fields, config, "")
    return config, [Problem(code="unknown_key", message=f"{path}: {note}") for note in notes]


def _invalid(message: str) -> PluginError:
    return PluginError.of("config_invalid", message)


def _unknown(written: Any, read: Any, place: str) -> Iterator[str]:
    """Walks what was written beside what was made of it."""
    if isinstance(read, BaseModel):
        known = type(read).model_fields
        for key, value in written.items():
            if key in known:
                yield from _unknown(value, getattr(read, key), f"{place}{key}.")
            else:
                yield f"the key {place + key!r} is ignored. {_cure(key, list(known), place)}"
    elif isinstance(read, dict):
        for key in read:
            yield from _unknown(written[key], read[key], f"{place}{key}.")
    elif isinstance(read, tuple):
        for one, other in zip(written, read, strict=True):
            yield from _unknown(one, other, place)


def _cure(key: str, known: list[str], place: str) -> str:
    if place and key in ProjectConfig.model_fields:
        return "It belongs at the top of the file, above the first [table]."
    if not place and key in USERS_OWN:
        return "It is read only from your own config.toml."
    if not place:
        known = [*known, *USERS_OWN, *(f"model.{name}" for name in ModelTable.model_fields)]
    [nearest] = get_close_matches(re.sub(r"\W", "_", key.lower())[:100], known, n=1, cutoff=0)
    return f"The nearest known key is {nearest!r}."
