"""Parquet files."""

from __future__ import annotations

import io
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lakewright.connectors.files.table_file import TableFile
from lakewright.connectors.protocol import Warn
from lakewright.core.locations import Location
from lakewright.core.rows import BATCH_ROWS, Batches, Rows, with_schema
from lakewright.core.settings import Strict

_BATCH_BYTES = 64 << 20


class Options(Strict):
    compression: str = "snappy"


class Parquet(TableFile):
    def __init__(self, location: Location, warn: Warn) -> None:
        super().__init__(location, warn)
        self.options = location.parse_options(Options)

    def parse(self, path: Path, schema: pa.Schema | None) -> Batches:
        return parquet_batches(path)

    def write(self, path: Path, rows: Rows) -> None:
        with pq.ParquetWriter(path, rows.schema, compression=self.options.compression) as writer:
            for batch in rows.batches():
                writer.write_batch(batch)

    def column_type(self, kind: pa.DataType) -> pa.DataType:
        return pa.string() if pa.types.is_interval(kind) else kind


def parquet_batches(source: Path | io.RawIOBase, rows: int = BATCH_ROWS) -> Batches:
    with pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 20) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        widest = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
        rows = max(min(rows, BATCH_ROWS, _BATCH_BYTES // (widest + 1)), 1)
        for batch in with_schema(file.iter_batches(rows, use_threads=False), file.schema_arrow):
            yield pa.record_batch([_uuid_as_text(c) for c in batch.columns], batch.schema.names)


def _uuid_as_text(column: pa.Array) -> pa.Array:
    if column.type != pa.uuid():
        return column
    values = column.storage.to_pylist()
    return pa.array([value and str(uuid.UUID(bytes=value)) for value in values], pa.string())
