from __future__ import annotations

from collections.abc import Mapping

from lakewright.core.names import quote, unused
from lakewright.core.rows import Rows
from lakewright.operators.step import Context, Names, Step, sql_columns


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
