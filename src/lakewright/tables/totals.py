"""Control totals: what a load must find in the destination before it may publish."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as t

from lakewright.core.errors import LakewrightError

# (column, measure) -> value. The measures are "rows", "nulls" and "total", and for floats also
# "magnitude" (the sum of absolute values) and "extremes" (how many are too large to add up).
Totals = dict[tuple[str, str], Fraction]
ROWS = ("", "rows")
DIGEST = "digest"
LARGEST_SUMMED = 1e150
_FLOAT_TOLERANCE = Fraction(1, 10**9)  # the order of addition differs between systems


def totals(batches: Iterable[pa.RecordBatch]) -> Totals:
    found: Totals = defaultdict(Fraction)
    for batch in batches:
        found[ROWS] += batch.num_rows
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            found[name, "nulls"] += column.null_count
            for measure, value in _measures(column).items():
                found[name, measure] += value
    return found


def verify(expected: Totals, found: Totals, target: str) -> None:
    """Compare every measure that the destination could take."""
    for (column, measure), value in found.items():
        wanted = expected[column, measure]
        slack = expected.get((column, "magnitude"), 0) * _FLOAT_TOLERANCE
        if abs(value - wanted) > (slack if measure in ("total", "magnitude") else 0):
            what = f"column '{column}' has {measure}" if column else "the row count is"
            what += f" {_show(value)} where {_show(wanted)} was sent"
            if measure == DIGEST:
                what = f"{f'column {column!r} has values' if column else 'it has rows'} that were not sent"
            raise LakewrightError(
                "verification_failed",
                f"After writing {target}, {what}, so nothing was published. Look for a trigger, "
                "rule or column type that alters rows.",
            )


def _show(value: Fraction) -> str:
    return str(value if value.denominator == 1 else float(value))


def _sum(column: pa.Array) -> Fraction:
    return Fraction(pc.sum(column).as_py() or 0)


def _measures(column: pa.Array) -> dict[str, Fraction]:
    kind = column.type
    if t.is_floating(kind):
        values = column.cast(pa.float64())
        if (magnitude := pc.sum(pc.abs(values)).as_py() or 0) < LARGEST_SUMMED:
            return {"total": _sum(values), "magnitude": Fraction(magnitude), "extremes": Fraction()}
        values = values.drop_null()
        ordinary = values.filter(pc.less(pc.abs(values), LARGEST_SUMMED))
        return {
            "total": _sum(ordinary),
            "magnitude": _sum(pc.abs(ordinary)),
            "extremes": Fraction(len(values) - len(ordinary)),
        }
    if t.is_decimal(kind):
        roomy = column.cast(pa.decimal256(76, kind.scale)) if kind.precision > 30 else column
        return {"total": _sum(roomy)}
    if t.is_string(kind) or t.is_binary(kind):
        return {"total": _sum(pc.binary_length(column))}
    if t.is_date32(kind):
        return {"total": _sum(column.cast(pa.int32()))}
    if t.is_uint64(kind):
        return {"total": _sum(column.cast(pa.decimal128(20, 0)))}
    if t.is_boolean(kind) or t.is_integer(kind) or t.is_timestamp(kind) or t.is_time64(kind):
        whole = column.cast(pa.int64())
        if max(abs(end or 0) for end in pc.min_max(whole).as_py().values()) * len(whole) < 2**63:
            return {"total": _sum(whole)}
        high, low = pc.shift_right(whole, 32), pc.bit_wise_and(whole, 2**32 - 1)  # cannot overflow
        return {"total": _sum(high) * 2**32 + _sum(low)}
    return {}
