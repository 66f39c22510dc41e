from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import pyarrow as pa
from pydantic import Field

from lakewright.context import Context
from lakewright.operators.step import Step
from lakewright.tables.rows import Rows

_SCHEMA = pa.schema(
    {"rank": pa.int64(), "title": pa.string(), "url": pa.string(), "snippet": pa.string()}
)


class WebSearch(Step):
    """Search the web. Gives `rank`, `title`, `url` and `snippet`."""

    op: str = "web_search"
    query: str = Field(min_length=1)
    limit: int = Field(default=10, ge=1, le=20)

    arity: ClassVar[tuple[int, int | None]] = (0, 0)

    def summary(self) -> str:
        return f"the web, for: {self.query}"

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        from lakewright.connectors.web.engines import search_web

        found = search_web(context.settings, self.query, self.limit)
        rows = [{"rank": rank, **result} for rank, result in enumerate(found, 1)]
        return context.keep(iter([pa.RecordBatch.from_pylist(rows, _SCHEMA)]))
