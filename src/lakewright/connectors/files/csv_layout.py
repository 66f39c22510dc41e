"""Where the table is in a delimited file: its separator, its header, and what stands above it."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from lakewright.core.errors import LakewrightError

MAX_CELL_BYTES = 1 << 24
_SEPARATORS = ",;\t|"
_SAMPLE_CHARACTERS = 1 << 16
_MAX_TITLE_ROWS = 30


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    title: list[str]  # the lines above the header that are not blank
    data_start: int  # how many lines come before the first row
    all_quoted: bool  # if so, "" is the only way the file has of saying NULL
    padded: bool  # whether a space follows each separator, as it does in the header


def find_layout(
    path: Path, name: str, encoding: str, separator: str | None, skip: int | None, header: bool
) -> Layout:
    with path.open(encoding=encoding, newline="") as file:
        sample = (file.read(_SAMPLE_CHARACTERS) + file.readline()).removeprefix("\ufeff")
    lines = io.StringIO(sample, newline="").readlines()
    if lines and (hint := re.fullmatch(r"sep=(.)[\r\n]+", lines[0])):  # Excel's own convention
        separator, lines[0] = separator or hint[1], "\n"
    lines[: skip or 0] = ["\n"] * (skip or 0)
    parsed = {s: _records(lines, s) for s in ([separator] if separator else _SEPARATORS)}
    separator = max(parsed, key=lambda s: _regularity(parsed[s]))
    records = parsed[separator]
    if not records:
        raise LakewrightError("empty_file", f"{name} is empty. It needs at least a header row.")
    position = 0 if skip is not None or not header else header_position(records)
    start, end, cells = records[position]
    padded = header and len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    if header and skip is None:
        position, end, cells = _whole_header(records, position)
    quoted = rf'"[^"]*"(?:"[^"]*")*(?:{re.escape(separator)}"[^"]*"(?:"[^"]*")*)*'
    first_rows = ("".join(lines[a:b]).rstrip("\r\n") for a, b, _ in records[position:][:200])
    return Layout(
        separator=separator,
        header=[cell.strip() if header else "" for cell in cells],
        title=[" ".join(filter(None, above)) for _, _, above in records[:position]],
        data_start=end if header else start,
        all_quoted=all(re.fullmatch(quoted, row) for row in first_rows),
        padded=padded,
    )


def is_prose(text: str | None) -> bool:
    return bool(text and re.search(r"[^\W\d_]{2}.*\s|\s.*[^\W\d_]{2}|^#", text))


Record = tuple[int, int, list[str]]  # first line, line after the last, cells


def _records(lines: list[str], separator: str) -> list[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    reader = csv.reader(lines, delimiter=separator)
    records, start = [], 0
    for cells in reader:
        if any(cell.strip() for cell in cells):
            records.append((start, reader.line_num, cells))
        start = reader.line_num
    return records


def _usual_width(records: list[Record]) -> tuple[int, int]:
    widths = Counter(len(cells) for _, _, cells in records)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _regularity(records: list[Record]) -> tuple[float, int]:
    """The right separator splits the header and the rows into the same number of cells."""
    width, count = _usual_width(records)
    if width < 2:
        # One column, unless some line splits: then it is a table with many notes around it.
        wide = [record for record in records if len(record[2]) > 1]
        width, count = _usual_width(wide)
        if count < 2 or not _is_header(wide[0][2]):
            return 0, 0
    first = next(cells for _, _, cells in records if len(cells) == width)
    return count / len(records) * (1 if _is_header(first) else 0.5), width


def _is_header(cells: list[str]) -> bool:
    return not any(re.fullmatch(r"\s*-?[\d.,]+\s*", cell) for cell in cells)


def header_position(records: list[Record]) -> int:
    """The first row that is about as full as the rows of the table."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, _, cells in records]
    width = max(_usual_width([r for r in records if len(r[2]) > 1])[0], 1)
    fullest = max(n for n, r in zip(filled, records, strict=True) if len(r[2]) <= width)
    for position, (_, _, cells) in enumerate(records[:_MAX_TITLE_ROWS]):
        unnamed_index = (
            len(cells) == width and not cells[0].strip() and all(cells[3:]) and cells[-1].strip()
        )
        sparse = filled[position] * 2 <= fullest and not unnamed_index
        if not sparse and not (len(cells) < width and filled[position] <= 2):
            # A row of numbers is data, whatever stands above it.
            return position if _is_header(cells) or filled[0] == 1 < width - 1 else 0
    return 0


def _whole_header(records: list[Record], position: int) -> Record:
    """A header whose names repeat may go on in the lines next to it, as "Total" does under
    "2024" and "2025". Gives its first record, the line after its last, and the joined names."""
    start, end, cells = records[position]
    names = [cell.strip() for cell in cells]
    repeated = [i for i, name in enumerate(names) if name and names.count(name) > 1]

    def continues(line: list[str]) -> bool:
        filled = [i for i, cell in enumerate(line) if cell.strip()]
        return len(line) == len(names) and 0 not in filled and set(filled) <= set(repeated)

    lines = [names]
    if position and records[position - 1][1] == start and continues(records[position - 1][2]):
        below = records[position + 1 : position + 2]
        position -= 1
        lines.insert(0, records[position][2])
        if below and continues(below[0][2]) and not re.search(r"\d", "".join(below[0][2])):
            end = below[0][1]
            lines.append(below[0][2])
    return (
        position,
        end,
        [" ".join(filter(None, map(str.strip, parts))) for parts in zip(*lines, strict=True)],
    )
