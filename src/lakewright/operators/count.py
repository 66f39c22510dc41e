from __future__ import annotations

from collections.abc import Mapping

from lakewright.context import Context
from lakewright.core.names import quote, unused
from lakewright.operators.step import Names, Step
from lakewright.tables.columns import sql_columns
from lakewright.tables.rows import Rows


class Count(Step):
    """Count the rows, in all or for each value of the columns in `by`."""

    op: str = "count"
    by: Names = []

    def summary(self) -> str:
        return f"rows by {', '.join(self.by)}" if self.by else "rows"

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        ((name, rows),) = inputs.items()
        columns = [*sql_columns(self.by, rows, name), f"count(*) as {unused('count', self.by)}"]
        sql = f"select {', '.join(columns)} from {quote(name)} group by all order by all"
        return context.keep(context.query(sql, inputs))
