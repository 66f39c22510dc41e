"""Several tables shown as one, which a small model queries far better. Code then writes the joins
that its query needs, and no others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlglot import exp

from lakewright.agents.ask.joins import Link, is_key
from lakewright.agents.ask.lake import spelt
from lakewright.agents.briefing import plain_name
from lakewright.catalog.links import Table
from lakewright.catalog.words import mentions, words
from lakewright.core.names import unused
from lakewright.core.rows import Rows

Origin = tuple[str, str]  # a table, and a column of it
_VAGUE = (["name"], ["id"], ["description"], ["type"], ["code"])  # of what, among several tables?


@dataclass
class View:
    name: str
    tables: list[Table]  # with the view's names for their columns
    originals: Sequence[Table]
    origins: dict[str, list[Origin]]  # a key that joins two tables is one column
    links: list[Link]
    named: list[str]  # the tables that the question names

    @classmethod
    def of(cls, tables: Sequence[Table], links: list[Link], text: str, scratch: Path) -> View:
        same: dict[Origin, Origin] = {}
        position = {table.id: n for n, table in enumerate(tables)}
        for link in links:
            for a, b in link.on:
                kept, merged = sorted(
                    [(link.left, a), (link.right, b)], key=lambda o: position[o[0]]
                )
                same[merged] = same.get(kept, kept)
        own = [(t.id, c) for t in tables for c in t.columns if (t.id, c) not in same]
        counts = Counter("".join(words(column)) for _, column in own)
        names: dict[Origin, str] = {}
        for table, column in own:
            is_vague = len(tables) > 1 and (
                counts["".join(words(column))] > 1 or words(column) in _VAGUE
            )
            name = f"{'_'.join(words(table))}_{column}" if is_vague else column
            names[table, column] = unused(
                plain_name(name).strip('"') + "_" * plain_name(name).startswith('"'), names.values()
            )
        origins: dict[str, list[Origin]] = {name: [origin] for origin, name in names.items()}
        for origin, kept in same.items():
            while kept in same:
                kept = same[kept]
            origins[names[kept]].append(origin)
        spelling = {origin: name for name, found in origins.items() for origin in found}
        renamed = [_renamed(t, [spelling[t.id, c] for c in t.columns], scratch) for t in tables]
        columns = [c for _, c in own if not is_key(c)]
        standing = mentions([*position, *columns], words(text))
        plain_columns = {
            "".join(words(c))
            for t, c in own
            if not is_key(c) and "".join(words(c)) != "".join(words(t))
        }
        named = [t for t in position if t in standing and "".join(words(t)) not in plain_columns]
        return cls(tables[0].id, renamed, tables, origins, links, named)

    def joined(self, tree: exp.Expression) -> exp.Expression:
        """The same query over the real tables."""
        tree = tree.copy()
        self._exclude_by_own_key(tree)
        for select in list(tree.find_all(exp.Select)):
            source = select.args.get("from_")
            if source and isinstance(source.this, exp.Table):
                self._join(select)
        return tree

    def _exclude_by_own_key(self, tree: exp.Expression) -> None:
        """In "authors with no crime book", it is authors that are left out, and not their books."""
        subject = self.tables[0]
        key = next(
            (
                n
                for n in subject.columns
                if (p := subject.profile.column(n)) and p.distinct == subject.profile.row_count
            ),
            None,
        )
        shown = [
            c.name for item in tree.args.get("expressions") or [] for c in item.find_all(exp.Column)
        ]
        for test in (node.this for node in tree.find_all(exp.Not)):
            inner = (
                query.this
                if isinstance(test, exp.In) and (query := test.args.get("query"))
                else None
            )
            if key and isinstance(inner, exp.Select) and inner.selects == [test.this]:
                is_childs = test.this.name in self.origins and test.this.name not in subject.columns
                if is_childs and set(shown) <= set(subject.columns):
                    inner.where(test.this.is_(exp.Null()).not_(), copy=False)
                    inner.set("expressions", [exp.column(key)])
                    test.set("this", exp.column(key))

    def _join(self, select: exp.Select) -> None:
        aliases = {item.alias.lower() for item in select.selects if item.alias}
        columns = [
            column
            for column in select.find_all(exp.Column)
            if column.parent_select is select
            and column.name in self.origins
            and not (column.name.lower() in aliases and isinstance(column.parent, exp.Ordered))
        ]
        optional = self._tested_for_absence(columns)
        used = list(dict.fromkeys(self._tables_for(select, columns) + sorted(optional)))
        order, joins = self._path(used)
        for column in columns:
            holders = [o for o in self.origins[column.name] if o[0] in order]
            is_tested = isinstance(column.parent, exp.Is)
            table, name = min(
                holders, key=lambda o: ((o[0] in optional) != is_tested, order.index(o[0]))
            )
            column.set("this", spelt(name, None))
            column.set("table", spelt(table, None) if joins else None)
        if joins and (star := next((s for s in select.selects if isinstance(s, exp.Star)), None)):
            star.replace(exp.Column(this=exp.Star(), table=spelt(order[0], None)))
        select.set("from_", exp.From(this=exp.Table(this=spelt(order[0], None))))
        select.set("joins", None)
        for table, link in zip(order[1:], joins, strict=True):
            on = (_column(link.left, a).eq(_column(link.right, b)) for a, b in link.on)
            side = "left" if optional and order[0] not in optional else None
            select.join(
                exp.Table(this=spelt(table, None)), on=exp.and_(*on), join_type=side, copy=False
            )

    def _tables_for(self, select: exp.Select, columns: list[exp.Column]) -> list[str]:
        """Those of its columns. A table that the question names, and no column stands for, is what
        is counted, or what a row must have one of; but joining it must not inflate a sum."""
        holders = [[table for table, _ in self.origins[column.name]] for column in columns]
        used = [tables[0] for tables in holders if len(tables) == 1]
        is_excluding = any(
            isinstance(n.this, exp.In | exp.Exists) for n in select.find_all(exp.Not)
        )
        is_compared = select.parent_select and not select.find_ancestor(exp.In, exp.Exists)
        if not (select.find(exp.Sum, exp.Avg) or is_excluding or is_compared):
            used += self.named
        for tables in holders:
            used += [] if set(tables) & set(used) else tables[:1]
        if select.find_ancestor(exp.In) and len(set(used)) == 1 and not select.args.get("where"):
            used += [table.id for table in self.tables[1:2]]  # or it would exclude every row
        order = [table.id for table in self.tables]
        return sorted(set(used), key=order.index) or order[:1]

    def _tested_for_absence(self, columns: list[exp.Column]) -> set[str]:
        """A column that is never NULL can be NULL only where a join finds no row."""
        optional = set()
        for column in columns:
            if (
                isinstance(column.parent, exp.Is)
                and not isinstance(column.parent.parent, exp.Not)
                and not column.parent.args.get("negate")
            ):
                table = self.origins[column.name][-1][0]
                profile = next(t for t in self.tables if t.id == table).profile.column(column.name)
                if table != self.name and profile and not profile.nulls:
                    optional.add(table)
        return optional

    def _path(self, used: list[str]) -> tuple[list[str], list[Link]]:
        """The links form a tree. Prune its unused leaves, and walk what is left."""
        links = list(self.links)
        while True:
            ends = Counter(name for link in links for name in (link.left, link.right))
            idle = {name for name, count in ends.items() if count == 1 and name not in used}
            if not idle:
                break
            links = [link for link in links if not idle & {link.left, link.right}]
        order, walked = used[:1], []
        for at in order:
            for link in links:
                if at in (link.left, link.right) and link.other(at) not in order:
                    order.append(link.other(at))
                    walked.append(link)
        return order, walked


def _column(table: str, name: str) -> exp.Column:
    return exp.Column(this=spelt(name, None), table=spelt(table, None))


def _renamed(table: Table, names: list[str], scratch: Path) -> Table:
    if names == table.rows.schema.names:
        return table
    rows = Rows.write(
        scratch / f"{table.id}.arrow", (b.rename_columns(names) for b in table.rows.batches())
    )
    columns = [
        c.model_copy(update={"name": n})
        for c, n in zip(table.profile.columns, rows.schema.names, strict=True)
    ]
    return replace(table, rows=rows, profile=table.profile.model_copy(update={"columns": columns}))
