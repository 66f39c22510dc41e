"""What is remembered beside a file: who wrote it, its cursors, and the types of its columns."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import filelock
from pydantic import BaseModel, ValidationError

from lakewright.connectors.state import STATE_VERSION, TableState, require_known_version
from lakewright.core import disk
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location

LOCK_SECONDS = 120


class Entry(BaseModel):
    sha256: str
    arrow_schema: str  # base64, so that a text format reads back with the types it was given
    state: TableState
    sheet: str | None = None  # in a workbook, each sheet has its own entries


class Versioned(BaseModel):
    version: int = STATE_VERSION


class Manifest(Versioned):
    """Written just before the file, and describing both the new content and the old. Whichever
    the file then holds is the one in force, so a single rename commits rows and state."""

    entries: list[Entry] = []


M = TypeVar("M", bound=Versioned)


def parse_manifest(model: type[M], data: bytes, where: object) -> M:
    try:
        require_known_version(Versioned.model_validate_json(data).version, str(where))
        return model.model_validate_json(data)
    except ValidationError:
        message = f"{where} is damaged. Restore it, or delete it and pass --overwrite."
        raise LakewrightError("bad_manifest", message) from None


def home_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.lakewright")


class Sidecar:
    """The hidden folder beside a file, with its manifest, its lock and its draft."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._folder = home_of(location.path)
        self._manifest = self._folder / "manifest.json"

    def entries(self) -> list[Entry]:
        try:
            return parse_manifest(Manifest, self._manifest.read_bytes(), self._manifest).entries
        except FileNotFoundError:
            return []

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """Keep other runs out, and yield the path at which to write the next version."""
        self._folder.mkdir(parents=True, exist_ok=True)
        disk.copy_access(self._location.path, self._folder)
        draft = self._folder / "draft"
        with locked(self._folder / "lock", self._location):
            disk.copy_access(self._location.path, self._folder / "lock")
            try:
                yield draft
            finally:
                draft.unlink(missing_ok=True)

    def commit(self, draft: Path, entries: list[Entry]) -> None:
        disk.write_text(self._manifest, Manifest(entries=entries).model_dump_json())
        disk.copy_access(self._location.path, self._manifest)
        disk.replace(draft, self._location.path)


def edited(what: object) -> LakewrightError:
    return LakewrightError(
        "destination_edited",
        f"{what} was edited after its last incremental load, so its cursor cannot be trusted. "
        "Restore it, or delete it to load everything again.",
    )


@contextmanager
def locked(path: Path, location: Location) -> Iterator[None]:
    try:
        with filelock.FileLock(path, timeout=LOCK_SECONDS):
            yield
    except filelock.Timeout:
        message = f"Another run is still writing {location}. Wait for it, then run again."
        raise LakewrightError("destination_busy", message) from None


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
