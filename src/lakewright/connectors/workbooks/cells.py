"""The cells of a sheet, as the text that a person would have typed for each."""

from __future__ import annotations

import datetime as dt
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import openpyxl
from python_calamine import CalamineWorkbook, SheetTypeEnum

from lakewright.connectors.files.compression import require_sane_size
from lakewright.connectors.files.grid import Code, Duration, Row
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location
from lakewright.tables.values import as_text

XLSX = ("xlsx", "xlsm")


@contextmanager
def readable(path: Path, location: Location) -> Iterator[None]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            require_sane_size(unpacked, path.stat().st_size, location)
        with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            yield
    except (LakewrightError, OSError):
        raise
    except Exception as error:  # the readers raise whatever their parsers do
        raise LakewrightError(
            "unreadable_file",
            f"{location} cannot be read as a workbook ({error}). Save it again without a "
            "password, or set the option `format` if it is really another kind of file.",
        ) from None


def sheet_names(path: Path, location: Location) -> list[str]:
    with readable(path, location), path.open("rb") as file:
        sheets = CalamineWorkbook.from_filelike(file).sheets_metadata
        return [sheet.name for sheet in sheets if sheet.typ == SheetTypeEnum.WorkSheet]


def read_sheet(path: Path, sheet: str, location: Location) -> list[Row]:
    """calamine reads every format, but gives #DIV/0! as an empty cell and 17 digits as a float."""
    with readable(path, location), path.open("rb") as file:
        found = CalamineWorkbook.from_filelike(file).get_sheet_by_name(sheet)
        if location.kind not in XLSX or not zipfile.is_zipfile(path):
            rows = found.to_python(skip_empty_area=False)
            grid = [[_text(value) or None for value in row] for row in rows]
        else:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            cells = book[sheet]
            cells.reset_dimensions()  # which many programs state wrongly
            grid = [_trimmed(list(map(_shown, row))) for row in cells.iter_rows()]
        for (top, left), (bottom, _) in found.merged_cell_ranges or ():
            _fill_down(grid, top, bottom, left)
        return list(grid)


def _fill_down(grid: list[list[str | None]], top: int, bottom: int, column: int) -> None:
    """A cell that is merged over several rows stands in each that holds anything else."""
    if top < len(grid) and column < len(grid[top]):
        for row in filter(any, grid[top + 1 : bottom + 1]):
            row += [None] * (column + 1 - len(row))
            row[column] = grid[top][column]


def _shown(cell: Any) -> str | None:
    """A whole number in a format such as 00000 or 000-00-0000 is a code, with those zeros."""
    value = cell.value
    if type(value) is not int or value < 0 or not cell.number_format.startswith("00"):
        return _text(value)
    form = cell.number_format.replace("\\", "")
    if form.strip("0- ") or len(str(value)) > form.count("0"):
        return _text(value)
    digits = iter(str(value).zfill(form.count("0")))
    return Code("".join(next(digits) if sign == "0" else sign for sign in form))


def _trimmed(row: list[str | None]) -> list[str | None]:
    while row and row[-1] is None:
        row.pop()
    return row


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return re.sub(r"_x(00[0-9A-F]{2}|FFF[EF])_", lambda code: chr(int(code[1], 16)), value)
    if isinstance(value, float):  # every number in a sheet is one, whole numbers too
        is_plain = value == 0 or 1e-9 < abs(value) < 1e15
        return as_text(Decimal(repr(value)).normalize()) if is_plain else repr(value)
    if isinstance(value, dt.timedelta):
        duration = Duration(as_text(value))
        duration.value = value
        return duration
    if isinstance(value, dt.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return None if value is None else as_text(value)
