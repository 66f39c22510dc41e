"""A small model's reply for one column, with its routine slips mended."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sqlglot import exp

from lakewright.agents.build.columns.matching import Field
from lakewright.agents.build.columns.query import Part
from lakewright.agents.build.spec import Column
from lakewright.agents.queries.mend import parse
from lakewright.catalog.words import near, words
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


def _meant(name: str, wanted: Column, fields: Sequence[Field], shown: Sequence[Field]) -> Field:
    """It often writes the wanted column's name, or a part of a longer one, for what it was shown."""
    by_name, said = {field.name: field for field in fields}, set(words(name))
    if (spelt := near(name, by_name)) and (by_name[spelt] in shown or name != wanted.name):
        return by_name[spelt]
    if longer := [field for field in shown if said <= set(words(field.name))]:
        return longer[0]
    raise LakewrightError("unknown_column", f"There is no column {name}.")
