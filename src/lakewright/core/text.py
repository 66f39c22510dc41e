"""Bytes as text. chardet names the encoding."""

from __future__ import annotations

import re
from pathlib import Path

from lakewright.core.errors import LakewrightError, UsageError

_WESTERN = "cp1252"
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += [f"cp{page}" for page in (932, 949, *range(1250, 1257))] + ["gb18030", "big5hkscs"]
_WESTERN_WEIGHT = 1.5  # on a few words, chardet takes Western text for Central European
_LEAST_CONFIDENCE = 0.02


def encoding_of(data: bytes, name: object) -> str:
    """Only the cells that are not ASCII are evidence: thousands of digits would drown them."""
    import chardet

    if b"\0" not in data:
        data = b" ".join(cell for cell in re.split(rb"[\n,;\t]", data) if not cell.isascii())
    guesses = chardet.detect_all(
        data, ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False
    )
    confidence, encoding = max(
        (g["confidence"] * (_WESTERN_WEIGHT if g["encoding"] == _WESTERN else 1), g["encoding"])
        for g in guesses
        if g["encoding"] or len(guesses) == 1
    )
    if not encoding:
        raise not_text(name, "any usual encoding")
    if confidence < _LEAST_CONFIDENCE and encoding not in (_WESTERN, "utf-8"):
        raise LakewrightError(
            "bad_encoding",
            f"{name} is not UTF-8, and has too few letters to tell what it is; perhaps {encoding} "
            f"or {_WESTERN}. Save it as UTF-8, or set the option `encoding`.",
        )
    return encoding


def not_text(name: object, encoding: str) -> LakewrightError:
    fix = "Save it as UTF-8, or set the option `encoding` to the one it was saved in."
    return LakewrightError("bad_encoding", f"{name} is not text in {encoding}. {fix}")


def read_text(path: Path) -> str:
    """A short file that a person wrote."""
    try:
        data = path.read_bytes()
        return data.decode(encoding_of(data, path))
    except (OSError, UnicodeError) as error:
        raise UsageError("missing_file", f"{path} cannot be read as text: {error}.") from None
