"""Sentence embeddings from all-MiniLM-L6-v2, run by OpenVINO on this machine."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from lakewright.core.progress import Progress
from lakewright.models.prepare import download, runtime

REPOSITORY = "Xenova/all-MiniLM-L6-v2"  # the ONNX export of sentence-transformers' model
_FILES = ["tokenizer.json", "onnx/model.onnx"]
_MAX_TOKENS = 256


def embed(texts: Sequence[str], progress: Progress) -> Any:
    """A unit vector for each text, so that a dot product is their similarity."""
    model, vocabulary = _load(download(REPOSITORY, _FILES, progress))
    request, vectors = model.create_infer_request(), []
    for text in texts:
        pieces = ["[CLS]", *list(word_pieces(text, vocabulary))[: _MAX_TOKENS - 2], "[SEP]"]
        ids = np.array([[vocabulary[piece] for piece in pieces]], np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean = request.infer(given)[0][0].mean(axis=0)
        vectors.append(mean / np.linalg.norm(mean))
    return np.array(vectors, np.float32)


def word_pieces(text: str, vocabulary: dict[str, int]) -> Iterator[str]:
    """BERT's uncased tokenizer: the longest known piece first."""
    plain = "".join(
        c for c in unicodedata.normalize("NFD", text.lower()) if not unicodedata.combining(c)
    )
    for word in re.findall(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+|\S", plain):
        pieces: list[str] = []
        while word and len(word) <= 100:
            mark = "##" * bool(pieces)
            size = next((n for n in range(len(word), 0, -1) if mark + word[:n] in vocabulary), 0)
            if not size:
                break
            pieces.append(mark + word[:size])
            word = word[size:]
        yield from ["[UNK]"] if word else pieces


@cache
def _load(folder: Path) -> tuple[Any, dict[str, int]]:
    runtime()  # which keeps OpenVINO from reporting usage
    model = (
        import_module("openvino")
        .Core()
        .compile_model(folder / _FILES[1], "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    )
    return model, json.loads((folder / _FILES[0]).read_bytes())["model"]["vocab"]
