"""Reading by cursor so that each row arrives exactly once.

A run reads from the saved value *inclusive*, because more rows may have come with that same value.
Those it has already loaded are recognised by their digests.
"""

from __future__ import annotations

import re
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.connectors.protocol import Since
from lakewright.connectors.state import Cursor
from lakewright.core.errors import LakewrightError
from lakewright.core.names import digest
from lakewright.core.rows import Batches, Rows
from lakewright.core.types import Inexact, convert, family, wider
from lakewright.operators.step import find_columns

_TYPES = {
    "text": pa.string(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
}


def window(lookback: str | int) -> timedelta | int:
    if isinstance(lookback, int) and lookback >= 0:
        return lookback
    units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
    pattern = r"(\d+) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?)"
    if match := re.fullmatch(pattern, str(lookback).strip()):
        return timedelta(**{units[match[2][0]]: int(match[1])})
    raise ValueError("Write `lookback` as a time such as 30m, 2h or 7d, or as a whole number")


def start(saved: Cursor | None, column: str, lookback: str | int | None) -> Since | None:
    if saved is None:
        return None
    if saved.column.lower() != column.lower():
        raise _changed(f"The last run used '{saved.column}' as its cursor, not '{column}'")
    value = _value(saved)
    if lookback is not None:
        span = window(lookback)
        if re.fullmatch(r"[0-9a-f]{24}", saved.value) and isinstance(span, timedelta):
            made = max(int(saved.value[:8], 16) - int(span.total_seconds()), 0)
            return Since(saved.column, pa.scalar(f"{made:08x}".ljust(24, "0")))  # an ObjectId
        if saved.type == "text" or isinstance(span, int) != (saved.type == "number"):
            raise LakewrightError(
                "bad_lookback",
                f"The cursor '{column}' is a {saved.type}. A look-back is a whole number for a "
                "number, and a time such as 2h for a date or timestamp.",
            )
        if saved.type == "date" and isinstance(span, timedelta):
            span = timedelta(days=-(-span // timedelta(days=1)))
        value = pa.scalar(value.as_py() - span)
    return Since(saved.column, value)


def advance(
    rows: Rows, column: str, saved: Cursor | None, since: Since | None, lookback: str | int | None
) -> tuple[Batches, Cursor | None]:
    """The rows that have not been loaded yet, and the cursor to save along with them."""
    if not rows.schema.names:
        return rows.batches(), saved
    (column,) = find_columns([column], rows, "The source")
    if not rows.count:
        return rows.batches(), saved
    kind = family(rows.schema.field(column).type)
    if kind not in ("number", *_TYPES):
        raise LakewrightError("bad_cursor", f"'{column}' is a {kind}. Use a number or a time.")
    if saved and saved.type != kind:
        raise _changed(f"The cursor '{column}' was a {saved.type} and is now a {kind}")
    if nulls := sum(pc.sum(b[column].is_null(nan_is_null=True)).as_py() for b in rows.batches()):
        raise LakewrightError(
            "null_cursor",
            f"{nulls} rows have no '{column}', and a cursor would never see them. Fill the column "
            "at the source, choose another, or load without a cursor.",
        )
    greatest = pc.max(pa.array([pc.max(batch[column]) for batch in rows.batches()]))
    if saved and _compare("less", pa.array([greatest]), _value(saved))[0].as_py():
        return _fresh(rows, column, saved, since, lookback), saved

    at_greatest: Counter[str] = Counter()
    for batch in rows.batches():
        at_greatest.update(
            _digests(batch.filter(pc.equal(batch[column], greatest)), rows.schema.names)
        )
    value = convert(pa.array([greatest]), pa.string())[0].as_py()
    after = Cursor(
        column=column, value=value, type=kind, columns=rows.schema.names, rows_at_value=at_greatest
    )
    return _fresh(rows, column, saved, since, lookback), after


def _fresh(
    rows: Rows, column: str, saved: Cursor | None, since: Since | None, lookback: str | int | None
) -> Batches:
    loaded = Counter(saved.rows_at_value if saved else {})
    for batch in rows.batches():
        if saved and since:
            batch = batch.filter(_compare("greater_equal", batch[column], since.value))
            if lookback is None:  # with a look-back, the merge makes repeats harmless
                batch = _without(
                    batch, _compare("equal", batch[column], since.value), saved, loaded
                )
        yield batch


def _without(
    batch: pa.RecordBatch, at_value: pa.Array, saved: Cursor, loaded: Counter[str]
) -> pa.RecordBatch:
    if not at_value.true_count:
        return batch
    if gone := [name for name in saved.columns if name not in batch.schema.names]:
        raise _changed(f"The source no longer has the column '{gone[0]}'")
    unseen = []
    for row in _digests(batch.filter(at_value), saved.columns):
        loaded[row] -= 1
        unseen.append(loaded[row] < 0)
    return batch.filter(
        pc.replace_with_mask(pc.invert(at_value), at_value, pa.array(unseen, pa.bool_()))
    )


def _digests(batch: pa.RecordBatch, columns: list[str]) -> list[str]:
    """Of the values as text, so that a column which widens does not make old rows look new."""
    texts = (convert(batch[name], pa.string()) for name in columns)
    trimmed = (
        pc.replace_substring_regex(c, r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2") for c in texts
    )
    return [digest(repr(row), 16) for row in zip(*(c.to_pylist() for c in trimmed), strict=True)]


def position(cursor: Cursor) -> Any:
    """For comparing the cursors of one column."""
    return _value(cursor).as_py()


def _value(saved: Cursor) -> pa.Scalar:
    if saved.type == "number":
        whole = re.fullmatch(r"-?\d{1,18}", saved.value)
        return pa.scalar(int(saved.value) if whole else Decimal(saved.value))
    kind = _TYPES[saved.type]
    if re.search(r"\.\d{7}", saved.value) and pa.types.is_timestamp(kind):
        kind = pa.timestamp("ns", kind.tz)
    return pa.scalar(saved.value).cast(kind)


def _compare(function: str, column: pa.Array, value: pa.Scalar) -> pa.Array:
    kind = wider(column.type, value.type)
    try:
        return pc.call_function(
            function, [convert(column, kind), convert(pa.array([value]), kind)[0]]
        )
    except Inexact as error:
        raise _changed(f"The cursor cannot be compared with its saved value ({error})") from None


def _changed(what: str) -> LakewrightError:
    message = f"{what}. Change it back, or load everything again with --full-refresh."
    return LakewrightError("cursor_changed", message)
