"""What data there is. A table's description is kept until its source changes."""

from __future__ import annotations

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from lakewright.catalog.profile import ColumnProfile, profile_columns
from lakewright.connectors import open_source, pick_table, preview_rows, read_first
from lakewright.connectors.protocol import Estimates, Keys, Outlined, Scatters
from lakewright.core import disk
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.locations import Location
from lakewright.core.names import digest
from lakewright.core.progress import Event, Progress, silent
from lakewright.core.settings import Settings
from lakewright.tables.rows import Rows
from lakewright.tables.values import counted

_CACHE_VERSION = 2  # a cache of another version is simply rebuilt


class TableProfile(BaseModel):
    name: str
    row_count: int
    columns: list[ColumnProfile]
    keys: Keys
    warnings: list[Notice] = []
    is_sample: bool = False  # only ``row_count`` rows were read
    estimated_rows: int | None = None  # of a sampled table, from its server's statistics

    @property
    def extent(self) -> str:
        """How many rows it has, and how many the other figures are from."""
        rows = counted(self.row_count)
        if self.estimated_rows:
            return f"a sample of {rows}, of about {self.estimated_rows:,}"
        return f"the first {rows}" if self.is_sample else rows

    def column(self, name: str) -> ColumnProfile | None:
        return next((c for c in self.columns if c.name.lower() == name.lower()), None)


class _Cached(BaseModel):
    fingerprint: str
    profile: TableProfile


class Catalog:
    def __init__(self, settings: Settings, progress: Progress = silent) -> None:
        self._settings = settings
        self._progress = progress
        self._seen: dict[str, TableProfile] = {}  # of sources that cannot say when they change

    def outline(self, location: Location) -> dict[str, list[str]]:
        """Each table's column names. A database gives them without reading any rows."""
        source = open_source(location)
        if isinstance(source, Outlined):
            return source.outline()
        tables = source.tables()
        return {table: self._columns(location, table, len(tables) == 1) for table in tables}

    def _columns(self, location: Location, table: str, is_alone: bool) -> list[str]:
        try:
            return [column.name for column in self.profile(location, table).columns]
        except LakewrightError:
            if is_alone:
                raise
            return []  # one sheet that cannot be read must not hide the others

    def profile(self, location: Location, table: str | None = None) -> TableProfile:
        warnings: dict[Notice, None] = {}
        source = open_source(location, lambda c, m: warnings.setdefault(Notice(c, None, m)))
        table = pick_table(source, location, table)
        identity = [
            _CACHE_VERSION,
            location.kind,
            location.format,
            location.url,
            location.options,
            table,
        ]
        name = digest(json.dumps(identity, sort_keys=True, default=str), 32)
        path = self._settings.home_path / "catalog" / f"{name}.json"
        if name in self._seen:
            return self._seen[name]
        fingerprint, limit = source.fingerprint(table), preview_rows(source)
        if (cached := _read(path)) and cached.fingerprint == fingerprint:
            return cached.profile

        self._progress(Event(f"profile {table}", "reading"))
        estimate = source.row_estimate(table) if isinstance(source, Estimates) else None
        is_scattered = False
        with tempfile.TemporaryDirectory(prefix="lakewright-") as scratch:
            if limit and isinstance(source, Scatters) and (estimate or 0) > 2 * limit:
                batches, is_scattered = source.scattered(table, limit), True
            else:
                batches = read_first(source, table, limit) if limit else source.read(table)
            rows = Rows.write(Path(scratch) / "rows.arrow", batches)
            columns = profile_columns(rows) if rows.schema.names else []
        profile = TableProfile(
            name=table,
            row_count=rows.count,
            columns=columns,
            keys=source.keys(table),
            warnings=list(warnings),
            is_sample=is_scattered or rows.count == limit,
        )
        if profile.is_sample and estimate:
            profile.estimated_rows = max(estimate, rows.count)
        if fingerprint is None:
            self._seen[name] = profile
        else:
            with suppress(OSError):  # in a read-only folder, there is no cache
                self._settings.home("catalog")
                entry = _Cached(fingerprint=fingerprint, profile=profile)
                disk.write_text(path, entry.model_dump_json())
        self._progress(Event(f"profile {table}", f"{rows.count:,} rows", finished=True))
        return profile


def _read(path: Path) -> _Cached | None:
    try:
        return _Cached.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
