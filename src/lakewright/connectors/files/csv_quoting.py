"""How a delimited file uses quotes.

Parsers forgive a quote that is never closed, and then take thousands of rows for one cell. So the
whole file is first held to the grammar of one way of quoting.
"""

from __future__ import annotations

import mmap
import re
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.core.errors import LakewrightError

# standard: "a ""b""". backslash: "a \"b\"". none: a quote is text. dump: also \t, \n and \\.
Quoting = Literal["standard", "backslash", "none", "dump"]
_CHUNK_BYTES = 1 << 20
_INSIDE = {"standard": r'(?:[^"]|"")*', "backslash": r'(?:[^"\\]|\\["\\])*'}


def find_quoting(
    path: Path, name: str, start: int, separator: str, given: Quoting | None
) -> Quoting:
    """``start`` is the offset of the table's first line."""
    if given in ("none", "dump"):
        return given
    between = _escaped(separator)
    edge = rf"[{between}\r\n]"
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:

        def has(pattern: str) -> bool:
            return re.compile(pattern.encode()).search(data, start) is not None

        def has_quoted_cell() -> bool:
            return has(rf'"(?<![^{between}\r\n]")(?:[^"]|"")*+"(?:{edge}|\Z)')

        is_dump = separator == "\t" and not given and has(rf"\\N(?<={edge}\\N)(?:{edge}|\Z)")
        if is_dump and not has_quoted_cell() and not has(r"\\(?<!\\\\)(?:\\\\)*+[^\\Ntnr]"):
            return "dump"
        line = _first_fault(path, start, separator, given or "standard")
        if not line:
            return given or "standard"
        if not given and has(r'\\"') and not _first_fault(path, start, separator, "backslash"):
            return "backslash"
        # Tab-separated text has no quoting of its own. Elsewhere, a lone quote is damage.
        is_open = has(rf'"(?<![^{between}\r\n]")[^"{between}\r\n]*+(?!")')
        if not given and not has_quoted_cell() and (separator == "\t" or not is_open):
            return "none"
    raise LakewrightError(
        "bad_quote",
        f"In {name}, the quote that opens a cell on line {line:,} is not closed at the cell's end. "
        "Correct it, or set the option `quoting: none` if quotes are plain text there.",
    )


def _first_fault(path: Path, start: int, separator: str, quoting: str) -> int | None:
    """The line on which the first badly quoted cell starts."""
    between = _escaped(separator)
    inside, barred = _INSIDE[quoting], r"\\" if quoting == "backslash" else ""
    plain = rf'[^"{between}\r\n{barred}][^{between}\r\n{barred}]*'
    cell = rf'(?:"{inside}"[ \x1a]*|{plain}|)'
    cells = rf"(?:{cell}[{between}\r\n])*"
    with path.open("rb") as file:
        file.seek(start)
        resume, is_open = start, False  # the last place that is known to be outside quotes
        while chunk := file.read(_CHUNK_BYTES) + file.readline():
            text = b'"' + chunk if is_open else chunk
            is_simple = quoting == "standard" and _pairs_up(text, separator)
            if b'"' not in text or is_simple or _matches(text, cells + cell):
                resume, is_open = file.tell(), False
            else:
                is_open = True
                if not _matches(text, f'{cells}"{inside}'):
                    break
    if not is_open:
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        sound = re.compile((cells.replace(inside, f"{inside}+") + "+").encode()).match(data, resume)
        end = sound.end() if sound else resume
        offsets = range(0, end, _CHUNK_BYTES)
        return 1 + sum(data[at : min(at + _CHUNK_BYTES, end)].count(b"\n") for at in offsets)


def _escaped(separator: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in separator.encode())


def _pairs_up(text: bytes, separator: str) -> bool:
    """Whether each pair of quotes stands between the edges of cells or other pairs. Such text fits the
    grammar, and this takes a tenth of the time."""
    data = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    if len(quotes) % 2:
        return False
    is_edge = np.zeros(256, bool)
    is_edge[list(f'{separator}\r\n"'.encode())] = True
    beside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
    return bool(is_edge[data.take(beside, mode="clip")].all())


def _matches(text: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(text), rf"^{pattern}\z").as_py())
