from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import pyarrow as pa
from pydantic import NonNegativeInt, model_validator

from lakewright.context import Context
from lakewright.core.errors import LakewrightError
from lakewright.core.names import quote
from lakewright.operators.step import Names, Step
from lakewright.tables.columns import find_columns, sql_columns
from lakewright.tables.rows import Rows
from lakewright.tables.values import json_rows

_FEW_ROWS = 20_000


class Check(Step):
    """Stop the run, before anything is published, unless the input meets every expectation.
    The input passes through unchanged."""

    op: str = "check"
    unique: Names = []  # together, as a key
    not_null: Names = []
    expect: Names = []  # SQL conditions that no row may make false
    min_rows: NonNegativeInt | None = None
    max_rows: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not self.summary():
            raise ValueError("Give at least one of unique, not_null, expect, min_rows or max_rows")
        return self

    def queries(self) -> list[str]:
        table = quote(self.inputs[0])
        return [f"select count(*) from {table} where not (\n{rule}\n)" for rule in self.expect]

    @property
    def expectations(self) -> int:
        limits = [self.unique or None, self.min_rows, self.max_rows]
        return len(self.not_null) + len(self.expect) + sum(one is not None for one in limits)

    def is_rowwise(self) -> bool:
        return True

    def summary(self) -> str:
        given = {
            name: getattr(self, name) for name in Check.model_fields.keys() - Step.model_fields
        }
        return "; ".join(
            f"{name} {', '.join(value) if isinstance(value, list) else value}"
            for name, value in sorted(given.items())
            if value not in (None, [])
        )

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        ((name, rows),) = inputs.items()
        if failures := list(self._failures(name, rows, context)):
            message = f"In {name}, {'; '.join(failures)}. Correct the data or the expectation."
            raise LakewrightError("check_failed", message)
        return rows

    def _failures(self, name: str, rows: Rows, context: Context) -> Iterator[str]:
        if self.min_rows is not None and rows.count < self.min_rows:
            yield f"there are {rows.count:,} rows, fewer than {self.min_rows:,}"
        if self.max_rows is not None and rows.count > self.max_rows:
            yield f"there are {rows.count:,} rows, more than {self.max_rows:,}"
        yield from null_values(self.not_null, name, rows)
        yield from repeated_values(self.unique, name, rows, context)
        for rule, sql in zip(self.expect, self.queries(), strict=True):
            ((count,),) = json_rows(pa.Table.from_batches(context.query(sql, {name: rows})))
            if count:
                yield f"`{rule}` is false in {count:,} rows"


def null_values(columns: Sequence[str], name: str, rows: Rows) -> Iterator[str]:
    for column in find_columns(columns, rows, name):
        if count := sum(batch[column].null_count for batch in rows.batches()):
            yield f"'{column}' is NULL in {count:,} rows"


def repeated_values(key: Sequence[str], name: str, rows: Rows, context: Context) -> Iterator[str]:
    if not key or _is_plainly_unique(find_columns(key, rows, name), rows):
        return
    columns = sql_columns(key, rows, name)
    listed, present = ", ".join(columns), " and ".join(f"{c} is not null" for c in columns)
    sql = (
        f"select count(*) over (), {listed} from {quote(name)} where {present} "
        f"group by {listed} having count(*) > 1 order by {listed} limit 1"
    )
    for count, *example in json_rows(pa.Table.from_batches(context.query(sql, {name: rows}))):
        values = ", ".join(f"'{value}'" for value in example)
        yield f"({', '.join(key)}) has {count:,} values that repeat, such as {values}"


def _is_plainly_unique(key: Sequence[str], rows: Rows) -> bool:
    """For a few rows, this is much quicker than starting DuckDB."""
    kinds = [rows.schema.field(column).type for column in key]
    if rows.count > _FEW_ROWS or not all(pa.types.is_integer(k) or k == pa.string() for k in kinds):
        return False
    batches = (batch.select(key).to_pydict().values() for batch in rows.batches())
    return len({row for columns in batches for row in zip(*columns, strict=True)}) == rows.count
