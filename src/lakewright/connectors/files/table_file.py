"""A file as a source and a destination. Each format adds only how to parse and write it."""

from __future__ import annotations

import base64
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from lakewright.connectors.protocol import Change, Existing, Keys, Since, Warn
from lakewright.connectors.state import (
    STATE_VERSION,
    TableState,
    require_known_version,
    still_to_publish,
)
from lakewright.core import disk
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location
from lakewright.core.rows import Batches, Rows
from lakewright.core.totals import totals, verify

LOCK_SECONDS = 120


class Entry(BaseModel):
    sha256: str
    arrow_schema: str  # base64, so that a text format reads back with the types it was given
    state: TableState


class Manifest(BaseModel):
    """Written just before the file, and describing both the new content and the old. Whichever
    the file then holds is the one in force, so a single rename commits rows and state."""

    version: int = STATE_VERSION
    entries: list[Entry] = []


class TableFile(ABC):
    in_place = False

    def __init__(self, location: Location, warn: Warn) -> None:
        self.location = location
        self.path = location.path
        self.warn = warn
        self._beside = self.path.with_name(f".{self.path.name}.lakewright")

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
        return [self.path.stem]

    def keys(self, table: str) -> Keys:
        return Keys()

    def fingerprint(self, table: str) -> str:
        return file_fingerprint(self.path)

    def read(self, table: str, since: Since | None = None) -> Batches:
        before = self.fingerprint(table)
        entry = self._entry()
        schema = entry and pa.ipc.read_schema(pa.py_buffer(base64.b64decode(entry.arrow_schema)))
        try:
            yield from self.parse(self.path, schema)
        except (pa.ArrowException, OSError) as error:
            message = f"{self.location} cannot be read as {self.location.kind}: {error}"
            raise LakewrightError("unreadable_file", message) from None
        if self.fingerprint(table) != before:
            message = f"{self.location} changed while it was being read. Run again."
            raise LakewrightError("source_changed", message)

    def exists(self, table: str) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def state(self, table: str) -> TableState | None:
        if entry := self._entry():
            return entry.state
        if self.exists(table) and any(e.state.cursors for e in self._manifest().entries):
            raise LakewrightError(
                "destination_edited",
                f"{self.location} was edited after its last incremental load, so its cursor cannot "
                f"be trusted. Restore the file, or delete it to load everything again.",
            )
        return None

    def inspect(self, table: str) -> Existing | None:
        if not self.exists(table):
            return None
        first = next(self.read(table))
        return Existing(first.schema, first.num_rows > 0, self.state(table))

    @contextmanager
    def prepare(self, changes: Sequence[Change]) -> Iterator[Callable[[], None]]:
        (change,) = changes
        draft = self._beside / "draft"
        self._beside.mkdir(parents=True, exist_ok=True)
        with locked(self._beside / "lock", self.location):
            current = self._entry()
            now = current.state if current else None
            if not still_to_publish(change, self.exists(change.table), now, str(self.location)):
                yield lambda: None
                return
            try:
                self.write(draft, change.rows)
                written = totals(self.parse(draft, change.rows.schema))
                verify(totals(change.rows.batches()), written, str(self.location))
                entry = Entry(
                    sha256=_sha256(draft),
                    arrow_schema=base64.b64encode(change.rows.schema.serialize()).decode(),
                    state=change.state,
                )
                manifest = Manifest(entries=[entry, current] if current else [entry])

                def commit() -> None:
                    disk.write_text(self._beside / "manifest.json", manifest.model_dump_json())
                    disk.replace(draft, self.path)

                yield commit
            finally:
                draft.unlink(missing_ok=True)

    def _manifest(self) -> Manifest:
        path = self._beside / "manifest.json"
        try:
            manifest = Manifest.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return Manifest()
        except ValidationError:
            message = f"{path} is damaged or from a newer Lakewright. Upgrade, or delete it."
            raise LakewrightError("bad_manifest", message) from None
        require_known_version(manifest.version, str(self.location))
        return manifest

    def _entry(self) -> Entry | None:
        entries = self._manifest().entries
        if not entries or not self.path.exists():
            return None
        sha256 = _sha256(self.path)
        return next((entry for entry in entries if entry.sha256 == sha256), None)


def file_fingerprint(*paths: Path) -> str:
    stats = [path.stat() for path in paths if path.exists()]
    return " ".join(f"{s.st_ino}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in stats)


@contextmanager
def locked(path: Path, location: Location) -> Iterator[None]:
    try:
        with filelock.FileLock(path, timeout=LOCK_SECONDS):
            yield
    except filelock.Timeout:
        message = f"Another run is still writing {location}. Wait for it, then run again."
        raise LakewrightError("destination_busy", message) from None


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
