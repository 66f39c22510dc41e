"""The tables around a grain, joined so that no row of it is lost or counted twice."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from lakewright.agents.briefing import sql_name
from lakewright.catalog.links import Table
from lakewright.catalog.references import (
    Reference,
    is_key,
    is_time,
    is_unique,
    own_key,
    version_columns,
)
from lakewright.core import duck
from lakewright.core.names import quote

_FARTHEST = 3  # joins from the grain
_SECONDS = 30


@dataclass(eq=False)
class Member:
    """A table's place: the grain itself, one that it looks a row up in, or one that is totalled."""

    table: Table
    near: Member | None = None  # the one that it is joined to
    on: dict[str, str] = field(default_factory=dict)  # that one's columns -> its own
    is_totalled: bool = False
    by_values: bool = False

    @property
    def path(self) -> list[Member]:
        """From the grain to here."""
        return [*(self.near.path if self.near else []), self]

    @property
    def versions(self) -> list[str]:
        key = own_key(self.table)
        return version_columns(self.table) if key and not is_unique(self.table, key) else []

    @property
    def rows(self) -> str:
        name, key = self.table.id, own_key(self.table)
        if not (key and self.versions):
            return name
        order = ", ".join(f"{sql_name(column)} desc" for column in self.versions)
        latest = f"row_number() over (partition by {sql_name(key.name)} order by {order}) = 1"
        return f"(select * from {name} qualify {latest} or {sql_name(key.name)} is null) as {name}"

    def condition(self, alias: str = "", keys: Sequence[str] = ()) -> str:
        assert self.near
        pairs = []
        for (theirs, ours), key in zip(self.on.items(), keys or self.on.values(), strict=True):
            a, b = self.near.table.profile.column(theirs), self.table.profile.column(ours)
            sides = [
                f"{self.near.table.id}.{sql_name(theirs)}",
                f"{alias or self.table.id}.{sql_name(key)}",
            ]
            if a and b and a.family != b.family:
                sides = [f"{side}::{'timestamp' if is_time(a) else 'text'}" for side in sides]
            pairs.append(" = ".join(sides))
        return " and ".join(pairs)


def star(grain: Table, tables: Sequence[Table], links: Sequence[Reference]) -> list[Member]:
    """Nearest first, and each table once."""
    members = {grain.id: Member(grain)}
    for member in (found := [members[grain.id]]):
        for new in _around(member, links) if len(member.path) <= _FARTHEST else ():
            if new.table.id not in members:
                members[new.table.id] = new
                found.append(new)
    siblings = (_sibling(found[0], table) for table in tables if table.id not in members)
    return [*found, *filter(None, siblings)]


def _around(member: Member, links: Sequence[Reference]) -> Iterator[Member]:
    key = own_key(member.table)
    has_children = member.is_totalled or not member.near
    for link in sorted(links, key=lambda link: (link.by_values, len(link.column))):
        if link.child is member.table and not member.is_totalled:
            parent = Member(link.parent, member, {link.column: link.key}, False, link.by_values)
            column = link.parent.profile.column(link.key)
            if parent.versions or (column and is_unique(link.parent, column)):
                yield parent
        elif link.parent is member.table and has_children and key:
            yield Member(link.child, member, {link.key: link.column}, True, link.by_values)


def _sibling(grain: Member, table: Table) -> Member | None:
    """Another table of facts, by the keys and times that both have, if those identify a row here."""
    on = {
        ours.name: theirs.name
        for ours in grain.table.profile.columns
        if (theirs := table.profile.column(ours.name))
        and ours is not own_key(grain.table)
        and (is_key(ours.name) or is_time(ours))
        and not ours.name.startswith("_")  # a loader's own columns
        and ours.name not in version_columns(grain.table)
    }
    if not on or own_key(table):
        return None
    sql = f"select 1 from t group by {', '.join(map(quote, on))} having count(*) > 1 limit 1"
    found = duck.query(sql, {"t": grain.table.rows}, duck.Deadline(_SECONDS))
    repeats = any(batch.num_rows for batch in found)
    return None if repeats else Member(table, grain, on, is_totalled=True)


def _with_those_between(used: Sequence[Member]) -> list[Member]:
    return list(dict.fromkeys(step for member in used for step in member.path))


def totals_alias(member: Member) -> str:
    return f"{member.table.id}_totals"


def joined(used: Sequence[Member], totals: Mapping[Member, list[str]]) -> str:
    """The FROM clause. Each totalled table is reduced to the grain on its own, before it is joined."""
    members = _with_those_between(used)
    parts = [members[0].rows]
    parts += [f"left join {m.rows} on {m.condition()}" for m in members[1:] if not m.is_totalled]
    for member, selected in totals.items():
        _, first, *further = member.path
        keys = [f"key_{n}" for n, _ in enumerate(first.on, 1)]
        by = [f"{first.table.id}.{sql_name(column)}" for column in first.on.values()]
        named = [f"{column} as {key}" for column, key in zip(by, keys, strict=True)]
        joins = " ".join(f"join {m.rows} on {m.condition()}" for m in further)
        inner = f"select {', '.join([*named, *selected])} from {first.rows} {joins}"
        alias = totals_alias(member)
        parts.append(
            f"left join ({inner} group by {', '.join(by)}) as {alias} on {first.condition(alias, keys)}"
        )
    return " ".join(parts)


def assumptions(used: Sequence[Member]) -> Iterator[str]:
    for member in _with_those_between(used):
        name = member.table.id
        if member.versions:
            yield f"of each record in {name}, the latest by {member.versions[0]} counts"
        if member.is_totalled and member.near:
            yield f"rows of {name} with no match in {member.near.table.id} are not counted"
        if member.by_values and member.near:
            ((theirs, ours),) = member.on.items()
            yield f"{member.near.table.id}.{theirs} matches {name}.{ours}, as their values suggest"
