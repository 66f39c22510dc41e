"""Linking a request to the data: the values that it names, and the keys that join two tables."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

from lakewright.catalog.catalog import TableProfile
from lakewright.catalog.profile import ColumnProfile, profile_columns
from lakewright.catalog.words import STOP_WORDS, words
from lakewright.connectors.protocol import Keys
from lakewright.core import duck
from lakewright.core.names import quote
from lakewright.core.rows import Rows
from lakewright.core.types import family

_LEAST_OVERLAP = 0.3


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
    # In "sent after May", "sent" is a verb, even if it is also a status.
    verb = r"(?! (?:on|in|at|by|after|before|since|during|between)\b)" * value.endswith("ed")
    plural = "" if value.isupper() else "(?:e?s)?"  # "names" is not several of the code NAM
    return bool(re.search(rf"(?<!\w){pattern}{plural}(?!\w){verb}", text, re.I))


def declared_key(left: TableProfile, right: TableProfile) -> list[dict[str, str]]:
    """The foreign keys between two tables, each from the left's columns to the right's."""
    found = []
    for child, parent in ((left, right), (right, left)):
        for key in child.keys.foreign:
            ours = [child.column(name) for name in key.columns]
            theirs = [parent.column(name) for name in key.references]
            if key.table.lower() == parent.name.lower() and len(ours) == len(theirs):
                pairs = [(a.name, b.name) for a, b in zip(ours, theirs, strict=True) if a and b]
                found.append(dict(pairs) if child is left else {b: a for a, b in pairs})
    return [key for key in found if key]


def join_key(left: Table, right: Table, named: Collection[str]) -> dict[str, str] | None:
    """How two tables join: by a foreign key, or by related names whose values overlap.

    ``named`` holds the columns that the request mentions, which decide between rivals.
    """
    if declared := declared_key(left.profile, right.profile):
        return max(declared, key=lambda key: sum(c in named for pair in key.items() for c in pair))
    scored = []
    with duck.confined() as connection:
        duck.register(connection, "l", left.rows)
        duck.register(connection, "r", right.rows)
        for a, b in product(left.profile.columns, right.profile.columns):
            if (likeness := _likeness(left, a, right, b, named)) and a.distinct and b.distinct:
                shared = shared_values(connection, "l", a.name, "r", b.name)
                overlap = shared / min(a.distinct, b.distinct)
                unique = max(
                    a.distinct / left.profile.row_count, b.distinct / right.profile.row_count
                )
                if overlap >= _LEAST_OVERLAP or not (left.is_complete and right.is_complete):
                    scored.append((likeness + overlap + 3 * unique, a.name, b.name))
    return dict([max(scored)[1:]]) if scored else None


def shared_values(connection: duck.Duck, left: str, a: str, right: str, b: str) -> int:
    ((count,),) = connection.execute(
        f"select count(v) from (select {quote(a)}::varchar as v from {quote(left)} intersect "
        f"select {quote(b)}::varchar from {quote(right)})"
    ).fetchall()
    return int(count)


def _likeness(
    left: Table, a: ColumnProfile, right: Table, b: ColumnProfile, named: Collection[str]
) -> float:
    if a.family != b.family and {a.family, b.family} != {"text", "number"}:
        return 0
    ours, theirs = words(a.name), words(b.name)
    both_named = a.name in named and b.name in named
    # customers.id and orders.customer_id
    for key, other, owner in ((ours, theirs, left), (theirs, ours, right)):
        if other[-len(key) :] == key and set(other[: -len(key)]) & set(words(owner.profile.name)):
            return 3 + both_named
    if ours == theirs:  # two tables' own ids, or their names, are seldom the same thing
        return (0.5 if ours in (["id"], ["name"]) else 2) + both_named
    keyish = {"id", "code", "key"}
    return 1 + both_named if keyish & set(ours) and keyish & set(theirs) else float(both_named)
