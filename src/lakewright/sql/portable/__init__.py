"""A DuckDB query as PostgreSQL, if every part of it is known to mean the same there."""

from __future__ import annotations

from lakewright.core.names import digest


def view_name(reference: str) -> str:
    """What a translated query calls an input."""
    return f"_lakewright_{digest(reference.lower(), 16)}"
