"""Small delimited files that can be read as one, since working out each alone costs far more than
its rows do. Such a file is the run's header line and then nothing but ordinary rows."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lakewright.connectors.files.csv_layout import CsvOptions, find_layout
from lakewright.connectors.files.footer import TOTAL
from lakewright.core.errors import LakewrightError

SMALL_BYTES = 1 << 20


@dataclass(frozen=True)
class Form:
    header: bytes  # the first line, with its ending
    separator: str

    @classmethod
    def of(cls, path: Path, separator: str | None) -> Form | None:
        """Of a file whose header is just its first line."""
        try:
            layout = find_layout(path, path.name, CsvOptions(separator=separator))
        except (LakewrightError, UnicodeError):
            return None
        if layout.data_start != 1 or layout.title or layout.quoting != "standard":
            return None
        return cls(path.read_bytes()[: layout.data_offset], layout.separator)

    def rows_of(self, data: bytes) -> bytes | None:
        """A file's lines after its header, unless they hold anything that needs a closer look."""
        if not data.startswith(self.header) or b"\\" in data or b"\0" in data:
            return None
        rows = data[len(self.header) :]
        try:
            text = rows.decode().rstrip("\r\n")
        except UnicodeError:
            return None
        if '"' in text and not self._well_quoted.fullmatch(text):
            return None
        cells = (cell.strip(' "') for cell in text.rpartition("\n")[2].split(self.separator))
        last = list(filter(None, cells))
        may_be_footer = len(last) < 2 or any(TOTAL.fullmatch(cell.rstrip(":")) for cell in last)
        return None if text and may_be_footer else rows.rstrip(b"\r\n") + b"\n"

    @cached_property
    def _well_quoted(self) -> re.Pattern[str]:
        edge = rf"{re.escape(self.separator)}\r\n"
        cell = rf'(?:"(?:[^"]|"")*+"|[^"{edge}]*+)'
        return re.compile(rf"{cell}(?:[{edge}]{cell})*+")
