"""A table with its profile, and the values in it that a request names."""

from __future__ import annotations

import re
from dataclasses import dataclass

from lakewright.catalog.catalog import TableProfile
from lakewright.catalog.profile import profile_columns
from lakewright.catalog.words import STOP_WORDS
from lakewright.connectors.protocol import Keys
from lakewright.core import duck
from lakewright.core.names import quote
from lakewright.core.rows import Rows
from lakewright.core.types import family


@dataclass(frozen=True)
class Table:
    """A step's output, as far as it has been tried, with the profile of all of it."""

    id: str
    rows: Rows
    profile: TableProfile

    @classmethod
    def profiled(cls, name: str, rows: Rows) -> Table:
        columns = profile_columns(rows) if rows.schema.names else []
        profile = TableProfile(name=name, row_count=rows.count, columns=columns, keys=Keys())
        return cls(name, rows, profile)

    @property
    def columns(self) -> list[str]:
        return duck.column_names(self.rows)

    @property
    def is_complete(self) -> bool:
        return self.rows.count == self.profile.row_count and not self.profile.is_sample


def named_values(table: Table, text: str) -> dict[str, list[str]]:
    """Each value that stands in ``text`` as whole words, and the columns that hold it."""
    found: dict[str, list[str]] = {}
    flat = re.sub(r"[\s_-]+", " ", text.lower())
    with duck.confined() as connection:
        duck.register(connection, "t", table.rows)
        for column, kind in zip(table.columns, table.rows.schema.types, strict=True):
            if family(kind) == "text":
                plain = f"translate(lower(trim({quote(column)})), '_-', '  ')"
                sql = (
                    f"select distinct {quote(column)} from t where contains(?, {plain}) order by 1"
                )
                for (value,) in connection.execute(sql, [flat]).fetchall():
                    if _stands_in(value.strip(), text):
                        found.setdefault(value, []).append(column)
    longest = (v for v in found if not any(v.lower() in o.lower() != v.lower() for o in found))
    return {value: found[value] for value in longest}


def _stands_in(value: str, text: str) -> bool:
    pattern = r"[\s_-]+".join(map(re.escape, re.split(r"[\s_-]+", value)))
    if not re.search(r"\w", value):
        return False
    if value.lower() in STOP_WORDS or len(value) < 3:  # "IN", "F": only as spelt, or in quotes
        shouted = value.isupper() and value not in ("A", "I")
        edge = (r"(?<![\w'])", r"(?!\w)") if shouted else (r"[\"'`]", r"[\"'`]")
        return bool(re.search(edge[0] + pattern + edge[1], text))
    plural = "" if value.isupper() else "(?:e?s)?"  # "names" is not several of the code NAM
    return bool(re.search(rf"(?<!\w){pattern}{plural}(?!\w)", text, re.I))
