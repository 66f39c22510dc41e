"""Delimited text. A file is read twice: once to learn each column's type, once to convert."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.csv as arrow_csv
from pydantic import Field, NonNegativeInt

from lakewright.connectors.csv_text import csv_lines, from_text, text_cells
from lakewright.connectors.files.csv_cells import Cells
from lakewright.connectors.files.csv_layout import MAX_CELL_BYTES, find_layout
from lakewright.connectors.files.encoding import detect_encoding
from lakewright.connectors.files.table_file import TableFile
from lakewright.connectors.files.text_types import DateOrder, TextColumn
from lakewright.connectors.protocol import Existing, Warn
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.locations import Location
from lakewright.core.rows import Batches, Rows, with_schema
from lakewright.core.settings import Strict
from lakewright.core.types import family


class Options(Strict):
    separator: str | None = Field(None, min_length=1, max_length=1)
    encoding: str | None = None
    skip: NonNegativeInt | None = None  # lines above the header
    header: bool = True
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    text: list[str] = []  # columns to keep exactly as written


class Csv(TableFile):
    def __init__(self, location: Location, warn: Warn) -> None:
        super().__init__(location, warn)
        self.options = location.parse_options(Options)
        self.separator = self.options.separator or ("\t" if location.kind == "tsv" else ",")
        self._plain = True  # whether writing the file again would keep its form

    def column_type(self, kind: pa.DataType) -> pa.DataType:
        return pa.string() if family(kind) in ("nested", "bytes", "other") else kind

    def write(self, path: Path, rows: Rows) -> None:
        with path.open("wb") as file:
            header = io.StringIO()
            csv.writer(header, delimiter=self.separator).writerow(rows.schema.names)
            file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            for batch in rows.batches():
                file.write(csv_lines(batch, self.separator))

    def inspect(self, table: str) -> Existing | None:
        existing = super().inspect(table)
        if not self._plain:
            raise LakewrightError(
                "unusual_destination",
                f"Adding to {self.location} would rewrite it without its own separator, encoding "
                "or notes. Copy it to a new file and add to that.",
            )
        return existing

    def parse(self, path: Path, schema: pa.Schema | None) -> Batches:
        if schema is not None:
            return _parse_own(path, schema)
        name, options = str(self.location), self.options
        encoding = detect_encoding(path, name, options.encoding, self.warn)
        separator = options.separator or ("\t" if self.location.kind == "tsv" else None)
        layout = find_layout(path, name, encoding, separator, options.skip, options.header)
        return self._parse_any(Cells(path, name, encoding, layout))

    def _parse_any(self, cells: Cells) -> Batches:
        layout, options = cells.layout, self.options
        for wanted in options.text:
            if wanted not in cells.names:
                hint = suggest(wanted, cells.names, "columns")
                raise LakewrightError(
                    "bad_option", f"{cells.name} has no column '{wanted}'. {hint}"
                )
        columns = [TextColumn(n, options.decimal, options.date_order) for n in cells.names]
        for column in columns:
            if column.name in options.text:
                column.readings = []
        for batch in cells.batches():
            for column, values in zip(columns, batch.columns, strict=True):
                column.observe(values)

        preferred = {option for column in columns if (option := column.settled_option())}
        if layout.separator != ";" and 'decimal: ","' not in preferred:
            preferred.add('decimal: "."')  # where commas mark decimals, semicolons part cells
        kept = []
        for position, column in enumerate(columns):
            column.settle(preferred, cells.name)
            unused = not (column.filled or column.markers or layout.header[position])
            if not (unused and options.header and column.readings):
                kept.append(position)
            if column.markers and not column.is_text:
                self.warn(
                    "missing_markers",
                    f"In {cells.name}, {column.markers} cells of '{column.name}' such as NA or "
                    "NULL were read as NULL. List the column under `text` to keep them.",
                )
        self._report(cells, len(columns) - len(kept))
        for batch in cells.batches():
            arrays = [columns[i].convert(batch.column(i)) for i in kept]
            yield pa.record_batch(arrays, [cells.names[i] for i in kept])

    def _report(self, cells: Cells, unnamed: int) -> None:
        title, notes = cells.layout.title, cells.notes
        skipped = [
            title and f"{len(title)} lines above the header ('{title[0][:60]}')",
            notes and f"{len(notes)} lines below the table ('{notes[0][:60]}')",
            cells.blank and f"{cells.blank} blank rows",
            unnamed and f"{unnamed} columns with no name and no values",
        ]
        if any(skipped):
            listed = ", ".join(str(part) for part in skipped if part)
            self.warn("rows_skipped", f"Skipped in {cells.name}: {listed}.")
        self._plain = cells.encoding == "utf-8" and cells.layout.separator == self.separator
        self._plain &= not (title or notes)


def _parse_own(path: Path, schema: pa.Schema) -> Batches:
    """Read back what ``write`` wrote, where a blank line is a row holding one NULL."""
    with path.open(encoding="utf-8", newline="") as file:
        start = file.read(1 << 20)
    first = re.match(r'"(?:[^"]|"")*"', start)
    separator = start[first.end() if first else len(schema.names[0])] if len(schema) > 1 else ","
    reader = arrow_csv.open_csv(
        path,
        arrow_csv.ReadOptions(block_size=MAX_CELL_BYTES),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
        ),
        text_cells(schema.names),
    )
    with reader:
        for batch in with_schema(reader, reader.schema):
            yield pa.record_batch(list(map(from_text, batch.columns, schema.types)), schema=schema)
