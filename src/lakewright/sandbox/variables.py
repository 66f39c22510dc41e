"""Profiles of a notebook's variables, of whole columns, made inside the sandbox."""

from __future__ import annotations

import re
import types
from collections.abc import Sequence
from typing import Any

import pandas as pd

_FREQUENT, _ROWS, _MOST_COLUMNS, _MOST_MATCHED = 10, 10, 300, 200_000


def describe(name: str, value: Any, words: Sequence[str]) -> dict[str, Any] | None:
    if isinstance(value, types.ModuleType) or name.startswith("_"):
        return None
    found: dict[str, Any] = {"name": name, "kind": type(value).__name__}
    if not isinstance(value, pd.DataFrame | pd.Series):
        return found | {"sample": [] if callable(value) else [_short(value)]}
    is_series = isinstance(value, pd.Series)
    frame = value.to_frame("values" if value.name is None else value.name) if is_series else value
    frame, index = frame.iloc[:, :_MOST_COLUMNS], frame.index
    is_plain = index.name is None and index.equals(pd.RangeIndex(len(index)))
    levels = [] if is_plain else range(index.nlevels)
    rows = []
    for label, *cells in frame.head(_ROWS).itertuples(True, None):
        listed = ", ".join(f"{k!r}: {_short(v)}" for k, v in zip(frame.columns, cells, strict=True))
        shown = _short(cells[0]) if is_series else f"{{{listed}}}"
        rows.append(shown if is_plain else f"{_short(label)} -> {shown}")
    return found | {
        "rows": len(frame),
        "index": [
            _column(index.names[n], pd.Series(index.get_level_values(n)), words) for n in levels
        ],
        "columns": [_column(c, frame.iloc[:, n], words) for n, c in enumerate(frame.columns)],
        "sample": rows,
    }


def _column(name: Any, values: pd.Series, words: Sequence[str]) -> dict[str, Any]:
    present = values.dropna()
    found: dict[str, Any] = {
        "label": repr(name),
        "type": str(values.dtype),
        "nulls": len(values) - len(present),
    }
    if pd.api.types.is_object_dtype(values):
        found["mixed"] = present.map(lambda cell: type(cell).__name__).value_counts().to_dict()
    try:
        counts = present.value_counts()
    except (TypeError, NotImplementedError):  # lists and the like
        return found
    found |= {"distinct": len(counts), "frequent": list(map(_short, counts.index[:_FREQUENT]))}
    is_ordered = pd.api.types.is_numeric_dtype(values) or pd.api.types.is_datetime64_any_dtype(
        values
    )
    if is_ordered and len(present):
        return found | {"range": [_short(present.min()), _short(present.max())]}
    texts = [cell for cell in counts.index[:_MOST_MATCHED] if isinstance(cell, str)]
    said = f" {' '.join(words)} "
    matching = (
        t
        for t in texts
        if (plain := " ".join(re.findall(r"\w+", t.lower())))
        and len(plain) > 2
        and (f" {plain} " in said or f" {plain}s " in said)
    )
    found["matching"] = list(map(_short, matching))[:_FREQUENT]
    odd = [text for text in texts if not re.fullmatch(r"\s*-?[\d.,]+\s*", text)]
    if 0 < len(odd) < len(texts) / 10:
        found["not_numbers"] = list(map(_short, odd[:5]))
    return found


def _short(value: Any) -> str:
    value = value.item() if hasattr(value, "item") and getattr(value, "ndim", 1) == 0 else value
    value = float(f"{value:.7g}") if isinstance(value, float) else value
    text = repr(str(value) if isinstance(value, pd.Timestamp) else value)
    return text if len(text) <= 80 else f"{text[:77]}..."
