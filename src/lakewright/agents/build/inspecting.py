"""What is odd about a query that ran: its grain, its joins, and its columns' types."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from sqlglot import exp

from lakewright.agents.build.drafts import Draft
from lakewright.agents.build.workspace import Workspace
from lakewright.agents.queries.doubts import SERIOUS, Doubt
from lakewright.core import duck
from lakewright.core.errors import LakewrightError
from lakewright.core.pushdown import conjuncts
from lakewright.core.readonly import parse_query
from lakewright.core.rows import Rows
from lakewright.core.types import family
from lakewright.operators.check import Check

_MOST_JOINS, _SECONDS, _MOSTLY = 24, 10, 0.9
_A_TIME = r"(?i)(?:^|_)(?:date|at|timestamp)$|^date_"
_A_NUMBER = r"(?i)^(?:number_of|total|count|sum|avg)_|_(?:count|amount)$"


def second_look(draft: Draft, rows: Rows, workspace: Workspace, is_described: bool) -> None:
    """The model may stand by its query, and the user is then told. Only of a table that is described
    column by column can code tell that it should have kept its grain."""
    inputs = {name: workspace.rows(name) for name in draft.step.inputs}
    is_sample = any(map(workspace.is_partial, inputs))
    reasons = [
        *_types(rows),
        *([] if is_sample else _joins(draft, inputs, is_described)),
    ]
    if draft.key:
        try:
            workspace.attempt(Check(id="_key", inputs=[draft.step.id], unique=draft.key))
        except LakewrightError:
            reasons.append(f"({', '.join(draft.key)}) is not a unique key of the result")
            draft.key = []
    if not rows.count and not is_sample:
        reasons.append("the result is empty")
    draft.doubts += [Doubt(SERIOUS, reason) for reason in reasons]


def mostly_null(rows: Rows) -> list[str]:
    """Worth a warning, and never a rewrite: the source may simply be so."""
    nulls = {
        name: sum(batch[name].null_count for batch in rows.batches()) for name in rows.schema.names
    }
    return [name for name, count in nulls.items() if count > _MOSTLY * rows.count]


def _types(rows: Rows) -> Iterator[str]:
    first = rows.head(200)
    for field in (field for field in rows.schema if family(field.type) == "text"):
        values = first[field.name].drop_null().to_pylist()
        for named, form, what in (
            (_A_TIME, r"\d{4}-\d\d-\d\d.*", "times"),
            (_A_NUMBER, r"-?[\d.]+", "numbers"),
        ):
            if (
                values
                and re.search(named, field.name)
                and all(re.fullmatch(form, v) for v in values)
            ):
                yield f"{field.name} holds {what} as text"


def _joins(draft: Draft, inputs: Mapping[str, Rows], is_described: bool) -> Iterator[str]:
    """Each SELECT's rows are counted before and after each of its joins."""
    tree, left = parse_query(draft.step.query), _MOST_JOINS
    for select in tree.find_all(exp.Select):
        joins = select.args.get("joins") or []
        if not joins or (left := left - len(joins)) < 0:
            continue
        names = [part.this.alias_or_name.lower() for part in (select.args["from_"], *joins)]
        with suppress(LakewrightError):  # such as a subquery that cannot stand alone
            counts = [_count(tree, select, names[: n + 1], inputs) for n in range(len(names))]
            for n, join in enumerate(joins, 1):
                before, after = counts[n - 1 : n + 1]
                change = f"the join to {names[n]} turns {before:,} rows into {after:,}"
                if not (join.args.get("on") or join.args.get("using")):
                    continue
                is_inner = not join.side and join.kind in ("", "INNER")
                if after < before and is_described and is_inner and not _is_optional(select, tree):
                    yield f"{change}, leaving out those with no match"
                elif after > before and _is_harmed(
                    select, names[:n], is_described and not draft.key
                ):
                    yield f"{change}, so that earlier rows count more than once"


def _is_optional(select: exp.Select, tree: exp.Expression) -> bool:
    """Whether its rows are only ever left-joined, so that losing some takes none from the result."""
    holder = select.find_ancestor(exp.CTE, exp.Subquery)
    uses: list[exp.Expr] = [holder] if holder else []
    if isinstance(holder, exp.CTE):
        uses = [t for t in tree.find_all(exp.Table) if t.name.lower() == holder.alias.lower()]
    return bool(uses) and all(
        isinstance(u.parent, exp.Join) and u.parent.side == "LEFT" for u in uses
    )


def _is_harmed(select: exp.Select, earlier: list[str], needs_grain: bool) -> bool:
    """Going from parents to their children is no fault, unless the parents are then added up."""
    totals = [t for item in select.selects for t in item.find_all(exp.Sum, exp.Avg, exp.Count)]
    repeated = (c for t in totals if not t.find(exp.Distinct) for c in t.find_all(exp.Column))
    is_grouped = (
        totals
        or select.args.get("group")
        or select.args.get("qualify")
        or select.args.get("distinct")
    )
    return any(c.table.lower() in earlier for c in repeated) if is_grouped else needs_grain


def _count(
    tree: exp.Expression, select: exp.Select, names: list[str], inputs: Mapping[str, Rows]
) -> int:
    where = select.args.get("where")
    known = [
        condition
        for condition in conjuncts(where.this if where else None)
        if all(column.table.lower() in names for column in condition.find_all(exp.Column))
    ]
    counting = exp.select("count(*)").from_(select.args["from_"].this.copy()).where(*known)
    counting.set("joins", [join.copy() for join in select.args["joins"][: len(names) - 1]])
    ctes = tree.args["with_"].expressions if tree.args.get("with_") else []
    own = next(
        (n for n, cte in enumerate(ctes) if any(s is select for s in cte.find_all(exp.Select))),
        None,
    )
    if ctes[:own]:
        counting.set("with_", exp.With(expressions=[cte.copy() for cte in ctes[:own]]))
    (batch, *_) = duck.query(counting.sql("duckdb"), inputs, duck.Deadline(_SECONDS))
    return int(batch[0][0].as_py())
