"""Documents as a table: those of a JSON file, of an API, or of a MongoDB collection."""

from __future__ import annotations

import json
import marshal
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any, TypeVar

import pyarrow as pa

from lakewright.connectors.protocol import Warn
from lakewright.connectors.shapes import MAX_NESTING, Shape, build, by_field
from lakewright.core.errors import LakewrightError
from lakewright.tables.rows import Batches, nothing
from lakewright.tables.spool import Spool
from lakewright.tables.types import NATIVE
from lakewright.tables.values import as_text

Record = dict[str, Any]
Part = TypeVar("Part")
decode_json = json.JSONDecoder(parse_float=Decimal).decode
_USUAL_KEYS = ("data", "results", "items", "records", "value", "rows", "features")


def typed_batches(
    parts: Iterable[Part], decode: Callable[[Part], list[Record]], name: str, warn: Warn
) -> Batches:
    """Types come from every record, so the parts, which are text or bytes, wait on disk. Each is
    converted as it comes, and again only if a later one changed a type."""
    shape, spans = Shape(), []
    try:
        with tempfile.TemporaryFile() as raw, tempfile.TemporaryFile() as file:
            spool = Spool(file)
            for part in parts:
                if records := decode(part):
                    columns = by_field(records)
                    shape.observe_fields(columns)
                    spool.write(_batch(records, shape, columns))
                    spans.append((raw.tell(), raw.write(marshal.dumps(part))))  # type: ignore[arg-type]
            if not shape.fields:
                warn("empty_source", f"{name} holds no records.")
                yield from nothing()
                return
            for path in (p for key, field in shape.fields.items() for p in field.widened(key)):
                warn("type_widened", f"In {name}, '{path}' fits no one type, and was read as text.")
            final = _schema(shape)
            for batch, (start, size) in zip(spool.batches(), spans, strict=True):
                if not batch.schema.equals(final, check_metadata=True):
                    raw.seek(start)
                    batch = _batch(decode(marshal.loads(raw.read(size))), shape, {})
                yield batch.replace_schema_metadata()
    except RecursionError:
        message = f"{name} is nested more than {MAX_NESTING} levels deep. Flatten it first."
        raise LakewrightError("over_limit", message) from None
    except UnicodeEncodeError:
        message = f"{name} holds half of a \\u surrogate pair. Correct that text."
        raise LakewrightError("unreadable_file", message) from None


def _schema(shape: Shape) -> pa.Schema:
    mixed_ids = "_id" in shape.fields and "_id" in shape.fields["_id"].widened("_id")
    fields = [
        pa.field(
            key,
            field.type,
            metadata={NATIVE: f"mongodb:{json.dumps(field.native)}"} if field.native else None,
        )
        for key, field in shape.fields.items()
    ]
    return pa.schema(fields, {"_id": "mixed"} if mixed_ids else None)


def _batch(records: list[Record], shape: Shape, columns: dict[str, list[Any]]) -> pa.RecordBatch:
    schema, arrays = _schema(shape), []
    for key, kind in zip(schema.names, schema.types, strict=True):
        values = columns.get(key, [])
        if len(values) != len(records):
            values = [record.get(key) for record in records]
        arrays.append(
            build(list(map(key_text, values)) if schema.metadata and key == "_id" else values, kind)
        )
    return pa.record_batch(arrays, schema)


def key_text(value: Any) -> str | None:
    """An id of any type as text, with ``1`` and ``"1"`` still apart: the second keeps its quotes."""
    if isinstance(value, str) and re.match(r'[-\d"\[{]|(?:true|false|[0-9a-f]{24})$', value):
        return json.dumps(value, ensure_ascii=False)
    return None if value is None else as_text(value)


def flattened(record: Record, between: str) -> Record:
    """Objects inside objects become columns of their own. Lists stay lists."""
    flat: Record = {}
    for key, value in record.items():
        inner = flattened(value, between) if isinstance(value, dict) and value else None
        for name, item in (
            [(f"{key}{between}{k}", v) for k, v in inner.items()] if inner else [(key, value)]
        ):
            if name in flat:
                message = f"Flattening gives two columns named '{name}'. Set `flatten` to another separator."
                raise LakewrightError("bad_option", message)
            flat[name] = item
    return flat


def at_path(document: Any, path: str) -> Any:
    """The value at a dotted path. A key may hold dots of its own, as "@odata.nextLink" does."""
    if not path or not isinstance(document, dict):
        return None if path else document
    if path in document:
        return document[path]
    heads = (key for key in document if path.startswith(f"{key}."))
    return next((at_path(document[key], path[len(key) + 1 :]) for key in heads), None)


def are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def records_path(document: Any, name: str, prefer_usual: bool = False) -> str | None:
    """Where a document keeps its list of records; None if it is one record itself."""
    if not isinstance(document, dict):
        return ""
    lists = dict(_lists(document, ""))
    found = [path for path, value in lists.items() if value]
    found = [path for path in found if path in document] or found
    usual = [path for path in lists if path.rpartition(".")[2].lower() in _USUAL_KEYS]
    if len(usual) == 1 and (prefer_usual or not found):
        return usual[0]
    if len(found) > 1:
        message = (
            f"{name} has records under {' and '.join(found)}. Choose with the option `records`."
        )
        raise LakewrightError("ambiguous_records", message)
    return next(iter(found or (lists if prefer_usual and len(lists) == 1 else ())), None)


def _lists(document: Record, prefix: str) -> Iterator[tuple[str, list[Record]]]:
    for key, value in document.items():
        if are_records(value):
            yield prefix + key, value
        elif isinstance(value, dict) and prefix.count(".") < 2:
            yield from _lists(value, f"{prefix}{key}.")


def records_at(document: Any, path: str | None, name: str) -> list[Record]:
    records = [document] if path is None else at_path(document, path)
    if isinstance(records, dict):
        return [records]
    if not are_records(records):
        where = f" under '{path}'" if path else ""
        message = f"{name} holds no list of objects{where}. Point the option `records` at one."
        raise LakewrightError("unreadable_file", message)
    return list(records)
