"""Carrying out one call: repairing it, running its steps, and judging what came of it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from lakewright.agents.ask import nl2sql
from lakewright.agents.ask.calls import SET_BY_CODE, Call, tool_name
from lakewright.agents.ask.graph import Graph
from lakewright.agents.ask.repairs import Held, Query, absent_values, key_form
from lakewright.core.errors import LakewrightError, ModelError, Notice
from lakewright.core.names import quote, unused
from lakewright.operators.join import Join
from lakewright.operators.step import Step
from lakewright.plan.plan import parse_step


@dataclass
class Outcome:
    call: Call
    step: str | None = None
    error: LakewrightError | None = None
    doubts: list[str] = field(
        default_factory=list
    )  # which name no value that is not the call's own
    absent: list[tuple[Held, str]] = field(default_factory=list)

    @property
    def is_sound(self) -> bool:
        return not (self.error or self.doubts)

    @property
    def fault(self) -> str:
        return self.error.message if self.error else "; ".join(self.doubts)


def reads(call: Call) -> set[str]:
    """The names that a call reads, in lower case."""
    names = set(call.inputs)
    if isinstance(sql := call.args.get("query"), str) and tool_name(call.tool) == "nl2sql":
        with suppress(LakewrightError):  # which running it will report
            names = nl2sql.names_read(sql)
    return {name.lower() for name in names}


def perform(call: Call, graph: Graph, tools: Sequence[str], is_trial: bool = False) -> Outcome:
    """A fault that a planner could put right is returned. One of the model itself is raised."""
    step_id, query = graph.reserve(call.id), None
    try:
        if (tool := tool_name(call.tool)) not in tools:
            message = f"There is no tool '{call.tool}'. The tools are: {', '.join(tools)}."
            raise LakewrightError("unknown_tool", message)
        inputs = [graph.resolve(name) for name in call.inputs] if tool != "nl2sql" else []
        args = _repaired(call.args, tool, inputs, graph)
        if sql := _as_sql(tool, args, inputs, graph):
            query, changed = nl2sql.understand(sql, graph)
            step: Step = nl2sql.sql_step(step_id, query, None if changed else sql, graph)
        else:
            step = _step(step_id, tool, args, inputs, graph)
        done = graph.run(step.model_copy(update={"description": call.intent or None}), is_trial)
    except ModelError:
        raise
    except LakewrightError as error:
        error.step = call.id
        return Outcome(call, error=error)
    finally:
        graph.release(step_id)
    if not is_trial:
        graph.results[call.id.lower()] = done
    graph.remarks[done] = [
        Notice("repaired", done, text) for text in (query.repaired if query else [])
    ]
    return _judged(Outcome(call, done), query, graph)


def _repaired(given: dict[str, Any], tool: str, inputs: list[str], graph: Graph) -> dict[str, Any]:
    args = {
        key: value for key, value in given.items() if key not in SET_BY_CODE and value is not None
    }
    columns = [graph.table(name).rows.schema.names for name in inputs]
    for key in args.keys() & {"by", "using", "column"} if columns else ():
        args[key] = nl2sql.repaired_name(args[key], columns[0])
    if tool == "join" and len(inputs) == 2:
        pairs = _parsed("join", "join", args, inputs)
        assert isinstance(pairs, Join)
        args["on"] = {
            nl2sql.repaired_name(left, columns[0]): nl2sql.repaired_name(right, columns[1])
            for left, right in pairs.pairs.items()
        }
    return args


def _as_sql(tool: str, args: dict[str, Any], inputs: list[str], graph: Graph) -> str | None:
    """A filter or a count of a database's table is a query, so that it runs there. So is a join
    whose keys need repair."""
    if tool == "nl2sql":
        if not isinstance(args.get("query"), str) or not args["query"].strip():
            raise LakewrightError("bad_step", "nl2sql needs its SQL as `query` under args.")
        return str(args["query"])
    if tool == "join" and len(inputs) == 2:
        return _repaired_join(args, inputs, graph)
    entry = graph.entry(inputs[0]) if len(inputs) == 1 else None
    if tool not in ("filter", "count") or not (entry and entry.dialect):
        return None
    step: Any = _parsed(tool, tool, args, inputs)
    if tool == "filter":
        return f"select * from {entry.id} where {step.where}"
    by = [exp.column(name, quoted=True) for name in step.by]
    query = exp.select(*by, exp.alias_("count(*)", unused("count", step.by))).from_(entry.id)
    return (query.group_by(*by).order_by(*by) if by else query).sql(entry.dialect)


def _repaired_join(args: dict[str, Any], inputs: list[str], graph: Graph) -> str | None:
    left, right = map(graph.table, inputs)
    pairs, how = args["on"].items(), args.get("how", "inner")
    known = all(a in left.columns and b in right.columns for a, b in pairs)
    if not known or not any(key_form((left, a), (right, b)) for a, b in pairs):
        return None
    shared = {b for a, b in pairs if a.lower() == b.lower() and how in ("inner", "left")}
    added = [] if how in ("semi", "anti") else [c for c in right.columns if c not in shared]
    names = (c if unused(c, left.columns) == c else f"{right.id}_{c}" for c in added)
    listed = [
        "l.*",
        *(f"r.{quote(c)} as {quote(name)}" for c, name in zip(added, names, strict=True)),
    ]
    on = " and ".join(f"l.{quote(a)} = r.{quote(b)}" for a, b in pairs)
    sql = f"select {', '.join(listed)} from {left.id} as l {how} join {right.id} as r on {on}"
    database = nl2sql.home(set(inputs), graph)
    return exp.maybe_parse(sql, dialect="duckdb").sql(database.dialect if database else "duckdb")


def _step(step_id: str, tool: str, args: dict[str, Any], inputs: list[str], graph: Graph) -> Step:
    entry = graph.entry(inputs[0]) if tool == "search" and inputs else None
    if entry and args.get("column") in graph.lake.vectors(entry.id):
        return _parsed(step_id, tool, args | {"source": entry.source, "table": entry.table}, [])
    _parsed(step_id, tool, args, inputs)  # before any table is read for it
    return _parsed(step_id, tool, args, [graph.step_for(name) for name in inputs])


def _parsed(step_id: str, tool: str, args: dict[str, Any], inputs: list[str]) -> Step:
    step = parse_step({**args, "id": step_id, "op": tool, "inputs": inputs})
    if isinstance(step, Notice):
        raise LakewrightError(step.code, f"In the args of {tool}: {step.message}")
    return step


def _judged(outcome: Outcome, query: Query | None, graph: Graph) -> Outcome:
    step = graph.steps[str(outcome.step)]
    rows = graph.rows(step.id)
    if graph.is_partial(step.id):
        return outcome
    cells = [column[0].as_py() for column in rows.head(1).columns] if rows.count == 1 else []
    if not rows.count or (cells and all(cell is None for cell in cells)):
        outcome.doubts.append("the result is empty")
    if query and (outcome.doubts or (cells and not any(cells))):
        outcome.absent = list(absent_values(query))
        outcome.doubts += [
            f"no row of {t.id} has {column} = '{value}'" for (t, column), value in outcome.absent
        ]
    if isinstance(step, Join) and step.how in ("inner", "left"):
        sizes = [graph.rows(name).count for name in step.inputs]
        if rows.count > sum(sizes):
            outcome.doubts.append(
                f"the join made {rows.count:,} rows of {sizes[0]:,} and {sizes[1]:,}"
            )
    return outcome
