"""A small model's reply for one column, with its routine slips mended."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from lakewright.agents.build.columns.matching import Field
from lakewright.agents.build.columns.query import Part
from lakewright.agents.build.spec import Column
from lakewright.agents.queries.mend import parse
from lakewright.catalog.words import near, spans, words
from lakewright.core.errors import LakewrightError

_LOW, _HIGH = {"first", "earliest", "min", "lowest"}, {"last", "latest", "recent", "max", "highest"}


def read_part(
    reply: str, wanted: Column, fields: Sequence[Field], shown: Sequence[Field], is_summary: bool
) -> Part:
    select = parse(re.split(r"(?i)\sfrom t\b|;", reply)[0])
    if not isinstance(select, exp.Select) or not select.selects:
        raise LakewrightError("bad_reply", "It is not one expression.")
    tree, used = exp.Paren(this=select.selects[0].unalias()), {}
    for column in list(tree.find_all(exp.Column)):
        field = _meant(column.name, wanted, fields, shown)
        used[field.name] = field
        column.replace(exp.column(field.name))
    members = {field.member for field in used.values()}
    is_totalled = any(member.is_totalled for member in members)
    if tree.find(exp.Query, exp.Window) or not (used or (is_summary and tree.find(exp.Count))):
        raise LakewrightError("bad_reply", "It is not an expression over the columns.")
    if len(members) > 1 and is_totalled:
        raise LakewrightError("bad_reply", "It mixes tables whose rows do not correspond.")
    converts = re.search(r"(?i)\bconvert", wanted.description)
    is_bare = all(
        isinstance(n, exp.Paren | exp.AggFunc | exp.Column | exp.Identifier) for n in tree.walk()
    )
    if converts and is_bare and all(field.column.family == "number" for field in used.values()):
        raise LakewrightError("bad_reply", "It leaves out the conversion.")
    said = set(words(wanted.name))
    for total in list(tree.find_all(exp.AggFunc)):
        if not (is_summary or is_totalled):  # so it is over one row
            if isinstance(total, exp.Count):
                raise LakewrightError(
                    "bad_reply", "It counts a row, and not those that belong to it."
                )
            total.replace(total.this)
        elif isinstance(total, exp.Min | exp.Max) and said & (_LOW | _HIGH):
            total.replace((exp.Min if said & _LOW else exp.Max)(this=total.this))
    return Part(wanted, tree.this.pop(), list(used.values()), is_guess=True)


def of_its_category(part: Part, holders: Mapping[str, list[Field]], is_summary: bool) -> Part:
    """``van_km`` is a total of the vans' rows only, which it tends to forget."""
    named = [
        (value, fields[0])
        for value, fields in holders.items()
        if spans(value, words(part.wanted.name)) and fields[0] not in part.fields
    ]
    if len(named) != 1 or not (part.totalled or is_summary):
        return part
    ((value, field),) = named
    total = part.tree if part.is_aggregate else exp.Sum(this=part.tree)
    is_beside = field.member is part.totalled if part.totalled else not field.member.is_totalled
    if not (isinstance(total, exp.Sum | exp.Count) and is_beside):
        return part
    only = exp.case().when(
        exp.column(field.name).eq(value), "1" if total.find(exp.Star) else total.this.copy()
    )
    tree = exp.Sum(this=only.else_("0")) if isinstance(total, exp.Sum) else exp.Count(this=only)
    return replace(part, tree=tree, fields=[*part.fields, field])


def _meant(name: str, wanted: Column, fields: Sequence[Field], shown: Sequence[Field]) -> Field:
    """It often writes the wanted column's name, or a part of a longer one, for what it was shown."""
    by_name, said = {field.name: field for field in fields}, set(words(name))
    if (spelt := near(name, by_name)) and (by_name[spelt] in shown or name != wanted.name):
        return by_name[spelt]
    if longer := [field for field in shown if said <= set(words(field.name))]:
        return longer[0]
    if len(shown) == 1 and name == wanted.name:
        return shown[0]
    raise LakewrightError("unknown_column", f"There is no column {name}.")
