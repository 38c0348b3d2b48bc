"""Converts a Llama-architecture model from safetensors to an 8-bit GGUF file, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from ..config import ModelConfigError

_Q8 = gguf.GGMLQuantizationType.Q8_0
_SMOLLM_SPLITTERS = ["Digits", "ByteLevel"]


def check_convertible(repository: str, folder: Path) -> None:
    """Raise `ModelConfigError` if `convert` does not support the model. This reads no weights."""
    config, tokenizer = _json(folder / "config.json"), _json(folder / "tokenizer.json")
    splitters = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    if (
        config.get("model_type") != "llama"
        or config.get("rope_scaling")
        or [splitter["type"] for splitter in splitters] != _SMOLLM_SPLITTERS
    ):
        raise ModelConfigError(
            f"{repository} holds no GGUF file, and only models of the SmolLM2 family are "
            "converted. Name a repository that has one; theirs usually end in -GGUF."
        )


def convert(folder: Path, target: Path) -> None:
    """Convert the model in `folder`, which has Hugging Face's layout, and write it to `target`."""
    config = _json(folder / "config.json")
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, config)
    _add_vocabulary(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in _tensors(folder):
        if heads := rotated.get(name.split(".")[-2]):
            # Each head holds its rotary pairs as two halves; llama.cpp wants them side by side.
            rows = np.arange(len(weights)).reshape(heads, 2, -1).transpose(0, 2, 1)
            weights = weights[rows.ravel()]
        renamed = names.get_name(name, try_suffixes=(".weight", ".bias")) or name
        if weights.ndim == 1:
            writer.add_tensor(renamed, weights)
        else:
            writer.add_tensor(renamed, gguf.quantize(weights, _Q8), raw_dtype=_Q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = _json(folder / "tokenizer.json")
    tokens = {id: (text, gguf.TokenType.NORMAL) for text, id in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    texts, kinds = zip(*(tokens[id] for id in sorted(tokens)), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token["bos"] = False
    special.add_to_gguf(writer, quiet=True)


def _tensors(folder: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield each tensor. A safetensors file has a header's length, a JSON header, and the data."""
    for path in sorted(folder.glob("model*.safetensors")):
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            header.pop("__metadata__", None)
            origin = file.tell()
            for name, entry in header.items():
                start, end = entry["data_offsets"]
                file.seek(origin + start)
                raw = np.frombuffer(file.read(end - start), np.uint8)
                values = gguf.dequantize(raw, gguf.GGMLQuantizationType[entry["dtype"]])
                yield name, values.reshape(entry["shape"])


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
