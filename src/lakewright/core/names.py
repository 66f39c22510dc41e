"""Names of columns, tables and steps: quoting them, and keeping them distinct."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def digest(text: str, length: int = 6) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def distinct(names: Sequence[str]) -> list[str]:
    """Number exact repeats (``id``, ``id_2``), and name blanks after their position."""
    taken, result = set(names), []
    for position, name in enumerate(names, 1):
        if not name or name in result:
            name = unused(name or f"column_{position}", taken)
            taken.add(name)
        result.append(name)
    return result


def unused(name: str, taken: Collection[str]) -> str:
    """``name``, with a number after it if it is taken in any letter case."""
    lowered = {other.lower() for other in taken}
    candidate, count = name, 1
    while candidate.lower() in lowered:
        count += 1
        candidate = f"{name}_{count}"
    return candidate


def fit(names: Sequence[str], *, ignore_case: bool, max_bytes: int | None = None) -> list[str]:
    """Names that a system can hold. Each depends on its own spelling, never on its position."""
    spellings = Counter(name.lower() for name in names)
    fitted = []
    for name in names:
        clashes = ignore_case and spellings[name.lower()] > 1 and name != name.lower()
        if clashes or (max_bytes and len(name.encode()) > max_bytes):
            stem = name.encode()[: max_bytes - 7 if max_bytes else None].decode(errors="ignore")
            name = f"{stem}_{digest(name)}"
        fitted.append(name)
    return fitted


def identifier(text: str) -> str:
    """A lower-case identifier made from any text."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9_]+", "_", plain.lower()).strip("_") or "data"
    return f"t_{name}" if name[0].isdigit() else name
