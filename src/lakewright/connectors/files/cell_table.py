"""Cells of text as a typed table, alike for delimited files, sheets and web pages."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Literal, NamedTuple

import pyarrow as pa
from pydantic import NonNegativeInt

from lakewright.connectors.files.footer import without_totals
from lakewright.connectors.protocol import ReadAgain, Warn
from lakewright.connectors.text.column import DateOrder, TextColumn
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.locations import Expected
from lakewright.core.names import distinct
from lakewright.core.settings import Strict
from lakewright.tables.rows import Batches
from lakewright.tables.spool import Spool

_TELLING_ROWS = 1000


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


class _Observed(NamedTuple):
    cells: pa.RecordBatch
    converted: dict[int, pa.DataType]  # by position, the columns that have their likeliest type

    @property
    def is_typed(self) -> bool:
        columns = enumerate(self.cells.columns)
        return all(i in self.converted or column.null_count == len(column) for i, column in columns)


def _observed(batch: pa.RecordBatch, columns: list[TextColumn]) -> _Observed:
    early = [column.observe(cells) for column, cells in zip(columns, batch.columns, strict=True)]
    arrays = [batch.column(i) if done is None else done for i, done in enumerate(early)]
    converted = {i: done.type for i, done in enumerate(early) if done is not None}
    return _Observed(pa.record_batch(arrays, [column.name for column in columns]), converted)


@dataclass
class CellTable:
    name: str
    header: Sequence[str]
    cells: Callable[[], Batches]
    skipped: Skipped
    has_margins: bool = False  # whether a column with no name and no values is only layout
    point_is_usual: bool = True  # whether 1.234 is a fraction, unless another column says not

    def typed(
        self, options: TypeOptions, expected: Expected, warn: Warn, is_hasty: bool = False
    ) -> Batches:
        """``is_hasty`` is as for a ``Hasty`` source."""
        columns = self._columns(options, expected)
        observed = (_observed(batch, columns) for batch in self._rows())
        first = next(observed)
        is_hasty = is_hasty and len(first.cells) > _TELLING_ROWS and first.is_typed
        way = self._streamed if is_hasty else self._spooled
        yield from way(chain([first], observed), columns, warn)

    def _streamed(
        self, observed: Iterator[_Observed], columns: list[TextColumn], warn: Warn
    ) -> Batches:
        schema = None
        for part in observed:
            schema = schema or part.cells.schema
            cells = (
                pa.nulls(len(column), kind) if column.null_count == len(column) else column
                for column, kind in zip(part.cells.columns, schema.types, strict=True)
            )
            batch = pa.record_batch(list(cells), schema.names)
            if not part.is_typed or batch.schema != schema:
                raise ReadAgain
            yield batch
        assert schema
        kept = self._settle(columns, warn)
        if len(kept) < len(columns) or not all(map(TextColumn.is_final, columns, schema.types)):
            raise ReadAgain

    def _spooled(
        self, observed: Iterator[_Observed], columns: list[TextColumn], warn: Warn
    ) -> Batches:
        """Cells wait on disk, converted as seemed likeliest, until the last has had its say.
        Only if that changes a type are they read again."""
        with tempfile.TemporaryFile() as file:
            spool, converted = Spool(file), []
            for part in observed:
                spool.write(part.cells)
                converted.append(part.converted)
            kept = self._settle(columns, warn)
            parts: Iterator[_Observed] = map(_Observed, spool.batches(), converted)
            if not all(columns[i].is_final(kind) for done in converted for i, kind in done.items()):
                parts = (_Observed(batch, {}) for batch in self._rows())
            for batch, done in parts:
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
