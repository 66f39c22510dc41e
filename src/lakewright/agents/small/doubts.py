"""Reasons to doubt a small model's query, from the data and from the numbers, values and names
that stand in the request. They hold in any language, and they never change a query."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from lakewright.agents.small.repairs import totals_in, ungrouped
from lakewright.agents.small.view import View
from lakewright.catalog.query import Query, family_of
from lakewright.catalog.words import alike, mentions, words
from lakewright.core.names import literal

SERIOUS = 1.0  # from this weight, the user is told


@dataclass(frozen=True)
class Doubt:
    weight: float
    reason: str


@dataclass(frozen=True)
class Evidence:
    """What a request points at in the views. Columns go by their names there."""

    text: str
    views: Sequence[View]
    values: dict[str, list[str]]  # each value that stands in it, and the columns that hold it
    named: dict[str, list[range]]  # columns that stand in it in full, and where
    hinted: set[str]  # those, and columns of which a word or a value stands in it
    is_for_a_pipeline: bool = False  # whose rows are published, so that a guess costs more

    @classmethod
    def of(cls, text: str, views: Sequence[View], values: dict[str, list[str]]) -> Evidence:
        columns = [name for view in views for name in view.origins]
        tables = [table.id for view in views for table in view.tables]
        names = [words(name) for name in (*columns, *tables)]
        values = {value: holders for value, holders in values.items() if words(value) not in names}
        said = words(text)
        standing = mentions([*columns, *tables], said)
        named = {name: places for name, places in standing.items() if name in columns}
        hinted = {name for name in columns if any(alike(a, b) for a in words(name) for b in said)}
        hinted |= {*named, *(name for holders in values.values() for name in holders)}
        return cls(text, views, values, named, hinted)

    def has(self, value: str) -> bool:
        """Whether the request has a word that begins as one of the value's does."""
        return any(word.startswith(part[:4]) for part in words(value) for word in words(self.text))


def doubts_about(query: Query, evidence: Evidence) -> list[Doubt]:
    return [doubt for rule in _RULES for doubt in rule(query, evidence)]


def shows_an_arbitrary_row(tree: exp.Expression) -> bool:
    """SQLite allows ``name, count(*)`` with no grouping. Only beside one min or max is it sound."""
    for select in tree.find_all(exp.Select):
        totals = totals_in(select, select)
        picks_a_row = len(totals) == 1 and isinstance(totals[0], exp.Min | exp.Max)
        if not (select.args.get("group") or picks_a_row) and ungrouped(select):
            return True
    return False


def _numbers_match(query: Query, evidence: Evidence) -> Iterator[Doubt]:
    names = " ".join(name for view in evidence.views for name in (view.name, *view.origins))
    constants = list(query.tree.find_all(exp.Literal))
    used = {_digits(n) for constant in constants for n in _numbers(constant.name)}
    given = {"", "1"}  # 0, 1 and 100 need no asking for
    for number in _numbers(evidence.text):
        forms = {_digits(number)}
        if number.isdigit():  # 15% more, or less
            forms |= {_digits(str(100 + sign * int(number))) for sign in (1, -1)}
        given |= forms
        if not forms & used and number not in ("0", "1", *words(names)):
            yield Doubt(SERIOUS, f"it does not use the number {number}")
    for constant in constants:
        if constant.is_number and _digits(constant.name) not in given:
            weight = 0.8 if constant.find_ancestor(exp.Where) else 0.4
            yield Doubt(weight, f"the number {constant.name} is not in the request")


def _values_match(query: Query, evidence: Evidence) -> Iterator[Doubt]:
    texts = [constant.name for constant in query.tree.find_all(exp.Literal)]
    for value in evidence.values:
        is_used = any(set(words(value)) <= set(words(text)) for text in texts)
        if not is_used and any(map(str.isalpha, value)):
            yield Doubt(SERIOUS, f"it does not use the value {literal(value)}")
    for _, _, compared in query.comparisons():
        for text in compared:
            if not evidence.has(text.name):
                yield Doubt(0.8, f"the value {text.sql()} is not in the request")


def _columns_match(query: Query, evidence: Evidence) -> Iterator[Doubt]:
    held = query.held()
    used: set[str] = set()
    for column in query.tree.find_all(exp.Column):
        if id(column) in held and not column.find_ancestor(exp.Join):
            table, name = held[id(column)]
            used.update(filter(None, (view.shown_as(table.id, name) for view in evidence.views)))
    accounted = [places for name, places in evidence.named.items() if name in used]
    for name, places in evidence.named.items():
        if places not in accounted and not query.tree.is_star:
            yield Doubt(0.8, f"it does not use the column {name}")
    keeps_columns = query.tree.is_star or any(view.keeps_columns for view in evidence.views)
    for name in () if keeps_columns else sorted(used - evidence.hinted):
        yield Doubt(0.2, f"the request does not mention the column {name}")
    tested = {
        c.name.lower() for w in query.tree.find_all(exp.Where) for c in w.find_all(exp.Column)
    }
    for name in sorted(used - evidence.hinted) if evidence.is_for_a_pipeline else ():
        if name.lower() in tested:
            yield Doubt(SERIOUS, f"it filters by {name}, which the request does not mention")
    for total in query.tree.find_all(exp.Sum, exp.Avg):
        if id(total.this) in held and family_of(held[id(total.this)]) == "text":
            table, name = held[id(total.this)]
            profile = table.profile.column(name)
            if profile and not _numbers(str(profile.max)[:2]):
                yield Doubt(1.5, f"it computes with {name}, which holds text")


def _shape_is_sound(query: Query, evidence: Evidence) -> Iterator[Doubt]:
    tree, read = query.tree, {table.id for table in query.tables.values()}
    if shows_an_arbitrary_row(tree):
        yield Doubt(1.5, "it shows one row's value beside a total of all rows")
    names = [item.sql() for item in tree.args.get("expressions") or []]
    if len(set(names)) < len(names):
        yield Doubt(SERIOUS, "it returns a column twice")
    for view in evidence.views:
        uses = sum(table.name == view.name for table in tree.find_all(exp.Table))
        if view.is_stacked and isinstance(tree, exp.Union) and uses > 1:
            yield Doubt(1.5, "it stacks tables that are stacked already")
        if view.is_stacked or (view.keeps_columns and tree.is_star and not tree.find(exp.Not)):
            for table in view.tables:
                if table.id not in read:
                    yield Doubt(SERIOUS, f"it does not read {table.id}")


_RULES = (_numbers_match, _values_match, _columns_match, _shape_is_sound)


def _numbers(text: str) -> list[str]:
    return re.findall(r"(?<![\w.])\d+(?:[.,]\d+)*", text)


def _digits(number: str) -> str:
    """The same for 1,500, 1.5 (thousand) and 1500, and for 15 (percent) and 0.15."""
    return number.replace(",", "").replace(".", "").strip("0")
