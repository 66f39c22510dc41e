"""Which rows a table's columns refer to, where no foreign key has to say so."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lakewright.catalog.links import Table, declared_key, shared_values
from lakewright.catalog.profile import ColumnProfile
from lakewright.catalog.words import words
from lakewright.core import duck

# Words that say which layer of a warehouse a table is in, and not what it is about.
_LAYERS = frozenset("raw src stg staging dim fact fct tbl public history snapshot".split())  # noqa: SIM905
_VERSION_ORDER = (r"updat|modif|chang|valid_from|version", r"sync|load|ingest|extract")
_ALMOST_ALL = 0.95


@dataclass(frozen=True)
class Reference:
    child: Table
    column: str
    parent: Table
    key: str
    by_values: bool = False  # the names do not say it


def subject(table: Table) -> list[str]:
    """What a table's name says that its rows are: ``raw_order_lines`` holds an "order line"."""
    named = words(table.profile.name)
    return [word for word in named if word not in _LAYERS] or named


def own_key(table: Table) -> ColumnProfile | None:
    """The column that names the thing a row is about. It repeats if the table keeps versions."""
    if len(declared := table.profile.keys.primary) == 1:
        return table.profile.column(declared[0])
    forms = (["id"], [*subject(table), "id"], [*subject(table), "key"])
    return next((c for f in forms for c in table.profile.columns if words(c.name) == f), None)


def is_unique(table: Table, column: ColumnProfile) -> bool:
    return column.distinct == table.profile.row_count - column.nulls


def is_key(name: str) -> bool:
    return words(name)[-1:] in (["id"], ["key"], ["code"])


def version_columns(table: Table) -> list[str]:
    """Those that order a record's versions: when it changed, and then when it was fetched."""
    ordered = [
        c for c in table.profile.columns if c.distinct and (is_time(c) or c.family == "number")
    ]
    return [
        c.name
        for sign in _VERSION_ORDER
        for c in ordered
        if re.search(sign, c.name, re.I) and (is_time(c) or "version" in words(c.name))
    ]


def is_time(column: ColumnProfile) -> bool:
    """By its type, or as text that is spelt like one."""
    ends = (str(column.min), str(column.max))
    is_spelt = column.family == "text" and all(re.match(r"\d{4}-\d\d-\d\d", end) for end in ends)
    return is_spelt or column.family in ("date", "timestamp", "instant")


def references(tables: Sequence[Table]) -> list[Reference]:
    named = [found for child in tables for found in _by_name(child, tables)]
    return [*named, *_by_values(tables, named)]


def overlaps(tables: Sequence[Table]) -> Iterator[str]:
    """For each reference, how many of its values the other table holds."""
    with duck.confined() as connection:
        whole = [table for table in tables if table.is_complete]
        for table in whole:
            duck.register(connection, table.id, table.rows)
        for link in references(whole):
            child, parent = link.child.id, link.parent.id
            if (column := link.child.profile.column(link.column)) and column.distinct:
                shared = shared_values(connection, child, link.column, parent, link.key)
                key = link.parent.profile.column(link.key)
                as_text = ", compared as text" if key and key.family != column.family else ""
                yield (
                    f"{child}.{link.column}: {shared:,} of its {column.distinct:,} values are in "
                    f"{parent}.{link.key}{as_text}{' (perhaps by chance)' * link.by_values}"
                )


def _by_name(child: Table, tables: Sequence[Table]) -> Iterator[Reference]:
    others = [table for table in tables if table is not child]
    declared = {key.columns[0].lower(): key.table.lower() for key in child.profile.keys.foreign}
    for column in child.profile.columns:
        said, found = words(column.name), []
        for parent in others:
            for pairs in declared_key(child.profile, parent.profile):
                is_ours = declared.get(column.name.lower()) == parent.profile.name.lower()
                if is_ours and list(pairs) == [column.name]:
                    found.append((len(said), parent, pairs[column.name]))
            about, key = subject(parent), own_key(parent)
            if key and is_key(column.name) and said[:-1][-len(about) :] == about:
                found.append((len(about), parent, key.name))
            elif (same := parent.profile.column(column.name)) and _only_there(same, parent, child):
                found.append((0, parent, same.name))
        if found:  # line_item_id is a line item's, even if there is a table of items
            _, parent, name = max(found, key=lambda entry: entry[0])
            yield Reference(child, column.name, parent, name)


def _only_there(column: ColumnProfile, parent: Table, child: Table) -> bool:
    """Whether a key that both have, such as ``product_code``, identifies a row only of the parent."""
    ours = child.profile.column(column.name)
    is_named = is_key(column.name) and len(words(column.name)) > 1 and ours is not own_key(child)
    leads = column is parent.profile.columns[0] and not own_key(parent)
    return bool(
        is_named and leads and is_unique(parent, column) and ours and not is_unique(child, ours)
    )


def _by_values(tables: Sequence[Table], named: list[Reference]) -> Iterator[Reference]:
    """``user_id`` may mean the customers: of the tables that hold its values, the one it fills most."""
    taken = {(r.child.id, r.column) for r in named}
    linked = {frozenset((r.child.id, r.parent.id)) for r in named}
    whole = [table for table in tables if table.is_complete]
    keys = [(table, key) for table in whole if (key := own_key(table)) and key.distinct]
    with duck.confined() as connection:
        for table in whole:
            duck.register(connection, table.id, table.rows)
        for child, column in ((t, c) for t in whole for c in t.profile.columns if is_key(c.name)):
            if (child.id, column.name) in taken or column is own_key(child):
                continue
            count = column.distinct or 0
            holders = [
                (parent, key)
                for parent, key in keys
                if count > 1
                and parent is not child
                and frozenset((child.id, parent.id)) not in linked
                and shared_values(connection, child.id, column.name, parent.id, key.name)
                >= _ALMOST_ALL * count
            ]
            if holders:
                parent, key = min(holders, key=lambda pair: pair[1].distinct or 0)
                yield Reference(child, column.name, parent, key.name, by_values=True)
