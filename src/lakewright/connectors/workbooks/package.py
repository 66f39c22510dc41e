"""Putting a sheet into an .xlsx file while every other part keeps its bytes.

Libraries that load and save a workbook drop its charts, its pivot tables and the saved results of
its formulas.
"""

from __future__ import annotations

import hashlib
import io
import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

import openpyxl
import pyarrow as pa
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel

from lakewright.core.errors import LakewrightError
from lakewright.tables.rows import Rows
from lakewright.tables.types import convert, family

_BOOK, _LINKS, _STYLES = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml"
_TYPES, _CHAIN = "[Content_Types].xml", "xl/calcChain.xml"
_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_SHEET_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"
_FORMATS = {"date": 14, "timestamp": 22, "time": 21}  # Excel's built-in number formats
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each sheet's name, and the member that holds it."""
    links = {
        link.get("Id"): link.get("Target", "")
        for link in ElementTree.fromstring(archive.read(_LINKS))
    }
    return {
        sheet.get("name", ""): posixpath.join("/xl", links[sheet.get(f"{{{_RELATIONS}}}id")])[1:]
        for sheet in ElementTree.fromstring(archive.read(_BOOK)).iter(f"{{{_MAIN}}}sheet")
    }


def sheet_digests(path: Path) -> dict[str, str]:
    with zipfile.ZipFile(path) as archive:
        parts = sheet_parts(archive).items()
        return {name: hashlib.sha256(archive.read(part)).hexdigest() for name, part in parts}


def has_formulas(path: Path, sheet: str, unsaved: bool = False) -> bool:
    """With ``unsaved``, only those that no spreadsheet program has worked out yet."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        cells = archive.read(part) if (part := sheet_parts(archive).get(sheet)) else b""
    no_result = rb'<c (?:(?!t="str")[^>])*><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
    return bool(re.search(rb"<f[ >]", cells) and (not unsaved or re.search(no_result, cells)))


def write_workbook(old: Path | None, new: Path, sheets: Mapping[str, Rows]) -> None:
    with (
        zipfile.ZipFile(old or _blank(next(iter(sheets)))) as source,
        zipfile.ZipFile(new, "w", zipfile.ZIP_DEFLATED) as out,
    ):
        edited = {name: source.read(name).decode() for name in (_BOOK, _LINKS, _STYLES, _TYPES)}
        parts, written = sheet_parts(source), {_CHAIN}
        styles = {kind: _style(edited, number) for kind, number in _FORMATS.items()}
        for name, rows in sheets.items():
            part = parts.get(name) or _add_sheet(edited, name, {*source.namelist(), *written})
            attached = f"{posixpath.dirname(part)}/_rels/{posixpath.basename(part)}.rels"
            if attached in source.namelist() and re.search(
                rb'/(?:table|drawing|pivotTable)"', source.read(attached)
            ):
                message = f"Sheet '{name}' holds a chart, picture or Excel table, which loading would remove."
                raise LakewrightError("unusual_destination", f"{message} Load into another sheet.")
            written |= {part, attached}
            with out.open(part, "w", force_zip64=rows.count * len(rows.schema) > 10**7) as file:
                for text in _sheet(
                    rows, styles, bool(re.search(r'date1904="(?:1|true)"', edited[_BOOK]))
                ):
                    file.write(text.encode())
        # The chain lists the formulas that have gone, and those that remain must be worked out anew.
        for name in (_LINKS, _TYPES):
            edited[name] = re.sub(r"<[^<>]*calcChain\.xml[^<>]*/>", "", edited[name])
        edited[_BOOK] = re.sub(
            r"<calcPr(?![^>]*fullCalcOnLoad)", '<calcPr fullCalcOnLoad="1"', edited[_BOOK]
        )
        for name in (name for name in source.namelist() if name not in written):
            with out.open(name, "w") as file:
                shutil.copyfileobj(
                    io.BytesIO(edited[name].encode()) if name in edited else source.open(name), file
                )


def _blank(sheet: str) -> io.BytesIO:
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.worksheets[0].title = sheet
    book.save(file)
    return file


def _insert(edited: dict[str, str], part: str, closing: str, element: str) -> None:
    if closing not in edited[part]:
        message = (
            "This workbook is laid out in a way that cannot be edited safely. Load into a new file."
        )
        raise LakewrightError("unusual_destination", message)
    edited[part] = edited[part].replace(closing, element + closing, 1)


def _add_sheet(edited: dict[str, str], name: str, taken: set[str]) -> str:
    number = max(map(int, re.findall(r'sheetId="(\d+)"', edited[_BOOK])), default=0) + 1
    while (part := f"xl/worksheets/sheet{number}.xml") in taken or f'"lw{number}"' in edited[
        _LINKS
    ]:
        number += 1
    link = f'xmlns:r="{_RELATIONS}" r:id="lw{number}"'
    _insert(
        edited, _BOOK, "</sheets>", f'<sheet name={quoteattr(name)} sheetId="{number}" {link}/>'
    )
    link = f'<Relationship Id="lw{number}" Type="{_RELATIONS}/worksheet" Target="/{part}"/>'
    _insert(edited, _LINKS, "</Relationships>", link)
    _insert(
        edited, _TYPES, "</Types>", f'<Override PartName="/{part}" ContentType="{_SHEET_TYPE}"/>'
    )
    return part


def _style(edited: dict[str, str], number: int) -> int:
    """The position of a cell style with this number format, added unless an earlier load did."""
    style = f'<xf numFmtId="{number}" fontId="0" fillId="0" borderId="0" applyNumberFormat="1"/>'
    if style not in edited[_STYLES].partition("<cellXfs")[2]:
        _insert(edited, _STYLES, "</cellXfs>", style)
    listed = edited[_STYLES].partition("<cellXfs")[2].partition("</cellXfs>")[0]
    count = len(re.findall(r"<xf\b", listed))
    edited[_STYLES] = re.sub(r"<cellXfs[^>]*>", f'<cellXfs count="{count}">', edited[_STYLES])
    return len(re.findall(r"<xf\b", listed.partition(style)[0]))


def _sheet(rows: Rows, styles: Mapping[str, int], from_1904: bool) -> Iterator[str]:
    letters = [get_column_letter(n) for n in range(1, len(rows.schema) + 1)]

    def line(number: int, cells: tuple[str | None, ...]) -> str:
        placed = (
            f'<c r="{at}{number}"{cell}</c>'
            for at, cell in zip(letters, cells, strict=True)
            if cell
        )
        return f'<row r="{number}">{"".join(placed)}</row>'

    widths = (
        f'<col min="{n}" max="{n}" width="{min(max(len(name) + 2, 18), 60)}" customWidth="1"/>'
        for n, name in enumerate(rows.schema.names, 1)
    )
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<worksheet xmlns="{_MAIN}">'
    yield f"<cols>{''.join(widths)}</cols><sheetData>{line(1, tuple(map(_text, rows.schema.names)))}"
    first = 2
    for batch in rows.batches():
        columns = [_cells(column, styles, from_1904) for column in batch.columns]
        yield "".join(line(n, cells) for n, cells in enumerate(zip(*columns, strict=True), first))
        first += batch.num_rows
    yield "</sheetData></worksheet>"


def _text(value: str) -> str:
    """An inline string, which is never read as a formula."""
    safe = escape(_UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", value))
    return f' t="inlineStr"><is><t xml:space="preserve">{safe}</t></is>'


def _cells(column: pa.Array, styles: Mapping[str, int], from_1904: bool) -> list[str | None]:
    kind, epoch = family(column.type), MAC_EPOCH if from_1904 else WINDOWS_EPOCH
    if kind == "text":
        return [None if v is None else _text(v) for v in column.to_pylist()]
    if kind == "boolean":
        return [None if v is None else f' t="b"><v>{v:d}</v>' for v in column.to_pylist()]
    if kind == "number":
        return [v and f"><v>{v}</v>" for v in convert(column, pa.string()).to_pylist()]
    return [
        None if v is None else f' s="{styles[kind]}"><v>{to_excel(v, epoch)!r}</v>'
        for v in column.to_pylist()
    ]
