"""Folders that are Delta, Iceberg or Hudi tables. Their files hold old and deleted rows too, so
only the table's log can say what is in it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakewright.connectors.files.source_file import file_fingerprint
from lakewright.connectors.protocol import Keys, Since, Warn
from lakewright.core.errors import LakewrightError, missing_extra
from lakewright.core.locations import Location
from lakewright.core.settings import Strict
from lakewright.tables.rows import Batches, with_schema

_LOGS = {
    "a Delta": r"_delta_log/",
    "an Iceberg": r"metadata/v?\d[^/]*\.metadata\.json",
    "a Hudi": r"\.hoodie/",
}


def logs_in(folder: Path) -> list[str]:
    """What shows that this folder is such a table."""
    patterns = ("_delta_log/*", ".hoodie/*", "metadata/[v0-9]*.metadata.json")
    return [path.as_posix() for pattern in patterns for path in islice(folder.glob(pattern), 1)]


def require_loose_files(paths: Iterable[str], location: Location) -> None:
    for path in paths:
        for kind, log in _LOGS.items():
            if re.search(f"(?:^|/){log}", path):
                fix = "Name the table's own folder on this machine"
                if kind != "a Delta":
                    fix = "Export it to Parquet with an engine that reads such tables"
                raise LakewrightError(
                    "table_format",
                    f"{location} has files of {kind} table, which hold old and deleted rows too. "
                    f"{fix}, or set `format: files` to copy the files as they are.",
                )


class Delta:
    def __init__(self, location: Location, warn: Warn) -> None:
        location.parse_options(Strict)
        self.location = location

    def tables(self) -> list[str]:
        return [self.location.path.name]

    def keys(self, table: str) -> Keys:
        return Keys()

    def fingerprint(self, table: str) -> str:
        return file_fingerprint(*sorted((self.location.path / "_delta_log").iterdir()))

    def read(self, table: str, since: Since | None = None) -> Batches:
        with self._library() as deltalake:
            query = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(self.location.path))
            reader = pa.RecordBatchReader.from_stream(query.execute("select * from t"))
            yield from with_schema(reader, reader.schema)

    @contextmanager
    def _library(self) -> Iterator[Any]:
        try:
            import deltalake
        except ImportError:
            raise missing_extra("delta", f"The Delta table {self.location}") from None
        try:
            yield deltalake
        except (deltalake.exceptions.DeltaError, pa.ArrowException, OSError) as error:
            message = f"{self.location} cannot be read as a Delta table: {error}"
            raise LakewrightError("unreadable_file", message) from None
