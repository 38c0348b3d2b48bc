"""Resolves and checks model names before a task starts, without importing any model client."""

import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path

from ..config.home import config_file
from .config import (
    DEFAULT,
    PROVIDERS,
    RESERVED,
    Capabilities,
    Endpoint,
    ModelConfig,
    ModelConfigError,
    PlainEndpoint,
    read_config,
)

DEFAULT_LOCAL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LOCAL_CONTEXT = 8192
REPLAY = "replay"
DEFAULT_WINDOW = 128_000
_WINDOWS = {"anthropic": 200_000, "script": sys.maxsize, REPLAY: sys.maxsize}

_NAMING_HELP = """\
Name one with --model (model= in Python), CALLBOARD_MODEL, or `name` under [model] in {file}:
  openai:NAME     a Chat Completions endpoint, at OPENAI_BASE_URL with OPENAI_API_KEY
  anthropic:NAME  the Messages API, at ANTHROPIC_BASE_URL with ANTHROPIC_API_KEY
  local           a small embedded model that needs no key
  local:SOURCE    a GGUF file or a Hugging Face repository
  script:FILE     replies that you wrote, in JSON or YAML
  replay:TASK     the replies that an earlier run recorded
  NAME            a Chat Completions model, at `base_url` in that file or at BASE_URL
  ENDPOINT:NAME   a model of [endpoints.ENDPOINT] in that file (defined there: {endpoints})"""


def choose_model(name: str = "", *, default: str = "", at: str = "", keyed: bool = True) -> str:
    """Check a model's name, and return it in a form that means the same on every node.

    Args:
        name: The model's name. If it is empty, the default model is used.
        default: The project's default model.
        at: The project's endpoint, for a name that has none.
        keyed: Whether to require an API key. A model that is only inspected needs none.

    Raises:
        ModelConfigError: No model is named, or the model cannot work.
    """
    config = read_config()
    name = (name or os.environ.get("CALLBOARD_MODEL") or default or config.model.name).strip()
    if name and lacks_endpoint(name) and config.endpoint(at or DEFAULT):
        name = f"{at or DEFAULT}:{name}"
    kind, _, rest = name.partition(":")
    if replayed_task(name):
        return name
    if kind == "script" and rest:
        from .scripted import read_script

        read_script(path := Path(rest).expanduser().absolute())
        return f"script:{path}"
    if kind == "local":
        source = _local_source(rest)
        if not all(map(find_spec, ("xllamacpp", "gguf", "huggingface_hub"))):
            raise ModelConfigError(
                "The embedded model needs: pip install xllamacpp gguf huggingface-hub"
            )
        return f"local:{source}" if source else "local"
    endpoint = endpoint_of(name, config)
    # A self-hosted server that replaces a provider often needs no key.
    optional = kind in PROVIDERS and endpoint.base_url != PROVIDERS[kind]
    optional = optional or isinstance(endpoint, PlainEndpoint)
    if keyed and not endpoint.api_key() and endpoint.api_key_env and not optional:
        alternative = (
            f", or {kind.upper()}_BASE_URL to a server of your own" if kind in PROVIDERS else ""
        )
        raise ModelConfigError(f"{name} needs a key. Set {endpoint.api_key_env}{alternative}.")
    return name


def replayed_task(name: str) -> str:
    """Return the TASK of `replay:TASK`, or "" for any other model."""
    kind, _, task = name.partition(":")
    return task if kind == REPLAY else ""


def lacks_endpoint(name: str) -> bool:
    """Return whether `name` has no endpoint prefix. It may still have a colon, like `qwen3:8b`."""
    kind = name.strip().partition(":")[0]
    return kind not in (*RESERVED, *PROVIDERS) and read_config().endpoint(kind) is None


def capabilities(name: str) -> Capabilities:
    """Return what `config.toml` says that the model can do. Each unknown field is None."""
    kind, _, model = name.partition(":")
    if kind == "local":
        calls = True if model in ("", DEFAULT_LOCAL) else None
        return Capabilities(tool_calling=calls, vision=False, context_tokens=LOCAL_CONTEXT)
    endpoint = read_config().endpoint(kind)
    if endpoint is None:
        return Capabilities()
    return Capabilities(**endpoint.profile(model).model_dump(include={*Capabilities.model_fields}))


def context_window(name: str, configured: int | None = None) -> int:
    """Return the most tokens that a conversation may have. A script has no limit of its own."""
    return (
        capabilities(name).context_tokens
        or configured
        or read_config().model.context_window
        or _WINDOWS.get(name.partition(":")[0], DEFAULT_WINDOW)
    )


def endpoint_of(name: str, config: ModelConfig) -> Endpoint:
    """Return the endpoint of `ENDPOINT:MODEL`, or raise an error that lists the valid forms."""
    kind, _, model = name.partition(":")
    if model and (endpoint := config.endpoint(kind)):
        return endpoint
    problem = f"{name!r} does not name a model." if name else "No model was given."
    ways = _NAMING_HELP.format(file=config_file(), endpoints=", ".join(config.endpoints) or "none")
    raise ModelConfigError(f"{problem} {ways}")


def _local_source(source: str) -> str:
    path = Path(source).expanduser().absolute()
    if os.path.isfile(path):
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelConfigError(f"{path} is not a GGUF file.")
        return str(path)
    is_repository = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?", source)
    if source and (not is_repository or source.partition(":")[0].lower().endswith(".gguf")):
        raise ModelConfigError(
            f"There is no file {path}. After `local:` write the path of a GGUF file, "
            f"or a Hugging Face repository such as {DEFAULT_LOCAL}."
        )
    return source
