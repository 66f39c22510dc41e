"""Batches that wait on disk, and need not share a schema."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from typing import IO

import pyarrow as pa


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._spans: list[tuple[int, int]] = []

    def write(self, batch: pa.RecordBatch) -> None:
        step = mmap.ALLOCATIONGRANULARITY  # a map can start only at a multiple of this
        start = self._file.seek(-(-self._file.tell() // step) * step)
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._spans.append((start, self._file.tell() - start))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """With no copy."""
        self._file.flush()
        for start, size in self._spans:
            mapped = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=start)
            yield pa.ipc.open_stream(pa.py_buffer(mapped)).read_next_batch()
