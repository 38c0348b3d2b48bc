"""Model names: checking one before a run starts. Nothing heavy is imported here."""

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

_WAYS = """\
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
    """The name, or else the default one, checked and in a form that means the same on any node.

    A project gives `default`, and the endpoint `at` for a name that has none. Unless `keyed`,
    the model is only to be looked at, and needs no key.
    Raises `ModelConfigError` if there is none, or it could not possibly work.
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
    # A server of one's own, in a provider's place, often needs no key.
    optional = kind in PROVIDERS and endpoint.base_url != PROVIDERS[kind]
    optional = optional or isinstance(endpoint, PlainEndpoint)
    if keyed and not endpoint.api_key() and endpoint.api_key_env and not optional:
        cure = f", or {kind.upper()}_BASE_URL to a server of your own" if kind in PROVIDERS else ""
        raise ModelConfigError(f"{name} needs a key. Set {endpoint.api_key_env}{cure}.")
    return name


def replayed_task(name: str) -> str:
    """The TASK of `replay:TASK`, and nothing for any other model."""
    kind, _, task = name.partition(":")
    return task if kind == REPLAY else ""


def lacks_endpoint(name: str) -> bool:
    """Whether it is a model's own name. Such a name may hold a colon, as `qwen3:8b` does."""
    kind = name.strip().partition(":")[0]
    return kind not in (*RESERVED, *PROVIDERS) and read_config().endpoint(kind) is None


def capabilities(name: str) -> Capabilities:
    """What the model is known to do, from `config.toml`. Each unknown field is None."""
    kind, _, model = name.partition(":")
    if kind == "local":
        calls = True if model in ("", DEFAULT_LOCAL) else None
        return Capabilities(tool_calling=calls, vision=False, context_tokens=LOCAL_CONTEXT)
    endpoint = read_config().endpoint(kind)
    if endpoint is None:
        return Capabilities()
    return Capabilities(**endpoint.profile(model).model_dump(include={*Capabilities.model_fields}))


def context_window(name: str, configured: int | None = None) -> int:
    """How many tokens a conversation with the model may have. A script has no limit of its own."""
    return (
        capabilities(name).context_tokens
        or configured
        or read_config().model.context_window
        or _WINDOWS.get(name.partition(":")[0], DEFAULT_WINDOW)
    )


def endpoint_of(name: str, config: ModelConfig) -> Endpoint:
    """The endpoint that `ENDPOINT:MODEL` names, or an error that lists the ways to name one."""
    kind, _, model = name.partition(":")
    if model and (endpoint := config.endpoint(kind)):
        return endpoint
    problem = f"{name!r} does not name a model." if name else "No model was given."
    ways = _WAYS.format(file=config_file(), endpoints=", ".join(config.endpoints) or "none")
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
