"""A file as a source. Each format adds only how to parse it."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from pathlib import Path

import pyarrow as pa

from lakewright.connectors.files.compression import unpacked
from lakewright.connectors.protocol import Keys, Since, Warn
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location, compression_of, stem_of
from lakewright.tables.rows import Batches


class SourceFile(ABC):
    def __init__(self, location: Location, warn: Warn) -> None:
        self.location = location
        self.path = location.path
        self.warn = warn

    @abstractmethod
    def parse(self, path: Path, schema: pa.Schema | None) -> Batches:
        """Read a file. ``schema`` is given for one that Lakewright wrote."""

    def written_schema(self) -> pa.Schema | None:
        return None

    def tables(self) -> list[str]:
        return [stem_of(self.path.name)]

    def keys(self, table: str) -> Keys:
        return Keys()

    def fingerprint(self, table: str) -> str:
        return file_fingerprint(self.path)

    def read(self, table: str, since: Since | None = None) -> Batches:
        before = self.fingerprint(table)
        yield from self.read_as(self.path, self.written_schema())
        if self.fingerprint(table) != before:
            message = f"{self.location} changed while it was being read. Run again."
            raise LakewrightError("source_changed", message)

    def read_as(self, path: Path, schema: pa.Schema | None) -> Batches:
        try:
            with unpacked(path, compression_of(self.path.name), self.location) as plain:
                yield from self.parse(plain, schema)
        except (pa.ArrowException, OSError) as error:
            message = f"{self.location} cannot be read as {self.location.kind}: {error}"
            raise LakewrightError("unreadable_file", message) from None


def file_fingerprint(*paths: Path) -> str:
    return " ".join(version_of(path.stat()) for path in paths if path.exists())


def version_of(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
