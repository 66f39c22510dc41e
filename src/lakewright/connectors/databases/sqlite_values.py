"""Values into and out of SQLite, where a declared type counts only if every value bears it out."""

from __future__ import annotations

import marshal
import math
import re
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types as t

from lakewright.connectors.protocol import Warn
from lakewright.connectors.shapes import Shape, build
from lakewright.core import names
from lakewright.tables.rows import BATCH_ROWS, Batches, Rows, with_schema
from lakewright.tables.types import MAX_DIGITS, convert

_READ_AS = {  # the first pattern found in the declared type
    r"^BOOL": pa.bool_(),
    r"TIMESTAMPTZ|WITH TIME ZONE": pa.timestamp("us", "UTC"),
    r"TIMESTAMP|DATETIME": pa.timestamp("us"),
    r"^DATE$": pa.date32(),
    r"^TIME$": pa.time64("us"),
    r"INT": pa.int64(),
    r"REAL|FLOA|DOUB": pa.float64(),
    r"BLOB": pa.binary(),
}


def fits_real(rows: Rows, column: str) -> bool:
    if rows.schema.field(column).type.precision <= 15:
        return True
    values = (value for batch in rows.batches() for value in batch[column].drop_null().to_pylist())
    return all(Decimal(repr(_as_number(value))) == value for value in values)


def _as_number(value: Decimal) -> int | float:
    return int(value) if value == int(value) and abs(value) < 2**63 else float(value)


def stored_values(column: pa.Array, as_text: bool) -> list[Any]:
    if t.is_decimal(column.type) and not as_text:
        return [None if value is None else _as_number(value) for value in column.to_pylist()]
    if t.is_decimal(column.type) or t.is_temporal(column.type):
        column = convert(column, pa.string())
    values: list[Any] = column.to_pylist()
    if t.is_floating(column.type):  # SQLite would turn NaN into NULL
        return ["NaN" if value is not None and math.isnan(value) else value for value in values]
    return values


def checked_array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """The values as ``kind``. Raises unless each of them is one."""
    kinds = set(map(type, values)) - {type(None)}
    if t.is_boolean(kind):
        return convert(checked_array(values, pa.int64()), kind)
    if t.is_integer(kind):
        fits = kinds <= {int}
    elif t.is_floating(kind):
        fits = kinds <= {float} or all(v in (None, "NaN") or float(v) == v for v in values)
    elif t.is_decimal(kind):
        fits = bytes not in kinds
    else:
        fits = t.is_string(kind) or kinds <= {bytes if t.is_binary(kind) else str}
    if not fits:
        raise ValueError(f"not all {kind}")
    return build(values, kind)


def _hinted_type(declared: str) -> pa.DataType | None:
    if sized := re.search(r"(?:DECIMAL|NUMERIC) ?\( ?(\d+) ?, ?(\d+) ?\)", declared):
        fits = 0 < int(sized[1]) <= MAX_DIGITS
        return pa.decimal128(int(sized[1]), int(sized[2])) if fits else None
    return next((kind for word, kind in _READ_AS.items() if re.search(word, declared)), None)


def column_batches(cursor: sqlite3.Cursor) -> Iterator[list[tuple[Any, ...]]]:
    while rows := cursor.fetchmany(BATCH_ROWS):
        yield list(zip(*rows, strict=True))


def typed_batches(cursor: sqlite3.Cursor, declared: Mapping[str, str], warn: Warn) -> Batches:
    """A result as Arrow. It waits on disk until the last row has had its say on the types."""
    columns = names.distinct([entry[0] for entry in cursor.description])
    hints = [_hinted_type(declared.get(column, "")) for column in columns]
    shapes = [Shape() for _ in columns]
    with tempfile.TemporaryFile() as spool:
        sizes = []
        for part in column_batches(cursor):
            sizes.append(spool.write(marshal.dumps(part)))
            for position, values in enumerate(part):
                shapes[position].observe(values)
                if (hint := hints[position]) is not None:
                    try:
                        checked_array(values, hint)
                    except (ValueError, TypeError):
                        hints[position] = None
        for column, hint, shape in zip(columns, hints, shapes, strict=True):
            if hint is None and any(shape.widened(column)):
                warn("type_widened", f"Column '{column}' mixes types, and was read as text.")
        types = [s.type if hint is None else hint for hint, s in zip(hints, shapes, strict=True)]
        schema = pa.schema(zip(columns, types, strict=True))
        spool.seek(0)
        parts = (marshal.loads(spool.read(size)) for size in sizes)
        batches = (pa.record_batch(list(map(checked_array, part, types)), schema) for part in parts)
        yield from with_schema(batches, schema)
