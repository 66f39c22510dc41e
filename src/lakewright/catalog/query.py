"""A model's query, with the tables that it reads, so that code can look at what it compares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from lakewright.catalog.links import Table
from lakewright.tables.types import family

Held = tuple[Table, str]  # a column, in its table's own spelling


@dataclass
class Query:
    """A query, and the tables that it reads, by their names in it in lower case."""

    tree: exp.Expression
    tables: Mapping[str, Table]
    dialect: str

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
            if texts and (column := held.get(id(node.this))) and family_of(column) == "text":
                yield node, column, texts

    def _sources(self, scope: Scope | None, alias: str) -> list[Table | None]:
        found: list[Table | None] = []
        while scope:
            for name, source in scope.sources.items():
                if alias in ("", name.lower()) and name in dict(scope.references):
                    found.append(
                        self.tables.get(".".join(p.name for p in source.parts).lower())
                        if isinstance(source, exp.Table)
                        else None
                    )
            scope = scope.parent if scope.can_be_correlated and not (alias and found) else None
        return found


def distinct_values(column: Held) -> pa.Array:
    return column[0].rows.to_arrow()[column[1]].drop_null().unique()


def family_of(column: Held) -> str:
    return family(column[0].rows.schema.field(column[1]).type)
