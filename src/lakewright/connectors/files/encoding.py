"""Which encoding a text file is in."""

from __future__ import annotations

import codecs
from pathlib import Path

from lakewright.connectors.protocol import Warn
from lakewright.core.errors import LakewrightError

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def detect_encoding(path: Path, name: str, given: str | None, warn: Warn) -> str:
    """An encoding in which the whole file decodes."""
    with path.open("rb") as file:
        start = file.read(4096)
    stated = given or next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)
    if not stated and start.count(0) > len(start) / 4:
        stated = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    for encoding in [stated] if stated else ["utf-8", "cp1252"]:
        if _decodes(path, encoding):
            if not stated and encoding != "utf-8":
                message = f"{name} is not UTF-8, and was read as Windows-1252."
                warn("encoding_guessed", f"{message} If letters look wrong, set `encoding`.")
            return encoding
    raise LakewrightError(
        "bad_encoding",
        f"{name} is not text in {stated or 'UTF-8 or Windows-1252'}. "
        "Set the option `encoding` to the one it was saved in.",
    )


def _decodes(path: Path, encoding: str) -> bool:
    try:
        "".encode(encoding)  # which refuses codecs that are not for text
        decoder = codecs.getincrementaldecoder(encoding)()
        with path.open("rb") as file:
            while chunk := file.read(1 << 18):
                decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except (UnicodeError, LookupError):
        return False
    return True
