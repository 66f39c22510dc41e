"""The table in a grid of cells that is held in memory: a sheet, or a table of a web page."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa

from lakewright.connectors.files.cell_table import CellOptions, CellTable, Skipped
from lakewright.connectors.files.csv_layout import header_position, is_prose
from lakewright.connectors.protocol import Warn
from lakewright.core.errors import LakewrightError
from lakewright.core.rows import Batches

Row = Sequence[str | None]
_MAX_EDGE_ROWS = 30  # of titles above a table, or of notes below it


def read_grid(grid: Sequence[Row], name: str, options: CellOptions, warn: Warn) -> Batches:
    numbered = [(n, row) for n, row in enumerate(grid) if n >= (options.skip or 0) and _filled(row)]
    if not numbered:
        raise LakewrightError("empty_file", f"{name} is empty. It needs at least a header row.")
    width = max(len(row) for _, row in numbered)
    rows = [[*row, *[None] * (width - len(row))] for _, row in numbered]
    numbers = [number for number, _ in numbered]
    top = _header(rows) if options.header and options.skip is None else 0
    first = top + options.header
    end = _notes_start(rows, numbers, first)
    skipped = Skipped(list(map(_line, rows[:top])), list(map(_line, rows[end:])))
    skipped.blank = numbers[end - 1] - numbers[top] - (end - 1 - top)
    header = [(cell or "").strip() if options.header else "" for cell in rows[top]]
    body = rows[first:end]
    columns = [pa.array([row[i] for row in body], pa.string()) for i in range(width)]
    cells = pa.record_batch(columns, [str(i) for i in range(width)])
    return CellTable(name, header, lambda: iter([cells]), skipped, has_margins=True).typed(
        options, warn
    )


def _filled(row: Row) -> list[int]:
    return [position for position, cell in enumerate(row) if cell and not cell.isspace()]


def _line(row: Row) -> str:
    return " ".join(filter(None, row))


def _is_value(cell: str | None) -> bool:
    return bool(cell and re.fullmatch(r"-?[\d.,]*\d(?:[-:+e T\d.]*)|true|false", cell))


def _header(rows: Sequence[Row]) -> int:
    """The usual guess, unless a fuller row of words stands below it, just above the first values."""
    guess = header_position([(0, 0, [cell or "" for cell in row]) for row in rows[:1000]])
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
    for column in {column for row in rows[start:] for column in _filled(row)}:
        cells = [row[column] for row in rows[first:start] if row[column]]
        if len(cells) > 1 and all(map(_is_value, cells)):
            return start
    return len(rows)
