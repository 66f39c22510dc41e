"""A text file as UTF-8, which is all that the parsers read."""

from __future__ import annotations

import codecs
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from lakewright.core.text import encoding_of, not_text

_CHUNK = 1 << 18


class Utf8File(NamedTuple):
    path: Path
    saved_in: str  # the original's encoding


@contextmanager
def as_utf8(path: Path, name: str, given: str | None) -> Iterator[Utf8File]:
    """Decoding is strict, so a byte that does not fit stops the read."""
    sample = _first_beyond_ascii(path)
    if not (given or sample):
        yield Utf8File(path, "utf-8")
        return
    encoding = given or encoding_of(sample, name)
    is_ready = encoding == "utf-8" and not sample.startswith(codecs.BOM_UTF8)
    with tempfile.TemporaryDirectory(prefix="lakewright-") as scratch:
        copy = Path(scratch) / "text"
        try:
            with path.open(encoding=encoding, newline="") as file, copy.open("wb") as out:
                text = file.read(_CHUNK).removeprefix("\ufeff")
                while text:
                    out.write(b"" if is_ready else text.encode())
                    text = file.read(_CHUNK)
        except (UnicodeError, LookupError):
            raise not_text(name, encoding) from None
        yield Utf8File(path if is_ready else copy, encoding)


def _first_beyond_ascii(path: Path) -> bytes:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK) + file.readline(_CHUNK):
            if not chunk.isascii() or b"\0" in chunk:
                return chunk
    return b""
