"""JSON Lines, and JSON documents that hold a list of records."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakewright.connectors.files.encoding import detect_encoding
from lakewright.connectors.files.table_file import TableFile
from lakewright.connectors.protocol import Warn
from lakewright.connectors.shapes import Shape, build
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location
from lakewright.core.rows import Batches, Rows, with_schema
from lakewright.core.settings import Strict
from lakewright.core.types import family
from lakewright.core.values import json_text, to_python

Record = dict[str, Any]
_RECORDS_PER_BATCH = 16_384
_decode = json.JSONDecoder(parse_float=Decimal).decode


class Options(Strict):
    encoding: str | None = None
    records: str | None = None  # the key, or dotted path, under which a document holds them


class JsonLines(TableFile):
    def __init__(self, location: Location, warn: Warn) -> None:
        super().__init__(location, warn)
        self.options = location.parse_options(Options)

    def column_type(self, kind: pa.DataType) -> pa.DataType:
        return kind if _has_json_form(kind) else pa.string()

    def write(self, path: Path, rows: Rows) -> None:
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{line}\n" for line in json_objects(rows))

    def parse(self, path: Path, schema: pa.Schema | None) -> Batches:
        encoding = "utf-8"
        try:
            if schema is None:
                encoding = detect_encoding(
                    path, str(self.location), self.options.encoding, self.warn
                )
                schema = self._infer(self.records(path, encoding))
            batches = (
                pa.record_batch(
                    [build([r.get(f.name) for r in part], f.type) for f in schema], schema
                )
                for part in _parts(self.records(path, encoding))
            )
            yield from with_schema(batches, schema)
        except RecursionError:
            raise self.fault("is nested too deeply to read. Flatten it first") from None
        except UnicodeEncodeError:
            raise self.fault("holds half of a \\u surrogate pair. Correct that text") from None

    def records(self, path: Path, encoding: str) -> Iterator[Record]:
        with path.open(encoding=encoding) as file:
            for number, line in enumerate(file, 1):
                if not (line := line.strip("\ufeff\x1a \t\r\n")):
                    continue
                try:
                    record = _decode(line)
                except ValueError as error:
                    raise self.fault(
                        f"is not valid JSON on line {number} ({getattr(error, 'msg', error)}). Correct"
                        " it, or set the option `format: json` if the file is one document"
                    ) from None
                if not isinstance(record, dict):
                    raise self.fault(f"has no object on line {number}. Put one object on each line")
                yield record

    def fault(self, what: str) -> LakewrightError:
        return LakewrightError("unreadable_file", f"{self.location} {what}.")

    def _infer(self, records: Iterable[Record]) -> pa.Schema:
        shape = Shape()
        for part in _parts(records):
            shape.observe_fields(part)
        if not shape.fields:
            message = f"{self.location} holds no records, so it has no columns. Check the export."
            raise LakewrightError("empty_file", message)
        for name, field in shape.fields.items():
            for path in field.widened(name):
                message = f"In {self.location}, '{path}' fits no one type, and was read as text."
                self.warn("type_widened", message)
        return pa.schema([(name, field.type) for name, field in shape.fields.items()])


class Json(JsonLines):
    """One document, which is held in memory while it is read."""

    def write(self, path: Path, rows: Rows) -> None:
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.write("[")
            for position, line in enumerate(json_objects(rows)):
                file.write(f"{',' if position else ''}\n{line}")
            file.write("\n]\n")

    def records(self, path: Path, encoding: str) -> Iterator[Record]:
        try:
            document = _decode(path.read_text(encoding=encoding).strip("\ufeff\x1a"))
        except json.JSONDecodeError as error:
            if error.msg == "Extra data":
                return super().records(path, encoding)
            raise self.fault(f"is not valid JSON: {error}. Correct it") from None
        if self.options.records and isinstance(document, dict):
            for key in self.options.records.split("."):
                document = document.get(key) if isinstance(document, dict) else None
        elif isinstance(document, dict):
            lists = [key for key, value in document.items() if value and _are_records(value)]
            if len(lists) > 1:
                raise self.fault(f"has records under {lists}. Choose with the option `records`")
            if lists:
                self.warn("rows_skipped", f"Only '{lists[0]}' in {self.location} was read.")
            document = document[lists[0]] if lists else [document]
        if not _are_records(document):
            raise self.fault("holds no list of objects there. Point the option `records` at one")
        records: list[Record] = document
        return iter(records)


def json_objects(rows: Rows) -> Iterator[str]:
    keys = [json_text(name) + ": " for name in rows.schema.names]
    for batch in rows.batches():
        cells = [
            [key + json_text(value) for value in to_python(column)]
            for key, column in zip(keys, batch.columns, strict=True)
        ]
        yield from ("{" + ", ".join(row) + "}" for row in zip(*cells, strict=True))


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _parts(records: Iterable[Record]) -> Iterator[list[Record]]:
    remaining = iter(records)
    while part := list(islice(remaining, _RECORDS_PER_BATCH)):
        yield part


def _has_json_form(kind: pa.DataType) -> bool:
    if pa.types.is_list(kind):
        return _has_json_form(kind.value_type)
    if pa.types.is_struct(kind):
        return all(_has_json_form(field.type) for field in kind)
    return family(kind) not in ("nested", "bytes", "other")
