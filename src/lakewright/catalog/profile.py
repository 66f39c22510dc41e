"""Profiles of whole columns."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from lakewright.core.names import quote
from lakewright.tables import duck
from lakewright.tables.rows import Rows
from lakewright.tables.types import family, type_name
from lakewright.tables.values import json_rows

FREQUENT = 10
_LONGEST_VALUE = 200


class ColumnProfile(BaseModel):
    name: str
    type: str
    family: str
    nulls: int
    distinct: int | None = None
    min: Any = None
    max: Any = None
    frequent: list[tuple[Any, int]] = []  # value and count, commonest first


def profile_columns(rows: Rows) -> list[ColumnProfile]:
    nulls = [0] * len(rows.schema)
    for batch in rows.batches():
        nulls = [n + column.null_count for n, column in zip(nulls, batch.columns, strict=True)]
    profiles = [
        ColumnProfile(name=f.name, type=type_name(f.type), family=family(f.type), nulls=n)
        for f, n in zip(rows.schema, nulls, strict=True)
    ]
    with duck.confined() as connection:
        columns = duck.register(connection, "t", rows)
        for profile, column in zip(profiles, columns, strict=True):
            if profile.family not in ("nested", "other") and profile.nulls < rows.count:
                _measure(connection, quote(column), profile)
    return profiles


def _measure(connection: duck.Duck, column: str, profile: ColumnProfile) -> None:
    sql = f"""
        with counts as materialized (
            select {column} as value, count(*) as n from t where {column} is not null group by 1)
        select * from (from counts order by n desc, value limit {FREQUENT}),
            (select count(*) as different, min(value) as low, max(value) as high from counts)
        order by n desc, value"""
    found = json_rows(pa.Table.from_batches(duck.stream(connection, sql)))
    found = [[v[:_LONGEST_VALUE] if isinstance(v, str) else v for v in row] for row in found]
    profile.distinct, profile.min, profile.max = found[0][2:]
    profile.frequent = [(row[0], row[1]) for row in found]
