"""A table with its profile, and the values in it that a request names."""

from __future__ import annotations

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.catalog.catalog import TableProfile
from lakewright.catalog.profile import profile_columns
from lakewright.catalog.words import STOP_WORDS
from lakewright.connectors.protocol import Keys
from lakewright.tables import duck
from lakewright.tables.rows import Rows
from lakewright.tables.types import family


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
    flat = _flattened(text)
    for column, cells in zip(table.columns, table.rows.to_arrow().columns, strict=True):
        if family(cells.type) == "text":
            values = cells.unique().cast(pa.string()).drop_null()
            lengths = pc.utf8_length(pc.utf8_trim_whitespace(values))
            values = values.filter(pc.less_equal(lengths, len(text)))
            for value in sorted(v for v in values.to_pylist() if _flattened(v) in flat):
                if _stands_in(value.strip(), text):
                    found.setdefault(value, []).append(column)
    longest = (v for v in found if not any(v.lower() in o.lower() != v.lower() for o in found))
    return {value: found[value] for value in longest}


def _flattened(text: str) -> str:
    return " ".join(text.lower().replace("_", " ").replace("-", " ").split())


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
