"""Workbooks. Each sheet is a table; .xlsx files can also be written."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from openpyxl.utils import range_boundaries
from pydantic import Field

from lakewright.connectors import choose
from lakewright.connectors.conflicts import still_to_publish
from lakewright.connectors.csv_text import from_text
from lakewright.connectors.files.cell_table import CellOptions
from lakewright.connectors.files.grid import read_grid
from lakewright.connectors.files.manifest import Entry, Sidecar, edited
from lakewright.connectors.files.source_file import file_fingerprint
from lakewright.connectors.files.table_file import LOSSES
from lakewright.connectors.protocol import Change, Existing, Keys, Since, Warn
from lakewright.connectors.state import TableState, pack_schema, unpack_schema
from lakewright.connectors.workbooks.cells import read_sheet, readable, sheet_names
from lakewright.connectors.workbooks.package import has_formulas, sheet_digests, write_workbook
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location
from lakewright.tables.digests import measures
from lakewright.tables.rows import Batches, Rows
from lakewright.tables.totals import verify
from lakewright.tables.types import convert, family

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 1_048_575, 16_384, 32_767
_UNFIT = {  # the families in which each can occur, and how it looks as text
    "NaN or infinity": (["float"], r"nan|inf"),
    "numbers of more than 15 digits": (["number"], r"[1-9](?:\.?\d){14,}\.?[1-9]|^-?\d{16}"),
    "times finer than a millisecond": (["time", "timestamp"], r"\.\d{4}"),
    "dates before 1904": (["date", "timestamp"], r"^(?:0\d{3}|1[0-8]\d\d|190[0-3])-"),
}


class Options(CellOptions):
    sheet: str | None = None
    range: str | None = Field(None, pattern=r"^[A-Za-z]{1,3}\d*:[A-Za-z]{1,3}\d*$")  # as A5:F15
    unsaved_as_null: bool = False  # for formulas that have no saved result


class Workbook:
    holds_tables = True

    def __init__(self, location: Location, warn: Warn) -> None:
        self.location, self.path, self.warn = location, location.path, warn
        self.options = location.parse_options(Options)

    def tables(self) -> list[str]:
        sheets = sheet_names(self.path, self.location)
        return [choose(sheets, self.location, self.options.sheet)] if self.options.sheet else sheets

    def read(self, table: str, since: Since | None = None) -> Batches:
        grid = read_sheet(self.path, table, self.location)
        options = self.options
        if options.range:
            left, top, right, bottom = range_boundaries(options.range)
            grid = [row[(left or 1) - 1 : right] for row in grid[(top or 1) - 1 : bottom]]
            options = options.model_copy(update={"skip": options.skip or 0})
        return read_grid(grid, self._label(table), options, self.location.expected(), self.warn)

    def keys(self, table: str) -> Keys:
        return Keys()

    def fingerprint(self, table: str) -> str:
        return file_fingerprint(self.path)

    def _label(self, sheet: str) -> str:
        return f"sheet '{sheet}' of {self.location}"


class Xlsx(Workbook):
    in_place = False
    promise = "The workbook is replaced in one rename; its other sheets are not touched."

    def __init__(self, location: Location, warn: Warn) -> None:
        super().__init__(location, warn)
        self._beside = Sidecar(location)

    def read(self, table: str, since: Since | None = None) -> Batches:
        table = self._spelling(table)
        if (entry := self._entry(table)) and not self.options.model_fields_set - {
            "sheet",
            "unsaved_as_null",
        }:
            return self._read_own(self.path, table, unpack_schema(entry.arrow_schema))
        with readable(self.path, self.location):
            if has_formulas(self.path, table, unsaved=True) and not self.options.unsaved_as_null:
                raise LakewrightError(
                    "unsaved_formulas",
                    f"Formulas in {self._label(table)} have no saved result. Open and save the "
                    "workbook to work them out, or set the option `unsaved_as_null: true`.",
                )
        return super().read(table)

    def column_names(self, names: Sequence[str]) -> list[str]:
        return list(names)

    def column_type(self, kind: pa.DataType) -> pa.DataType:
        fits = family(kind) in ("number", "boolean", "date", "time", "timestamp")
        return (pa.float64() if pa.types.is_floating(kind) else kind) if fits else pa.string()

    def cannot_hold(self, column: pa.Array) -> str | None:
        kind = "float" if pa.types.is_floating(column.type) else family(column.type)
        for what, (kinds, sign) in _UNFIT.items():
            if (
                kind in kinds
                and pc.match_substring_regex(convert(column, pa.string()), sign).true_count
            ):
                return what
        return None

    def exists(self, table: str) -> bool:
        table = self._spelling(table)
        return table in self._sheets() and (
            bool(self._entry(table)) or any(map(any, read_sheet(self.path, table, self.location)))
        )

    def state(self, table: str) -> TableState | None:
        table = self._spelling(table)
        if entry := self._entry(table):
            return entry.state
        if any(
            e.sheet == table and e.state.cursors for e in self._beside.entries()
        ) and self.exists(table):
            raise edited(self._label(table))
        return None

    def inspect(self, table: str) -> Existing | None:
        if not self.exists(table):
            return None
        said: list[str] = []
        reader = Xlsx(self.location, lambda code, _: said.append(code))
        reader.options.unsaved_as_null = True  # formulas are refused below
        first = next(reader.read(table))
        if LOSSES.intersection(said) or (
            not self.state(table) and has_formulas(self.path, self._spelling(table))
        ):
            message = (
                f"Adding to {self._label(table)} would rewrite it without its notes or formulas."
            )
            raise LakewrightError(
                "unusual_destination", f"{message} Copy it to a new sheet and add to that."
            )
        return Existing(first.schema, first.num_rows > 0, self.state(table))

    @contextmanager
    def prepare(self, changes: Sequence[Change]) -> Iterator[Callable[[], None]]:
        with self._beside.drafting() as draft:
            pending = {
                self._spelling(c.table): c
                for c in changes
                if still_to_publish(
                    c, self.exists(c.table), self.state(c.table), self._label(c.table)
                )
            }
            if not pending:
                yield lambda: None
                return
            for sheet, change in pending.items():
                self._require_room(sheet, change.rows)
            old = self.path if self._sheets() else None
            with readable(old or draft.parent, self.location):
                write_workbook(
                    old, draft, {sheet: change.rows for sheet, change in pending.items()}
                )
            digests = sheet_digests(draft)
            entries = [
                e
                for e in self._beside.entries()
                if e.sheet not in pending or e == self._entry(str(e.sheet))
            ]
            for sheet, change in pending.items():
                schema, full = change.rows.schema, change.full
                written = measures(self._read_own(draft, sheet, schema), schema, full)
                verify(measures(change.rows.batches(), schema, full), written, self._label(sheet))
                entries.insert(
                    0,
                    Entry(
                        sha256=digests[sheet],
                        arrow_schema=pack_schema(schema),
                        state=change.state,
                        sheet=sheet,
                    ),
                )
            yield lambda: self._beside.commit(draft, entries)

    def _require_room(self, sheet: str, rows: Rows) -> None:
        if not re.fullmatch(r"(?!')[^\[\]:*?/\\]{1,31}(?<!')", sheet):
            message = (
                f"A sheet's name has up to 31 characters, and none of []:*?/\\. Rename '{sheet}'."
            )
            raise LakewrightError("bad_table_name", message)
        texts = (c for batch in rows.batches() for c in batch.columns if family(c.type) == "text")
        longest = max((pc.max(pc.utf8_length(column)).as_py() or 0 for column in texts), default=0)
        sizes = [(rows.count, _MAX_ROWS, "rows"), (len(rows.schema), _MAX_COLUMNS, "columns")]
        for size, most, what in [*sizes, (longest, _MAX_CHARACTERS, "characters in a cell")]:
            if size > most:
                message = (
                    f"A sheet holds {most:,} {what}, and there are {size:,}. Write CSV or Parquet."
                )
                raise LakewrightError("over_limit", message)

    def _read_own(self, path: Path, sheet: str, schema: pa.Schema) -> Batches:
        rows = read_sheet(path, sheet, self.location)[1:]
        cells = ([row[i] if i < len(row) else None for row in rows] for i in range(len(schema)))
        typed = (
            from_text(pa.array(c, pa.string()), kind)
            for c, kind in zip(cells, schema.types, strict=True)
        )
        yield pa.record_batch(list(typed), schema)

    def _sheets(self) -> list[str]:
        is_there = self.path.exists() and self.path.stat().st_size
        return sheet_names(self.path, self.location) if is_there else []

    def _spelling(self, table: str) -> str:
        return next((sheet for sheet in self._sheets() if sheet.lower() == table.lower()), table)

    def _entry(self, sheet: str) -> Entry | None:
        entries = [entry for entry in self._beside.entries() if entry.sheet == sheet]
        if not entries or sheet not in self._sheets():
            return None
        with readable(self.path, self.location):
            digest = sheet_digests(self.path)[sheet]
        return next((entry for entry in entries if entry.sha256 == digest), None)
