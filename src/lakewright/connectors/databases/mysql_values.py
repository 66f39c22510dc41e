"""Values into and out of MySQL and MariaDB. They travel as the text that the server prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as t
from pymysql.constants import FIELD_TYPE, FLAG
from pymysql.converters import escape_string

from lakewright.connectors.csv_text import from_text
from lakewright.core.errors import LakewrightError
from lakewright.core.names import distinct, quote
from lakewright.tables.rows import BATCH_ROWS, Batches, Rows, with_schema
from lakewright.tables.totals import LARGEST_SUMMED, ROWS, Totals
from lakewright.tables.types import MAX_DIGITS, convert, family, type_name

Field = Any  # the driver's description of a column of a result
INSTANT = "UTC"  # the comment on a DATETIME that holds instants, since TIMESTAMP ends in 2038
_BINARY_CHARSET, _STATEMENT_CHARACTERS = 63, 1 << 20
_VECTOR = 242  # a type that the driver does not know
_TYPES = {
    _VECTOR: pa.list_(pa.float32()),
    FIELD_TYPE.TINY: pa.int16(),
    FIELD_TYPE.YEAR: pa.int16(),
    FIELD_TYPE.INT24: pa.int32(),
    FIELD_TYPE.FLOAT: pa.float32(),
    FIELD_TYPE.DOUBLE: pa.float64(),
    FIELD_TYPE.DATE: pa.date32(),
    FIELD_TYPE.TIME: pa.time64("us"),
    FIELD_TYPE.DATETIME: pa.timestamp("us"),
    FIELD_TYPE.TIMESTAMP: pa.timestamp("us", "UTC"),
    FIELD_TYPE.JSON: pa.string(),
    FIELD_TYPE.NULL: pa.string(),
}
_INTEGERS = {  # signed, unsigned
    FIELD_TYPE.SHORT: (pa.int16(), pa.int32()),
    FIELD_TYPE.LONG: (pa.int32(), pa.int64()),
    FIELD_TYPE.LONGLONG: (pa.int64(), pa.uint64()),
}
_DECLARED = {
    pa.bool_(): "boolean",
    pa.int16(): "smallint",
    pa.int32(): "int",
    pa.int64(): "bigint",
    pa.uint64(): "bigint unsigned",
    pa.float64(): "double",
    pa.binary(): "longblob",
    pa.date32(): "date",
    pa.time64("us"): "time(6)",
    pa.timestamp("us"): "datetime(6)",
    pa.timestamp("us", "UTC"): f"datetime(6) comment '{INSTANT}'",
}
_EPOCH_MICROSECONDS = "sum(timestampdiff(microsecond, '1970-01-01', {}))"
_TOTALS = {
    "number": "sum({})",
    "boolean": "sum({})",
    "text": "sum(length(convert({} using utf8mb4)))",
    "bytes": "sum(length({}))",
    "date": "sum(datediff({}, '1970-01-01'))",
    "timestamp": _EPOCH_MICROSECONDS,
    "instant": _EPOCH_MICROSECONDS,
}


def declared_type(kind: pa.DataType, collation: str) -> str:
    if t.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    return _DECLARED.get(kind) or f"longtext character set utf8mb4 collate {collation}"


def fields_of(cursor: Any) -> list[Field]:
    return list(cursor._result.fields)  # `description` leaves out the sign and the character set


def type_of(field: Field) -> pa.DataType:
    is_unsigned = bool(field.flags & FLAG.UNSIGNED)
    if field.type_code in _INTEGERS:
        return _INTEGERS[field.type_code][is_unsigned]
    if is_decimal(field):
        digits = field.length - (field.scale > 0) - (not is_unsigned)
        return (
            pa.decimal128(digits, field.scale)
            if field.scale <= digits <= MAX_DIGITS
            else pa.string()
        )
    return _TYPES.get(
        field.type_code, pa.binary() if field.charsetnr == _BINARY_CHARSET else pa.string()
    )


def is_decimal(field: Field) -> bool:
    return field.type_code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL)


def result_schema(cursor: Any) -> pa.Schema:
    fields = fields_of(cursor)
    # A sum or a product is declared far wider than its values are.
    types = [
        pa.decimal128(MAX_DIGITS, f.scale)
        if is_decimal(f) and t.is_string(type_of(f))
        else type_of(f)
        for f in fields
    ]
    return pa.schema(zip(distinct([field.name for field in fields]), types, strict=True))


def is_vector(field: Field) -> bool:
    return bool(field.type_code == _VECTOR)


def listed(schema: pa.Schema, fields: Sequence[Field]) -> str:
    """The columns to select, as the server must print them. Of a FLOAT it would give six digits."""
    cells = []
    for column, field in zip(schema, fields, strict=True):
        cell = quote(column.name)
        if is_vector(field):
            cell = f"hex({cell})"
        elif t.is_float32(column.type):
            cell += " + 0e0"
        elif t.is_boolean(column.type):  # which may be a BIT(1)
            cell += " + 0"
        cells.append(cell)
    return ", ".join(cells)


def fetched(cursor: Any, schema: pa.Schema) -> Batches:
    def batches() -> Iterator[pa.RecordBatch]:
        while rows := cursor.fetchmany(BATCH_ROWS // 4):
            yield pa.record_batch(list(map(_typed, zip(*rows, strict=True), schema)), schema)

    return with_schema(batches(), schema)


def _typed(cells: Sequence[Any], field: pa.Field) -> pa.Array:
    kind = field.type
    if t.is_binary(kind):
        return pa.array(cells, kind)
    if t.is_list(kind):
        return pa.array(
            [cell and np.frombuffer(bytes.fromhex(cell), "<f4") for cell in cells], kind
        )
    try:
        text = pa.array(cells, pa.string())
        if family(kind) == "instant":
            return text.cast(pa.timestamp("us")).cast(kind)
        return text.cast(pa.float64()).cast(kind) if t.is_floating(kind) else from_text(text, kind)
    except pa.ArrowInvalid as error:
        raise LakewrightError(
            "unsupported_value",
            f"Column '{field.name}' holds a value that a {type_name(kind)} cannot ({error}). Read it "
            "with a sql step on the source that casts the column to char.",
        ) from None


def inserts(name: str, rows: Rows) -> Iterator[str]:
    head = f"insert into {name} ({', '.join(map(quote, rows.schema.names))}) values "
    for batch in rows.batches():
        lines, size = [], 0
        for cells in zip(*map(_literals, batch.columns), strict=True):
            lines.append(f"({','.join(cells)})")
            if (size := size + len(lines[-1])) > _STATEMENT_CHARACTERS:
                yield head + ",".join(lines)
                lines, size = [], 0
        if lines:
            yield head + ",".join(lines)


def _literals(column: pa.Array) -> list[str]:
    kind = family(column.type)
    if t.is_list(column.type):  # for a VECTOR
        vectors = column.to_pylist()
        return [
            "null" if v is None else f"x'{np.array(v, '<f4').tobytes().hex()}'" for v in vectors
        ]
    if kind == "bytes":
        return ["null" if value is None else f"x'{value.hex()}'" for value in column.to_pylist()]
    if t.is_floating(column.type):
        column = column.cast(pa.float64())
    if kind == "instant":
        column = column.cast(pa.timestamp("us"))
    texts = convert(column, pa.string()).to_pylist()
    if kind == "boolean" or (kind == "number" and not t.is_floating(column.type)):
        return [text or "null" for text in texts]
    return ["null" if text is None else f"'{escape_string(text)}'" for text in texts]


def measuring(schema: pa.Schema, fields: Sequence[Field]) -> dict[tuple[str, str], str]:
    """The measures of ``tables.totals``, as SQL."""
    measures = {ROWS: "count(*)"}
    for column, field in zip(schema, fields, strict=True):
        cell, kind = quote(column.name), family(column.type)
        measures[column.name, "nulls"] = f"count(*) - count({cell})"
        if t.is_floating(column.type):
            ordinary = f"abs({cell}) < {LARGEST_SUMMED}"
            measures[column.name, "total"] = f"sum(if({ordinary}, {cell} + 0e0, 0))"
            measures[column.name, "magnitude"] = f"sum(if({ordinary}, abs({cell} + 0e0), 0))"
            measures[column.name, "extremes"] = f"sum(not ({ordinary}))"
        elif kind in _TOTALS and not (
            kind == "text" and (is_decimal(field) or field.type_code == FIELD_TYPE.JSON)
        ):
            measures[column.name, "total"] = _TOTALS[kind].format(cell)
    return measures


def as_totals(keys: Sequence[tuple[str, str]], row: Sequence[str | None]) -> Totals:
    return {key: Fraction(value or 0) for key, value in zip(keys, row, strict=True)}
