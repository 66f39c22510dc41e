"""Several tables shown as one, which a small model queries far better than it writes joins."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from lakewright.agents.briefing import plain_name
from lakewright.catalog.joins import Link, is_key
from lakewright.catalog.lake import spelt
from lakewright.catalog.links import Table
from lakewright.catalog.profile import ColumnProfile
from lakewright.catalog.words import mentions, words
from lakewright.core.names import unused

Origin = tuple[str, str]  # a table, and a column of it
WRITTEN_AS = "written_as"  # in a table node's meta: the real table that the reply named there
_VAGUE = (["name"], ["id"], ["description"], ["type"], ["code"])  # of what, among several tables?


@dataclass
class View:
    """One table, several that are joined by ``links``, or several that are stacked."""

    name: str
    tables: Sequence[Table]
    links: Sequence[Link] = ()
    keeps_columns: bool = False  # every table is joined, and `*` is all of their columns
    keeps_unmatched: bool = False  # rows of the first table that no join finds a match for
    text: str = ""  # the request
    origins: dict[str, list[Origin]] = field(default_factory=dict, init=False)  # by name shown
    headings: dict[str, str] = field(default_factory=dict, init=False)  # in a result, by the same

    def __post_init__(self) -> None:
        """Name the columns. A key that joins two tables is one column."""
        position = {table.id: n for n, table in enumerate(self.tables)}
        same: dict[Origin, Origin] = {}
        for link in self.links:
            for a, b in link.on:
                first, later = sorted(
                    [(link.left, a), (link.right, b)], key=lambda origin: position[origin[0]]
                )
                same.setdefault(later, first)
        tables = self.tables if self.links else self.tables[:1]
        own = [(t.id, column) for t in tables for column in t.columns if (t.id, column) not in same]
        counts = Counter("".join(words(column)) for _, column in own)
        names: dict[Origin, str] = {}
        for table, column in own:
            if self.keeps_columns:
                is_vague = unused(column, self.headings.values()) != column
            else:
                is_vague = counts["".join(words(column))] > 1 or words(column) in _VAGUE
            heading = f"{'_'.join(words(table))}_{column}" if is_vague and self.links else column
            plain = plain_name(heading)
            name = unused(f"{plain[1:-1]}_" if plain.startswith('"') else plain, self.origins)
            names[table, column], self.origins[name] = name, [(table, column)]
            self.headings[name] = unused(heading, self.headings.values())
        for origin, first in same.items():
            while first in same:
                first = same[first]
            self.origins[names[first]].append(origin)

    @property
    def is_stacked(self) -> bool:
        return len(self.tables) > 1 and not self.links

    def find(self, name: str) -> str | None:
        """The column of this name, in any letter case."""
        return next((shown for shown in self.origins if shown.lower() == name.lower()), None)

    def shown_as(self, table: str, column: str) -> str | None:
        origin = (self.tables[0].id if self.is_stacked else table, column)
        return next((name for name, origins in self.origins.items() if origin in origins), None)

    def profile(self, name: str) -> ColumnProfile:
        return self._profile(self.origins[name][0]).model_copy(update={"name": name})

    def bind(self, tree: exp.Expression, dialect: str) -> None:
        """Make a query over the view one over the real tables."""
        uses = [t for t in tree.find_all(exp.Table) if t.name.lower() == self.name.lower()]
        selects = [use.parent_select for use in uses if use.parent_select]
        if not uses:
            return
        if self.links and not any(map(self._needs_it_whole, selects)):
            for select, use in zip(selects, uses, strict=True):
                self._join_what_it_needs(select, use.meta.get(WRITTEN_AS), dialect)
            return
        optional = self._tested_for_absence(list(tree.find_all(exp.Column)))
        for column in tree.find_all(exp.Column):
            if (name := self.find(column.name)) and not _is_an_alias(column):
                column.set("this", spelt(self.headings[name], dialect))
        if len(self.tables) > 1:
            whole = self._whole(bool(optional), dialect)
            own = tree.args["with_"].expressions if tree.args.get("with_") else []
            cte = exp.CTE(this=whole, alias=exp.TableAlias(this=exp.to_identifier(self.name)))
            tree.set("with_", exp.With(expressions=[cte, *own]))

    @staticmethod
    def _needs_it_whole(select: exp.Select) -> bool:
        """It joins the view to something, or refers to an outer query's row."""
        own = select.args["from_"].this.alias_or_name.lower()
        qualifiers = {c.table.lower() for c in _own_columns(select)} - {"", own}
        return bool(select.args.get("joins") or qualifiers)

    def _whole(self, keeps_unmatched: bool, dialect: str) -> exp.Query:
        if self.is_stacked:
            parts = []
            for table in self.tables:
                spelling = {column.lower(): column for column in table.columns}
                listed = [spelt(spelling[c.lower()], dialect) for c in self.tables[0].columns]
                parts.append(exp.select(*map(exp.column, listed)).from_(table.id))
            return exp.union(*parts, distinct=False)
        select = exp.select(
            *(self._headed(name, origins[0], dialect) for name, origins in self.origins.items())
        )
        self._read(select, [table.id for table in self.tables], keeps_unmatched, dialect)
        return select

    def _join_what_it_needs(self, select: exp.Select, written: str | None, dialect: str) -> None:
        if self.keeps_columns and not _excludes(select):
            select.set("expressions", [c for item in select.selects for c in self._spelt_out(item)])
        for item in select.selects if not select.parent else ():
            if isinstance(item, exp.AggFunc):  # or its heading would show code's table names
                name = "_".join([item.key, *(c.name for c in item.find_all(exp.Column))][:2])
                taken = [*self.origins, *select.named_selects]
                item.replace(exp.alias_(item.copy(), unused(name, taken)))
        columns = [c for c in _own_columns(select) if self.find(c.name) and not _is_an_alias(c)]
        optional = self._tested_for_absence(columns)
        used = self._tables_for(select, columns, [*filter(None, [written]), *optional])
        order = self._read(select, used, bool(optional), dialect)
        for column in columns:
            name = str(self.find(column.name))
            holders = [origin for origin in self.origins[name] if origin[0] in order]
            is_tested = isinstance(column.parent, exp.Is)
            origin = min(
                holders, key=lambda o: ((o[0] in optional) != is_tested, order.index(o[0]))
            )
            if column.parent is select and column.arg_key == "expressions":
                column.replace(self._headed(name, origin, dialect))
            else:
                column.replace(_column(origin, dialect))
        for item in select.selects:
            if item.is_star:
                star = item if isinstance(item, exp.Star) else item.this
                item.replace(exp.Column(this=star.copy(), table=exp.to_identifier(order[0])))

    def _spelt_out(self, item: exp.Expr) -> list[exp.Expr]:
        """The columns that a star stands for, after its EXCLUDE, RENAME and REPLACE."""
        star = item.this if isinstance(item, exp.Column) else item
        if not isinstance(star, exp.Star):
            return [item]
        listed: dict[str | None, exp.Expr] = {name: exp.column(name) for name in self.origins}
        listed |= {self.find(new.alias): new for new in star.args.get("replace") or []}
        listed |= {self.find(new.this.name): new for new in star.args.get("rename") or []}
        dropped = {self.find(column.name) for column in star.args.get("except_") or []}
        if None in dropped:
            return [item]  # so that it fails to bind
        return [column for name, column in listed.items() if name not in dropped]

    def _tables_for(
        self, select: exp.Select, columns: list[exp.Column], certain: list[str]
    ) -> list[str]:
        """Those of its columns. A table that the request names, and no column stands for, is what
        is counted, or what a row must have one of; but joining it must not inflate a sum."""
        order = [table.id for table in self.tables]
        holders = [[table for table, _ in self.origins[str(self.find(c.name))]] for c in columns]
        used = certain + [tables[0] for tables in holders if len(tables) == 1]
        is_compared = select.parent_select and not select.find_ancestor(exp.In, exp.Exists)
        if not (select.find(exp.Sum, exp.Avg) or _excludes(select) or is_compared):
            used += order if self.keeps_columns else self._named()
        for tables in holders:
            used += [] if set(tables) & set(used) else tables[:1]
        if (
            select.find_ancestor(exp.In)
            and set(used) == {order[0]}
            and not select.args.get("where")
        ):
            used += order[1:2]  # or every row would be in it
        return sorted(set(used), key=order.index) or order[:1]

    def _named(self) -> list[str]:
        """The tables that the request names, unless it may mean a column of the same name."""
        own = [origins[0] for origins in self.origins.values() if not is_key(origins[0][1])]
        standing = mentions([*(t.id for t in self.tables), *(c for _, c in own)], words(self.text))
        columns = [words(column) for table, column in own if words(column) != words(table)]
        return [t.id for t in self.tables if t.id in standing and words(t.id) not in columns]

    def _tested_for_absence(self, columns: list[exp.Column]) -> set[str]:
        """A column that is never NULL can be NULL only where a join finds no row."""
        optional = set()
        for column in columns:
            test, name = column.parent, self.find(column.name)
            if name and isinstance(test, exp.Is) and not isinstance(test.parent, exp.Not):
                origin = self.origins[name][-1]
                is_never_null = not self._profile(origin).nulls
                if origin[0] != self.tables[0].id and is_never_null and not test.args.get("negate"):
                    optional.add(origin[0])
        return optional

    def _read(
        self, select: exp.Select, used: list[str], keeps_unmatched: bool, dialect: str
    ) -> list[str]:
        """Give it the joins that reach these tables. The links form a tree: prune its unused
        leaves, and walk what is left. Returns the tables in the order in which they are read."""
        links = list(self.links)
        while True:
            ends = Counter(name for link in links for name in (link.left, link.right))
            idle = {name for name, count in ends.items() if count == 1 and name not in used}
            if not idle:
                break
            links = [link for link in links if not idle & {link.left, link.right}]
        order = used[:1]
        side = "left" if keeps_unmatched or self.keeps_unmatched else None
        select.from_(order[0], copy=False)
        for at in order:
            for link in links:
                if at in (link.left, link.right) and link.other(at) not in order:
                    order.append(link.other(at))
                    select.join(order[-1], on=_condition(link, dialect), join_type=side, copy=False)
        return order

    def _headed(self, name: str, origin: Origin, dialect: str) -> exp.Expr:
        column = _column(origin, dialect)
        if self.headings[name] == origin[1]:
            return column
        return exp.alias_(column, spelt(self.headings[name], dialect))

    def _profile(self, origin: Origin) -> ColumnProfile:
        table = next(table for table in self.tables if table.id == origin[0])
        return table.profile.columns[table.columns.index(origin[1])]


def _own_columns(select: exp.Select) -> list[exp.Column]:
    return [column for column in select.find_all(exp.Column) if column.parent_select is select]


def _is_an_alias(column: exp.Column) -> bool:
    select = column.parent_select
    aliases = {item.alias.lower() for item in select.selects} if select else set()
    return isinstance(column.parent, exp.Ordered) and column.name.lower() in aliases


def _excludes(select: exp.Select) -> bool:
    return any(node.this.find(exp.Select) for node in select.find_all(exp.Not))


def _column(origin: Origin, dialect: str) -> exp.Column:
    return exp.Column(this=spelt(origin[1], dialect), table=exp.to_identifier(origin[0]))


def _condition(link: Link, dialect: str) -> exp.Expr:
    def side(origin: Origin) -> exp.Expr:
        column = _column(origin, dialect)
        if link.comparison == "folded":
            return exp.Lower(this=exp.Trim(this=column))
        if link.comparison == "plain":
            return column
        return exp.cast(column, "text" if link.comparison == "as_text" else "double")

    return exp.and_(*(side((link.left, a)).eq(side((link.right, b))) for a, b in link.on))
