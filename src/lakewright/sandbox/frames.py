"""Arrow tables as DataFrames and back, with no value changed on the way."""

from __future__ import annotations

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as t

_FLOAT_HOLDS = 10**15


def to_frame(table: pa.Table) -> pd.DataFrame:
    return pd.DataFrame(
        {name: _series(c) for name, c in zip(table.column_names, table.columns, strict=True)}
    )


def to_usual_frame(table: pa.Table) -> pd.DataFrame:
    """With the types that pandas code expects, wherever they hold every value."""
    columns = zip(table.column_names, table.columns, strict=True)
    return pd.DataFrame({name: _usual(column) for name, column in columns})


def _usual(column: pa.ChunkedArray) -> pd.Series:
    kind = column.type
    if t.is_decimal(kind):
        largest = pc.max(pc.abs(column)).as_py() or 0
        if largest * 10**kind.scale < _FLOAT_HOLDS:  # through text, to the nearest float
            return column.cast(pa.string()).cast(pa.float64()).to_pandas()
    if t.is_date(kind):
        return column.cast(pa.timestamp("us")).to_pandas()
    if t.is_floating(kind) or (
        (t.is_integer(kind) or t.is_boolean(kind)) and not column.null_count
    ):
        return column.to_pandas()
    return pd.Series(column.to_pylist(), dtype=object) if t.is_nested(kind) else _series(column)


def _series(column: pa.ChunkedArray) -> pd.Series:
    """NumPy's types would make floats of integers with NULLs among them, and NULL of NaN."""
    kind = column.type
    if t.is_integer(kind) or t.is_boolean(kind):
        name = "boolean" if t.is_boolean(kind) else str(kind).title().replace("Uint", "UInt")
        return column.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(name))
    has_nan = t.is_floating(kind) and pc.any(pc.is_nan(column)).as_py()
    if has_nan or t.is_decimal(kind) or t.is_date(kind) or t.is_nested(kind):
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    return column.to_pandas()


def to_table(result: Any) -> pa.Table:
    """A scalar is a table of one cell, and an index that means something becomes columns."""
    if isinstance(result, pa.Table):
        return result
    if isinstance(result, pd.Series):
        result = result.to_frame(
            "value" if result.name is None or result.name in result.index.names else result.name
        )
    elif not isinstance(result, pd.DataFrame):
        is_many = pd.api.types.is_list_like(result) and not isinstance(result, dict)
        values = list(result) if is_many else [result]
        result = pd.DataFrame(
            values if values and isinstance(values[0], dict) else {"value": values}
        )
    if any(name is not None for name in result.index.names) or (
        len(result) and not pd.api.types.is_integer_dtype(result.index)
    ):
        repeated = [
            name for name in result.index.names if name is not None and name in result.columns
        ]
        result = result.reset_index(
            drop=len(repeated) == result.index.nlevels, allow_duplicates=True
        )
    names = [
        "_".join(filter(None, map(str, n))) if isinstance(n, tuple) else str(n)
        for n in result.columns
    ]
    return pa.table([_array(result.iloc[:, n], name) for n, name in enumerate(names)], names)


def _array(series: pd.Series, name: str) -> pa.Array:
    kind = getattr(series.dtype, "categories", series).dtype
    if isinstance(kind, pd.PeriodDtype | pd.IntervalDtype):
        series = series.astype(str).where(series.notna())
    try:
        return pa.array(series, from_pandas=not isinstance(series.dtype, pd.ArrowDtype))
    except (pa.ArrowException, OverflowError, TypeError):
        raise TypeError(
            f"column '{name}' of the result mixes types, or holds objects that no table can"
        ) from None
