"""DuckDB files."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from lakewright.connectors import connections
from lakewright.connectors.databases.publishing import (
    STATE_TABLE,
    SqlDatabase,
    by_table,
    definitions,
    in_place_changes,
    same_columns,
    selecting,
)
from lakewright.connectors.files.source_file import file_fingerprint
from lakewright.connectors.protocol import Change, Design, ForeignKey, Keys, Size, Some
from lakewright.core import names
from lakewright.core.errors import LakewrightError
from lakewright.core.names import literal, quote
from lakewright.tables import duck
from lakewright.tables.rows import Batches, Rows, empty_batch
from lakewright.tables.totals import Totals, totals
from lakewright.tables.types import canonical

_WAIT_SECONDS = 30  # one process at a time may write a DuckDB file
_MARK = "[loaded by lakewright]"  # in the table's comment, which is dropped along with it
_CATALOG = "_lakewright_file"
_HERE = f"database_name = '{_CATALOG}'"
_TABLE = f"{_HERE} and lower(schema_name) = lower(?) and lower(table_name) = lower(?)"


class DuckDb(SqlDatabase):
    dialect = "duckdb"
    has_schemas = True

    @contextmanager
    def session(self, *, write: bool = False) -> Iterator[_Session]:
        path = self.location.path
        if write:
            connections.close_idle(path)
        try:
            connection, owner = connections.take(path) or _open(path, write)
            with ExitStack() as stack:
                stack.enter_context(owner)
                connection.execute("begin")
                yield _Session(connection)
                if not write:
                    connection.execute("rollback")
                    stack.pop_all()
                    connections.give_back(path, "file", (connection, owner), owner.close)
        except duckdb.Error as error:
            fix = "Close the program that has it open." if _busy(error) else "Nothing was changed."
            cause = str(error).split("\n")[0].rstrip(".")
            raise LakewrightError("database_error", f"{self.location}: {cause}. {fix}") from None

    def outline(self) -> dict[str, list[str]]:
        with self.session() as session:
            found = session.execute(
                "select schema_name, table_name, list(column_name order by column_index) from "
                f"duckdb_columns() where {_HERE} and table_name != ? group by all order by all",
                [STATE_TABLE],
            )
        return {_spelling(schema, table): columns for schema, table, columns in found}

    def base_tables(self) -> dict[str, str]:
        with self.session() as session:
            found = session.execute(
                f"select schema_name, table_name from duckdb_tables() where {_HERE} "
                "and table_name != ? order by all",
                [STATE_TABLE],
            )
        return {_spelling(schema, table): f"{schema}.{table}" for schema, table in found}

    def comments(self) -> dict[str, dict[str, str]]:
        with self.session() as session:
            found = session.execute(
                f"select schema_name, table_name, column_name, comment from duckdb_columns() where {_HERE} "
                f"union all select schema_name, table_name, '', comment from duckdb_tables() where {_HERE}"
            )
        return by_table((_spelling(schema, table), *rest) for schema, table, *rest in found)

    def read_some(self, table: str, some: Some) -> Batches:
        with self.session() as session:
            yield from duck.stream(session.connection, selecting(session.name(table), some))

    def size(self, table: str) -> Size:
        with self.session() as session:
            return Size(session.execute(f"select count(*) from {session.name(table)}")[0][0], True)

    def query(self, sql: str, params: Mapping[str, Any], deadline: duck.Deadline) -> Batches:
        with self.session() as session, deadline.watching(session.connection.interrupt):
            try:
                yield from duck.stream(session.connection, sql, params)
            except duckdb.Error as error:
                raise duck.sql_error(error) from None

    def keys(self, table: str) -> Keys:
        with self.session() as session:
            found = session.execute(
                "select constraint_type, constraint_column_names, schema_name, referenced_table, "
                f"referenced_column_names from duckdb_constraints() where {_TABLE}",
                _split(table),
            )
        primary = next((tuple(row[1]) for row in found if row[0] == "PRIMARY KEY"), ())
        foreign = tuple(
            ForeignKey(tuple(columns), _spelling(schema, parent), tuple(references))
            for kind, columns, schema, parent, references in found
            if kind == "FOREIGN KEY"
        )
        return Keys(primary, foreign)

    def fingerprint(self, table: str) -> str:
        return file_fingerprint(self.location.path, Path(f"{self.location.path}.wal"))

    def column_names(self, columns: Sequence[str]) -> list[str]:
        return names.fit(columns, ignore_case=True)

    def column_type(self, kind: pa.DataType) -> pa.DataType:
        if pa.types.is_timestamp(kind) and kind.tz:
            return pa.timestamp("us", "UTC")
        return pa.string() if pa.types.is_decimal256(kind) or pa.types.is_duration(kind) else kind


class _Session:
    def __init__(self, connection: duck.Duck) -> None:
        self.connection = connection

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, list(params)).fetchall()

    def change(self, sql: str) -> int:
        return int(self.execute(sql)[0][0])

    def name(self, table: str) -> str:
        return ".".join(map(quote, _split(table)))

    def exists(self, table: str) -> bool:
        return bool(self.execute(f"select 1 from duckdb_columns() where {_TABLE}", _split(table)))

    def schema(self, table: str, limit: int | None = None) -> pa.Schema:
        (nothing,) = duck.stream(self.connection, f"select * from {self.name(table)} limit 0")
        return pa.schema([(field.name, canonical(field.type)) for field in nothing.schema])

    def lock(self, table: str) -> None:
        """This process already holds the whole file."""

    def declare(self, column: str, rows: Rows) -> str:
        nothing = pa.table(empty_batch(pa.schema([rows.schema.field(column)])))
        return str(self.connection.from_arrow(nothing).types[0])

    def create(self, table: str, definitions: str) -> None:
        self.execute(f"create schema if not exists {quote(_split(table)[0])}")
        self.execute(f"create table {self.name(table)} ({definitions})")

    def design(self, table: str) -> Design:
        columns = self.execute(
            f"select column_name, column_default, is_generated from duckdb_columns() where {_TABLE}",
            _split(table),
        )
        constrained = self.execute(
            f"select unnest(constraint_column_names) from duckdb_constraints() where {_TABLE}",
            _split(table),
        )
        ruled = {name for name, default, _ in columns if default} | {
            name for (name,) in constrained
        }
        generated = (name for name, _, is_generated in columns if is_generated)
        return Design(frozenset(ruled), frozenset(generated))

    def allow(self, change: Change) -> None:
        """Whoever can open the file may do anything."""

    def advance_sequences(self, table: str, columns: Sequence[str]) -> None:
        query = f"select column_name, column_default from duckdb_columns() where {_TABLE}"
        for column, default in self.execute(query, _split(table)):
            counter = re.fullmatch(r"nextval\(('(?:[^']|'')+')\)", default or "")
            if counter and column in columns:
                ((greatest,),) = self.execute(
                    f"select max({quote(column)}) from {self.name(table)}"
                )
                if isinstance(greatest, int) and self.execute(f"select {default}")[0][0] < greatest:
                    self.execute(f"select setval({counter[1]}, {greatest})")

    def reset(self, table: str, rows: Rows, kept: Sequence[str]) -> None:
        if self.design(table).ruled or same_columns(self.schema(table), rows.schema):
            for clause in in_place_changes(self, table, rows, kept):
                self.execute(f"alter table {self.name(table)} {clause}")
            self.execute(f"delete from {self.name(table)}")
            return
        indexes = self.execute(f"select sql from duckdb_indexes() where {_TABLE}", _split(table))
        comment = self._comment(table)
        self.execute(f"drop table {self.name(table)}")
        self.create(table, definitions(self, rows))
        self.execute(f"comment on table {self.name(table)} is {literal(comment)}")
        for (statement,) in indexes:
            self.execute(statement)

    def index(self, change: Change) -> None:
        """DuckDB's joins use no index, and one would keep a column from being altered."""

    def is_plain(self, table: str) -> bool:
        return not self.execute(f"select 1 from duckdb_triggers() where {_TABLE}", _split(table))

    def may_stage(self) -> bool:
        return True

    def insert(self, name: str, rows: Rows) -> None:
        stream = pa.RecordBatchReader.from_batches(rows.schema, rows.batches())
        self.connection.register("_lakewright_rows", stream)
        self.execute(f"insert into {name} by name select * from _lakewright_rows")
        self.connection.unregister("_lakewright_rows")

    def totals(self, query: str, schema: pa.Schema) -> Totals:
        return totals(self.select(query, schema))

    def select(self, query: str, schema: pa.Schema) -> Batches:
        return (batch.cast(schema) for batch in duck.stream(self.connection, query))

    def stored_state(self, table: str) -> str | None:
        if _MARK not in self._comment(table) or not self.exists(STATE_TABLE):
            return None
        found = self.execute(f"select state from main.{STATE_TABLE} where name = ?", [_id(table)])
        return found[0][0] if found else None

    def store_state(self, change: Change) -> None:
        table, state = change.table, change.state.model_dump_json()
        self.execute(f"create table if not exists main.{STATE_TABLE} (name text, state text)")
        self.execute(f"delete from main.{STATE_TABLE} where name = ?", [_id(table)])
        self.execute(f"insert into main.{STATE_TABLE} values (?, ?)", [_id(table), state])
        if _MARK not in (comment := self._comment(table)):
            marked = f"{comment} {_MARK}".strip()
            self.execute(f"comment on table {self.name(table)} is {literal(marked)}")

    def finish(self) -> Callable[[], None]:
        def commit() -> None:
            self.execute("commit")

        return commit

    def _comment(self, table: str) -> str:
        found = self.execute(f"select comment from duckdb_tables() where {_TABLE}", _split(table))
        return (found[0][0] if found else None) or ""


def _open(path: Path, write: bool) -> tuple[duck.Duck, ExitStack]:
    """A connection, and what closes it."""
    owner = ExitStack()
    return owner.enter_context(duck.confined(lambda c: _attach(c, path, write))), owner


def _attach(connection: duck.Duck, path: Path, write: bool) -> None:
    if write and not path.exists():
        _create(connection, path)
    mode = "" if write else ", read_only"
    give_up = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute(f"attach {literal(str(path))} as {_CATALOG} (type duckdb{mode})")
            break
        except duckdb.Error as error:
            if not _busy(error) or time.monotonic() > give_up:
                raise
            time.sleep(0.2)
    connection.execute(f"use {_CATALOG}")


def _create(connection: duck.Duck, path: Path) -> None:
    """A file killed before its header is written can never be opened, so make it aside."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{time.time_ns()}.tmp")
    try:
        connection.execute(f"attach {literal(str(draft))} as draft (type duckdb)")
        connection.execute("detach draft")
        path.hardlink_to(draft)
    except OSError:  # another run was first, or there are no hard links: attaching sorts it out
        pass
    finally:
        draft.unlink(missing_ok=True)


def _busy(error: duckdb.Error) -> bool:
    return any(sign in str(error) for sign in ("set lock", "already attached", "handle conflict"))


def _split(table: str) -> list[str]:
    return table.split(".", 1) if "." in table else ["main", table]


def _id(table: str) -> str:
    return ".".join(_split(table)).lower()


def _spelling(schema: str, table: str) -> str:
    return table if schema == "main" and "." not in table else f"{schema}.{table}"
