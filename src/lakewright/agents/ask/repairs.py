"""Rules that repair routine mismatches between steps, so that no model call is spent on them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from lakewright.agents.ask.lake import spelt
from lakewright.catalog.links import Table
from lakewright.catalog.words import near
from lakewright.core.types import family

Held = tuple[Table, str]  # a column, in its table's own spelling
Form = Callable[[exp.Expr], exp.Expr]


@dataclass
class Query:
    """A query, and the tables that it reads, by their names in it in lower case."""

    tree: exp.Expression
    tables: Mapping[str, Table]
    dialect: str
    repaired: list[str] = field(default_factory=list)

    def columns(self) -> Iterator[tuple[exp.Column, list[Table], bool]]:
        """Each column, the tables that it could come from, and whether those are all."""
        for scope in traverse_scope(self.tree):
            for column in list(scope.find_all(exp.Column)):
                if not (column.is_star or column.db):
                    sources = self._sources(scope, column.table.lower())
                    yield (
                        column,
                        [table for table in sources if table],
                        bool(sources) and all(sources),
                    )

    def held(self) -> dict[int, Held]:
        """By the id of each column's node, where it can be told."""
        found = {}
        for column, tables, _ in self.columns():
            holders = [
                (t, name)
                for t in tables
                for name in t.rows.schema.names
                if name.lower() == column.name.lower()
            ]
            if holders:
                found[id(column)] = holders[0]
        return found

    def comparisons(self) -> Iterator[tuple[exp.Expr, Held, list[exp.Expr]]]:
        """Each test of a text column for equality with text."""
        held = self.held()
        for node in list(self.tree.find_all(exp.EQ, exp.NEQ, exp.In)):
            texts: list[exp.Expr] = [value for value in node.iter_expressions() if value.is_string]
            if texts and (column := held.get(id(node.this))) and _family(column) == "text":
                yield node, column, texts

    def _sources(self, scope: Scope | None, alias: str) -> list[Table | None]:
        found: list[Table | None] = []
        while scope:
            for name, source in scope.sources.items():
                if alias in ("", name.lower()) and name in dict(scope.references):
                    found.append(
                        self.tables.get(source.name.lower())
                        if isinstance(source, exp.Table)
                        else None
                    )
            scope = scope.parent if scope.can_be_correlated and not (alias and found) else None
        return found


def spell_columns(query: Query) -> None:
    aliases = {alias.alias.lower() for alias in query.tree.find_all(exp.Alias, exp.TableAlias)}
    aliases |= {name.lower() for name in query.tables}
    for column, tables, is_all in query.columns():
        real = near(column.name, (name for table in tables for name in table.columns))
        if real and real.lower() != column.name.lower():
            if is_all and (column.table or column.name.lower() not in aliases):
                query.repaired.append(f"Column '{column.name}' was read as '{real}'.")
                column.set("this", spelt(real, query.dialect))
        elif real and query.dialect == "postgres":  # which folds what is not quoted
            meant = column.name if column.this.quoted else column.name.lower()
            if meant != real and (column.table or is_all):
                column.set("this", spelt(real, query.dialect))


def spell_values(query: Query) -> None:
    """'oslo' where the column only has 'Oslo'."""
    for node, column, texts in query.comparisons():
        values = _distinct(column)
        folded = pc.utf8_lower(pc.utf8_trim_whitespace(values))
        for text in texts:
            alike = values.filter(pc.equal(folded, text.name.strip().lower())).to_pylist()
            if alike and text.name not in alike:
                query.repaired.append(f"'{text.name}' was read as {' or '.join(map(repr, alike))}.")
                forms = list(
                    map(exp.Literal.string, alike + [text.name] * (not column[0].is_complete))
                )
                if len(forms) == 1 or isinstance(node, exp.In):
                    text.replace(forms[0] if len(forms) == 1 else forms)
                else:
                    listed = node.this.isin(*forms)
                    node.replace(
                        listed if isinstance(node, exp.EQ) else exp.Paren(this=listed.not_())
                    )


def match_keys(query: Query) -> None:
    """Join keys that differ in type, or only in letter case and padding."""
    held = query.held()
    for equality in list(query.tree.find_all(exp.EQ)):
        left, right = held.get(id(equality.this)), held.get(id(equality.expression))
        if left and right and left[0] is not right[0] and (form := key_form(left, right)):
            if query.dialect == "sqlite" and _family(left) != _family(right):
                continue  # it converts them by itself
            query.repaired.append(f"'{left[1]}' and '{right[1]}' were compared {form[0]}.")
            equality.set("this", form[1](equality.this))
            equality.set("expression", form[1](equality.expression))


def key_form(left: Held, right: Held) -> tuple[str, Form] | None:
    """How two keys must be written to match, if not as they are."""
    kinds = {_family(left), _family(right)}
    if "text" not in kinds or not kinds <= {"text", "number"}:
        return None
    ours, theirs = ({str(value) for value in _distinct(side).to_pylist()} for side in (left, right))
    if "number" in kinds:
        numeric = all(
            re.fullmatch(r"\s*-?\d{1,28}(\.\d{1,9})?\s*", value) for value in ours | theirs
        )
        if numeric and (left if _family(left) == "text" else right)[0].is_complete:
            return "as numbers", lambda column: exp.cast(column, "decimal(38, 9)")
        return "as text", lambda column: exp.cast(column, "text")
    folded = [{value.strip().lower() for value in side} for side in (ours, theirs)]
    keeps_apart = len(folded[0]) == len(ours) or len(folded[1]) == len(theirs)
    shared = folded[0] & folded[1]
    gains = any(
        any(v.strip().lower() in shared for v in side) for side in (ours - theirs, theirs - ours)
    )
    if keeps_apart and gains:
        return "without letter case or padding", lambda column: exp.Lower(
            this=exp.Trim(this=column)
        )
    return None


def absent_values(query: Query) -> Iterator[tuple[Held, str]]:
    """Text that a column is to equal, and that its rows, as far as they were seen, do not hold."""
    for node, column, texts in query.comparisons():
        known = set(_distinct(column).to_pylist())
        if not isinstance(node, exp.NEQ) and not any(text.name in known for text in texts):
            yield column, texts[0].name


def _distinct(column: Held) -> pa.Array:
    return column[0].rows.to_arrow()[column[1]].drop_null().unique()


def _family(column: Held) -> str:
    return family(column[0].rows.schema.field(column[1]).type)
