"""Rules that mend a small model's query on the one view, before code joins its tables."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from lakewright.agents.ask.small.counting import count_the_rows_of_each
from lakewright.agents.queries import mend as shared
from lakewright.agents.queries.evidence import Evidence
from lakewright.catalog.words import words
from lakewright.core.names import unused
from lakewright.core.pushdown import conjuncts

COUNTS = r"how many|number of|count|amount of|how often|frequency"
_FIGURES = rf"{COUNTS}|how much|total|sum|average|mean|along with|together with|as well as|and (?:its|their|the)"


def mend(sql: str, evidence: Evidence) -> exp.Expression:
    holder = exp.Paren(this=shared.parse(sql))  # so that a rule can replace the root
    for rule in RULES:
        rule(holder, evidence)
    tree: exp.Expression = holder.this.pop()
    return tree


def read_only_the_view(tree: exp.Expression, evidence: Evidence) -> None:
    """Told of one table, a model may still join others to it."""
    known = {name.lower() for name in evidence.columns}
    for column in list(tree.find_all(exp.Column)):
        if column.table and not column.is_star:
            aliases = {t.alias_or_name.lower(): t.name for t in tree.find_all(exp.Table)}
            table = aliases.get(column.table.lower(), column.table)
            forms = (f"{name}_{column.name}" for name in (table, table.removesuffix("s")))
            column.replace(exp.column(next((f for f in forms if f.lower() in known), column.this)))
        elif column.is_star:
            column.replace(exp.Star())
    for select in tree.find_all(exp.Select):
        if all(isinstance(join.this, exp.Table) for join in select.args.get("joins") or []):
            select.set("joins", None)


def test_totals_after_grouping(tree: exp.Expression, evidence: Evidence) -> None:
    for select in list(tree.find_all(exp.Select)):
        if where := select.args.get("where"):
            parts = list(conjuncts(where.this))
            totals = [part for part in parts if _totals(part, select)]
            if totals and all(
                isinstance(t, exp.Count) or select.args.get("group")
                for p in totals
                for t in _totals(p, select)
            ):
                others = [part for part in parts if part not in totals]
                select.set("where", exp.Where(this=exp.and_(*others)) if others else None)
                select.having(*totals, copy=False)
            else:  # x > avg(x)
                for total in [t for part in totals for t in _totals(part, select)]:
                    total.replace(exp.select(total.copy()).from_("view").subquery())


def take_the_row_with_the_extreme(tree: exp.Expression, evidence: Evidence) -> None:
    """``name, max(age)`` with nothing to group by means the name of the oldest."""
    select = tree.this
    if isinstance(select, exp.Select) and not evidence.says("each|per|every|by"):
        totals = [item for item in select.selects if _totals(item, select)]
        extreme = totals[0].unalias() if len(totals) == 1 < len(select.selects) else None
        if isinstance(extreme, exp.Min | exp.Max) and isinstance(extreme.this, exp.Column):
            totals[0].replace(extreme.this.copy())
            select.set("group", None)
            order = exp.Ordered(this=extreme.this.copy(), desc=isinstance(extreme, exp.Max))
            select.order_by(order, append=False, copy=False).limit(1, copy=False)


def keep_the_conditions_of_an_extreme(tree: exp.Expression, evidence: Evidence) -> None:
    """``price = (select max(price) where genre = 'x')`` also finds other genres at that price, and
    with the condition outside only, it may find nothing."""
    select = tree.this
    where = select.args.get("where") if isinstance(select, exp.Select) else None
    parts = list(conjuncts(where.this)) if where else []
    for part in parts:
        inner = part.expression.unnest() if isinstance(part, exp.EQ) else None
        extreme = inner.selects[0].unalias() if isinstance(inner, exp.Select) else None
        if (
            isinstance(inner, exp.Select)
            and isinstance(extreme, exp.Min | exp.Max)
            and extreme.this == part.this
        ):
            outer = [other for other in parts if other is not part]
            own = list(conjuncts(inner.args["where"].this)) if inner.args.get("where") else []
            inner.where(*(c.copy() for c in outer if c not in own), copy=False)
            select.where(*(c.copy() for c in own if c not in outer), copy=False)
            return


def leave_out_what_is_also_totalled(tree: exp.Expression, evidence: Evidence) -> None:
    """``price, max(price)``, grouped by price, only repeats each price."""
    select = tree.this
    if isinstance(select, exp.Select) and not select.args.get("group"):
        totalled = [t.this for t in _totals(select, select) if not isinstance(t, exp.Count)]
        for item in [item for item in select.selects if item in totalled]:
            item.pop()


def name_each_once(tree: exp.Expression, evidence: Evidence) -> None:
    """ "Which genres have ...?" asks for each genre once, however many rows show it."""
    select = tree.this
    if isinstance(select, exp.Select) and re.match(r"(?i)\W*which\b", evidence.text):
        is_listing = not select.find(exp.AggFunc, exp.Order, exp.Limit, exp.Group)
        (item, *others), asked = select.selects, words(evidence.text)[1:3]
        if is_listing and not others and set(words(item.name)[-1:]) & set(asked):
            select.distinct(copy=False)


def group_by_what_is_selected(tree: exp.Expression, evidence: Evidence) -> None:
    for select in tree.find_all(exp.Select):
        plain = [
            i.unalias() for i in select.selects if i.find(exp.Column) and not _totals(i, select)
        ]
        group = select.args.get("group")
        if (
            (group or _totals(select, select))
            and not select.find(exp.Window)
            and not select.is_star
        ):
            if not (group and any(key.is_number for key in group.expressions)):
                aliases = {item.alias: item.this for item in select.selects if item.alias}
                grouped = [aliases.get(key.name, key) for key in group.expressions] if group else []
                if missing := [item.copy() for item in plain if item not in grouped]:
                    select.group_by(*missing, copy=False)
            if group and not plain and evidence.says("each|per|every"):
                keys = [key.copy() for key in group.expressions if isinstance(key, exp.Column)]
                select.set(
                    "expressions",
                    [*keys, *select.selects] if select is tree.this else select.selects,
                )


def leave_out_totals_that_only_rank(tree: exp.Expression, evidence: Evidence) -> None:
    """ "Which city has the most shops?" asks for the city."""
    select = tree.this
    if not isinstance(select, exp.Select) or not (
        select.args.get("limit") or select.args.get("having")
    ):
        return
    plain = re.sub(
        r"(?i)\b(?:\w+est|most|least|maximum|minimum) (?:total |average )?(?:number|amount|count)\b",
        "",
        evidence.text,
    )
    totals = [item for item in select.selects if _totals(item, select)]
    if len(totals) == 1 < len(select.selects) and not re.search(rf"(?i)\b(?:{_FIGURES})\b", plain):
        total = totals[0]
        for column in list(select.find_all(exp.Column)):
            if (
                total.alias
                and column.name == total.alias
                and column.find_ancestor(exp.Order, exp.Having)
            ):
                column.replace(total.unalias().copy())
        if not any(key.this.is_number for key in select.find_all(exp.Ordered)):
            total.pop()


def intersect_what_no_one_row_can_be(tree: exp.Expression, evidence: Evidence) -> None:
    """``year = 2020 and year = 2021`` is true of no row. It asks for what has a row of each, or,
    without "both", for either."""
    select = tree.this
    where = select.args.get("where") if isinstance(select, exp.Select) else None
    if not where:
        return
    condition, both = where.this.unnest(), evidence.says("both|shared?|in common")
    if isinstance(condition, exp.In) and len(condition.expressions) == 2:
        sides = [condition.this.eq(value) for value in condition.expressions]
    elif isinstance(condition, exp.And | exp.Or):
        sides = [condition.this.unnest(), condition.expression.unnest()]
    else:
        return
    if (
        not all(isinstance(s, exp.EQ | exp.GT | exp.LT) for s in sides)
        or sides[0].this != sides[1].this
    ):
        return
    equal = all(isinstance(side, exp.EQ) for side in sides)
    ends = {type(side): side.expression.to_py() for side in sides if side.expression.is_number}
    if not (equal or (ends.keys() == {exp.GT, exp.LT} and ends[exp.GT] >= ends[exp.LT])):
        return
    if both and not select.find(exp.AggFunc, exp.Order) and sides[0].this not in select.selects:
        select.replace(exp.intersect(*(select.where(side, append=False) for side in sides)))
    elif isinstance(condition, exp.And):
        where.set("this", exp.or_(*sides))


def look_inside_longer_values(tree: exp.Expression, evidence: Evidence) -> None:
    """``street = 'Elm'``, where no value is 'Elm' and some are like '12 Elm Row'."""
    for equality in list(tree.find_all(exp.EQ)):
        column, text = equality.this, equality.expression
        if (
            isinstance(column, exp.Column)
            and text.is_string
            and re.fullmatch(r"[\w .,'-]{3,}", text.name)
        ):
            holders = {
                name: values
                for table in evidence.tables
                for name, values in zip(table.columns, table.rows.to_arrow().columns, strict=True)
                if table.is_complete
                and pa.types.is_string(values.type)
                and pc.any(
                    pc.match_substring_regex(values, rf"\b\Q{text.name}\E\b", ignore_case=True)
                ).as_py()
            }
            if holders and not any(
                pc.any(pc.equal(v, text.name)).as_py() for v in holders.values()
            ):
                name = column.name if column.name in holders else next(iter(holders))
                equality.replace(exp.column(name).ilike(f"%{text.name}%"))


def name_the_format_last(tree: exp.Expression, evidence: Evidence) -> None:
    """SQLite's strftime takes its format first, and DuckDB's last."""
    for call in tree.find_all(exp.TimeToStr):
        if call.this.is_string and "%" in call.this.name:
            call.args["this"], call.args["format"] = call.args["format"], call.this


def name_the_totals(tree: exp.Expression, evidence: Evidence) -> None:
    taken = list(evidence.columns)
    for item in list(tree.this.args.get("expressions") or []):
        if isinstance(item, exp.AggFunc):
            taken.append(
                unused(
                    "_".join([item.key, *(c.name for c in item.find_all(exp.Column))][:2]), taken
                )
            )
            item.replace(exp.alias_(item.copy(), taken[-1]))


def _totals(node: exp.Expr, select: exp.Select) -> list[exp.AggFunc]:
    return [total for total in node.find_all(exp.AggFunc) if total.parent_select is select]


RULES = (
    read_only_the_view,
    shared.spell_columns_as_they_are,
    shared.spell_values_as_they_are,
    look_inside_longer_values,
    name_the_format_last,
    test_totals_after_grouping,
    count_the_rows_of_each,
    take_the_row_with_the_extreme,
    keep_the_conditions_of_an_extreme,
    leave_out_what_is_also_totalled,
    group_by_what_is_selected,
    name_each_once,
    leave_out_totals_that_only_rank,
    intersect_what_no_one_row_can_be,
    name_the_totals,
)
