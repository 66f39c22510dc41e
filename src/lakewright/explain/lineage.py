"""Which columns of a result came from a model, and not from the data."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage

from lakewright.operators.llm import Llm
from lakewright.operators.llm_rows import LlmRows
from lakewright.operators.sql import Sql
from lakewright.operators.step import Step
from lakewright.sql.readonly import parse_query
from lakewright.tables.rows import Rows


def model_columns(steps: list[Step], rows: Callable[[str], Rows]) -> list[str]:
    made: dict[str, set[str]] = {}  # by step, both in lower case
    for step in steps:
        columns = [name.lower() for name in rows(step.id).schema.names]
        given = {(name.lower(), column) for name in step.inputs for column in made[name.lower()]}
        if isinstance(step, Sql) and given:
            own = _derived(step, columns, given, rows)
        else:  # the others pass columns on, and a join may put its input's id in front
            own = {name for step_id, column in given for name in (column, f"{step_id}_{column}")}
            own |= set(map(str.lower, step.columns)) if isinstance(step, Llm | LlmRows) else set()
        made[step.id.lower()] = own.intersection(columns)
    last = steps[-1].id
    return [name for name in rows(last).schema.names if name.lower() in made[last.lower()]]


def _derived(
    step: Sql, columns: list[str], given: set[tuple[str, str]], rows: Callable[[str], Rows]
) -> set[str]:
    schema = {name: dict.fromkeys(rows(name).schema.names, "unknown") for name in step.inputs}
    try:
        traced = lineage(None, parse_query(step.query), schema=schema, dialect="duckdb")
        return {
            column
            for column, node in zip(columns, traced.values(), strict=True)
            for leaf in node.walk()
            if isinstance(leaf.expression, exp.Table)
            and (leaf.expression.name.lower(), leaf.name.rpartition(".")[2].strip('"').lower())
            in given
        }
    except (SqlglotError, ValueError):  # where it cannot be traced, none passes for data
        return set(columns)
