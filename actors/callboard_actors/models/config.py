"""The model settings in `config.toml`: the default model and the named endpoints."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, ValidationError, field_validator

from callboard_bus import Data

from ..config.home import config_file
from ..config.toml import load_overlay, read_toml
from ..protocol.chat import ModelError, Usage

PROVIDERS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
"""The endpoints that always exist. NAME_BASE_URL overrides the URL, and NAME_API_KEY is the key."""
RESERVED = ("local", "script", "replay")
DEFAULT = "default"
"""The name of the endpoint at the user's `base_url`, or else at BASE_URL."""
PROJECT_PREFIX = "project-"
"""The prefix of the name of a project's endpoint. The name of its overlay follows."""

Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
Price = Annotated[float, Field(ge=0)]


class ModelConfigError(ModelError):
    """A model's name, script or endpoint is invalid, so a retry cannot help."""

    @classmethod
    def invalid(cls, source: Path | str, error: ValidationError) -> "ModelConfigError":
        """Return an error that names each invalid field, but no value, since it may be a key."""
        faults = (
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()[:5]
        )
        text = "; ".join(fault.removeprefix(": ") for fault in faults)
        return cls(f"{source}: {text}. The fields are listed in docs/models.md.")


class Capabilities(Data, extra="forbid"):
    """What a model can do. None means unknown."""

    tool_calling: bool | None = None
    vision: bool | None = None
    context_tokens: Count | None = None
    output_tokens: Count | None = None


class Profile(Capabilities):
    """The settings that can differ between an endpoint's models. Prices are per million tokens."""

    input_price: Price | None = None
    output_price: Price | None = None
    cached_price: Price | None = None
    cache_write_price: Price | None = None
    structured_output: bool = True
    """Whether the server accepts a JSON schema for the answer."""
    prompt_caching: bool = True
    """Whether a Messages endpoint is asked to cache the conversation."""

    def cost(self, usage: Usage) -> float | None:
        """Return the cost, or None if it is unknown. Cache prices default to the input price."""
        if self.input_price is None or self.output_price is None:
            return None
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        cost = usage.input_tokens * self.input_price + usage.output_tokens * self.output_price
        for tokens, price in (
            (usage.cached_tokens, self.cached_price),
            (usage.cache_write_tokens, self.cache_write_price),
        ):
            if tokens and price is not None:
                cost += tokens * (price - self.input_price)
        return cost / 1e6


class RateLimits(Data, extra="forbid"):
    """The limits on the requests that all nodes together send to one endpoint."""

    max_concurrency: Count | None = None
    requests_per_minute: Positive | None = None


class Endpoint(Profile, RateLimits):
    """A model server. It holds the name of the variable with its key, and never the key."""

    api: Literal["openai", "anthropic"] = "openai"
    base_url: str = ""
    api_key_env: str = ""
    proxy: bool | None = None
    """Whether to use the proxy variables. None uses them for every host except loopback."""
    retries: Annotated[int, Field(ge=0)] = 5
    first_token_timeout: Positive = 600
    stall_timeout: Positive = 120
    models: dict[str, Profile] = {}

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        parts = urlsplit(url := url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("write a whole URL, such as http://localhost:8000/v1")
        if parts.username or parts.password:
            raise ValueError("put the key in the variable that api_key_env names, not in the URL")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_a_variable(cls, name: str) -> str:
        if name and not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("write the name of an environment variable, not the key itself")
        return name

    def profile(self, model: str) -> Profile:
        """Return the endpoint's prices and capabilities, overridden by those of `model`."""
        own = self.models.get(model)
        return self.model_copy(update=own.model_dump(exclude_unset=True)) if own else self

    def api_key(self) -> str:
        """Return the key from this process's environment, or "" if there is none."""
        return _valid_key(os.environ.get(self.api_key_env, ""), self.api_key_env)


class PlainEndpoint(Endpoint):
    """The endpoint of the top-level `base_url` and `api_key` settings. The key is optional."""

    api_key_env: str = "API_KEY"
    key_file: str = ""
    key_url: str = ""
    """The `base_url` in `key_file` when the task began. If that changes, the key is not sent."""

    def api_key(self) -> str:
        fields = read_toml(Path(self.key_file), ModelConfigError) if self.key_file else {}
        if not fields.get("api_key"):
            return super().api_key()
        if str(fields.get("base_url", "")).strip() != self.key_url:
            message = f"The base_url changed in {self.key_file} after this task began."
            raise ModelConfigError(f"{message} Restore it, or start a new task.")
        return _valid_key(str(fields["api_key"]), f"api_key in {self.key_file}")


def _valid_key(key: str, source: str) -> str:
    if not ((key := key.strip()).isascii() and key.isprintable()):
        raise ModelConfigError(f"{source} has characters that are not valid in an API key.")
    return key


class _DefaultModel(Data):
    """The `[model]` table of `config.toml`."""

    name: str = ""
    context_window: Count | None = None


class ModelConfig(Data):
    """The keys of `config.toml` that configure models. Other keys are ignored."""

    model: _DefaultModel = _DefaultModel()
    base_url: str = ""
    endpoints: dict[str, Endpoint] = {}
    roles: dict[str, str] = {}
    """The model for each role that an agent may prefer."""

    @field_validator("endpoints")
    @classmethod
    def _are_usable(cls, endpoints: dict[str, Endpoint]) -> dict[str, Endpoint]:
        for name, endpoint in endpoints.items():
            if name in RESERVED or ":" in name:
                raise ValueError(f"{name!r} cannot name an endpoint; choose another name")
            if name not in PROVIDERS and not endpoint.base_url:
                raise ValueError(f"{name} needs a base_url")
        return endpoints

    def endpoint(self, name: str) -> Endpoint | None:
        """Return the endpoint called `name`, or None if there is none."""
        if name not in PROVIDERS:
            return self.endpoints.get(name) or self._plain_endpoint(name)
        given = (
            self.endpoints[name].model_dump(exclude_unset=True) if name in self.endpoints else {}
        )
        variable = f"{name.upper()}_BASE_URL"
        given["base_url"] = os.environ.get(variable) or given.get("base_url", PROVIDERS[name])
        try:
            return Endpoint(**{"api": name, "api_key_env": f"{name.upper()}_API_KEY", **given})
        except ValidationError as error:
            raise ModelConfigError.invalid(variable, error) from None

    def _plain_endpoint(self, name: str) -> Endpoint | None:
        if name == DEFAULT:
            url = self.base_url.strip()
            given = {"base_url": url, "key_file": str(config_file()), "key_url": url}
        elif re.fullmatch(PROJECT_PREFIX + "[0-9a-f]{16}", name):
            given = load_overlay(name.removeprefix(PROJECT_PREFIX)).endpoint
        else:
            return None
        if not (url := given.get("base_url") or os.environ.get("BASE_URL", "")):
            return None
        try:
            return PlainEndpoint.model_validate(given | {"base_url": url})
        except ValidationError as error:
            source = config_file() if given.get("base_url") else "BASE_URL"
            raise ModelConfigError.invalid(source, error) from None


def read_config() -> ModelConfig:
    """Return the user's model settings, or raise `ModelConfigError` if they are invalid."""
    path = config_file()
    try:
        return ModelConfig.model_validate(read_toml(path, ModelConfigError))
    except ValidationError as error:
        raise ModelConfigError.invalid(path, error) from None
