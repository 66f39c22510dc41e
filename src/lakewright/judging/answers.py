"""The columns that a model fills: their types, and reading its answers as those types."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import Field

from lakewright.catalog.words import squashed

# A type, or the labels to choose from.
Kind = (
    Literal["text", "integer", "number", "boolean", "date"]
    | Annotated[list[str], Field(min_length=2)]
)
Columns = Annotated[dict[str, Kind], Field(min_length=1)]

_TYPES = {"integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_(), "date": pa.date32()}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_PATTERNS = {
    "text": r'[^"\n]{1,200}',
    "integer": r"-?[0-9]{1,15}",
    "number": r"-?[0-9]{1,15}(\.[0-9]{1,6})?",
    "boolean": "(yes|no)",
    "date": "[0-9]{4}-[0-9]{2}-[0-9]{2}",
}


def arrow_type(kind: Kind) -> pa.DataType:
    return _TYPES.get(str(kind), pa.string())


def read(answer: Any, kind: Kind) -> Any:
    """The answer as its type, or ``ValueError``. None is the model's word that it cannot tell."""
    if answer is None:
        return None
    if isinstance(answer, dict | list):
        raise ValueError("not one value")
    text = str(answer).strip()
    if isinstance(kind, list):
        alike = [label for label in kind if label == text] or [
            label for label in kind if squashed(label) == squashed(text)
        ]
        (label,) = alike
        return label
    if kind == "boolean":
        if (word := text.lower().rstrip(".")) not in _TRUTHS:
            raise ValueError("neither yes nor no")
        return _TRUTHS[word]
    if kind == "date":
        return date.fromisoformat(text)
    if kind == "text":
        return text
    if re.fullmatch(r"-?\d{1,3}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    number = float(text) if kind == "number" else int(text.removesuffix(".0"))
    if not math.isfinite(float(text)) or (kind == "integer" and abs(number) >= 2**63):
        raise ValueError("out of range")
    return number


def find(reply: str, kind: Kind) -> Any:
    """The same for a reply in words, from a server that cannot hold a model to a pattern."""
    with suppress(ValueError):
        return read(reply.strip('". \n'), kind)
    said = re.findall(rf"(?i)(?<!\w)({pattern(kind)})(?!\w)", reply.replace("_", " "))
    (only,) = {read(match if isinstance(match, str) else match[0], kind) for match in said}
    return only


def read_row(answer: Any, columns: Mapping[str, Kind]) -> list[Any]:
    if not isinstance(answer, dict):
        raise ValueError("not an object")
    given = {squashed(str(name)): value for name, value in answer.items()}
    if any(squashed(name) not in given for name in columns):
        raise ValueError("a column is missing")
    return [read(answer.get(name, given[squashed(name)]), kind) for name, kind in columns.items()]


def arrays(rows: Sequence[Sequence[Any] | None], columns: Mapping[str, Kind]) -> list[pa.Array]:
    return [
        pa.array([row[position] if row else None for row in rows], arrow_type(kind))
        for position, kind in enumerate(columns.values())
    ]


def spoken(labels: Sequence[str]) -> list[str]:
    """Labels as words, which a small model tells apart better than identifiers."""
    worded = [label.replace("_", " ") for label in labels]
    return worded if len(set(map(squashed, labels))) == len(labels) else list(labels)


def pattern(kind: Kind) -> str:
    """What a model that decodes locally may write for one value."""
    if isinstance(kind, list):
        escaped = (re.sub(r"([.^$*+?()\[\]{}|\\])", r"\\\1", label) for label in spoken(kind))
        return f"({'|'.join(escaped)})"
    return _PATTERNS[kind]
