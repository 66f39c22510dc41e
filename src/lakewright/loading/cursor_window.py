"""The last rows that a cursor has passed, remembered by their digests."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.connectors.state import DIGEST_LENGTH, Cursor, pack_window, unpack_window
from lakewright.core.names import digest
from lakewright.tables.types import convert

REMEMBERED_ROWS = 1000
Position = Decimal | str  # a cursor's value. ISO 8601 text sorts as its times do
Window = dict[Position, Counter[str]]


def position(text: str, kind: str) -> Position:
    return Decimal(text) if kind == "number" else text


def positions(column: pa.Array, kind: str) -> list[Position]:
    return [position(text, kind) for text in convert(column, pa.string()).to_pylist()]


def window_of(cursor: Cursor) -> Window:
    stored = unpack_window(cursor.recent).items()
    return {position(value, cursor.type): Counter(rows) for value, rows in stored}


def digests(batch: pa.RecordBatch, columns: Sequence[str]) -> list[str]:
    """Of the values as text, so that a column which widens does not make old rows look new."""
    cells = (batch[n] if n in batch.schema.names else pa.nulls(len(batch)) for n in columns)
    trimmed = (
        pc.replace_substring_regex(
            convert(column, pa.string()), r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2"
        )
        for column in cells
    )
    rows = zip(*(column.to_pylist() for column in trimmed), strict=True)
    return [digest(repr(row), DIGEST_LENGTH) for row in rows]


def gathered(
    batches: Iterable[pa.RecordBatch], column: str, kind: str, columns: Sequence[str]
) -> Window:
    window: Window = {}
    for batch in batches:
        for at, row in zip(positions(batch[column], kind), digests(batch, columns), strict=True):
            window.setdefault(at, Counter())[row] += 1
    return window


def remembering(cursor: Cursor, window: Window) -> Cursor:
    """The cursor with as much of the window as fits. All rows of one value stay or go together,
    and those of the greatest value always stay."""
    floor = None if cursor.floor is None else position(cursor.floor, cursor.type)
    kept: Window = {}
    count = dropped = 0
    for at in sorted(window, reverse=True):
        count += window[at].total()
        if kept and (count > REMEMBERED_ROWS or (floor is not None and at < floor)):  # type: ignore[operator]
            dropped += window[at].total()
        else:
            kept[at] = window[at]
    changes: dict[str, object] = {
        "recent": pack_window({_text(at): sorted(rows.elements()) for at, rows in kept.items()}),
        "value": _text(max(kept)),
    }
    if dropped:
        changes |= {"floor": _text(min(kept)), "behind": (cursor.behind or 0) + dropped}
    return cursor.model_copy(update=changes)


def combined(cursors: Sequence[Cursor]) -> Cursor:
    """One cursor from those of partitions, which share no row."""
    window: Window = {}
    for cursor in cursors:
        for at, rows in window_of(cursor).items():
            window.setdefault(at, Counter()).update(rows)
    floors = [cursor.floor for cursor in cursors if cursor.floor is not None]
    whole = {
        "floor": max(floors, key=lambda text: position(text, cursors[0].type), default=None),
        "behind": sum(cursor.behind or 0 for cursor in cursors),
    }
    return remembering(cursors[0].model_copy(update=whole), window)


def _text(at: Position) -> str:
    return at if isinstance(at, str) else re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", format(at, "f"))
