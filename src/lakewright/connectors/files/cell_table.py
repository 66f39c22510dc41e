"""Cells of text as a typed table, alike for delimited files, sheets and web pages."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import pyarrow as pa
from pydantic import NonNegativeInt

from lakewright.connectors.files.footer import without_totals
from lakewright.connectors.protocol import Warn
from lakewright.connectors.text.column import DateOrder, TextColumn
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.locations import Expected
from lakewright.core.names import distinct
from lakewright.core.settings import Strict
from lakewright.tables.rows import Batches


class TypeOptions(Strict):
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    text: list[str] = []  # columns to keep exactly as written


class CellOptions(TypeOptions):
    skip: NonNegativeInt | None = None  # lines above the header
    header: bool | None = None


@dataclass
class Skipped:
    """All that stood in a file and is not in its table."""

    title: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    units: str = ""
    totals: str = ""
    headers: int = 0
    blank: int = 0
    unnamed: int = 0

    def report(self, name: str, warn: Warn) -> None:
        title, notes = self.title, self.notes
        parts = [
            title and f"{len(title)} lines above the header ('{title[0][:60]}')",
            notes and f"{len(notes)} lines of notes ('{notes[0][:60]}')",
            self.units and f"a row of units ('{self.units}')",
            self.totals and f"a row of totals ('{self.totals[:60]}')",
            self.headers and f"{self.headers} repeats of the header",
            self.blank and f"{self.blank} blank rows",
            self.unnamed and f"{self.unnamed} columns with no name and no values",
        ]
        if any(parts):
            warn("rows_skipped", f"Skipped in {name}: {', '.join(str(p) for p in parts if p)}.")


@dataclass
class CellTable:
    name: str
    header: Sequence[str]
    cells: Callable[[], Batches]
    skipped: Skipped
    has_margins: bool = False  # whether a column with no name and no values is only layout
    point_is_usual: bool = True  # whether 1.234 is a fraction, unless another column says not

    def typed(self, options: TypeOptions, expected: Expected, warn: Warn) -> Batches:
        """Cells wait on disk, converted as seemed likeliest, until the last has had its say.
        Only if that changes a type are they read again."""
        columns = self._columns(options, expected)
        with tempfile.TemporaryFile() as spool:
            parts = []
            for batch in self._rows():
                early = [c.observe(cells) for c, cells in zip(columns, batch.columns, strict=True)]
                arrays = [batch.column(i) if done is None else done for i, done in enumerate(early)]
                part = pa.record_batch(arrays, batch.schema.names)
                converted = {i: done.type for i, done in enumerate(early) if done is not None}
                parts.append((part.schema, spool.write(part.serialize()), converted))
            kept = self._settle(columns, warn)
            spool.seek(0)
            batches = (
                (pa.ipc.read_record_batch(spool.read(size), schema), done)
                for schema, size, done in parts
            )
            if not all(columns[i].is_final(kind) for *_, done in parts for i, kind in done.items()):
                batches = ((batch, {}) for batch in self._rows())
            for batch, done in batches:
                arrays = [
                    batch.column(i) if i in done else columns[i].convert(batch.column(i))
                    for i in kept
                ]
                yield pa.record_batch(arrays, [columns[i].name for i in kept])

    def _rows(self) -> Batches:
        return without_totals(self.cells, partial(setattr, self.skipped, "totals"))

    def _columns(self, options: TypeOptions, expected: Expected) -> list[TextColumn]:
        names = distinct(self.header)
        for wanted in options.text:
            if wanted not in names:
                hint = suggest(wanted, names, "columns")
                raise LakewrightError("bad_option", f"{self.name} has no column '{wanted}'. {hint}")
        columns = [TextColumn(name, options.decimal, options.date_order) for name in names]
        for column in columns:
            column.is_key = column.name.lower() in expected.keys
            if column.name in options.text or column.name.lower() in expected.text:
                column.readings = []
        return columns

    def _settle(self, columns: list[TextColumn], warn: Warn) -> list[int]:
        """Choose each column's reading, and give the positions of those to keep."""
        preferred = {option for column in columns if (option := column.settled_option())}
        if self.point_is_usual and 'decimal: ","' not in preferred:
            preferred.add('decimal: "."')
        kept = []
        for position, column in enumerate(columns):
            column.settle(preferred, self.name)
            unused = column.readings and not (
                column.filled or column.markers or self.header[position]
            )
            if not (unused and self.has_margins):
                kept.append(position)
            if column.odd_one:
                message = (
                    f"In {self.name}, '{column.name}' holds numbers and also "
                    f"'{column.odd_one[:40]}', and was read as text."
                )
                warn(
                    "type_widened",
                    f"{message} If that is no row of data, filter it out and cast the column.",
                )
            if symbol := column.symbol:
                meaning = (
                    "fractions, so that 50% is 0.5"
                    if symbol == "%"
                    else f"numbers, without {symbol}"
                )
                message = f"In {self.name}, the cells of '{column.name}' were read as {meaning}."
                warn("symbols_dropped", f"{message} List the column under `text` to keep them.")
            if column.markers and not column.is_text:
                warn(
                    "missing_markers",
                    f"In {self.name}, {column.markers} cells of '{column.name}' such as NA or "
                    "#DIV/0! were read as NULL. List the column under `text` to keep them.",
                )
        self.skipped.unnamed = len(columns) - len(kept)
        self.skipped.report(self.name, warn)
        return kept
