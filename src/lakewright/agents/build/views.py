"""Choosing the tables that a request is about and, for a small model, making one table of them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

from lakewright.agents.build.spec import Source
from lakewright.agents.build.workspace import Workspace
from lakewright.catalog.links import Table, declared_key, join_key, named_values
from lakewright.catalog.words import STOP_WORDS, mentions, rank, words
from lakewright.connectors import open_source
from lakewright.core.names import unused
from lakewright.operators.append import Append
from lakewright.operators.join import Join

_STACKS = re.compile(r"\b(?:stack|union|concatenat|append(?:ing)? (?:the )?rows|on top of)", re.I)
_KEEPS_UNMATCHED = re.compile(
    r"\bleft[- ](?:outer )?join|\beven (?:if|when|those|the)\b|\binclud\w+ (?:\w+ ){1,3}(?:without|with no)\b"
    r"|\bnever\b|\b(?:ha(?:ve|s)|with) no\b|\bwithout any\b",
    re.I,
)


def tables_named(outline: dict[str, list[str]], text: str) -> list[str]:
    """The tables of one database that the text names, or else the one that its words point to."""
    said = words(text)
    columns = [column for names in outline.values() for column in names if len(words(column)) > 1]
    found = mentions([*outline, *columns], said)
    named = sorted((table for table in outline if table in found), key=lambda t: found[t][0].start)
    if not named:  # by a word of the name: "customers" for raw_customers
        loose = set(said) - STOP_WORDS - {"table", "database", "data"}
        named = [
            table for table in outline if words(table)[-1] in loose and words(table)[-1].isalpha()
        ]
    # A word such as "country" may be a column of one table as well as the name of another.
    explicit = [
        t
        for t in named
        if re.search(rf"(?i)\b{re.escape(t)}\W+tables?\b|\btable\W+{re.escape(t)}\b", text)
    ]
    joins = re.search(r"(?i)\bjoin|\btables\b|\blook(?:ing)? ?up", text)
    if explicit and not joins:
        own = {"".join(words(column)) for table in explicit for column in outline[table]}
        wanted = {
            c
            for c in mentions([c for t in named for c in outline[t]], said)
            if "".join(words(c)) not in own
        }
        named = [t for t in named if t in explicit or wanted & set(outline[t])]
    if named:
        return named
    scores = rank(
        [w for w in said if w not in STOP_WORDS],
        [words(" ".join([t, *c])) for t, c in outline.items()],
    )
    (best, high), (_, second) = scores[:2]
    return [list(outline)[best]] if high > 1.5 * second else []


@dataclass
class View:
    tables: list[Table]
    text: str  # the request, in the view's own names
    keys: set[str] = field(default_factory=set)  # the columns that code has already joined on
    combined: bool = False


def flatten(
    tables: Sequence[Table], sources: Sequence[Source], text: str, workspace: Workspace
) -> View:
    """Stack tables that have the same columns, and join those that have a key in common."""
    tables = _without_idle_parents(tables, text)
    if len(tables) == 1:
        return View(list(tables), text)
    shapes = [{name.lower() for name in table.columns} for table in tables]
    alike = all(len(a & b) >= 0.7 * max(len(a), len(b)) for a, b in combinations(shapes, 2))
    if _STACKS.search(text) or (alike and not re.search(r"(?i)\bjoin", text)):
        step = Append(id=workspace.new_id("stacked"), inputs=[table.id for table in tables])
        return View([workspace.add(step)], text, combined=True)
    return _joined(list(tables), sources, text, workspace) or View(list(tables), text)


def _without_idle_parents(tables: Sequence[Table], text: str) -> Sequence[Table]:
    """In "count the films per category", films are counted by their key: no join is needed."""
    named = set(mentions([c for table in tables for c in table.columns], words(text)))
    asked_for = re.search(r"(?i)\bjoin|\ball (?:\w+ ){0,2}columns", text)

    def is_idle(table: Table) -> bool:
        others = [other for other in tables if other is not table]
        referenced = {key.table.lower() for other in others for key in other.profile.keys.foreign}
        referenced |= {
            c.lower().removesuffix("_id")
            for o in others
            for c in o.columns
            if c.lower().endswith("_id")
        }
        own = set(table.columns) - {column for other in others for column in other.columns}
        said = {word for column in own for word in words(column)} - set(words(table.profile.name))
        used = named & own or said & set(words(text)) - STOP_WORDS or named_values(table, text)
        return table.profile.name.lower() in referenced and not used

    return tables if asked_for else [table for table in tables if not is_idle(table)] or tables


def _joined(
    tables: list[Table], sources: Sequence[Source], text: str, workspace: Workspace
) -> View | None:
    named = set(mentions([c for table in tables for c in table.columns], words(text)))
    if len(tables) == 2 and not declared_key(tables[0].profile, tables[1].profile):
        tables[1:1] = _link_table(tables, sources, workspace)
    view, keys = tables[0], set()
    # How each table's columns are called in the view.
    spelling = {view.id: {name: name for name in view.columns}}
    pending = tables[1:]
    while pending:
        pairs = ((t, new) for new in pending for t in tables if t.id in spelling)
        ranked = sorted(pairs, key=lambda pair: not declared_key(pair[0].profile, pair[1].profile))
        links = ((t, new, key) for t, new in ranked if (key := join_key(t, new, named)))
        if (link := next(links, None)) is None:
            return None
        old, new, key = link
        on = {spelling[old.id][left]: right for left, right in key.items()}
        keeps = bool(_KEEPS_UNMATCHED.search(text))
        step = Join(
            id=workspace.new_id(f"{view.id}_{new.id}"),
            description="Rows with no match are kept."
            if keeps
            else "Assumed: rows with no match are left out.",
            inputs=[view.id, new.id],
            on=list(on) if list(on) == list(on.values()) else on,
            how="left" if keeps else "inner",
        )
        before, view = view.columns, workspace.add(step)
        spelling[new.id] = {
            c: c if unused(c, before) == c or on.get(c) == c else f"{new.id}_{c}"
            for c in new.columns
        }
        keys |= {*on, *on.values(), *(spelling[new.id][right] for right in on.values())}
        pending.remove(new)
    for table in tables:  # "customers.name" becomes the view's name for that column
        for column, flat in spelling[table.id].items():
            dotted = rf"\b{re.escape(table.profile.name)}\.{re.escape(column)}\b"
            text = re.sub(dotted, lambda _, flat=flat: flat, text, flags=re.I)  # type: ignore[misc]
    return View([view], _without_the_join(text, tables), keys, combined=True)


def _without_the_join(text: str, tables: Sequence[Table]) -> str:
    """Told to join what is joined already, a small model makes up tables to join."""
    table = rf"(?:the )?(?:{'|'.join(re.escape(t.profile.name) for t in tables)})(?: table)?"
    opening = rf"join {table} (?:with|and|to) {table}(?: on \w+)?(?:[,.;]| and| then)+ (?=\w)"
    return re.sub(rf"(?i)^{opening}", "", text)


def _link_table(
    tables: list[Table], sources: Sequence[Source], workspace: Workspace
) -> list[Table]:
    """The table of the same database that has foreign keys to both, if there is one."""
    wanted = {table.profile.name.lower() for table in tables}
    for source in sources:
        opened = open_source(workspace.locate(source))
        if wanted <= {name.lower() for name in opened.tables()}:
            for name in opened.tables()[:200]:
                if wanted <= {key.table.lower() for key in opened.keys(name).foreign}:
                    return [workspace.extract(source, name)]
    return []
