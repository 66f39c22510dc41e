"""Giving rows another table's column names and types, without changing a value."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial, reduce

import pyarrow as pa

from lakewright.core.errors import LakewrightError
from lakewright.tables.rows import Batches, Rows
from lakewright.tables.types import Inexact, convert, type_name, wider, with_native


def match_names(names: Sequence[str], existing: Sequence[str]) -> list[str]:
    """Each name as ``existing`` spells it, where the two differ only in letter case."""
    matched: list[str] = []
    for name in names:
        twins = [e for e in existing if e.lower() == name.lower() and e not in (*names, *matched)]
        matched.append(twins[0] if len(twins) == 1 and name not in existing else name)
    return matched


def misfit(rows: Rows, column: str, kind: pa.DataType) -> str | None:
    """Why the column's values cannot all be held exactly as ``kind``, or None if they can."""
    if rows.schema.field(column).type != kind:
        try:
            for batch in rows.batches():
                convert(batch[column], kind)
        except Inexact as error:
            return str(error)
    return None


def first_misfit(rows: Rows, column: str, kind: pa.DataType) -> tuple[int, str] | None:
    """The number and the value of the first row that ``kind`` cannot hold. Text that is no such
    value at all comes before text that is only spelt another way."""
    is_text = rows.schema.field(column).type == pa.string()
    for attempt in (pa.Array.cast, convert) if is_text else (convert,):
        before = 0
        for batch in rows.batches():
            values = batch[column]
            at = bisect_left(range(len(values)), True, key=partial(_fails, attempt, values, kind))
            if at < len(values):
                return before + at + 1, convert(values[at : at + 1], pa.string())[0].as_py() or ""
            before += len(batch)
    return None


def _fails(attempt: Callable[..., object], values: pa.Array, kind: pa.DataType, last: int) -> bool:
    try:
        attempt(values[: last + 1], kind)
    except (Inexact, pa.ArrowException):
        return True
    return False


def has_values(rows: Rows, column: str) -> bool:
    return any(batch[column].null_count < len(batch) for batch in rows.batches())


def common_type(columns: Sequence[tuple[Rows, str]]) -> pa.DataType:
    """The narrowest type that holds them all. A column with no values has no say."""
    filled = [(r, c) for r, c in columns if has_values(r, c)]
    kind = reduce(wider, (rows.schema.field(name).type for rows, name in filled or columns[:1]))
    return pa.string() if any(misfit(rows, name, kind) for rows, name in filled) else kind


def reshaped(rows: Rows, names: Sequence[str], schema: pa.Schema) -> Batches:
    """``rows``, whose columns are to be called ``names``, as ``schema``. The rest are NULL."""
    for batch in rows.batches():
        given = dict(zip(names, batch.columns, strict=True))
        columns = []
        for field in schema:
            try:
                column = given.get(field.name)
                columns.append(
                    convert(pa.nulls(len(batch)) if column is None else column, field.type)
                )
            except Inexact as error:
                raise LakewrightError(
                    "type_mismatch",
                    f"Column '{field.name}' cannot be held exactly as {type_name(field.type)}: "
                    f"{error}. Cast or round it in a sql step first.",
                ) from None
        yield pa.record_batch(columns, schema)


def text_columns(tables: Sequence[Rows]) -> frozenset[str]:
    """In lower case, the columns that only text can hold once these tables are stacked."""
    parts: dict[str, list[tuple[Rows, str]]] = {}
    for rows in tables:
        for name in rows.schema.names:
            parts.setdefault(name.lower(), []).append((rows, name))
    filled = {n: [c for c in columns if has_values(*c)] for n, columns in parts.items()}
    return frozenset(
        n for n, found in filled.items() if found and common_type(found) == pa.string()
    )


def stacked(tables: Sequence[Rows], warn: Callable[[str, str], None]) -> Batches:
    """One table after another, with columns matched by name and widened where they differ."""
    parts: dict[str, list[tuple[Rows, str]]] = {}
    spellings = []
    for rows in tables:
        spellings.append(match_names(rows.schema.names, list(parts)))
        for own, name in zip(rows.schema.names, spellings[-1], strict=True):
            parts.setdefault(name, []).append((rows, own))
    schema = pa.schema(
        with_native(pa.field(name, common_type(columns)), columns[0][0].schema.field(columns[0][1]))
        for name, columns in parts.items()
    )
    for field in schema:
        if len({rows.schema.field(own).type for rows, own in parts[field.name]}) > 1:
            warn(
                "type_widened",
                f"'{field.name}' differs in type, and became {type_name(field.type)}.",
            )
    for rows, names in zip(tables, spellings, strict=True):
        yield from reshaped(rows, names, schema)
