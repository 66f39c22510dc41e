"""A file as a source and a destination. Each format adds only how to parse and write it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from lakewright.connectors.files.compression import pack, unpacked
from lakewright.connectors.files.manifest import Entry, Sidecar, edited, sha256_of
from lakewright.connectors.protocol import Change, Existing, Keys, Since, Warn
from lakewright.connectors.state import TableState, pack_schema, still_to_publish, unpack_schema
from lakewright.core.digests import measures
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location, compression_of, stem_of
from lakewright.core.rows import Batches, Rows
from lakewright.core.totals import verify


class TableFile(ABC):
    in_place = False
    promise = "The file is replaced in one rename."

    def __init__(self, location: Location, warn: Warn) -> None:
        self.location = location
        self.path = location.path
        self.warn = warn
        self._beside = Sidecar(location)

    @abstractmethod
    def parse(self, path: Path, schema: pa.Schema | None) -> Batches:
        """Read a file. ``schema`` is given for one that ``write`` made."""

    @abstractmethod
    def write(self, path: Path, rows: Rows) -> None: ...

    @abstractmethod
    def column_type(self, kind: pa.DataType) -> pa.DataType: ...

    def column_names(self, names: Sequence[str]) -> list[str]:
        return list(names)

    def tables(self) -> list[str]:
        return [stem_of(self.path.name)]

    def keys(self, table: str) -> Keys:
        return Keys()

    def fingerprint(self, table: str) -> str:
        return file_fingerprint(self.path)

    def read(self, table: str, since: Since | None = None) -> Batches:
        before, entry = self.fingerprint(table), self._entry()
        yield from self.read_as(self.path, unpack_schema(entry.arrow_schema) if entry else None)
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

    def write_verified(self, path: Path, change: Change) -> Entry:
        rows = change.rows
        self.write(path, rows)
        written = measures(self.parse(path, rows.schema), rows.schema, change.full)
        verify(measures(rows.batches(), rows.schema, change.full), written, str(self.location))
        pack(path, self.path.name)
        return Entry(
            sha256=sha256_of(path), arrow_schema=pack_schema(rows.schema), state=change.state
        )

    def exists(self, table: str) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def state(self, table: str) -> TableState | None:
        if entry := self._entry():
            return entry.state
        if self.exists(table) and any(e.state.cursors for e in self._beside.entries()):
            raise edited(self.location)
        return None

    def inspect(self, table: str) -> Existing | None:
        if not self.exists(table):
            return None
        first = next(self.read(table))
        return Existing(first.schema, first.num_rows > 0, self.state(table))

    @contextmanager
    def prepare(self, changes: Sequence[Change]) -> Iterator[Callable[[], None]]:
        (change,) = changes
        with self._beside.drafting() as draft:
            current = self._entry()
            now = current.state if current else None
            if still_to_publish(change, self.exists(change.table), now, str(self.location)):
                entry = self.write_verified(draft, change)
                yield lambda: self._beside.commit(draft, [entry, current] if current else [entry])
            else:
                yield lambda: None

    def _entry(self) -> Entry | None:
        entries = self._beside.entries()
        if not entries or not self.path.exists():
            return None
        sha256 = sha256_of(self.path)
        return next((entry for entry in entries if entry.sha256 == sha256), None)


def file_fingerprint(*paths: Path) -> str:
    stats = [path.stat() for path in paths if path.exists()]
    return " ".join(f"{s.st_ino}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in stats)
