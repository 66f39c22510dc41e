"""Which source columns a described column may come from, and so which table is the grain."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache

from lakewright.agents.build.columns.star import Member, star
from lakewright.agents.build.spec import Column, Target
from lakewright.catalog.links import Table
from lakewright.catalog.profile import ColumnProfile
from lakewright.catalog.references import is_key, is_time, own_key, references, subject
from lakewright.catalog.words import STOP_WORDS, words
from lakewright.core.names import identifier, unused

_SAME, _IN_THE_RUNNING = 1.0, 0.4
_OTHER_TYPE = 0.3
_DESCRIBES_A_TIME = r"(?i)(?:the )?(?:date|day|timestamp|when)\b"
_TIMES = {"date", "day", "at", "time", "timestamp"}
_QUANTITIES, _COUNTS = {"amount", "total", "sum", "average", "avg", "value"}, {"count", "number"}
_FARTHER, _TOTALLED = 0.95, 0.8  # what a match is worth for each join, and if it must be totalled


@dataclass(frozen=True)
class Field:
    """A column within reach of the grain, under a name that needs no table before it."""

    name: str
    member: Member
    column: ColumnProfile
    meaning: str
    stands_for: tuple[frozenset[str], ...] = ()  # the keys of the tables that it is joined to

    def likeness(self, wanted: Column) -> float:
        """1 if the names or the descriptions say that it is the same thing."""
        ours, own = set(words(wanted.name)), set(words(self.column.name))
        ours -= {"is", "has"} - own if self.column.family == "boolean" else set()
        about = set(subject(self.member.table))
        said, meant = _content(wanted.description), _content(self.meaning)
        if ours in (own, own | about, *self.stands_for):
            return _SAME
        by_name = max(_overlap(ours, own), _overlap(ours, own | about))
        if said and said == meant and ours & own and self.column.distinct:
            return _SAME
        mentioned = len(own & (said | ours)) / len(own) if own else 0
        named = len(about & (said | ours)) / len(about) if about else 0
        return 0.4 * by_name + 0.25 * _overlap(said, meant) + 0.15 * mentioned + 0.1 * named

    def is_just(self, wanted: Column) -> bool:
        return self.likeness(wanted) == _SAME

    def worth(self, wanted: Column) -> float:
        nearness = _FARTHER ** (len(self.member.path) - 1)
        nearness *= _TOTALLED if self.member.is_totalled else 1
        return self.likeness(wanted) * nearness * (1 if self._suits(wanted) else _OTHER_TYPE)

    def _suits(self, wanted: Column) -> bool:
        """Whether its type is the one that the wanted name or description suggests."""
        said, column = words(wanted.name), self.column
        if self.is_just(wanted):
            return True
        if _TIMES & set(said[-1:]) or re.match(_DESCRIBES_A_TIME, wanted.description):
            return is_time(column)
        if _QUANTITIES & set(said) and not _COUNTS & set(said):
            return column.family == "number" and not is_key(column.name)
        return True


def fields_for(
    target: Target, tables: Sequence[Table], described: Mapping[str, list[Column]]
) -> list[Field]:
    """Those around the table from which most of the target can be reached. Its own come first."""
    links, name = references(tables), set(words(target.name or ""))

    def fit(fields: list[Field]) -> float:
        reached = sum(max(field.worth(column) for field in fields) for column in target.columns)
        about = set(subject(fields[0].member.table))
        return reached + 2 * _overlap(name, about)

    return max((_fields(star(table, tables, links), described) for table in tables), key=fit)


def likeliest(wanted: Column, fields: Sequence[Field]) -> list[Field]:
    """The best match, and those near it that one expression could combine with it."""
    ranked = sorted(((field.worth(wanted), field) for field in fields), key=lambda pair: -pair[0])
    most, best = ranked[0]
    return [
        field
        for worth, field in ranked
        if worth > _IN_THE_RUNNING * most
        and (
            field.member is best.member or not (field.member.is_totalled or best.member.is_totalled)
        )
    ]


def _fields(members: Sequence[Member], described: Mapping[str, list[Column]]) -> list[Field]:
    meanings = {
        (table.lower(), column.name.lower()): column.description
        for table, columns in described.items()
        for column in columns
    }
    found: dict[str, Field] = {}
    for member in members:
        table = member.table
        for column in table.profile.columns:
            is_repeated = (
                member.is_totalled
                and not own_key(table)
                and members[0].table.profile.column(column.name)
            )
            if is_repeated or (column.name in member.on.values() and not member.is_totalled):
                continue
            owner = [w for w in subject(table) if member.near and w not in words(column.name)]
            name = unused(identifier("_".join([*owner, column.name])), found)
            meaning = meanings.get((table.profile.name.lower(), column.name.lower()), "")
            keys = (
                frozenset([*subject(parent.table), *words(parent.on[column.name])])
                for parent in members
                if parent.near is member and not parent.is_totalled and column.name in parent.on
            )
            found[name] = Field(name, member, column, meaning, tuple(keys))
    return list(found.values())


@lru_cache(maxsize=10_000)  # every description meets every other, for each possible grain
def _content(text: str) -> frozenset[str]:
    return frozenset(words(text)) - STOP_WORDS


def _overlap(a: Set[str], b: Set[str]) -> float:
    return len(a & b) / len(a | b) if a and b else 0
