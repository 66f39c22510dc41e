"""A set of files as a source: one table made of them all, or a row for each file."""

from __future__ import annotations

import glob
import itertools
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from lakewright.connectors import DOCUMENT_KINDS, connect, file_kinds, holds_tables, pick_table
from lakewright.connectors.files.cell_table import TypeOptions
from lakewright.connectors.files.manifest import home_of
from lakewright.connectors.files.parquet import parquet_batches
from lakewright.connectors.files.table_file import TableFile
from lakewright.connectors.filesets.file import File, Ranges
from lakewright.connectors.filesets.lakehouse import require_loose_files
from lakewright.connectors.filesets.runs import runs_of
from lakewright.connectors.protocol import Keys, Since, Source, Warn, ignore
from lakewright.core.errors import LakewrightError, over_limit, suggest
from lakewright.core.locations import Location, compression_of, format_of, kind_by_content, stem_of
from lakewright.core.names import digest
from lakewright.core.settings import Strict
from lakewright.tables.reshape import stacked, text_columns
from lakewright.tables.rows import Batches, Rows, first_rows, in_full_batches, nothing, with_schema

FILES = pa.schema([("path", pa.string()), ("content", pa.binary())])
PREVIEW_ROWS, _PREVIEW_FILES = 1000, 20
_BATCH_BYTES, _START_BYTES = 32 << 20, 1 << 20
_DELIMITED = ("csv", "tsv", "psv")
_BY_LINE = (*_DELIMITED, "jsonl", "ndjson")
_WITH_TABLES = ("xlsx", "xlsm", "xls", "xlsb", "ods", "sqlite", "sqlite3", "duckdb", "html", "htm")


class SetOptions(Strict):
    path_column: str | None = None  # a column to add, saying which file each row came from


class FileSet(ABC):
    is_local = False
    files_by_default = False  # whether it is read as files even if most of them are tables

    def __init__(self, location: Location, warn: Warn, options: Mapping[str, Any]) -> None:
        self.location, self.warn = location, warn
        own, self._format_options = replace(location, options=options).split_options(SetOptions)
        self._path_column = own.path_column

    @abstractmethod
    def list_files(self) -> list[File]: ...

    def table_logs(self) -> Iterable[str]:
        """Paths among which the log of a Delta or an Iceberg table would show."""
        return (file.path for file in self._files)

    @property
    def name(self) -> str:
        """What its one table is called: after the last part of its address that is a plain name."""
        parts = re.split(
            r"[/\\:]",
            self.location.url.split("?")[0] if "://" in self.location.url else self.location.url,
        )
        return stem_of(
            next(
                (p for p in reversed(parts) if p and p != ".git" and not glob.has_magic(p)), "files"
            )
        )

    @property
    def holds_tables(self) -> bool:
        return format_of(self.location.url.split("?")[0]) in _WITH_TABLES and not self._as_files

    @property
    def preview_rows(self) -> int | None:
        return _PREVIEW_FILES if self._as_files else None if self.is_local else PREVIEW_ROWS

    def tables(self) -> list[str]:
        return self._inner.tables() if self._inner else [self.name]

    def pick(self, table: str | None) -> str:
        if self._inner:
            return pick_table(self._inner, self.location, table)
        self._chosen(table or self.name)
        return table or self.name

    def keys(self, table: str) -> Keys:
        return Keys()

    def fingerprint(self, table: str) -> str | None:
        versions = [(file.path, file.version) for file in self._files]
        return digest(repr(versions), 32) if all(version for _, version in versions) else None

    def read(self, table: str, since: Since | None = None) -> Batches:
        return self._read(table, None)

    def divide(self, table: str, column: str | None, count: int) -> list[list[str]]:
        """Runs of files, of about equal size."""
        if self._inner or column not in (None, "file"):
            message = f"{self.location} can only be divided by file. Remove `partition_by`."
            raise LakewrightError("not_divisible", message)
        files = self._chosen(table) or self._files
        sizes = [(file.size or 0) + 1 for file in files]
        parts: list[list[str]] = [[] for _ in range(count)]
        total = sum(sizes)
        for file, size, end in zip(files, sizes, accumulate(sizes), strict=True):
            parts[int((end - size / 2) * count / total)].append(file.path)
        return parts

    def read_part(self, table: str, part: Sequence[str], since: Since | None) -> Batches:
        if gone := set(part) - {file.path for file in self._files}:
            message = f"{min(gone)} has gone from {self.location} during the run. Run it again."
            raise LakewrightError("missing_file", message)
        return self._read(table, None, set(part)) if part else nothing()

    def sample(self, table: str, limit: int) -> Batches:
        return self._read(table, limit)

    @cached_property
    def _files(self) -> list[File]:
        if files := sorted(self.list_files(), key=lambda file: file.path):
            return files
        raise LakewrightError("missing_file", f"{self.location} holds no files. Correct the path.")

    @cached_property
    def _table_logs(self) -> list[str]:
        return list(self.table_logs())

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="lakewright-")  # removed with this object

    @cached_property
    def _as_files(self) -> bool:
        if self.location.format not in ("", "git"):
            return self.location.format == "files"
        tables = sum(not file.is_hidden for file in self._table_files)
        visible = sum(not file.is_hidden for file in self._files)
        return self.files_by_default or not tables or tables * 2 < visible

    @cached_property
    def _table_files(self) -> list[File]:
        is_alone = len(self._files) == 1
        return [f for f in self._files if self._is_table(f) and (is_alone or not f.is_hidden)]

    @cached_property
    def _known_kinds(self) -> set[str]:
        return set(file_kinds())

    @cached_property
    def _inner(self) -> Source | None:
        """The workbook or database, if the set is just that one file."""
        if (
            len(self._files) == 1
            and not self._as_files
            and self._kind(self._files[0]) in _WITH_TABLES
        ):
            return self._open(self._files[0], self._fetch(self._files[0]), self.warn)
        return None

    def _kind(self, file: File) -> str:
        given = self.location.format
        return (
            file.format if given in ("", "git") else "html" if given in ("text", "table") else given
        )

    def _is_table(self, file: File) -> bool:
        kind = self._kind(file)
        is_meant = self.location.format not in ("", "git") or (
            len(self._files) == 1 and kind != "txt"
        )
        return (
            kind in self._known_kinds and kind != "zip" and (is_meant or kind not in DOCUMENT_KINDS)
        )

    def _chosen(self, table: str) -> list[File] | None:
        """The files that make up a table; None for the table of the files themselves."""
        tables = self._table_files
        is_whole = table == self.name
        if self.location.format != "files" and not (is_whole and self.files_by_default):
            require_loose_files(self._table_logs, self.location)
        if is_whole and self._as_files:
            return None
        if named := [file for file in tables if _is_called(file.path, table)]:
            return named
        if (is_whole or len(self._files) == 1) and tables:
            return tables
        hint = suggest(table, dict.fromkeys(stem_of(file.path) for file in tables), "tables")
        raise LakewrightError("unknown_table", f"{self.location} has no table '{table}'. {hint}")

    def _read(self, table: str, limit: int | None, only: set[str] | None = None) -> Batches:
        def wanted(files: list[File]) -> list[File]:
            return [file for file in files if only is None or file.path in only]

        if self._inner:
            yield from self._inner.read(table)
            return
        if (files := self._chosen(table)) is None:
            replace(self.location, options=self._format_options).parse_options(Strict)
            yield from with_schema(self._contents(wanted(self._files)[:limit]), FILES)
            return
        chosen = {file.path for file in files}
        others = [f for f in self._files if f.path not in chosen and not f.is_hidden]
        if table == self.name and others:
            self.warn(
                "files_skipped",
                f"{len(others)} files in {self.location} were not read, such as {others[0].path}.",
            )
        if len(files := wanted(files)) == 1:
            yield from self._rows(files[0], limit)
            return
        with tempfile.TemporaryDirectory(prefix="lakewright-") as scratch:
            read: list[File] = []
            parts: list[Rows] = []
            count = 0
            for file, rows in self._parts(files, Path(scratch), limit):
                read.append(file)
                parts.append(rows)
                self._require_alike(read[0], parts[0], file, rows)
                count += rows.count
                if limit and count >= limit:
                    break
            yield from in_full_batches(
                stacked(list(self._with_one_spelling(read, parts, limit)), self.warn)
            )

    def _parts(
        self, files: list[File], scratch: Path, limit: int | None
    ) -> Iterator[tuple[File, Rows]]:
        """Each file with its rows, or one that stands for a run of them."""
        paths = (scratch / str(number) for number in itertools.count())
        for run in runs_of(files, self._run_kind, self._format_options.get("separator")):
            first, *others = run.files
            rows = Rows.write(next(paths), self._rows(first, limit))
            if others:
                joined = run.as_file(next(paths).with_suffix(f".{self._kind(first)}"))
                if together := self._read_together(joined, rows, next(paths)):
                    yield joined, together
                    continue
            yield first, rows
            for file in others:
                yield file, Rows.write(next(paths), self._rows(file, limit))

    def _run_kind(self, file: File) -> object:
        """Files in one run are of one format, and give their rows the same further columns."""
        kind, has_layout = (
            self._kind(file),
            self._format_options.keys() - {"separator", *TypeOptions.model_fields},
        )
        if kind not in _DELIMITED or has_layout or self._path_column or compression_of(file.path):
            return None
        if file.local and home_of(file.local).exists():  # Lakewright wrote it, and knows its types
            return None
        return kind, _partition_values(file.path)

    def _read_together(self, joined: File, first: Rows, path: Path) -> Rows | None:
        """None if anything is remarkable, since only each file by itself can then say what and where."""
        warn, remarks = self.warn, list[str]()
        self.warn = lambda code, message: remarks.append(code)
        try:
            rows = Rows.write(path, self._rows(joined, None))
        except LakewrightError:
            return None
        finally:
            self.warn = warn
        if remarks or rows.schema.names != first.schema.names:
            return None
        kinds = zip(first.schema.types, rows.schema.types, strict=True)
        return None if any(new == pa.string() != old for old, new in kinds) else rows

    def _with_one_spelling(
        self, files: Sequence[File], parts: Sequence[Rows], limit: int | None
    ) -> Iterator[Rows]:
        """A column that is text in one file is read as text from all, so that 2.5 is not 2.50."""
        location, text = self.location, text_columns(parts)
        for file, rows in zip(files, parts, strict=False):
            if any(f.name.lower() in text and f.type != pa.string() for f in rows.schema):
                known = location.expected()
                expected = replace(known, text=known.text | text)
                self.location = replace(location, expected=partial(replace, expected))
                try:
                    rows = Rows.write(rows.path, self._rows(file, limit))
                finally:
                    self.location = location
            yield rows

    def _require_alike(self, first: File, model: Rows, file: File, rows: Rows) -> None:
        ours, theirs = ({name.lower() for name in part.schema.names} for part in (model, rows))
        if ours and theirs and len(ours & theirs) * 2 <= min(len(ours), len(theirs)):
            raise LakewrightError(
                "different_tables",
                f"In {self.location}, {first.path} and {file.path} have different columns. Name one as "
                "the `table`, narrow the pattern, or set `format: files` to read them as files.",
            )
        if ours and theirs and ours != theirs:
            message = f"Not all files of {self.location} have: {', '.join(sorted(ours ^ theirs))}."
            self.warn("schema_drift", f"{message} Those cells are NULL.")

    def _contents(self, files: Sequence[File]) -> Iterator[pa.RecordBatch]:
        most, held, size = int(self.location.limits.file_megabytes * 1e6), [], 0
        for file in files:
            with file.open() as stream:
                content = bytearray()
                while (file.size or 0) <= most >= len(content) and (
                    more := stream.read(_BATCH_BYTES)
                ):
                    content += more
            if max(file.size or 0, len(content)) > most:
                raise over_limit(f"{file.path} is larger than {most / 1e6:g} MB", "file_megabytes")
            held.append({"path": file.path, "content": content})
            if (size := size + len(content)) > _BATCH_BYTES or file is files[-1]:
                yield pa.RecordBatch.from_pylist(held, FILES)
                held, size = [], 0

    def _rows(self, file: File, limit: int | None) -> Batches:
        extra = _partition_values(file.path) | (
            {self._path_column: file.path} if self._path_column else {}
        )
        for batch in self._start(file, limit) if limit and not file.local else self._whole(file):
            for name in (
                name for name in extra if batch.num_columns and name not in batch.schema.names
            ):
                batch = batch.append_column(name, pa.repeat(extra[name], batch.num_rows))
            yield batch

    def _whole(self, file: File) -> Batches:
        path = self._fetch(file)
        try:
            yield from self._parsed(file, path, self.warn)
        finally:
            if not file.local:
                path.unlink()

    def _start(self, file: File, limit: int) -> Batches:
        """The first rows of a remote file, fetching no more of it than its format needs."""
        kind, size = self._kind(file), _START_BYTES
        if kind == "parquet" and file.ranged and file.size and not compression_of(file.path):
            yield from first_rows(parquet_batches(Ranges(file.size, file.ranged), limit), limit)
            return
        path = Path(self._scratch.name) / f"start.{kind}"
        while kind in _BY_LINE:
            is_whole = file.save_start(path, size, has_quotes=kind.endswith("sv"))
            if is_whole or (
                path.stat().st_size and sum(map(len, self._parsed(file, path, ignore))) >= limit
            ):
                yield from self._parsed(file, path, self.warn)
                return
            if (size := size * 8) > self.location.limits.file_megabytes * 1e6:
                break
        yield from self._whole(file)

    def _parsed(self, file: File, path: Path, warn: Warn) -> Batches:
        reader = self._open(file, path, warn)
        if not self.is_local and self._kind(file) in _BY_LINE:
            self._require_no_page(path)
        if isinstance(reader, TableFile) and (schema := file.schema()):
            return reader.read_as(path, schema)
        if holds_tables(reader) and len(tables := reader.tables()) > 1:
            message = (
                f"{file.path} holds {', '.join(tables)}. Choose with the option `sheet`, "
                "or read it alone."
            )
            raise LakewrightError("missing_table", message)
        return reader.read(reader.tables()[0])

    def _require_no_page(self, path: Path) -> None:
        with path.open("rb") as copy:
            if re.match(rb"(?i)\s*<(?:!doctype html|html)", copy.read(200)):
                message = f"{self.location} gives a web page, not the file. Use its raw address, or log in."
                raise LakewrightError("unreadable_file", message)

    def _fetch(self, file: File) -> Path:
        if not file.local:
            path = (
                Path(self._scratch.name)
                / f"{digest(file.path)}-{PurePosixPath(file.path).name[-100:]}"
            )
            file.save(path)
        return file.local or path

    def _open(self, file: File, path: Path, warn: Warn) -> Source:
        is_itself = len(self._files) == 1 and self.location.text.split("?")[0].endswith(file.path)
        text = self.location.text if is_itself else f"{file.path} in {self.location.text}"
        at = replace(
            self.location,
            text=text,
            kind=kind_by_content(path, self._kind(file)),
            url=str(path),
            is_local=True,
            options=self._format_options,
        )
        reader: Source = connect(at, warn)
        return reader


def matches(pattern: str, path: str) -> bool:
    """A glob in which * stays inside one folder and ** does not. A folder matches all under it."""
    pieces = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    regex = "".join(
        pieces.get(piece) or (piece.replace("[!", "[^") if len(piece) > 2 else re.escape(piece))
        for piece in re.findall(r"\*\*/?|\[[^]]+\]|.", pattern.rstrip("/"))
    )
    return bool(re.fullmatch(regex + ("" if glob.has_magic(pattern) else "(?:/.*)?"), path, re.S))


def _is_called(path: str, table: str) -> bool:
    """By its path, its name, or a folder that it is in."""
    return table in (path, ".") or path.startswith(f"{table}/") or table == stem_of(path)


def _partition_values(path: str) -> dict[str, Any]:
    """Folders such as year=2025 hold a column that their files leave out."""
    values: dict[str, Any] = {}
    for name, text in re.findall(r"(?:^|(?<=/))(\w+)=([^/]*)/", path):
        if text != "__HIVE_DEFAULT_PARTITION__":
            values[name] = int(text) if re.fullmatch(r"0|-?[1-9]\d{0,17}", text) else unquote(text)
    return values
