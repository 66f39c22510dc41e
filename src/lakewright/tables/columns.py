"""Finding the columns that a plan names."""

from __future__ import annotations

from collections.abc import Sequence

from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.names import quote
from lakewright.tables import duck
from lakewright.tables.rows import Rows


def find_columns(wanted: Sequence[str], rows: Rows, where: str) -> list[str]:
    """Columns in the table's own spelling. Letter case is forgiven where it is not needed."""
    found = []
    for name in wanted:
        matches = [c for c in rows.schema.names if c == name]
        matches = matches or [c for c in rows.schema.names if c.lower() == name.lower()]
        if len(matches) != 1:
            hint = suggest(name, rows.schema.names, "columns")
            raise LakewrightError("unknown_column", f"{where} has no column '{name}'. {hint}")
        found += matches
    return found


def sql_columns(wanted: Sequence[str], rows: Rows, where: str) -> list[str]:
    """The same, quoted as SQL over ``rows`` must spell them."""
    spelling = dict(zip(rows.schema.names, duck.column_names(rows), strict=True))
    return [quote(spelling[name]) for name in find_columns(wanted, rows, where)]
