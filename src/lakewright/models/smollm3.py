"""What sets SmolLM3 apart from Llama.

OpenVINO reads no SmolLM3 from GGUF. So the model is converted as a Llama, and the graphs that
OpenVINO saves for it are corrected here.
"""

from __future__ import annotations

import importlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

# The model's own template in its /no_think mode, without the header of metadata and the date.
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{% if message['role'] == 'tool' %}{{ '<|im_start|>user\n' }}"
    "{% else %}{{ '<|im_start|>' + message['role'] + '\n' }}{% endif %}"
    "{% if message['role'] == 'assistant' %}{{ '<think>\n\n</think>\n' }}{% endif %}"
    "{{ message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n<think>\n\n</think>\n' }}{% endif %}"
)


def correct_graphs(checkpoint: Path, folder: Path) -> None:
    """Correct the saved model in the folder, if the checkpoint that it came from is a SmolLM3."""
    config = json.loads((checkpoint / "config.json").read_bytes())
    if config["model_type"] != "smollm3":
        return
    importlib.import_module("openvino_tokenizers")  # adds the operations that a tokenizer uses

    with _edited(folder / "openvino_model.xml") as model:
        layers = _nodes(model, "ScaledDotProductAttention")
        for attention, rotates in zip(layers, config["no_rope_layers"], strict=True):
            if not rotates:  # despite the setting's name, 1 marks a layer that rotates
                _skip_rotation(attention.input_value(0))  # queries
                _skip_rotation(attention.input_value(1))  # keys

    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    with _edited(folder / "openvino_tokenizer.xml") as model:
        words = tokenizer["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"]
        (split,) = _nodes(model, "RegexSplit")
        _set_last_input(split, np.array(list(words.encode()), np.uint8))
    with _edited(folder / "openvino_detokenizer.xml") as model:
        # OpenVINO would drop every added token from a reply, even one such as <code>.
        hidden = [token["id"] for token in tokenizer["added_tokens"] if token["special"]]
        (decoder,) = _nodes(model, "VocabDecoder")
        _set_last_input(decoder, np.array(hidden, np.int32))


@contextmanager
def _edited(path: Path) -> Iterator[Any]:
    import openvino

    core = openvino.Core()
    core.set_property({"ENABLE_MMAP": False})  # the file is about to be overwritten
    model = core.read_model(path)
    yield model
    openvino.save_model(model, path, compress_to_fp16=False)


def _nodes(model: Any, kind: str) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == kind]


def _skip_rotation(value: Any) -> None:
    """Find the ``x * cos + turned(x) * sin`` that the value comes from, and put ``x`` there."""
    node = value.get_node()
    while node.get_type_name() != "Add":
        # Keys are appended to the cached ones, which are the first input of a Concat.
        node = node.input_value(1 if node.get_type_name() == "Concat" else 0).get_node()
    node.output(0).replace(node.input_value(0).get_node().input_value(0))


def _set_last_input(node: Any, values: np.ndarray) -> None:
    import openvino

    node.inputs()[-1].replace_source_output(openvino.op.Constant(values).output(0))
