"""MongoDB: its collections as a source, with SQL on them and loads into them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lakewright.connectors.mongodb.load import MongoLoad
from lakewright.connectors.mongodb.source import MongoSource
from lakewright.tables.duck import Deadline
from lakewright.tables.rows import Batches


class MongoDb(MongoSource):
    def destination(self) -> MongoLoad:
        return MongoLoad(self)

    def query(self, sql: str, params: Mapping[str, Any], deadline: Deadline) -> Batches:
        from lakewright.connectors.mongodb.query import run_query  # sqlglot is slow to import

        return run_query(self, sql, params, deadline)
