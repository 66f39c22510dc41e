"""What code may do with a small model's query. A query that binds never comes here to be changed.

``MENDS`` are for one that fails to bind. ``respelt`` offers a rival to one that found nothing.
Each mend changes the tree in place, and says what it did.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sqlglot import exp

from lakewright.agents.small.view import WRITTEN_AS, View
from lakewright.catalog.query import Query, distinct_values
from lakewright.catalog.words import squashed, words
from lakewright.core.names import literal
from lakewright.sql.pushdown import conjuncts

_DATE_PARTS = {"year": "%Y", "month": "%m", "day": "%d"}
_TAKE_TIMES = (exp.Year, exp.Month, exp.Day, exp.Extract, exp.TimestampTrunc, exp.DateTrunc)
_TAKE_NUMBERS = (exp.Sum, exp.Avg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Round)
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


def name_columns_as_the_view_does(tree: exp.Expression, view: View, dialect: str) -> Iterator[str]:
    """``t.name`` for ``team_name``, or the other way round. A name that is only similar is left."""
    tables = {table.alias_or_name.lower(): table.name for table in tree.find_all(exp.Table)}
    aliases = {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
    for column in list(tree.find_all(exp.Column)):
        if column.is_star or (
            column.name.lower() in aliases and not column.find_ancestor(exp.Alias)
        ):
            continue
        source = column.parent_select and column.parent_select.args.get("from_")
        owner = tables.get(column.table.lower()) or (source.this.name if source else "")
        meant = _columns_called(column.name, view)
        own = [n for n in meant if any(words(t) == words(owner) for t, _ in view.origins[n])]
        is_known = view.find(column.name) and not (column.table and own)
        found = own or meant
        is_compared_with = isinstance(column.parent, exp.Predicate) and column.arg_key != "this"
        if not is_known and len(found) == 1 and found[0].lower() != column.name.lower():
            yield f"took {column.name} to be {found[0]}"
            column.set("this", exp.to_identifier(found[0]))
        elif not (is_known or found) and column.this.quoted and is_compared_with:
            yield f'took "{column.name}" to be text'
            column.replace(exp.Literal.string(column.name))


def read_only_the_view(tree: exp.Expression, view: View, dialect: str) -> Iterator[str]:
    """Shown one table, a model may still name another, or join those that are joined already."""
    real = {"".join(words(table.id)): table.id for table in view.tables}
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    for select in list(tree.find_all(exp.Select)):
        joins = select.args.get("joins") or []
        sources = [part.this for part in (select.args.get("from_"), *joins) if part]
        names = [source.name.lower() for source in sources]
        columns = [c for c in select.find_all(exp.Column) if c.parent_select is select]
        is_plain = all(isinstance(s, exp.Table) for s in sources) and not own & set(names)
        is_self_join = len(set(names)) < len(names)
        says_more = any(join.side or join.find(exp.Literal) for join in joins)
        if not (sources and is_plain) or is_self_join or says_more or names == [view.name.lower()]:
            continue
        written = real.get("".join(words(sources[0].name)))
        if written or any(view.find(column.name) for column in columns):
            yield f"read from {' and '.join(t.id for t in view.tables)}, where it named {' and '.join(names)}"
            aliases = {source.alias_or_name.lower() for source in sources}
            for column in columns:
                if column.table.lower() in aliases:
                    column.set("table", None)
            select.set("joins", None)
            select.from_(view.name, copy=False)
            select.args["from_"].this.meta[WRITTEN_AS] = written


def test_totals_after_grouping(tree: exp.Expression, view: View, dialect: str) -> Iterator[str]:
    for select in list(tree.find_all(exp.Select)):
        parts = list(conjuncts(select.args["where"].this)) if select.args.get("where") else []
        tests = [part for part in parts if totals_in(part, select)]
        totals = [total for part in tests for total in totals_in(part, select)]
        if tests and (select.args.get("group") or all(isinstance(t, exp.Count) for t in totals)):
            yield "tested a total after grouping"
            others = [part for part in parts if part not in tests]
            select.set("where", exp.Where(this=exp.and_(*others)) if others else None)
            select.having(*tests, copy=False)
        elif tests and select.args.get("from_"):  # x > avg(x)
            yield "took a total in a condition over all rows"
            for total in totals:
                source = select.args["from_"].this.copy()
                total.replace(exp.select(total.copy()).from_(source).subquery())


def group_by_what_is_selected(tree: exp.Expression, view: View, dialect: str) -> Iterator[str]:
    for select in tree.find_all(exp.Select):
        if missing := ungrouped(select):
            yield f"grouped by {', '.join(item.sql() for item in missing)}"
            select.group_by(*(item.copy() for item in missing), copy=False)


def speak_the_dialect(tree: exp.Expression, view: View, dialect: str) -> Iterator[str]:
    """SQLite's strftime takes its format first, and it has no year(). Others need casts of text."""
    for call in tree.find_all(exp.TimeToStr):
        if call.this.is_string and "%" in call.this.name:
            yield "put strftime's arguments in order"
            value, form = call.args["format"], call.this
            call.set("this", value)
            call.set("format", form)
    if dialect == "sqlite":
        for part in list(tree.find_all(exp.Year, exp.Month, exp.Day, exp.Extract)):
            is_extract = isinstance(part, exp.Extract)
            unit, value = (part.name, part.expression) if is_extract else (part.key, part.this)
            if unit.lower() in _DATE_PARTS:
                yield f"took the {unit.lower()} with strftime"
                arguments = [exp.Literal.string(_DATE_PARTS[unit.lower()]), value]
                part.replace(exp.cast(exp.Anonymous(this="STRFTIME", expressions=arguments), "int"))
        return
    for column in list(tree.find_all(exp.Column)):
        name, use = view.find(column.name), column.parent
        if not (name and use and view.profile(name).family == "text"):
            continue
        meets_number = any(node.is_number for node in use.iter_expressions())
        if isinstance(use, (*_TAKE_TIMES, exp.TimeToStr, exp.DateDiff)):
            yield f"read the text in {name} as times"
            column.replace(exp.cast(column.copy(), "timestamp"))
        elif isinstance(use, _TAKE_NUMBERS) or (isinstance(use, _ORDERINGS) and meets_number):
            yield f"read the text in {name} as numbers"
            column.replace(exp.cast(column.copy(), "double"))


MENDS: tuple[Callable[[exp.Expression, View, str], Iterator[str]], ...] = (
    name_columns_as_the_view_does,
    read_only_the_view,
    test_totals_after_grouping,
    speak_the_dialect,
    group_by_what_is_selected,
)


def respelt(query: Query) -> tuple[str, str]:
    """The query with each value that its column lacks spelt as that column has it, and what was
    done. Only letter case and padding are forgiven, or being whole words of a longer value."""
    rival, done = Query(query.tree.copy(), query.tables, query.dialect), []
    for test, column, texts in rival.comparisons():
        values = distinct_values(column).to_pylist()
        if isinstance(test, exp.NEQ) or any(text.name in values for text in texts):
            continue
        wanted = {text.name.strip().lower() for text in texts}
        found = [value for value in values if value.strip().lower() in wanted]
        found = found or [v for v in values if any(f" {w} " in f" {v.lower()} " for w in wanted)]
        if 0 < len(found) <= 20:
            listed = ", ".join(map(literal, sorted(found)))
            done.append(f"took {texts[0].sql()}, which no {column[1]} is, to mean {listed}")
            test.replace(test.this.eq(found[0]) if len(found) == 1 else test.this.isin(*found))
    return rival.tree.sql(query.dialect), "; ".join(done)


def totals_in(node: exp.Expr, select: exp.Select) -> list[exp.AggFunc]:
    return [total for total in node.find_all(exp.AggFunc) if total.parent_select is select]


def ungrouped(select: exp.Select) -> list[exp.Expr]:
    """What it selects beside a total without grouping by it."""
    group = select.args.get("group")
    keys = list(group.expressions) if group else []
    is_implicit = group and (group.args.get("all") or any(key.is_number for key in keys))
    if select.find(exp.Window) or select.is_star or is_implicit:
        return []
    if not (group or totals_in(select, select)):
        return []
    named = {key.name.lower() for key in keys if isinstance(key, exp.Column)}
    return [
        item.unalias()
        for item in select.selects
        if any(column.parent_select is select for column in item.find_all(exp.Column))
        and not (totals_in(item, select) or item.unalias() in keys)
        and not named & {item.alias_or_name.lower(), item.unalias().name.lower()}
    ]


def _columns_called(written: str, view: View) -> list[str]:
    """The view's columns that have this name in their own table, alone or after that table's."""
    found = []
    for name, origins in view.origins.items():
        forms = {name}
        for table, column in origins:
            forms |= {column, table + column, "".join(words(table)) + column}
        if squashed(written) in map(squashed, forms):
            found.append(name)
    return found
