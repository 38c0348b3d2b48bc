"""Finds the GGUF file for `local:SOURCE`, and downloads and converts it on first use."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from ...config.file_lock import file_lock
from ..config import ModelConfigError

_PREFERRED = ("q4_k_m", "q8_0")
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def cached_path(source: str) -> Path:
    """Return the model's path, which may not exist yet. All homes share one cache."""
    if os.path.isabs(source):
        return Path(source)
    cache = os.environ.get("CALLBOARD_CACHE") or platformdirs.user_cache_dir("callboard")
    return Path(cache).expanduser().absolute() / "models" / f"{source.replace('/', '--')}.gguf"


def fetch(source: str) -> Path:
    """Return the model's file. It is created atomically, and only once for concurrent callers."""
    target = cached_path(source)
    if not target.exists():
        if os.path.isabs(source):
            raise ModelConfigError(f"There is no file {source} on this machine.")
        _make(source, target)
    # One step only: llama.cpp finds the other shards by the name that the link points to.
    return target.parent / target.readlink() if target.is_symlink() else target


def _make(source: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(target.with_suffix(".lock")):
        if not target.exists():
            partial = target.with_suffix(".partial")
            partial.unlink(missing_ok=True)
            _download(source, partial)
            partial.replace(target)


def choose_files(files: Sequence[str], quantization: str) -> list[str]:
    """Return the shards of one GGUF model among a repository's files, or an empty list."""
    models = sorted(name for name in files if name.endswith(".gguf") and "mmproj" not in name)
    for wanted in (quantization.lower(),) if quantization else (*_PREFERRED, ""):
        if matching := [name for name in models if wanted in name.lower()]:
            whole = min((_SHARD.sub("", name) for name in matching), key=len)
            return [name for name in models if _SHARD.sub("", name) == whole]
    return []


def _download(source: str, target: Path) -> None:
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    from .convert import check_convertible, convert

    repository, _, quantization = source.partition(":")

    def get(*patterns: str) -> Path:
        try:
            return Path(hub.snapshot_download(repository, allow_patterns=list(patterns)))
        except Exception as error:
            raise _unavailable(repository, error) from error

    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        files = [file.rfilename for file in hub.model_info(repository).siblings or ()]
    except Exception as error:
        raise _unavailable(repository, error) from error
    if shards := choose_files(files, quantization):
        target.symlink_to(get(*shards) / shards[0])
    elif quantization:
        raise ModelConfigError(f"{repository} has no GGUF file with {quantization} in its name.")
    else:
        check_convertible(repository, get("config.json", "tokenizer.json", "tokenizer_config.json"))
        convert(get("model*.safetensors"), target)


def _unavailable(repository: str, error: Exception) -> ModelConfigError:
    return ModelConfigError(
        f"{repository} cannot be downloaded from Hugging Face: {str(error).strip()[:300]}\n"
        "Check the name and the network, or name a GGUF file with local:FILE."
    )
