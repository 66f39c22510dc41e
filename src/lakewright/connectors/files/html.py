"""Web pages: their tables, or their text. No script is run."""

from __future__ import annotations

import re
import warnings
from functools import cached_property
from typing import Any

import pyarrow as pa
from bs4 import BeautifulSoup, Tag

from lakewright.connectors.files.cell_table import CellOptions
from lakewright.connectors.files.compression import unpacked
from lakewright.connectors.files.grid import Row, read_grid
from lakewright.connectors.files.picture import Picture
from lakewright.connectors.files.source_file import file_fingerprint
from lakewright.connectors.protocol import Keys, Since, Warn
from lakewright.core import names
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location, compression_of
from lakewright.tables.rows import Batches

PAGE = pa.schema([("url", pa.string()), ("title", pa.string()), ("text", pa.string())])
_BLOCKS = re.compile(r"^(?:p|div|br|li|tr|h\d|section|article|pre|blockquote|dt|dd|header|footer)$")
_MAX_SPAN = 1000  # HTML's own limit on colspan


class Options(CellOptions):
    encoding: str | None = None


class Html:
    def __init__(self, location: Location, warn: Warn) -> None:
        self.location, self.warn = location, warn
        self.options = location.parse_options(Options)
        self.holds_tables = location.format != "text"

    def destination(self) -> Picture:
        return Picture(self.location, self.warn)

    def tables(self) -> list[str]:
        """A page with no table has one all the same: a row with its text."""
        if self.location.format == "table" and not self._tables:
            message = (
                f"{self.location} has no table. If a script draws one, read the API behind it."
            )
            raise LakewrightError("no_table", message)
        return list(self._tables) or ["page"]

    def read(self, table: str, since: Since | None = None) -> Batches:
        if not self._tables:
            page = {"url": str(self.location), **title_and_text(self._page)}
            return iter([pa.RecordBatch.from_pylist([page], PAGE)])
        name = f"table '{table}' of {self.location}"
        return read_grid(
            _grid(self._tables[table]), name, self.options, self.location.expected(), self.warn
        )

    def keys(self, table: str) -> Keys:
        return Keys()

    def fingerprint(self, table: str) -> str:
        return file_fingerprint(self.location.path)

    @cached_property
    def _page(self) -> BeautifulSoup:
        path = self.location.path
        with unpacked(path, compression_of(path.name), self.location) as plain:
            return parse_page(plain.read_bytes(), self.options.encoding)

    @cached_property
    def _tables(self) -> dict[str, Tag]:
        found = self._page("table") if self.holds_tables else []
        found = [table for table in found if table.find(["td", "th"]) and not table.find("table")]
        labels = [t.get("id") or (t.caption and _words(t.caption)) for t in found]
        labels = [label or f"table_{number}" for number, label in enumerate(labels, 1)]
        return dict(zip(names.distinct(list(map(str, labels))), found, strict=True))


def parse_page(content: bytes, encoding: str | None) -> BeautifulSoup:
    with warnings.catch_warnings(action="ignore"):  # about pages that look like XML or a URL
        page = BeautifulSoup(content, "lxml", from_encoding=encoding)
    for unseen in page(["script", "style", "template", "noscript"]):
        unseen.decompose()
    for block in page(_BLOCKS):
        block.insert_before("\u2029")
        block.insert_after("\u2029")
    return page


def title_and_text(page: BeautifulSoup) -> dict[str, Any]:
    for cell in page(["td", "th"]):
        cell.insert_after(" ")
    lines = (" ".join(line.split()) for line in (page.body or page).get_text().split("\u2029"))
    return {"title": page.title and _words(page.title), "text": "\n".join(filter(None, lines))}


def _words(tag: Tag) -> str:
    return " ".join(tag.get_text().split())


def _grid(table: Tag) -> list[Row]:
    """A cell that spans several rows or columns stands in each. Rows of headings become one."""
    lines = table("tr")
    cells: list[dict[int, str]] = [{} for _ in lines]
    for number, line in enumerate(lines):
        column = 0
        for cell in line(["td", "th"]):
            while column in cells[number]:
                column += 1
            across = _span(cell, "colspan")
            for row in cells[number : number + _span(cell, "rowspan")]:
                row.update(dict.fromkeys(range(column, column + across), _words(cell)))
    width = max((max(row, default=-1) for row in cells), default=-1) + 1
    grid: list[Row] = [[row.get(column) or None for column in range(width)] for row in cells]
    headings = next((number for number, line in enumerate(lines) if line.find("td")), 1)
    if headings > 1:
        stacks = zip(*grid[:headings], strict=True)
        grid[:headings] = [[" ".join(dict.fromkeys(filter(None, stack))) for stack in stacks]]
    return grid


def _span(cell: Tag, attribute: str) -> int:
    digits = re.match(r"\s*(\d{1,6})", str(cell.get(attribute, "")))
    return min(max(int(digits[1]), 1), _MAX_SPAN) if digits else 1
