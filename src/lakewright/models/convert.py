"""Turn a Llama-family checkpoint (safetensors) into 8-bit GGUF, which OpenVINO reads. No torch."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from lakewright.core.errors import ModelError
from lakewright.models import smollm3

_STORED_AS = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}
_Q8 = gguf.GGMLQuantizationType.Q8_0


def convert(checkpoint: Path, out: Path, advance: Callable[[int, int], None]) -> None:
    config = _read(checkpoint / "config.json")
    if config.get("model_type") not in ("llama", "smollm3") or config.get("rope_scaling"):
        raise ModelError(
            "model_unsupported",
            f"{checkpoint} is neither SmolLM3 nor a plain Llama such as SmolLM2. Give "
            "local:PATH a .gguf file or an OpenVINO model folder, or serve it with ollama:NAME.",
        )
    writer = gguf.GGUFWriter(out, "llama", use_temp_file=False)
    _describe(writer, config)
    _add_tokenizer(writer, checkpoint, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {
        "q_proj.weight": config["num_attention_heads"],
        "k_proj.weight": config["num_key_value_heads"],
    }
    tensors = list(_tensors(checkpoint))
    for done, (name, stored) in enumerate(tensors, 1):
        values = _as_float32(stored)
        if count := next((n for end, n in heads.items() if name.endswith(end)), 0):
            # GGUF interleaves the two halves of each head that rotary embedding pairs up.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2)
            values = values.reshape(stored.shape)
        target = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if target and values.ndim == 2:
            writer.add_tensor(target, gguf.quants.quantize(values, _Q8), raw_dtype=_Q8)
        elif target:
            writer.add_tensor(target, values)
        advance(done, len(tensors))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(checkpoint / "tokenizer.json")
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"] | added
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in added else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges(
        [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config.get("pad_token_id", config["eos_token_id"]))
    writer.add_add_bos_token(False)
    if config["model_type"] == "smollm3":
        writer.add_tokenizer_pre("qwen2")  # splits by one expression, which smollm3.py replaces
        writer.add_chat_template(smollm3.CHAT_TEMPLATE)
    else:
        writer.add_tokenizer_pre("smollm")
        writer.add_chat_template(_read(checkpoint / "tokenizer_config.json")["chat_template"])


def _tensors(checkpoint: Path) -> Iterator[tuple[str, np.ndarray]]:
    for path in sorted(checkpoint.glob("*.safetensors")):
        data = np.memmap(path, mode="r")
        body = 8 + int.from_bytes(data[:8].tobytes(), "little")
        for name, entry in json.loads(data[8:body].tobytes()).items():
            if name != "__metadata__":
                start, end = (body + offset for offset in entry["data_offsets"])
                yield name, data[start:end].view(_STORED_AS[entry["dtype"]]).reshape(entry["shape"])


def _as_float32(stored: np.ndarray) -> np.ndarray:
    if stored.dtype == np.uint16:  # bfloat16 is the upper half of a float32
        return (np.asarray(stored).astype(np.uint32) << 16).view(np.float32)
    return np.asarray(stored).astype(np.float32)
