"""A chart's file. To the rest of a load it is a table with one cell: the file's bytes."""

from __future__ import annotations

from pathlib import Path

import pyarrow as pa

from lakewright.connectors.files.table_file import TableFile
from lakewright.tables.rows import Batches, Rows


class Picture(TableFile):
    def parse(self, path: Path, schema: pa.Schema | None) -> Batches:
        return as_cell(path.read_bytes())

    def write(self, path: Path, rows: Rows) -> None:
        path.write_bytes(rows.head(1)["content"][0].as_py())

    def column_type(self, kind: pa.DataType) -> pa.DataType:
        return kind


def as_cell(content: bytes) -> Batches:
    return iter([pa.record_batch({"content": [content]})])
