"""Cells of text as a typed table, alike for delimited files, sheets and web pages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa
from pydantic import NonNegativeInt

from lakewright.connectors.files.text_types import DateOrder, TextColumn
from lakewright.connectors.protocol import Warn
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.names import distinct
from lakewright.core.rows import Batches
from lakewright.core.settings import Strict


class CellOptions(Strict):
    skip: NonNegativeInt | None = None  # lines above the header
    header: bool = True
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    text: list[str] = []  # columns to keep exactly as written


@dataclass
class Skipped:
    """All that stood in a file and is not in its table."""

    title: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    headers: int = 0
    blank: int = 0
    unnamed: int = 0

    def report(self, name: str, warn: Warn) -> None:
        title, notes = self.title, self.notes
        parts = [
            title and f"{len(title)} lines above the header ('{title[0][:60]}')",
            notes and f"{len(notes)} lines of notes ('{notes[0][:60]}')",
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
    cells: Callable[[], Batches]  # read twice: to learn each column's type, then to convert
    skipped: Skipped
    has_margins: bool = False  # whether a column with no name and no values is only layout
    point_is_usual: bool = True  # whether 1.234 is a fraction, unless another column says not

    def typed(self, options: CellOptions, warn: Warn) -> Batches:
        names = distinct(self.header)
        for wanted in options.text:
            if wanted not in names:
                hint = suggest(wanted, names, "columns")
                raise LakewrightError("bad_option", f"{self.name} has no column '{wanted}'. {hint}")
        columns = [TextColumn(name, options.decimal, options.date_order) for name in names]
        for column in columns:
            if column.name in options.text:
                column.readings = []
        for batch in self.cells():
            for column, values in zip(columns, batch.columns, strict=True):
                column.observe(values)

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
            if column.markers and not column.is_text:
                warn(
                    "missing_markers",
                    f"In {self.name}, {column.markers} cells of '{column.name}' such as NA or "
                    "NULL were read as NULL. List the column under `text` to keep them.",
                )
        self.skipped.unnamed = len(columns) - len(kept)
        self.skipped.report(self.name, warn)
        for batch in self.cells():
            arrays = [columns[i].convert(batch.column(i)) for i in kept]
            yield pa.record_batch(arrays, [names[i] for i in kept])
