"""BSON values as plain ones, and back."""

from __future__ import annotations

import datetime as dt
import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import bson
import pyarrow as pa
import pyarrow.compute as pc
from bson import json_util
from bson.codec_options import CodecOptions, DatetimeConversion, TypeDecoder, TypeRegistry
from pyarrow import types as t

from lakewright.connectors.documents import Record, key_text
from lakewright.connectors.shapes import ObjectIdText, UuidText
from lakewright.tables.rows import Batches, Rows
from lakewright.tables.types import Inexact, convert, family, native_type, with_native

_SIMPLE = ("boolean", "text", "bytes")


def _decoder(kind: type, plain: Callable[[Any], Any]) -> TypeDecoder:
    class Decoder(TypeDecoder):
        bson_type = kind

        def transform_bson(self, value: Any) -> Any:
            return plain(value)

    return Decoder()


_ODD = (
    bson.Timestamp,
    bson.Regex,
    bson.Code,
    bson.MinKey,
    bson.MaxKey,
    bson.DBRef,
    bson.DatetimeMS,
)
RAW: CodecOptions[Any] = CodecOptions(
    tz_aware=True,
    tzinfo=dt.UTC,
    uuid_representation=4,
    datetime_conversion=DatetimeConversion.DATETIME_AUTO,
)
_PLAIN = RAW.with_options(
    tz_aware=False,  # they are all in UTC, and naive ones convert faster
    tzinfo=None,
    type_registry=TypeRegistry(
        [
            _decoder(bson.ObjectId, ObjectIdText),
            _decoder(bson.Int64, int),
            _decoder(bson.Decimal128, bson.Decimal128.to_decimal),
            _decoder(bson.Binary, bytes),
            _decoder(uuid.UUID, UuidText),
            *(_decoder(kind, json_util.dumps) for kind in _ODD),
        ]
    ),
)


def plain_documents(data: bytes, mixed_ids: bool = False) -> list[Record]:
    documents: list[Record] = bson.decode_all(data, _PLAIN)
    for document, raw in (
        zip(documents, bson.decode_all(data, RAW), strict=True) if mixed_ids else ()
    ):
        is_code = isinstance(document["_id"], str) and not isinstance(raw["_id"], str)
        document["_id"] = document["_id"] if is_code else key_text(document["_id"])
    return documents


def held_type(kind: pa.DataType, is_inside: bool = False) -> pa.DataType | None:
    """The type in which BSON holds a column, or None if only text would."""
    if t.is_list(kind):
        item = held_type(kind.value_type, True)
        return None if item is None else pa.list_(item)
    if t.is_struct(kind):
        fields = [(field.name, held_type(field.type, True)) for field in kind]
        return None if any(held is None for _, held in fields) else pa.struct(fields)
    if t.is_integer(kind):
        return pa.decimal128(20, 0) if t.is_uint64(kind) else pa.int64()
    if t.is_floating(kind):
        return pa.float64()
    if t.is_timestamp(kind) and (kind.tz or not is_inside):
        return pa.timestamp("us", kind.tz)
    return (
        kind
        if t.is_decimal128(kind) or family(kind) in _SIMPLE or (t.is_date(kind) and not is_inside)
        else None
    )


def unfit(column: pa.Array) -> str | None:
    kind = column.type
    if t.is_list(kind) or t.is_struct(kind):
        return next(
            filter(None, map(unfit, [column.flatten()] if t.is_list(kind) else column.flatten())),
            None,
        )
    if (
        t.is_timestamp(kind)
        and pc.not_equal(column, pc.floor_temporal(column, unit="millisecond")).true_count
    ):
        return "times finer than a millisecond"
    if t.is_decimal(kind) and kind.precision > 34:
        digits = (
            re.sub(r"\D", "", text).strip("0")
            for text in convert(column, pa.string()).drop_null().to_pylist()
        )
        return "numbers of more than 34 digits" if max(map(len, digits), default=0) > 34 else None
    return None


def to_documents(rows: Rows) -> Iterator[list[Record]]:
    natives = [json.loads(native_type(field, "mongodb") or "null") for field in rows.schema]
    for batch in rows.batches():
        for start in range(0, batch.num_rows, 4096):
            columns = [stored(column) for column in batch.slice(start, 4096).columns]
            for position, native in enumerate(natives):
                if native:
                    columns[position] = [_as_native(value, native) for value in columns[position]]
            yield [
                dict(zip(rows.schema.names, cells, strict=True))
                for cells in zip(*columns, strict=True)
            ]


def _as_native(value: Any, native: Any) -> Any:
    """Text as the ObjectId or UUID that it spells exactly. Other text stays text."""
    if isinstance(value, list):
        return [_as_native(item, native) for item in value]
    if isinstance(value, dict) and isinstance(native, dict):
        return {key: _as_native(item, native.get(key)) for key, item in value.items()}
    if isinstance(value, str) and native in ("objectId", "uuid"):
        with suppress(ValueError, bson.errors.InvalidId):
            made = bson.ObjectId(value) if native == "objectId" else uuid.UUID(value)
            return made if str(made) == value else value
    return value


def stored(column: pa.Array) -> list[Any]:
    if t.is_date(column.type):
        column = column.cast(pa.timestamp("us"))
    values: list[Any] = column.to_pylist()
    return list(map(_with_decimals, values)) if "decimal" in str(column.type) else values


def _with_decimals(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_decimals(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_decimals, value))
    return bson.Decimal128(value) if isinstance(value, Decimal) else value


def as_written(rows: Rows, written: pa.Schema) -> Batches:
    """Give columns the types that they were loaded with, where their values still bear those out.
    BSON has one type for dates, naive times and instants, and none for a column of NULLs."""

    def restored(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        if field.name not in batch.schema.names:
            return pa.nulls(batch.num_rows, field.type)
        column = batch[field.name]
        if family(column.type) == "instant" and family(field.type) in ("date", "timestamp"):
            column = column.cast(pa.timestamp("us"))
        if (
            family(column.type) != family(field.type)
            and not t.is_date(field.type)
            and column.null_count < len(column)
        ):
            raise Inexact("another program has written other values")
        return convert(column, field.type)

    fields = {}
    for field in written:
        try:
            for batch in rows.batches():
                restored(batch, field)
            fields[field.name] = field
        except Inexact:
            continue
    names = list(
        dict.fromkeys(
            [
                *(["_id"] * ("_id" in rows.schema.names and "_id" not in written.names)),
                *written.names,
                *rows.schema.names,
            ]
        )
    )
    for batch in rows.batches():
        columns = [restored(batch, fields[n]) if n in fields else batch[n] for n in names]
        found = (batch.schema.field(n) if n in batch.schema.names else fields[n] for n in names)
        plain = (pa.field(name, column.type) for name, column in zip(names, columns, strict=True))
        yield pa.record_batch(columns, pa.schema(map(with_native, plain, found)))
