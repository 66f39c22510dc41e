"""Delimited text. Separator, header and types are all worked out from the file."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv
from pydantic import Field

from lakewright.connectors.csv_text import csv_lines, from_text, text_cells
from lakewright.connectors.files.cell_table import CellOptions, CellTable
from lakewright.connectors.files.csv_cells import Cells
from lakewright.connectors.files.csv_layout import MAX_CELL_BYTES, find_layout
from lakewright.connectors.files.encoding import detect_encoding
from lakewright.connectors.files.table_file import TableFile
from lakewright.connectors.protocol import Existing, Warn
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location
from lakewright.core.rows import Batches, Rows, with_schema
from lakewright.core.types import family


class Options(CellOptions):
    separator: str | None = Field(None, min_length=1, max_length=1)
    encoding: str | None = None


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
        return self._with_room(Cells(path, name, encoding, layout))

    def _with_room(self, cells: Cells) -> Batches:
        try:
            yield from self._parse_any(cells)
        except LakewrightError as error:  # from the first pass, so before any rows were given
            if error.code != "over_limit":
                raise
            cells.block_bytes = MAX_CELL_BYTES
            yield from self._parse_any(cells)

    def _parse_any(self, cells: Cells) -> Batches:
        separator, skipped = cells.layout.separator, cells.skipped
        # Where commas mark decimals, semicolons part cells.
        table = CellTable(
            cells.name, cells.layout.header, cells.batches, skipped, point_is_usual=separator != ";"
        )
        for batch in table.typed(self.options, self.warn):
            self._plain = cells.encoding == "utf-8" and separator == self.separator
            self._plain &= not (skipped.title or skipped.notes or skipped.headers)
            yield batch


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
