"""Where the table is in a delimited file: its separator, its header, and what stands above it."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from lakewright.connectors.files.cell_table import CellOptions
from lakewright.connectors.files.csv_quoting import Quoting, find_quoting
from lakewright.connectors.files.header import (
    Line,
    find_header,
    first_full_line,
    has_no_numbers,
    kind_of,
    usual_width,
)
from lakewright.core.errors import LakewrightError

MAX_ROW_BYTES = 1 << 24
_SEPARATORS = ",;\t|"
_SAMPLE_CHARACTERS = 1 << 16


class CsvOptions(CellOptions):
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    encoding: str | None = None
    quoting: Quoting | None = None


@dataclass(frozen=True)
class Layout:
    separator: str
    quoting: Quoting
    header: list[str]
    title: list[str]  # the lines above the header that are not blank
    units: str
    data_start: int  # how many lines come before the first row
    data_offset: int  # and how many bytes
    all_quoted: bool  # if so, "" is the only way the file has of saying NULL
    padded: bool  # whether a space follows each separator, as it does in the header
    has_margin: bool  # whether rows end in a separator that the header lacks


class _Record(NamedTuple):
    start: int  # its first line in the file
    end: int  # the line after its last
    line: Line


def row_too_long(name: str) -> LakewrightError:
    fix = "Larger values need Parquet or JSON Lines."
    message = f"{name} has a row of more than {MAX_ROW_BYTES >> 20} MB. {fix}"
    return LakewrightError("over_limit", message)


def find_layout(path: Path, name: str, options: CsvOptions) -> Layout:
    """``path`` holds UTF-8."""
    with path.open(encoding="utf-8", newline="") as file:
        sample = file.read(_SAMPLE_CHARACTERS) + file.readline(MAX_ROW_BYTES + 1)
    if len(sample) > _SAMPLE_CHARACTERS + MAX_ROW_BYTES:
        raise row_too_long(name)
    written = io.StringIO(sample, newline="").readlines()
    texts, separator = list(written), options.separator
    if texts and (hint := re.fullmatch(r"sep=(.)[\r\n]+", texts[0])):  # Excel's own convention
        separator, texts[0] = separator or hint[1], "\n"
    texts[: options.skip or 0] = ["\n"] * (options.skip or 0)

    count = _comment_lines(texts) if options.skip is None else 0
    body = ["\n"] * count + texts[count:]
    separator = separator or max(_SEPARATORS, key=lambda s: _regularity(_lines(body, s)))
    count = _before_a_marked_header(texts, count, separator)
    comments = [text.strip() for text in texts[:count] if text.strip()]
    texts[:count] = ["\n"] * count

    def offset(line: int) -> int:
        return len("".join(written[:line]).encode())

    records = _records(texts, separator, options.quoting or "standard")
    if not records:
        raise LakewrightError("empty_file", f"{name} is empty. It needs at least a header row.")
    quoting = find_quoting(path, name, offset(records[0].start), separator, options.quoting)
    records = _records(texts, separator, quoting)
    lines = [record.line for record in records]
    position = first_full_line(lines) if options.skip is None else 0
    header = find_header(lines, position, name, options.header)
    has_header = header.end > header.start
    data_start = records[header.end - 1].end if has_header else records[header.start].start
    names = _fitted(header.names, lines[header.end :])

    cells = lines[header.start].cells
    quoted = rf'"[^"]*"(?:"[^"]*")*(?:{re.escape(separator)}"[^"]*"(?:"[^"]*")*)*'
    first_rows = ("".join(texts[r.start : r.end]) for r in records[header.start :][:200])
    return Layout(
        separator=separator,
        quoting=quoting,
        header=names,
        title=comments + [" ".join(line.filled) for line in lines[: header.start]],
        units=header.units,
        data_start=data_start,
        data_offset=offset(data_start),
        all_quoted=all(re.fullmatch(quoted, row.rstrip("\r\n")) for row in first_rows),
        padded=has_header and len(cells) > 1 and all(c.startswith(" ") for c in cells[1:]),
        has_margin=len(names) > len(header.names),
    )


def _comment_lines(texts: list[str]) -> int:
    """How many lines at the top start with #, unless all do."""
    count = len(list(takewhile(lambda text: text.startswith("#") or text.isspace(), texts)))
    return count if count < len(texts) else 0


def _before_a_marked_header(texts: list[str], count: int, separator: str) -> int:
    """The last lines that start with # may be the table's own, as `#,name` or `#ff0000,red` are."""
    below = _lines(texts[count : count + 1], separator)
    while below and count and texts[count - 1].startswith("#"):
        (line,) = _lines(texts[count - 1 : count], separator)
        if len(line.cells) != len(below[0].cells):
            break
        if re.match(r"#[#\s]", texts[count - 1]):
            return count - any(map(kind_of, below[0].cells))
        count, below = count - 1, [line]
    return count


def _records(texts: list[str], separator: str, quoting: Quoting) -> list[_Record]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
    reader = csv.reader(
        texts,
        delimiter=separator,
        escapechar="\\" if quoting == "backslash" else None,
        quoting=csv.QUOTE_NONE if quoting in ("none", "dump") else csv.QUOTE_MINIMAL,
    )
    records: list[_Record] = []
    start = 0
    for cells in reader:
        if any(cell.strip() for cell in cells):
            follows_blank = bool(records) and records[-1].end < start
            records.append(_Record(start, reader.line_num, Line(cells, follows_blank)))
        start = reader.line_num
    return records


def _lines(texts: list[str], separator: str) -> list[Line]:
    return [record.line for record in _records(texts, separator, "standard")]


def _regularity(lines: list[Line]) -> tuple[float, bool, int]:
    """The right separator splits the header and the rows into the same number of cells."""
    width, count = usual_width(lines)
    if width < 2:
        # One column, unless some line splits: then it is a table with many notes around it.
        wide = [line for line in lines if len(line.cells) > 1]
        width, count = usual_width(wide)
        if not wide or not (wide[0] is lines[0] or (count > 1 and has_no_numbers(wide[0].cells))):
            return 0, False, 0
    first = next(line.cells for line in lines if len(line.cells) == width)
    share = count / len(lines) * (1 if has_no_numbers(first) or count == len(lines) else 0.5)
    return share, not re.search(r"[;\t|]", "".join(first)), width


def _fitted(names: list[str], rows: list[Line]) -> list[str]:
    """Allow for a separator at the end of only the header, or of only the rows."""
    width, _ = usual_width(rows)
    if 0 < width < len(names) and not any(names[width:]):
        return names[:width]
    is_margin = all(not row.cells[-1].strip() for row in rows if len(row.cells) == width)
    return [*names, ""] if width == len(names) + 1 > 2 and is_margin else names
