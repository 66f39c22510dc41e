"""An answer's account in plain words. It is derived from the plan, and no model has a say in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope

from lakewright.connectors import open_source
from lakewright.connectors.protocol import Database
from lakewright.context import Place
from lakewright.core.errors import LakewrightError
from lakewright.core.names import quote
from lakewright.core.secrets import redact
from lakewright.engine.job import Run
from lakewright.explain.wording import worded
from lakewright.operators.append import Append
from lakewright.operators.count import Count
from lakewright.operators.extract import Extract
from lakewright.operators.filter import Filter
from lakewright.operators.join import Join
from lakewright.operators.llm import Llm
from lakewright.operators.llm_rows import LlmRows
from lakewright.operators.sql import Sql, as_database
from lakewright.operators.step import Step
from lakewright.sql.pushdown import ROW_COUNT
from lakewright.sql.readonly import parse_query
from lakewright.tables import duck
from lakewright.tables.rows import Rows

_COUNTING_SECONDS = 5
_PARTS = {"mongodb": "collection", **dict.fromkeys(("xlsx", "xlsm", "xls", "xlsb", "ods"), "sheet")}


@dataclass(frozen=True)
class Ran:
    """The run that an account is of."""

    run: Run
    rows: Callable[[str], Rows]  # of each step
    is_whole: bool  # if it took only some of the rows, nothing is counted


def account(steps: list[Step], ran: Ran) -> list[str]:
    """A line for each step."""
    lines = []
    for step in steps:
        sentences = list(_sentences(step, ran))
        if ran.is_whole:
            sentences.append(f"That gave {_rows(ran.rows(step.id).count)}.")
        label = [f"{step.id}:"] if len(steps) > 1 else []
        lines.append(redact(" ".join([*label, *sentences])))
    return lines


def _sentences(step: Step, ran: Ran) -> Iterator[str]:
    if isinstance(step, Extract):
        yield f"Read {_place(step.source, [step.table] if step.table else [], ran)}."
    elif isinstance(step, Sql | Filter):
        yield from _query(step, ran)
    elif isinstance(step, Join):
        left, right = map(quote, step.inputs)
        on = " and ".join(
            f"{left}.{quote(a)}::text = {right}.{quote(b)}::text" for a, b in step.pairs.items()
        )
        yield from _query(
            Sql(
                id=step.id,
                inputs=step.inputs,
                query=f"select * from {left} {step.how} join {right} on {on}",
            ),
            ran,
        )
    elif isinstance(step, Count):
        yield f"Counted the rows of {step.inputs[0]}{_listed(' for each ', step.by)}."
    elif isinstance(step, Append):
        yield f"Put the rows of {' and '.join(step.inputs)} together."
    elif isinstance(step, LlmRows):
        seen = _listed(", seeing its ", step.using)
        made = " and ".join(step.columns)
        yield f'A model, not the data, gave {made} for each row of {step.inputs[0]}{seen}: "{step.instruction}"'
    elif isinstance(step, Llm):
        yield f'A model answered from its own knowledge, not from the data: "{step.question}"'
    else:
        yield f"Searched{_listed(' ', step.inputs)} for {step.summary()}."


def _query(step: Sql | Filter, ran: Ran) -> Iterator[str]:
    source = step.source if isinstance(step, Sql) else None
    opened = open_source(ran.run.locate(step.reads()[0])) if source else None
    dialect = opened.dialect if isinstance(opened, Database) else "duckdb"
    tree = parse_query(step.queries()[0], dialect)
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)} - set(map(str.lower, step.inputs))
    tables = list(
        dict.fromkeys(t.name for t in tree.find_all(exp.Table) if t.name.lower() not in {"", *own})
    )
    yield f"Used {_place(source, tables, ran) if source else ' and '.join(tables) or 'no table'}."
    for select in (scope.expression for scope in traverse_scope(tree)):
        is_inner = select.find_ancestor(exp.Where, exp.Having)  # which the outer one words
        if isinstance(select, exp.Select) and not is_inner:
            for join in select.args.get("joins") or []:
                yield _joining(join, select, step, dialect, ran)
            yield from _clauses(select)
        elif isinstance(select, exp.SetOperation):
            kept = {"union": "either part", "intersect": "both parts"}.get(
                select.key, "the first part only"
            )
            yield f"Kept what is in {kept}."


def _clauses(select: exp.Select) -> Iterator[str]:
    if where := select.args.get("where"):
        yield f"Kept rows where {worded(where.this)}."
    totals = [worded(i) for i in select.selects if i.find(exp.AggFunc) and i.alias != ROW_COUNT]
    if not totals and ROW_COUNT in select.named_selects:
        totals = ["the number of rows"]
    group = select.args.get("group")
    keys = [
        select.selects[int(k.name) - 1] if k.is_int else k
        for k in (group.expressions if group else [])
    ]
    each = _listed(" for each ", [worded(key) for key in keys])
    if totals or each:
        yield f"Took {' and '.join(totals) or 'one row'}{each}."
    if having := select.args.get("having"):
        yield f"Kept those where {worded(having.this)}."
    if select.args.get("distinct"):
        yield "Left out repeats."
    if order := select.args.get("order"):
        ways = (
            f"{worded(key.this)}, {'highest' if key.args.get('desc') else 'lowest'} first"
            for key in order.expressions
        )
        yield f"Sorted by {', then by '.join(ways)}."
    if (limit := select.args.get("limit")) and limit.expression:
        yield f"Kept the first {worded(limit.expression)}."


def _joining(join: exp.Join, select: exp.Select, step: Step, dialect: str, ran: Ran) -> str:
    right, on = join.this, join.args.get("on")
    sides = [select.args["from_"].this, *(other.this for other in select.args["joins"])]
    if using := join.args.get("using"):
        on = exp.and_(
            *(
                exp.column(n.copy(), sides[0].alias_or_name).eq(
                    exp.column(n.copy(), right.alias_or_name)
                )
                for n in using
            )
        )
    if not on:
        return f"Paired each row with those of {_name(right)}."
    aliases = {column.table.lower() for column in on.find_all(exp.Column)}
    lefts = [side for side in sides if side is not right and side.alias_or_name.lower() in aliases]
    if len(lefts) != 1:
        return f"Matched rows with {_name(right)} where {worded(on)}."
    text = f"Matched {_name(lefts[0])} with {_name(right)} where {worded(on)}"
    both = ((lefts[0], right, ("LEFT", "FULL")), (right, lefts[0], ("RIGHT", "FULL")))
    for one, other, keeps in both if ran.is_whole else ():
        if (count := _unmatched(one, other, on, step, dialect, ran)) is None:
            return f"{text} (rows with no match were not counted)."
        is_kept = join.side in keeps or (join.kind == "ANTI" and one is not right)
        if count:
            text += f"; {_rows(count)} of {_name(one)} found no match ({'kept' if is_kept else 'left out'})"
    return f"{text}."


def _unmatched(
    one: exp.Expr, other: exp.Expr, on: exp.Expr, step: Step, dialect: str, ran: Ran
) -> int | None:
    """Counted where the query ran, and only if that is quick."""
    is_totalled = one.name in step.inputs and ROW_COUNT in ran.rows(one.name).schema.names
    matched = exp.select("1").from_(other.copy()).where(on.copy())
    size = f"coalesce(sum({ROW_COUNT}), 0)" if is_totalled else "count(*)"
    query = exp.select(size).from_(one.copy()).where(exp.Exists(this=matched).not_())
    query.set("with_", (clauses := one.root().args.get("with_")) and clauses.copy())
    deadline = duck.Deadline(_COUNTING_SECONDS)
    with suppress(LakewrightError, SqlglotError):
        if isinstance(step, Sql) and step.source:
            database = as_database(open_source(ran.run.locate(step.reads()[0])), step)
            found = database.query(query.sql(dialect), {}, deadline)
        else:
            found = duck.query(
                query.sql(dialect), {name: ran.rows(name) for name in step.inputs}, deadline
            )
        return int(pa.Table.from_batches(found)[0][0].as_py())
    return None


def _place(source: str, tables: list[str], ran: Ran) -> str:
    kind = ran.run.locate(Place(location=source)).kind
    part = _PARTS.get(kind, "table") + ("s" if len(tables) > 1 else "")
    return f"{part} {' and '.join(tables)} in {source}" if tables else source


def _name(table: exp.Expr) -> str:
    return table.name if isinstance(table, exp.Table) else table.alias or "a list"


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _listed(opening: str, names: Sequence[str]) -> str:
    return opening + " and ".join(names) if names else ""
