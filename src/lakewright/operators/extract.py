from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import PositiveInt, model_validator

from lakewright.connectors import open_source, pick_table, read_first
from lakewright.core.rows import Rows
from lakewright.operators import incremental
from lakewright.operators.step import Context, CursorMove, Place, Step


class Extract(Step):
    """Read one table from a file, a database, a folder, a bucket or the web; with a cursor,
    only the rows that are new."""

    op: str = "extract"
    source: str
    table: str | None = None
    options: dict[str, Any] = {}
    limit: PositiveInt | None = None
    cursor: str | None = None
    lookback: str | int | None = None

    arity: ClassVar[tuple[int, int | None]] = (0, 0)

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.cursor and self.limit:
            raise ValueError("With a cursor, `limit` would skip rows for good. Remove one of them")
        if self.lookback is not None:
            if not self.cursor:
                raise ValueError("`lookback` needs a `cursor`. Add one")
            incremental.window(self.lookback)
        return self

    def reads(self) -> list[Place]:
        return [Place(location=self.source, table=self.table, options=self.options)]

    def summary(self) -> str:
        return f"{self.reads()[0]}" + (f", new rows by {self.cursor}" if self.cursor else "")

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        location = context.locate(self.reads()[0])
        source = open_source(location, context.warn)
        table = pick_table(source, location, self.table)
        if not self.cursor:
            limit = self.limit
            return context.keep(read_first(source, table, limit) if limit else source.read(table))

        before = context.saved_cursor()
        since = incremental.start(before, self.cursor, self.lookback)
        read = context.keep(source.read(table, since), "read")
        fresh, after = incremental.advance(read, self.cursor, before, since, self.lookback)
        rows = context.keep(fresh)
        read.path.unlink()
        context.cursors[self.id] = CursorMove(before=before, after=after)
        return rows
