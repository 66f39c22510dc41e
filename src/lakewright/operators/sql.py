from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, model_validator

from lakewright.connectors import open_source
from lakewright.connectors.protocol import Database
from lakewright.context import Context, Place
from lakewright.core.errors import LakewrightError
from lakewright.operators.step import Splittable
from lakewright.sql.readonly import is_rowwise, parse_query
from lakewright.tables.rows import Rows

_SPELLINGS = {"True": "required", "require": "required", "False": "never"}
Pushdown = Annotated[
    Literal["auto", "required", "never"], BeforeValidator(lambda v: _SPELLINGS.get(str(v), v))
]


class Sql(Splittable):
    """Run one read-only query: in DuckDB over the inputs, which are tables named by their ids,
    or inside the database named by `source`, in that database's dialect."""

    op: str = "sql"
    source: str | None = None
    query: str
    pushdown: Pushdown = "auto"

    arity: ClassVar[tuple[int, int | None]] = (0, None)

    @model_validator(mode="after")
    def _runs_in_one_place(self) -> Self:
        if self.source and self.inputs:
            raise ValueError("A query runs on `inputs` or in a `source`. Remove one of them")
        return self

    def reads(self) -> list[Place]:
        return [Place(location=self.source)] if self.source else []

    def queries(self) -> list[str]:
        return [self.query]

    def is_rowwise(self) -> bool:
        return len(self.inputs) == 1 and is_rowwise(parse_query(self.query))

    def follows_partitions(self) -> bool:
        return super().follows_partitions() and not parse_query(self.query).args.get("order")

    def summary(self) -> str:
        return self.query.strip() + (f"\n-- in {self.source}" if self.source else "")

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        if not self.source:
            return context.keep(context.query(self.query, inputs))
        database = as_database(open_source(context.locate(self.reads()[0]), context.warn), self)
        params = context.bound(self.query, database.dialect)
        return context.keep(database.query(self.query, params, context.deadline))


def as_database(connector: object, step: Sql) -> Database:
    if not isinstance(connector, Database):
        message = f"{step.source} runs no SQL. Read it with an extract step, and query that."
        raise LakewrightError("not_a_database", message)
    return connector
