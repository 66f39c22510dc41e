"""JSON Lines, and JSON documents that hold a list of records."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import Field

from lakewright.connectors.documents import (
    Record,
    decode_json,
    flattened,
    records_at,
    records_path,
    typed_batches,
)
from lakewright.connectors.files.encoding import as_utf8
from lakewright.connectors.files.table_file import TableFile
from lakewright.connectors.protocol import Warn
from lakewright.connectors.shapes import build
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location
from lakewright.core.settings import Strict
from lakewright.tables.rows import Batches, Rows, with_schema
from lakewright.tables.types import family
from lakewright.tables.values import json_text, to_python

_PART_CHARACTERS = 4 << 20
_PART_RECORDS = 16_384
Parts = tuple[Iterator[Any], Callable[[Any], list[Record]]]  # and how to decode one


class Options(Strict):
    encoding: str | None = None
    records: str | None = None  # the key, or dotted path, under which a document holds them
    flatten: str | None = Field(None, min_length=1)  # what joins the names of nested fields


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
        name, between = str(self.location), self.options.flatten
        if schema is not None and not between:
            parts, decode = self.parts(path, "")
            yield from with_schema((_as(decode(part), schema) for part in parts), schema)
            return
        with as_utf8(path, name, self.options.encoding) as text:
            self.is_plain = text.saved_in == "utf-8" and not (between or self.options.records)
            parts, decode = self.parts(text.path, self.options.records)

            def records(part: Any) -> list[Record]:
                return [flattened(r, between) for r in decode(part)] if between else decode(part)

            yield from typed_batches(parts, records, name, self.warn)

    def parts(self, path: Path, records: str | None) -> Parts:
        def numbered() -> Iterator[tuple[int, list[str]]]:
            with path.open(encoding="utf-8") as file:
                first = 1
                while lines := file.readlines(_PART_CHARACTERS):
                    yield first, lines
                    first += len(lines)

        return numbered(), lambda part: list(self._objects(*part))

    def _objects(self, first: int, lines: list[str]) -> Iterator[Record]:
        for number, line in enumerate(lines, first):
            if not (line := line.strip("\ufeff\x1a \t\r\n")):
                continue
            try:
                record = decode_json(line)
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


class Json(JsonLines):
    """One document, which is held in memory while it is read."""

    def write(self, path: Path, rows: Rows) -> None:
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.write("[")
            for position, line in enumerate(json_objects(rows)):
                file.write(f"{',' if position else ''}\n{line}")
            file.write("\n]\n")

    def parts(self, path: Path, records: str | None) -> Parts:
        try:
            document = decode_json(path.read_text(encoding="utf-8").strip("\ufeff\x1a"))
        except RecursionError:
            raise self.fault("is nested too deeply to read. Flatten it first") from None
        except ValueError as error:
            if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
                self.is_plain = False
                return super().parts(path, records)
            raise self.fault(f"is not valid JSON: {error}. Correct it") from None
        if records is None and (records := records_path(document, str(self.location))):
            self.warn("rows_skipped", f"Only '{records}' in {self.location} was read.")
        self.is_plain &= isinstance(document, list)
        found = records_at(document, records, str(self.location))
        starts = range(0, len(found), _PART_RECORDS)
        return iter(starts), lambda start: found[start : start + _PART_RECORDS]


def _as(records: list[Record], schema: pa.Schema) -> pa.RecordBatch:
    named = zip(schema.names, schema.types, strict=True)
    return pa.record_batch([build([r.get(n) for r in records], kind) for n, kind in named], schema)


def json_objects(rows: Rows) -> Iterator[str]:
    keys = [json_text(name) + ": " for name in rows.schema.names]
    for batch in rows.batches():
        cells = [
            [key + json_text(value) for value in to_python(column)]
            for key, column in zip(keys, batch.columns, strict=True)
        ]
        yield from ("{" + ", ".join(row) + "}" for row in zip(*cells, strict=True))


def _has_json_form(kind: pa.DataType) -> bool:
    if pa.types.is_list(kind):
        return _has_json_form(kind.value_type)
    if pa.types.is_struct(kind):
        return all(_has_json_form(field.type) for field in kind)
    return family(kind) not in ("nested", "bytes", "other")
