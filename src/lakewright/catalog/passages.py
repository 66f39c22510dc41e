"""Documents and long texts as passages, each short enough to embed."""

from __future__ import annotations

import io
import logging
import re
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from lakewright.connectors.protocol import Warn
from lakewright.core.text import encoding_of
from lakewright.tables.rows import Rows

if TYPE_CHECKING:
    from bs4 import BeautifulSoup

_CHARACTERS = 800  # about what the embedding model reads
_LARGEST_PART = 100_000_000


class Passage(NamedTuple):
    row: int
    text: str


def passages(rows: Rows, column: str, warn: Warn) -> Iterator[Passage]:
    unread = 0
    cells = (cell for batch in rows.batches() for cell in batch[column])
    for row, cell in enumerate(cells):
        value = cell.as_py()
        text = document_text(value) if isinstance(value, bytes) else value or ""
        unread += bool(value) and isinstance(value, bytes) and not text.strip()
        yield from (Passage(row, part) for part in divide(text))
    if unread:
        message = f"{unread:,} of the files hold no text that can be read, such as images or scans."
        warn("unreadable_documents", f"{message} They were not searched.")


def divide(text: str) -> Iterator[str]:
    """At headings, and else at the last end of a paragraph, a sentence or a word that fits."""
    for section in re.split(r"\n(?=#{1,6} )", text):
        start = 0
        while start < len(section):
            part = section[start : start + _CHARACTERS]
            if start + _CHARACTERS < len(section):
                ends = (part.rfind(mark, _CHARACTERS // 3) for mark in ("\n\n", ". ", "\n", " "))
                part = part[: next((end + 1 for end in ends if end > 0), None)]
            start += len(part)
            if part.strip():
                yield part.strip()


def document_text(content: bytes) -> str:
    """The text of a PDF, a Word file, a web page or a plain file; of anything else, none."""
    try:
        if content.startswith(b"%PDF"):
            import pypdf

            logging.getLogger("pypdf").setLevel(logging.CRITICAL)
            return "\n\n".join(
                page.extract_text() for page in pypdf.PdfReader(io.BytesIO(content)).pages
            )
        if content.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(content)).open("word/document.xml") as part:
                body = _soup(part.read(_LARGEST_PART), "xml")
            return "\n\n".join("".join(t.text for t in p("w:t")) for p in body("w:p"))
        if re.match(rb"\s*<(!doctype html|html)", content[:200], re.I):
            return _soup(content, "lxml").get_text("\n", strip=True)
        return content.decode(encoding_of(content, "A document"))
    except Exception:  # a damaged file raises whatever its parser meets first
        return ""


def _soup(markup: bytes, parser: str) -> BeautifulSoup:
    from bs4 import BeautifulSoup

    return BeautifulSoup(markup, parser)
