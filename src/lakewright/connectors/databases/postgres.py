"""PostgreSQL 14 or later."""

from __future__ import annotations

import math
import re
import select
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import psycopg
import psycopg.sql
import pyarrow as pa
from pyarrow import types as t

from lakewright.connectors.databases import postgres_binary as binary
from lakewright.connectors.databases import postgres_values as values
from lakewright.connectors.databases.publishing import (
    LOCK_SECONDS,
    STATE_TABLE,
    SqlDatabase,
    by_table,
    holds,
)
from lakewright.connectors.databases.ranges import where
from lakewright.connectors.protocol import ForeignKey, Keys, Since, ignore
from lakewright.core import names
from lakewright.core.duck import Deadline, sql_error
from lakewright.core.errors import LakewrightError, over_limit
from lakewright.core.names import literal, quote
from lakewright.core.readonly import as_subquery
from lakewright.core.rows import Batches, Rows
from lakewright.core.totals import Totals
from lakewright.core.types import family

_NAME_BYTES = 63
_HOLDER = "lakewright snapshot "
_VECTOR = r"\b(?:vector|halfvec)(?:\((\d+)\))?$"
_DISTANCES = {"cosine": "<=>", "l2": "<->", "inner_product": "<#>"}
_SETTINGS = f"""
    set local timezone = 'UTC'; set local datestyle = 'ISO'; set local intervalstyle = 'iso_8601';
    set local jit = off; set local extra_float_digits = 3; set local bytea_output = 'hex';
    set local standard_conforming_strings = on; set local lock_timeout = '{LOCK_SECONDS}s'
"""
_SPELLING = """case when pg_table_is_visible(c.oid) and c.relname not like '%%.%%' then c.relname
    else c.relnamespace::regnamespace::text || '.' || c.relname end"""
_COLUMNS_OF = """array(select attname::text from unnest({1}) with ordinality u(number, position)
    join pg_attribute on attrelid = {0} and attnum = number order by position)"""


class Postgres(SqlDatabase):
    dialect = "postgres"
    has_schemas = True

    @contextmanager
    def session(self, *, write: bool = False) -> Iterator[_Session]:
        with closing(self._connect()) as connection:
            if not write:
                connection.read_only = True
                connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            try:
                connection.execute(_SETTINGS + "; set constraints all deferred" * write)
                yield _Session(connection)
            except psycopg.Error as error:
                message = f"{self.location}: {_cause(error)}. Correct that and run again."
                raise LakewrightError("database_error", message) from None

    def _connect(self) -> values.Connection:
        patience = {} if "connect_timeout" in self.location.url else {"connect_timeout": "10"}
        try:
            url = psycopg.conninfo.make_conninfo(self.location.url, **patience)
        except psycopg.Error:  # its message may quote part of the password
            message = (
                f"{self.location} is not of the form postgresql://USER:PASSWORD@HOST/DATABASE."
            )
            raise LakewrightError("connection_failed", message) from None
        try:
            return psycopg.connect(url, client_encoding="utf8", prepare_threshold=None)
        except psycopg.Error as error:
            raise LakewrightError(
                "connection_failed",
                f"Could not connect to {self.location}: {str(error).splitlines()[0].rstrip('.')}. "
                "Check the host, port, database name and login.",
            ) from None

    def outline(self) -> dict[str, list[str]]:
        with self.session() as session:
            found = session.execute(
                f"""select {_SPELLING}, array(select attname::text from pg_attribute
                    where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum)
                from pg_class c where relkind in ('r', 'p', 'v', 'm', 'f') and relname != %s
                and relnamespace::regnamespace::text !~ '^(pg_|information_schema$)' order by 1""",
                [STATE_TABLE],
            )
        return dict(found)

    def base_tables(self) -> dict[str, str]:
        with self.session() as session:
            found = session.execute(
                f"""select {_SPELLING}, nspname || '.' || relname
                from pg_class c join pg_namespace n on n.oid = relnamespace
                where relkind in ('r', 'p') and not relispartition and relname != %s
                and nspname !~ '^(pg_|information_schema$)' order by 1""",
                [STATE_TABLE],
            )
        return dict(found)

    def read_part(self, table: str, part: Sequence[str], since: Since | None) -> Batches:
        with self.session() as session:
            query = f"select * from {session.name(table)}{where(part, since)}"
            selected = values.selection(session.connection, f"({query})", self.warn)
            yield from binary.copy_out(session.connection, selected)

    @contextmanager
    def shared_snapshot(self, lasting: float | None) -> Iterator[str]:
        with self.session() as session:
            ((name,),) = session.execute("select pg_export_snapshot()")
            session.execute(
                f"set application_name = {literal(_HOLDER + name)}; set statement_timeout = 0; "
                "set idle_in_transaction_session_timeout = 0; set client_connection_check_interval = 0"
            )
            yield name
            if lasting:  # a backend notices that its client has gone only when it next answers
                session.connection.pgconn.send_query(f"select pg_sleep({lasting})".encode())

    @contextmanager
    def in_snapshot(self, name: str) -> Iterator[Postgres]:
        with self.snapshot() as pinned, pinned.session() as session:
            try:
                session.execute(f"set transaction snapshot {literal(name)}")
            except psycopg.Error:
                what = f"{self.location} no longer holds the snapshot that the partitions share"
                raise over_limit(what, "snapshot_seconds") from None
            yield pinned

    def release_snapshot(self, name: str) -> None:
        with self.session() as session:
            session.execute(
                "select pg_terminate_backend(pid) from pg_stat_activity "
                "where application_name = %s and usename = session_user",
                [_HOLDER + name],
            )

    def query(self, sql: str, params: Mapping[str, Any], deadline: Deadline) -> Batches:
        with self.session() as session, deadline.watching(session.connection.cancel_safe):
            connection = session.connection
            query = as_subquery(
                sql, self.dialect, lambda n: f"({psycopg.sql.quote(params[n], connection)})"
            )
            session.stop_after(deadline)
            session.drop_superuser()
            try:
                # A prepared statement can hold only one command, whatever our parser made of it.
                connection.execute(f"select from {query} q limit 0", binary=True)
                yield from binary.copy_out(
                    connection, values.selection(connection, query, self.warn)
                )
            except psycopg.Error as error:
                raise sql_error(ValueError(_cause(error))) from None

    def relation(self, table: str) -> tuple[str, pa.Schema]:
        with self.session() as session:
            schema, declared = session.schema(table), session.declared(table)
            ((name,),) = session.execute(
                "select format('%%s.%%I', relnamespace::regnamespace, relname) from pg_class "
                "where oid = %s::regclass",
                [session.name(table)],
            )
        cells = (values.as_read(field, declared[field.name]) for field in schema)
        return f"select {', '.join(cells)} from {name}", schema

    def compute(
        self, sql: str, schema: pa.Schema, uploads: Mapping[str, Rows], deadline: Deadline
    ) -> Batches:
        """The transaction is never committed, so it leaves nothing behind however it ends."""
        with (
            self.session(write=bool(uploads)) as session,
            deadline.watching(session.connection.cancel_safe),
        ):
            if session.connection.info.parameter_status("server_encoding") != "UTF8":
                raise LakewrightError("not_portable", "the database's encoding is not UTF-8")
            for name, rows in uploads.items():
                columns = (
                    f"{quote(f.name)} {values.declared_type(f.type)}"
                    + ' collate "C"' * t.is_string(f.type)
                    for f in rows.schema
                )
                session.execute(f"create temp table {quote(name)} ({', '.join(columns)})")
                session.insert(quote(name), rows)
                session.execute(f"analyze {quote(name)}")
            session.execute("set transaction read only")
            session.stop_after(deadline)
            selected = values.selection_as(f"({sql})", schema)
            yield from binary.copy_out(session.connection, selected)

    def comments(self) -> dict[str, dict[str, str]]:
        with self.session() as session:
            found = session.execute(
                f"""select {_SPELLING}, coalesce(attname::text, ''), description from pg_description
                join pg_class c on c.oid = objoid and classoid = 'pg_class'::regclass
                left join pg_attribute on attrelid = c.oid and attnum = objsubid"""
            )
        return by_table(found)

    def row_estimate(self, table: str) -> int | None:
        with self.session() as session:
            query = "select reltuples::bigint from pg_class where oid = %s::regclass"
            ((estimate,),) = session.execute(query, [session.name(table)])
        return estimate if estimate > 0 else None

    def vector_columns(self, table: str) -> dict[str, int | None]:
        with self.session() as session:
            declared = session.declared(table)
        kinds = {name: re.search(_VECTOR, kind) for name, kind in declared.items()}
        return {name: int(kind[1]) if kind[1] else None for name, kind in kinds.items() if kind}

    def nearest(
        self,
        table: str,
        column: str,
        vector: Sequence[float],
        metric: str,
        limit: int,
        deadline: Deadline,
    ) -> Batches:
        """In the one form that pgvector answers from an index."""
        vectors = self.vector_columns(table)
        with self.session() as session:
            name, others = (
                session.name(table),
                [c for c in session.declared(table) if c not in vectors],
            )
        distance = f"{quote(column)} {_DISTANCES[metric]} '[{','.join(map(repr, vector))}]'"
        listed = [*map(quote, others), f"{distance} as {quote(names.unused('distance', others))}"]
        sql = f"select {', '.join(listed)} from {name} where {quote(column)} is not null"
        return self.query(f"{sql} order by {distance} limit {limit}", {}, deadline)

    def keys(self, table: str) -> Keys:
        with self.session() as session:
            found = session.execute(
                f"""select contype::text, {_COLUMNS_OF.format("conrelid", "conkey")}, {_SPELLING},
                    {_COLUMNS_OF.format("confrelid", "confkey")}
                from pg_constraint left join pg_class c on c.oid = confrelid
                where conrelid = %s::regclass order by conname""",
                [session.name(table)],
            )
        primary = next((tuple(row[1]) for row in found if row[0] == "p"), ())
        foreign = (ForeignKey(tuple(r[1]), r[2], tuple(r[3])) for r in found if r[0] == "f")
        return Keys(primary, tuple(foreign))

    def fingerprint(self, table: str) -> str | None:
        """Any write changes the count or the row versions. Statistics would lag behind it."""
        with self.session() as session:
            name = session.name(table)
            query = "select relkind::text, oid, relfilenode from pg_class where oid = %s::regclass"
            ((kind, *identity),) = session.execute(query, [name])
            if kind not in "rpm":
                return None
            versions = session.execute(f"select count(*), sum(xmin::text::bigint) from {name}")
            return str([identity, versions, session.declared(table)])

    def column_names(self, columns: Sequence[str]) -> list[str]:
        return names.fit(columns, ignore_case=False, max_bytes=_NAME_BYTES)

    def column_type(self, kind: pa.DataType) -> pa.DataType:
        if t.is_uint64(kind):
            return pa.decimal128(20, 0)
        if t.is_unsigned_integer(kind) or t.is_int8(kind):
            return {8: pa.int16(), 16: pa.int32(), 32: pa.int64()}[kind.bit_width]
        if t.is_timestamp(kind):
            return pa.timestamp("us", kind.tz)
        if t.is_time(kind):
            return pa.time64("us")
        return pa.string() if family(kind) == "other" or t.is_decimal256(kind) else kind


class _Session:
    def __init__(self, connection: values.Connection) -> None:
        self.connection = connection

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        cursor = self.connection.execute(sql, params or None)
        return cursor.fetchall() if cursor.description else []

    def stop_after(self, deadline: Deadline) -> None:
        """The server stops a query by itself even if this process dies."""
        self.execute(f"set local statement_timeout = '{math.ceil(deadline.seconds) + 2}s'")

    def drop_superuser(self) -> None:
        """A superuser can read the server's files even in a read-only session."""
        if self.execute("show is_superuser") == [("on",)]:
            ((schemas,),) = self.execute("select current_schemas(false)::text[]")
            self.execute(f"set local search_path = {', '.join(map(quote, schemas or ['public']))}")
            self.execute("set local row_security = off")  # an error, and not silently fewer rows
            self.execute("set local role pg_read_all_data")

    def name(self, table: str) -> str:
        parts = [part.strip('"') for part in table.split(".", 1)]
        if any(len(part.encode()) > _NAME_BYTES for part in parts):
            message = f"PostgreSQL names hold {_NAME_BYTES} bytes. Shorten '{table}'."
            raise LakewrightError("bad_table_name", message)
        return ".".join(map(quote, parts))

    def exists(self, table: str) -> bool:
        return self._exists(self.name(table))

    def declared(self, table: str) -> dict[str, str]:
        return self._declared(self.name(table))

    def _declared(self, name: str) -> dict[str, str]:
        query = """select attname, format_type(atttypid, atttypmod) from pg_attribute
            where attrelid = %s::regclass and attnum > 0 and not attisdropped order by attnum"""
        return dict(self.execute(query, [name]))

    def schema(self, table: str) -> pa.Schema:
        return values.selection(self.connection, f"(table {self.name(table)})", ignore).schema

    def lock(self, table: str) -> None:
        self._advisory_lock(table.split(".", 1)[-1])
        may_lock = "select has_table_privilege(%s, 'update, delete, truncate')"
        if self.exists(table) and self.execute(may_lock, [self.name(table)])[0][0]:
            self.execute(f"lock table {self.name(table)} in share row exclusive mode")

    def declare(self, column: str, rows: Rows) -> str:
        return values.declared_type(rows.schema.field(column).type)

    def create(self, table: str, definitions: str) -> None:
        if "." in table:
            schema = self.name(table.split(".", 1)[0])
            if self.execute("select to_regnamespace(%s)", [schema]) == [(None,)]:
                self._advisory_lock(STATE_TABLE)
                self.execute(f"create schema if not exists {schema}")
        self.execute(f"create table {self.name(table)} ({definitions})")

    def reset(self, table: str, rows: Rows) -> None:
        name, existing, now = self.name(table), self.schema(table), self.declared(table)
        cascades = self.execute(
            "select conrelid::regclass::text from pg_constraint where confrelid = %s::regclass "
            "and conrelid != confrelid and confdeltype not in ('a', 'r')",
            [name],
        )
        if cascades:
            raise LakewrightError(
                "replace_would_cascade",
                f"Replacing '{table}' would also change {cascades[0][0]}, through a foreign key "
                "with an ON DELETE action. Use mode: merge, which deletes nothing.",
            )
        # TRUNCATE would block readers, and show an empty table to those with older snapshots.
        self.execute(f"delete from {name}")
        changes = [f"drop {quote(c)}" for c in existing.names if c not in rows.schema.names]
        for field in rows.schema:
            declared = self.declare(field.name, rows)
            if field.name not in existing.names:
                changes.append(f"add {quote(field.name)} {declared}")
            elif not holds(existing.field(field.name), field.type) and now[field.name] != declared:
                changes.append(f"alter {quote(field.name)} type {declared} using null")
        if changes:
            self.execute(f"alter table {name} {', '.join(changes)}")

    def insert(self, name: str, rows: Rows) -> None:
        columns = ", ".join(map(quote, rows.schema.names))
        is_binary = binary.can_encode(rows.schema, self._declared(name))
        statement = f"copy {name} ({columns}) from stdin {'binary' if is_binary else 'csv'}"
        with self.connection.cursor().copy(statement) as copy:
            for data in (
                binary.encoded(rows) if is_binary else map(values.copy_lines, rows.batches())
            ):
                copy.write(data)
                while self.connection.pgconn.flush():  # or libpq would hold the whole table
                    select.select([], [self.connection.fileno()], [], 1)

    def totals(self, query: str, schema: pa.Schema) -> Totals:
        found = values.server_totals(self.connection, query)
        # Numbers too long for a decimal travel as text, whose total is its length.
        described = self.connection.execute(f"{query} limit 0").description or []
        for column, kind in zip(described, schema.types, strict=True):
            if column.type_display.startswith("numeric") and not t.is_decimal(kind):
                found.pop((column.name, "total"), None)
        return found

    def select(self, query: str, schema: pa.Schema) -> Batches:
        selected = values.selection(self.connection, f"({query})", ignore)
        return binary.copy_out(self.connection, selected)

    def stored_state(self, table: str) -> str | None:
        if not self._exists(states := self._state_table(table)):
            return None
        query = f"select state from {states.replace('%', '%%')} where relation = %s::regclass"
        found = self.execute(query, [self.name(table)])
        return found[0][0] if found else None

    def store_state(self, table: str, state: str) -> None:
        # A regclass follows its table through renames and pg_dump, and dangles once it is dropped.
        if not self._exists(states := self._state_table(table)):
            self._advisory_lock(STATE_TABLE)
            self.execute(
                f"create table if not exists {states} (relation regclass primary key, state text)"
            )
        self.execute(
            f"insert into {states.replace('%', '%%')} values (%s::regclass, %s) "
            "on conflict (relation) do update set state = excluded.state",
            [self.name(table), state],
        )

    def finish(self) -> Callable[[], None]:
        self.execute("set constraints all immediate")
        return self.connection.commit

    def _exists(self, name: str) -> bool:
        return self.execute("select to_regclass(%s)", [name]) != [(None,)]

    def _state_table(self, table: str) -> str:
        query = "select relnamespace::regnamespace::text from pg_class where oid = %s::regclass"
        return f"{self.execute(query, [self.name(table)])[0][0]}.{STATE_TABLE}"

    def _advisory_lock(self, name: str) -> None:
        self.execute("select pg_advisory_xact_lock(hashtext('lakewright'), hashtext(%s))", [name])
        # Waiting for an advisory lock does not refresh the catalog caches; locking a table does.
        self.execute("select from pg_class limit 0")


def _cause(error: psycopg.Error) -> str:
    parts = [error.diag.message_primary or str(error), error.diag.message_detail]
    return "; ".join(part.strip().rstrip(".") for part in parts if part)
