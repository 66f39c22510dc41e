"""Rows in COPY's binary form, which the server takes in at about half the cost of CSV.

The server cannot tell one type's bytes from another's, so this is used only when every column of
the table has exactly the type that the rows have.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as t

from lakewright.connectors.databases.postgres_values import TYPES
from lakewright.core.rows import Rows

_HEADER, _TRAILER, _NULL = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff" * 2, b"\xff" * 4
_DAYS_TO_2000 = 10_957  # where PostgreSQL's dates start
_SPELT = {  # as format_type() has them
    "boolean": "bool",
    "smallint": "int2",
    "integer": "int4",
    "bigint": "int8",
    "real": "float4",
    "double precision": "float8",
    "time without time zone": "time",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
}
_INT64_DIGITS = 18


def can_encode(schema: pa.Schema, declared: Mapping[str, str]) -> bool:
    def is_exactly(kind: pa.DataType, name: str) -> bool:
        if t.is_decimal(kind):
            is_short = 0 <= kind.scale <= kind.precision <= _INT64_DIGITS
            return is_short and name == f"numeric({kind.precision},{kind.scale})"
        return bool(TYPES.get(_SPELT.get(name, name)) == kind)

    return all(is_exactly(field.type, declared[field.name]) for field in schema)


def encoded(rows: Rows) -> Iterator[bytes | memoryview]:
    yield _HEADER
    count = struct.pack(">h", len(rows.schema))
    for batch in filter(len, rows.batches()):
        pieces = [piece for column in batch.columns for piece in _pieces(column)]
        lines = pc.binary_join_element_wise(count, *pieces, b"", null_handling="replace")
        yield memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()]
    yield _TRAILER


def _pieces(column: pa.Array) -> list[pa.Array]:
    """Each cell's length, which is -1 for NULL, and then its bytes."""
    if t.is_string(column.type) or t.is_binary(column.type):
        lengths = pc.binary_length(column).fill_null(-1).to_numpy()
        return [_as_binary([lengths]), column.cast(pa.binary())]
    parts = _numeric(column) if t.is_decimal(column.type) else [_numbers(column)]
    cells = _as_binary([np.full(len(column), sum(p.itemsize for p in parts), np.int32), *parts])
    return [pc.if_else(column.is_null(), _NULL, cells) if column.null_count else cells]


def _numbers(column: pa.Array) -> Any:
    kind = column.type
    if t.is_boolean(kind):
        column = column.cast(pa.int8())
    elif t.is_date(kind):
        column = pc.subtract_checked(column.view(pa.int32()), pa.scalar(_DAYS_TO_2000, pa.int32()))
    elif t.is_temporal(kind):
        start = _DAYS_TO_2000 * 86_400_000_000 * t.is_timestamp(kind)
        column = pc.subtract_checked(column.view(pa.int64()), start)
    return column.fill_null(0).to_numpy()


def _numeric(column: pa.Array) -> list[Any]:
    """Count, weight, sign and scale, then digits in base 10,000. The server trims their zeros."""
    kind, count = column.type, len(column)
    words = np.frombuffer(column.buffers()[1], np.int64, 2 * count, 16 * column.offset)
    whole, fraction = np.divmod(np.abs(words[::2]), 10**kind.scale)
    before, after = -(-(kind.precision - kind.scale) // 4), -(-kind.scale // 4)
    digits = [whole // 10 ** (4 * n) % 10_000 for n in reversed(range(before))]
    for places in range(kind.scale - 4, -4, -4):
        digits.append(
            fraction // 10**places % 10_000
            if places >= 0
            else fraction % 10 ** (4 + places) * 10**-places
        )
    head = [np.full(count, before + after), np.full(count, before - 1), (words[::2] < 0) * 0x4000]
    return [part.astype(np.int16) for part in (*head, np.full(count, kind.scale), *digits)]


def _as_binary(parts: list[Any]) -> pa.Array:
    """Arrays of numbers, side by side and big-endian."""
    packed = np.empty(
        len(parts[0]), [(str(n), p.dtype.newbyteorder(">")) for n, p in enumerate(parts)]
    )
    for name, part in zip(packed.dtype.names or (), parts, strict=True):
        packed[name] = part
    offsets = np.arange(len(packed) + 1, dtype=np.int32) * packed.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(packed.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(packed), buffers)
