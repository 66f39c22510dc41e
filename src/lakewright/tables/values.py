"""Values as JSON and as text, with every digit kept."""

from __future__ import annotations

import json
import math
from datetime import timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_LARGEST_SAFE_INTEGER = 2**53


def to_python(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Python values. Dates and times are ISO 8601 text, as Python's own types drop nanoseconds."""
    if isinstance(column, pa.ChunkedArray):
        return [value for chunk in column.chunks for value in to_python(chunk)]
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind):
        column = iso_text(column, "T")
    values: list[Any] = column.to_pylist()
    return values


def iso_text(column: pa.Array, separator: str = " ") -> pa.Array:
    """Dates and times as text, with no trailing zeros in the fraction of a second."""
    if pa.types.is_date(column.type):
        return column.cast(pa.string())
    zoned = pa.types.is_timestamp(column.type) and column.type.tz
    text = (column.cast(pa.timestamp(column.type.unit)) if zoned else column).cast(pa.string())
    text = pc.replace_substring_regex(text, r"(?:\.0+|(\.\d*[1-9])0+)$", r"\1")
    text = pc.replace_substring(text, " ", separator)
    return pc.binary_join_element_wise(text, "+00:00", "") if zoned else text


def strict_json(value: Any) -> Any:
    """What ``--json`` shows: anything that a JSON parser might round or refuse is a string."""
    if isinstance(value, dict):
        return {str(key): strict_json(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [strict_json(item) for item in value]
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int) and abs(value) <= _LARGEST_SAFE_INTEGER:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    return as_text(value)


def json_text(value: Any) -> str:
    """JSON for storing, in which integers and decimals stay numbers whatever their size."""
    if isinstance(value, dict):
        pairs = (f"{json_text(str(key))}: {json_text(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if type(value) in (list, tuple):
        return "[" + ", ".join(map(json_text, value)) + "]"
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        return as_text(value)
    return json.dumps(strict_json(value), ensure_ascii=False)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if type(value) in (bool, dict, list, tuple):
        return json_text(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # NaN, Infinity, -Infinity
    if isinstance(value, Decimal):
        return format(value, "f") if abs(value.adjusted()) < 100 else str(value)
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if isinstance(value, timedelta):
        hours, rest = divmod(abs(value), timedelta(hours=1))
        sign = "-" if value < timedelta() else ""
        return f"{sign}{hours}:{str(rest).partition(':')[2]}"
    if isinstance(value, pa.MonthDayNano):
        return (
            f"P{value.months}M{value.days}DT{Decimal(value.nanoseconds).scaleb(-9).normalize():f}S"
        )
    return str(value.isoformat()) if hasattr(value, "isoformat") else str(value)


def counted(rows: int) -> str:
    return f"{rows:,} row{'s' * (rows != 1)}"


def json_rows(table: pa.Table) -> list[list[Any]]:
    columns = [strict_json(to_python(column)) for column in table.columns]
    return [list(row) for row in zip(*columns, strict=True)]
