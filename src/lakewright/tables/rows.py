"""Tables between steps: streamed as Arrow record batches and kept as Arrow files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa

from lakewright.core.disk import link_or_copy
from lakewright.core.names import distinct
from lakewright.tables.types import canonical, with_native

BATCH_ROWS = 65_536

# A stream of batches always holds at least one, even if empty, so that it has a schema.
Batches = Iterator[pa.RecordBatch]


def output_file(name: str) -> str:
    """In a step's folder: one of its named outputs or, for "", its own table."""
    return f"{quote(name, safe='')}.output.arrow" if name else "rows.arrow"


def step_of(reference: str) -> str:
    """The step in ``step`` or ``step.output``."""
    return reference.partition(".")[0]


def rows_at(folder: Path, reference: str) -> Path:
    return folder / output_file(reference.partition(".")[2])


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([], schema=schema)


def nothing() -> Batches:
    """What a source with no records gives, when only records could say what its columns are."""
    yield empty_batch(pa.schema([]))


def with_schema(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Batches:
    """Make ``Batches`` of a stream that may hold none."""
    seen = False
    for batch in batches:
        seen = True
        yield batch
    if not seen:
        yield empty_batch(schema)


def columns_of(batches: Batches, names: Sequence[str]) -> Batches:
    return (batch.select(names) for batch in batches)


def first_rows(batches: Batches, limit: int) -> Batches:
    for batch in batches:
        yield batch.slice(0, limit)
        limit -= batch.num_rows
        if limit <= 0:
            return


@dataclass(frozen=True)
class Rows:
    """A table in an Arrow IPC file. It can be read any number of times, in bounded memory."""

    path: Path
    schema: pa.Schema
    count: int

    @classmethod
    def write(cls, path: Path, batches: Iterable[pa.RecordBatch]) -> Rows:
        schema, count = None, 0
        with ExitStack() as stack:
            for batch in batches:
                if schema is None:
                    types = [canonical(field.type) for field in batch.schema]
                    fields = map(pa.field, distinct(batch.schema.names), types)
                    schema = pa.schema(map(with_native, fields, batch.schema))
                    writer = stack.enter_context(pa.ipc.new_file(str(path), schema))
                columns = [c.cast(t) for c, t in zip(batch.columns, types, strict=True)]
                if batch.num_rows:
                    writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))
                count += batch.num_rows
        if schema is None:
            raise ValueError("a stream of batches must hold at least one")
        return cls(path, schema, count)

    @classmethod
    def open(cls, path: Path) -> Rows:
        with pa.memory_map(str(path)) as file:
            reader = pa.ipc.open_file(file)
            sizes = (reader.get_batch(i).num_rows for i in range(reader.num_record_batches))
            return cls(path, reader.schema, sum(sizes))

    def batches(self) -> Batches:
        with pa.OSFile(str(self.path)) as file:
            reader = pa.ipc.open_file(file)
            stored = (reader.get_batch(i) for i in range(reader.num_record_batches))
            yield from with_schema(stored, self.schema)

    def head(self, limit: int) -> pa.Table:
        return pa.Table.from_batches(first_rows(self.batches(), limit))

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self.batches())

    def mapped(self) -> pa.Table:
        """The whole table with no copy. It stays readable after its file is deleted."""
        return pa.ipc.open_file(pa.memory_map(str(self.path))).read_all()

    def at(self, path: Path) -> Rows:
        """The same rows under another path, without a copy where the file system allows."""
        if path != self.path:
            path.unlink(missing_ok=True)
            link_or_copy(self.path, path)
        return Rows(path, self.schema, self.count)
