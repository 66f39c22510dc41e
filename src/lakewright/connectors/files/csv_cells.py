"""The cells of a delimited file, without the blank rows and notes that people leave in it."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from lakewright.connectors.csv_text import text_cells
from lakewright.connectors.files.cell_table import Skipped
from lakewright.connectors.files.csv_layout import Layout, row_too_long
from lakewright.connectors.files.footer import is_note
from lakewright.connectors.files.header import is_prose
from lakewright.core.credentials import is_credential_column
from lakewright.core.errors import LakewrightError
from lakewright.core.names import distinct
from lakewright.tables.rows import Batches, with_schema

_MAX_NOTE_LINES = 30
_COMPARED_ROWS = 1000  # that a note has to be unlike
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r"}


class Cells:
    def __init__(self, path: Path, name: str, layout: Layout) -> None:
        self.path, self.name, self.layout = path, name, layout
        self.names = distinct(layout.header)
        self.skipped = Skipped(layout.title, units=layout.units)
        self.block_bytes = 4 << 20  # larger blocks parse more slowly, but a row must fit in one

    def batches(self) -> Batches:
        self.skipped.notes, self.skipped.blank, self.skipped.headers = [], 0, 0
        schema = pa.schema([(name, pa.string()) for name in self.names])
        return with_schema(self._without_blanks(), schema)

    def _without_blanks(self) -> Iterator[pa.RecordBatch]:
        held = None  # the last batch is kept back, since notes can only be at the end
        for batch in self._parsed():
            if held is not None:
                yield self._drop_blank(held)
            if self.layout.quoting == "dump":
                batch = pa.record_batch(list(map(_unescaped, batch.columns)), batch.schema)
            held = self._drop_headers(_unpadded(batch) if self.layout.padded else batch)
        if held is not None:
            yield self._drop_blank(self._drop_notes(held))

    def _parsed(self) -> Iterator[pa.RecordBatch]:
        ragged: list[arrow_csv.InvalidRow] = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip" if len(ragged) <= 100_000 else "error"

        layout, rows, short = self.layout, 0, _ShortRows(ragged, self.layout.separator, self.names)
        last = pa.array([], pa.string())
        cells = text_cells(self.names, layout.all_quoted)
        cells.null_values = [""] if layout.all_quoted else ["", "\\N"]
        with pa.OSFile(str(self.path)) as file:
            file.seek(layout.data_offset)
            try:
                for batch in arrow_csv.open_csv(
                    file,
                    arrow_csv.ReadOptions(
                        use_threads=False, block_size=self.block_bytes, column_names=self.names
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=layout.separator,
                        quote_char=False if layout.quoting in ("none", "dump") else '"',
                        escape_char="\\" if layout.quoting == "backslash" else False,
                        newlines_in_values=True,
                        invalid_row_handler=set_aside,
                    ),
                    cells,
                ):
                    rows += batch.num_rows
                    last = batch[0] if batch.num_rows else last
                    yield short.put_back(batch, rows)
            except pa.ArrowInvalid as error:
                if ragged:
                    raise self._ragged(ragged[0]) from None
                if "straddl" in str(error):
                    raise row_too_long(self.name) from None
                if "Empty CSV" not in str(error):
                    raise
        # A row of the wrong width is blank, or a note after the last row, or a fault.
        has_begun = False
        for before, row in enumerate(ragged):
            if short.is_whole(row):
                continue
            if not row.text.strip(f' \t\x1a"{layout.separator}'):
                self.skipped.blank += 1
                continue
            if row.number - before <= rows or not _reads_as_note(row, len(self.names)):
                raise self._ragged(row)
            has_begun = has_begun or is_note(row.text, _last(last)) or self._follows_blank(row.text)
            if not has_begun:
                raise self._ragged(row)
            self.skipped.notes.append(row.text)

    def _follows_blank(self, text: str) -> bool:
        """Of a line near the end. The parser does not tell of empty lines."""
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - (1 << 16), 0))
            lines = file.read().splitlines()
        filler = f" \t{self.layout.separator}".encode()
        return any(
            line == text.encode() and not above.strip(filler) for above, line in pairwise(lines)
        )

    def _ragged(self, row: arrow_csv.InvalidRow) -> LakewrightError:
        shown = "" if any(map(is_credential_column, self.names)) else f": '{row.text[:80]}'"
        return LakewrightError(
            "ragged_row",
            f"In {self.name}, data row {row.number} has {row.actual_columns} cells where the header "
            f"has {row.expected_columns}{shown}. Correct the row, or set the option "
            "`separator` or `skip` if the header was misjudged.",
        )

    def _filled(self, batch: pa.RecordBatch) -> pa.Array:
        flags = (pc.greater(pc.binary_length(c), 0).fill_null(False) for c in batch.columns)
        counts = pa.repeat(0, batch.num_rows)
        for flag in flags:
            counts = pc.add(counts, flag.cast(pa.int64()))
        return counts

    def _drop_blank(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if batch.num_columns == 1 or pc.min(pc.binary_length(batch[0]).fill_null(0)).as_py():
            return batch
        kept = batch.filter(pc.greater(self._filled(batch), 0))
        self.skipped.blank += batch.num_rows - kept.num_rows
        return kept

    def _drop_headers(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Files that were joined end to end repeat their header, and perhaps their title."""
        header = self.layout.header
        if len(header) < 2 or not all(header[:2]):
            return batch
        for position in reversed(pc.indices_nonzero(pc.equal(batch[0], header[0])).to_pylist()):
            if [(column[position].as_py() or "").strip() for column in batch.columns] != header:
                continue
            self.skipped.headers += 1
            above = batch.slice(0, position).slice(max(position - _MAX_NOTE_LINES, 0))
            kept = self._drop_notes(above).num_rows + position - above.num_rows
            batch = pa.concat_batches([batch.slice(0, kept), batch.slice(position + 1)])
        return batch

    def _drop_notes(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Spreadsheets pad notes to the table's width. Each is a lone cell of words, and the first
        follows a blank row, or is unlike the cells above it."""
        start = max(batch.num_rows - _MAX_NOTE_LINES, 0)
        tail = batch.slice(start)
        firsts, counts = tail[0].to_pylist(), self._filled(tail).to_pylist()
        first = len(counts)
        while first and counts[first - 1] == is_prose(firsts[first - 1]):
            first -= 1
        if first == len(counts) or batch.num_columns == 1:
            return batch
        above = _last(batch[0].slice(0, start + first))
        begins = (
            position
            for position in range(first, len(counts))
            if not counts[position] or (above and is_note(firsts[position], above))
        )
        end = next(begins, len(counts))
        self.skipped.notes += filter(None, firsts[end:])
        self.skipped.blank += counts[end:].count(0)
        return batch.slice(0, start + end)


def _last(column: pa.Array) -> list[str]:
    return list(filter(None, column[-_COMPARED_ROWS:].to_pylist()))


def _unescaped(column: pa.Array) -> pa.Array:
    if not pc.match_substring(column, "\\").true_count:
        return column
    cells = (
        cell and re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell)
        for cell in column.to_pylist()
    )
    return pa.array(cells, pa.string())


def _unpadded(batch: pa.RecordBatch) -> pa.RecordBatch:
    cells = (
        pc.replace_substring_regex(column, r'(?s)^ (?:"([^"]*)"$)?', r"\1")
        for column in batch.columns[1:]
    )
    return pa.record_batch(
        [batch[0], *(pc.if_else(pc.equal(c, ""), None, c) for c in cells)], batch.schema
    )


def _reads_as_note(row: arrow_csv.InvalidRow, width: int) -> bool:
    """Words on one line. A last row that was cut short is not a note."""
    if row.text.startswith("# "):
        return True
    if row.actual_columns >= width or "\n" in row.text.strip():
        return False
    return is_prose(row.text) and (row.actual_columns == 1 or not re.search(r"[,;|\t]\S", row.text))


class _ShortRows:
    """Some programs leave out the separators of a last column that is always empty."""

    def __init__(
        self, ragged: list[arrow_csv.InvalidRow], separator: str, names: list[str]
    ) -> None:
        self._ragged, self._separator, self._names = ragged, separator, names
        self._next = 0
        self._restored: set[int] = set()
        self._widest = 0  # how many columns have held a value

    def put_back(self, batch: pa.RecordBatch, rows_so_far: int) -> pa.RecordBatch:
        filled = (n for n, column in enumerate(batch.columns, 1) if column.null_count < len(column))
        self._widest = max(self._widest, max(filled, default=0))
        pieces, start, width = [], 0, len(self._names)
        for row in self._ragged[self._next :]:
            if (position := row.number - 1 - self._next - (rows_so_far - len(batch))) > len(batch):
                break
            self._next += 1
            if 1 < self._widest <= row.actual_columns < width and not _reads_as_note(row, width):
                (cells,) = csv.reader([row.text], delimiter=self._separator)
                record = {
                    name: cell or None for name, cell in zip(self._names, cells, strict=False)
                }
                pieces += [
                    batch[start:position],
                    pa.RecordBatch.from_pylist([record], batch.schema),
                ]
                start = position
                self._restored.add(row.number)
        return pa.concat_batches([*pieces, batch[start:]]) if pieces else batch

    def is_whole(self, row: arrow_csv.InvalidRow) -> bool:
        return row.number in self._restored and row.actual_columns >= self._widest
