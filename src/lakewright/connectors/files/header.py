"""Which lines of a sheet or a delimited file are its title, its header and its first row."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lakewright.connectors.text.column import MISSING
from lakewright.core.errors import LakewrightError

MAX_TITLE_LINES = 30
_JUDGED_ROWS = 50
_NUMBER = r"[-+(]{0,2}[$€£¥]? ?-?[\d.,]*\d(?:e[-+]?\d+)? ?[%$€£]?[-)]?"
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[T ][\d:.+Z-]+)?|\d{4}-\d\d"


class Line(NamedTuple):
    """One that is not blank."""

    cells: list[str]
    follows_blank: bool = False

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


class Header(NamedTuple):
    start: int  # the lines before it are the title
    end: int  # the first row; with no header, the same as ``start``
    names: list[str]
    units: str = ""  # the header's last line, if it gave units and no names


def kind_of(cell: str | None) -> str | None:
    """Of a cell that holds a value, and not words."""
    text = (cell or "").strip()
    kinds = {
        "year": r"(?:19|20)\d\d",
        "whole": r"-?\d+",
        "date": _DATE,
        "number": _NUMBER,
        "boolean": r"true|false",
    }
    return next((k for k, pattern in kinds.items() if re.fullmatch(pattern, text, re.I)), None)


def is_prose(text: str | None) -> bool:
    return bool(text and re.search(r"[^\W\d_]{2}.*\s|\s.*[^\W\d_]{2}|^#", text))


def has_no_numbers(cells: Sequence[str]) -> bool:
    return not any(re.fullmatch(r"\s*-?[\d.,]+\s*", cell) for cell in cells)


def usual_width(lines: Sequence[Line]) -> tuple[int, int]:
    """The commonest number of cells, and how many lines have it."""
    widths = Counter(len(line.cells) for line in lines)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def first_full_line(lines: Sequence[Line]) -> int:
    """The first line that is about as full as the rows of the table."""
    width = max(usual_width([line for line in lines if len(line.cells) > 1])[0], 1)
    fullest = max(len(line.filled) for line in lines if len(line.cells) <= width)
    for position, line in enumerate(lines[:MAX_TITLE_LINES]):
        cells, filled = line.cells, len(line.filled)
        has_unnamed_index = (
            len(cells) == width and not cells[0].strip() and all(cells[3:]) and cells[-1].strip()
        )
        is_sparse = filled * 2 <= fullest and not has_unnamed_index
        if not is_sparse and not (len(cells) < width and filled <= 2):
            is_titled = len(lines[0].filled) == 1 < width - 1
            return position if is_titled or _heads_values(lines, position) != "no" else 0
    return 0


def find_header(lines: Sequence[Line], position: int, name: str, stated: bool | None) -> Header:
    """``position`` is the likeliest line, and ``stated`` the option `header`."""
    if stated is False:
        return Header(0, 0, [""] * len(lines[0].cells))
    verdict = "yes" if stated else _heads_values(lines, position)
    if position and _may_be_rows(lines, position, verdict):
        raise LakewrightError(
            "unclear_header",
            f"In {name}, the lines from '{_shown(lines[0])}' on have fewer cells than "
            f"'{_shown(lines[position])}', and may be rows or a title. Correct them, or set the "
            "option `skip` to the number of lines above the header.",
        )
    if verdict == "no":
        return Header(position, position, [""] * len(lines[position].cells))
    if verdict == "perhaps":
        raise LakewrightError(
            "unclear_header",
            f"In {name}, '{_shown(lines[position])}' may be the header or the first row. Set the "
            "option `header` to true or false.",
        )
    grouped = (_grouped(lines, upper) for upper in (position, position - 1) if upper >= 0)
    header = next(filter(None, grouped), None) or _continued(lines, position)
    if _are_units(lines, header.end):
        return header._replace(end=header.end + 1, units=_shown(lines[header.end]))
    return header


def _shown(line: Line) -> str:
    return " ".join(line.filled)[:60]


def _value_columns(lines: Sequence[Line], first: int, width: int) -> dict[int, set[str | None]]:
    """The columns that hold mostly values from a line on, and the kinds of those."""
    rows = [line.cells for line in lines[first : first + _JUDGED_ROWS]]
    found = {}
    for column in range(width):
        cells = (row[column].strip() for row in rows if column < len(row))
        kinds = [kind_of(cell) for cell in cells if cell and cell not in MISSING]
        if kinds.count(None) * 2 < len(kinds):
            found[column] = set(kinds)
    return found


def _heads_values(lines: Sequence[Line], position: int) -> str:
    """Whether a line is a header: yes, no, perhaps, or "untold" if no column holds values."""
    cells = [cell.strip() for cell in lines[position].cells]
    below = _value_columns(lines, position + 1, len(cells))
    if position + 1 == len(lines):
        below = {column: {kind_of(cell)} for column, cell in enumerate(cells) if kind_of(cell)}
    tops = {c: kind_of(cells[c]) for c in below if cells[c] and cells[c] not in MISSING}
    if not tops:
        return "untold"
    # Years and dates head the columns of a pivot, and pandas numbers columns that have no name.
    labels = [c for c, kind in tops.items() if kind in ("year", "date") and kind not in below[c]]
    named = [cell for cell in cells if cell]
    is_numbered = len(cells) > 2 and named == list(map(str, range(len(named))))
    if None in tops.values() or len(labels) == len(tops) > (0 in tops) or is_numbered:
        return "yes"
    is_evident = 0 in tops or bool({"number", "date", "boolean"} & set(tops.values()))
    return "no" if is_evident and not labels else "perhaps"


def _may_be_rows(lines: Sequence[Line], position: int, verdict: str) -> bool:
    """Whether the lines above the likeliest header could be rows that are short of cells."""
    above, line = lines[position - 1], lines[position]
    if line.follows_blank:
        return False
    if verdict == "yes":
        return False
    if kind_of(above.cells[0]) or position + 1 == len(lines):
        return True
    has_spaced_commas = all(cell.startswith(" ") for cell in line.cells[1:])
    return has_spaced_commas or len(above.filled) > 1 or not is_prose(above.filled[0])


def _are_units(lines: Sequence[Line], position: int) -> bool:
    """Whether a line has only words, and has them only over columns that hold nothing but values."""
    if position + 2 >= len(lines) or len(lines[position].cells) < 2:
        return False
    cells = [cell.strip() for cell in lines[position].cells]
    below = _value_columns(lines, position + 1, len(cells))
    filled = {column: cell for column, cell in enumerate(cells) if cell}
    if any(kind_of(cell) or cell in MISSING or re.search(r"\d", cell) for cell in filled.values()):
        return False
    is_over_values = all(None not in below.get(column, {None}) for column in filled)
    return is_over_values and len(cells) == len(lines[position + 1].cells)


def _grouped(lines: Sequence[Line], upper: int) -> Header | None:
    """Two rows of names, of which the upper one groups columns: "Online" over "Units", "Price"."""
    if upper + 2 >= len(lines) or lines[upper + 1].follows_blank:
        return None
    groups, names = ([cell.strip() for cell in lines[upper + n].cells] for n in (0, 1))
    if len(groups) != len(names) or not any(groups[1:]) or any(map(kind_of, names)):
        return None
    values = _value_columns(lines, upper + 2, len(names))
    if not values or not all(names[column] not in ("", *MISSING) for column in values):
        return None
    repeated = [name for name in names if name and names.count(name) > 1]
    is_shared = any(group and group == name for group, name in zip(groups, names, strict=True))
    has_gaps = not all(groups) or len(set(groups)) < len(groups)
    lacks_names = any(group and not name for group, name in zip(groups, names, strict=True))
    if not (has_gaps and (repeated or is_shared or lacks_names)):
        return None
    joined, spanning = [], ""
    for group, name in zip(groups, names, strict=True):
        joined.append(" ".join(dict.fromkeys(filter(None, [group or (name and spanning), name]))))
        if group or not name:
            spanning = group if name not in ("", group) else ""
    below = _continued(lines, upper + 1)
    return below if below.end > upper + 2 else Header(upper, upper + 2, joined)


def _continued(lines: Sequence[Line], position: int) -> Header:
    """A header whose names repeat may go on in the lines next to it, as "Total" does under
    "2024" and "2025"."""
    names = [cell.strip() for cell in lines[position].cells]
    repeated = {i for i, name in enumerate(names) if name and names.count(name) > 1}

    def continues(line: Line) -> bool:
        filled = {i for i, cell in enumerate(line.cells) if cell.strip()}
        return len(line.cells) == len(names) and 0 not in filled and filled <= repeated

    start, end = position, position + 1
    if position and not lines[position].follows_blank and continues(lines[position - 1]):
        start -= 1
        if end < len(lines) and continues(lines[end]):
            end += not re.search(r"\d", "".join(lines[end].cells))
    parts = zip(*(line.cells for line in lines[start:end]), strict=True)
    return Header(start, end, [" ".join(filter(None, map(str.strip, part))) for part in parts])
