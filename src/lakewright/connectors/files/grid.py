"""The table in a grid of cells that is held in memory: a sheet, or a table of a web page."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta

import pyarrow as pa

from lakewright.connectors.files.cell_table import CellOptions, CellTable, Skipped
from lakewright.connectors.files.header import Line, find_header, first_full_line, is_prose
from lakewright.connectors.protocol import Warn
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Expected
from lakewright.core.names import distinct
from lakewright.tables.rows import Batches

Row = Sequence[str | None]
_MAX_EDGE_ROWS = 30  # of titles above a table, or of notes below it


class Code(str):
    """A cell that its sheet shows as a code, such as 02035."""


class Duration(str):
    """A cell that its sheet holds as a length of time."""

    value: timedelta


def read_grid(
    grid: Sequence[Row], name: str, options: CellOptions, expected: Expected, warn: Warn
) -> Batches:
    numbered = [(n, row) for n, row in enumerate(grid) if n >= (options.skip or 0) and _filled(row)]
    if not numbered:
        raise LakewrightError("empty_file", f"{name} is empty. It needs at least a header row.")
    width = max(len(row) for _, row in numbered)
    rows = [[*row, *[None] * (width - len(row))] for _, row in numbered]
    numbers = [number for number, _ in numbered]
    lines = [
        Line([cell or "" for cell in row], n > 0 and numbers[n] > numbers[n - 1] + 1)
        for n, row in enumerate(rows[:1000])
    ]
    position = _likeliest_header(rows, lines) if options.skip is None else 0
    top, first, header, units = find_header(lines, position, name, options.header)
    end = _notes_start(rows, numbers, first)
    skipped = Skipped(list(map(_line, rows[:top])), list(map(_line, rows[end:])), units)
    skipped.blank = numbers[end - 1] - numbers[top] - (end - 1 - top)
    names = distinct(header)
    columns = {column: [row[i] for row in rows[first:end]] for i, column in enumerate(names)}
    codes = [column for column, values in columns.items() if _are_codes(values)]
    cells = pa.record_batch([pa.array(values, pa.string()) for values in columns.values()], names)
    table = CellTable(name, header, lambda: iter([cells]), skipped, has_margins=True)
    options = options.model_copy(update={"text": [*options.text, *codes]})
    return (_with_durations(batch, columns) for batch in table.typed(options, expected, warn))


def _are_codes(cells: Row) -> bool:
    """A sheet's numbers never end in a zero after the point, so 1.10 beside 1.2 was typed as text."""
    if any(isinstance(cell, Code) for cell in cells):
        return True
    if not any(
        cell and cell[-1] == "0" and re.fullmatch(r"\d+\.\d*[1-9]0+", cell) for cell in cells
    ):
        return False
    return len({len(cell.partition(".")[2]) for cell in cells if cell and "." in cell}) > 1


def _with_durations(batch: pa.RecordBatch, columns: Mapping[str, Row]) -> pa.RecordBatch:
    for position, name in enumerate(batch.schema.names):
        cells = columns[name][: len(batch)]
        if any(cells) and all(isinstance(cell, Duration) for cell in cells if cell):
            values = [getattr(cell, "value", None) for cell in cells]
            batch = batch.set_column(position, name, pa.array(values, pa.duration("us")))
    return batch


def _filled(row: Row) -> list[int]:
    return [position for position, cell in enumerate(row) if cell and not cell.isspace()]


def _line(row: Row) -> str:
    return " ".join(filter(None, row))


def _is_value(cell: str | None) -> bool:
    return bool(cell and re.fullmatch(r"-?[\d.,]*\d(?:[-:+e T\d.]*)|true|false", cell))


def _likeliest_header(rows: Sequence[Row], lines: Sequence[Line]) -> int:
    """The usual guess, unless a fuller row of words stands below it, just above the first values."""
    guess = first_full_line(lines)
    edge = rows[:_MAX_EDGE_ROWS]
    last = next((n for n, row in enumerate(edge) if any(map(_is_value, row))), 0) - 1
    above = [len(_filled(row)) for row in rows[guess : max(last, 0)]]
    if last > guess and len(_filled(rows[last])) > max(above):
        valued = [position for position, cell in enumerate(rows[last + 1]) if _is_value(cell)]
        return last if all(rows[last][position] for position in valued) else guess
    return guess


def _notes_start(rows: Sequence[Row], numbers: Sequence[int], first: int) -> int:
    """Notes are a last few sparse rows of words, after a blank row or in a column of values."""
    width, start = max(len(_filled(row)) for row in rows[:1000]), len(rows)
    while start > max(first + 1, len(rows) - _MAX_EDGE_ROWS):
        if len(_filled(rows[start - 1])) * 2 > width or any(map(_is_value, rows[start - 1])):
            break
        start -= 1
    for position in range(start, len(rows)):
        after_blank = numbers[position] > numbers[position - 1] + 1
        if after_blank and any(is_prose(_line(row)) for row in rows[position:]):
            return position
    left = min((column for row in rows[first:start] for column in _filled(row)), default=0)
    if any(row[left] and len(_filled(row)) > 1 for row in rows[start:]):  # a sparse row of data
        return len(rows)
    for column in {column for row in rows[start:] for column in _filled(row)}:
        cells = [row[column] for row in rows[first:start] if row[column]]
        if len(cells) > 1 and all(map(_is_value, cells)):
            return start
    return len(rows)
