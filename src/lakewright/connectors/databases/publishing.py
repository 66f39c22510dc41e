"""Loading into a SQL database: write, verify and record the state, all in one transaction."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol, Self

import pyarrow as pa

from lakewright.connectors.databases.ranges import key_ranges, since_condition
from lakewright.connectors.protocol import (
    ANY_NUMBER,
    Change,
    Design,
    Existing,
    Keys,
    SharesSnapshot,
    Since,
    Warn,
)
from lakewright.connectors.state import (
    TableState,
    repeated_key,
    require_known_version,
    still_to_publish,
)
from lakewright.core.digests import digests, measures
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.locations import Location
from lakewright.core.names import quote
from lakewright.core.reshape import match_names
from lakewright.core.rows import Batches, Rows
from lakewright.core.settings import Strict
from lakewright.core.totals import ROWS, Totals, verify
from lakewright.core.types import family

STATE_TABLE = "_lakewright_loads"
LOCK_SECONDS = 120
INCOMING = "_lakewright_incoming"


class Session(Protocol):
    """One open transaction. ``table`` is a name as users write it; ``name`` turns it into SQL."""

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[tuple[Any, ...]]: ...

    def name(self, table: str) -> str: ...

    def exists(self, table: str) -> bool: ...

    def schema(self, table: str) -> pa.Schema: ...

    def lock(self, table: str) -> None:
        """Keep other writers out until the transaction ends."""

    def declare(self, column: str, rows: Rows) -> str:
        """The SQL type for a new column that is to hold these rows' values."""

    def create(self, table: str, definitions: str) -> None: ...

    def design(self, table: str) -> Design: ...

    def allow(self, change: Change) -> None:
        """Raise, naming what is missing, unless this login may make the change."""

    def reset(self, table: str, rows: Rows, kept: Sequence[str]) -> None:
        """Empty the table and give it the columns of ``rows`` and those ``kept``. What is attached
        to it stays."""

    def advance_sequences(self, table: str, columns: Sequence[str]) -> None:
        """Move the counters behind these columns past the values that they now hold."""

    def insert(self, name: str, rows: Rows) -> None: ...

    def totals(self, query: str, schema: pa.Schema) -> Totals: ...

    def select(self, query: str, schema: pa.Schema) -> Batches:
        """Read back rows that were written as ``schema``."""

    def stored_state(self, table: str) -> str | None:
        """The table's state as JSON, unless the table has been dropped since it was stored."""

    def store_state(self, change: Change) -> None: ...

    def finish(self) -> Callable[[], None]:
        """Make the last checks that could fail, and return the call that commits."""


class SqlDatabase(ABC):
    """The destination side of every SQL database."""

    dialect: str
    in_place = True
    has_schemas = False
    options: type[Strict] = Strict
    keeps_given_ids = ""  # what an INSERT must say for that
    promise = "All its tables commit in one transaction."

    def __init__(self, location: Location, warn: Warn) -> None:
        location.parse_options(self.options)
        self.location = location
        self.warn = warn

    @abstractmethod
    def session(self, *, write: bool = False) -> AbstractContextManager[Session]:
        """A transaction that rolls back unless committed. Driver errors leave it as ours."""

    @abstractmethod
    def outline(self) -> dict[str, list[str]]: ...

    @abstractmethod
    def keys(self, table: str) -> Keys: ...

    @abstractmethod
    def read_part(self, table: str, part: Sequence[str], since: Since | None) -> Batches:
        """The rows for which all the SQL conditions in ``part`` hold."""

    def read(self, table: str, since: Since | None = None) -> Batches:
        return self.read_part(table, (), since)

    def since_condition(self, since: Since) -> str | None:
        """Which rows ``read`` gives for ``since``, if not all."""
        return since_condition(since)

    def count_unread(self, table: str, since: Since) -> int:
        if not (condition := self.since_condition(since)):
            return 0
        with self.session() as session:
            query = f"select count(*) from {session.name(table)} where not ({condition})"
            return int(session.execute(query)[0][0])

    def where(self, part: Sequence[str], since: Since | None) -> str:
        conditions = [*part, *filter(None, [self.since_condition(since) if since else None])]
        return f" where ({') and ('.join(conditions)})" if conditions else ""

    def divide(self, table: str, column: str | None, count: int) -> list[list[str]]:
        if not (column := column or next(iter(self.keys(table).primary), None)):
            message = (
                f"'{table}' has no primary key to divide it by. Name a column as `partition_by`."
            )
            raise LakewrightError("not_divisible", message)
        columns = self.outline()[table]
        if (spelt := match_names([column], columns)[0]) not in columns:
            hint = suggest(column, columns, "columns")
            raise LakewrightError("unknown_column", f"'{table}' has no column '{column}'. {hint}")
        if not isinstance(self, SharesSnapshot):
            message = f"{self.location} shares no snapshot, so each partition sees its own moment."
            self.warn("no_shared_snapshot", message)
        with self.session() as session:
            return key_ranges(session.execute, session.name(table), spelt, count, self.dialect)

    def tables(self) -> list[str]:
        return list(self.outline())

    @contextmanager
    def snapshot(self) -> Iterator[Self]:
        with self.session() as session:
            pinned = copy.copy(self)
            vars(pinned)["session"] = lambda: nullcontext(session)
            yield pinned

    def read_columns(self, table: str, columns: Sequence[str]) -> Batches:
        with self.session() as session:
            schema = pa.schema(map(session.schema(table).field, columns))
            listed = ", ".join(map(quote, columns))
            yield from session.select(f"select {listed} from {session.name(table)}", schema)

    def exists(self, table: str) -> bool:
        if self.location.is_local and not self.location.path.exists():
            return False
        with self.session() as session:
            return session.exists(table)

    def is_empty(self, table: str) -> bool:
        with self.session() as session:
            return not session.execute(f"select 1 from {session.name(table)} limit 1")

    def design(self, table: str) -> Design:
        with self.session() as session:
            return session.design(table)

    def state(self, table: str) -> TableState | None:
        if not self.exists(table):
            return None
        with self.session() as session:
            return _state(session, table)

    def inspect(self, table: str) -> Existing | None:
        if not self.exists(table):
            return None
        with self.session() as session:
            has_rows = bool(session.execute(f"select 1 from {session.name(table)} limit 1"))
            return Existing(session.schema(table), has_rows, _state(session, table))

    @contextmanager
    def prepare(self, changes: Sequence[Change]) -> Iterator[Callable[[], None]]:
        with self.session(write=True) as session:
            for table in sorted(change.table for change in changes):  # one order: no deadlock
                session.lock(table)
            pending = []
            for change in changes:
                exists = session.exists(change.table)
                now = _state(session, change.table) if exists else None
                if still_to_publish(change, exists, now, self._target(change)):
                    session.allow(change)
                    pending.append(change)
            for change in pending:  # before any rows, since in MySQL this ends the transaction
                _shape(session, change)
            for change in pending:
                self._fill(session, change)
                if change.existed:
                    session.advance_sequences(change.table, change.rows.schema.names)
                session.store_state(change)
            yield session.finish()

    @contextmanager
    def upserting(self, session: Session, change: Change, written: str) -> Iterator[None]:
        """Update, then insert. Nothing is deleted, so other columns and foreign keys are unharmed.
        The new rows stay in the table ``INCOMING`` until the block ends."""
        name, match = session.name(change.table), same_key(change)
        session.execute(f"create temp table {INCOMING} as {written} limit 0")
        session.insert(INCOMING, change.rows)
        columns = [quote(column) for column in change.rows.schema.names]
        key = [quote(column) for column in change.key]
        if updates := ", ".join(f"{c} = s.{c}" for c in columns if c not in key):
            session.execute(f"update {name} as t set {updates} from {INCOMING} as s where {match}")
        session.execute(
            f"insert into {name} ({', '.join(columns)}) {self.keeps_given_ids} select s.* from {INCOMING} as s "
            f"left join {name} as t on {match} where t.{key[0]} is null"
        )
        yield
        session.execute(f"drop table {INCOMING}")

    def _fill(self, session: Session, change: Change) -> None:
        rows, name, target = change.rows, session.name(change.table), self._target(change)
        columns = ", ".join(f"t.{quote(column)}" for column in rows.schema.names)
        written = f"select {columns} from {name} t"
        expected = measures(rows.batches(), rows.schema, change.full)

        def measured(query: str) -> Totals:
            found = session.totals(query, rows.schema)
            if change.full:
                found |= digests(session.select(query, rows.schema), rows.schema)
            return found

        if change.existed and change.mode == "merge":
            with self.upserting(session, change, written):
                found = measured(f"{written} join {INCOMING} s on {same_key(change)}")
            if found[ROWS] > rows.count:
                raise repeated_key(change, target)
        else:
            if change.existed and change.mode == "append":
                for measure, value in measured(written).items():
                    expected[measure] += value
            session.insert(name, rows)
            found = measured(written)
        verify(expected, found, target)

    def _target(self, change: Change) -> str:
        return f"table '{change.table}' in {self.location}"


def same_key(change: Change) -> str:
    return " and ".join(f"t.{column} = s.{column}" for column in map(quote, change.key))


def definitions(session: Session, rows: Rows) -> str:
    return ", ".join(f"{quote(name)} {session.declare(name, rows)}" for name in rows.schema.names)


def holds(column: pa.Field, kind: pa.DataType) -> bool:
    """Whether an existing column takes values of this type as it is."""
    return column.type == kind or (column.metadata == ANY_NUMBER and family(kind) == "number")


def same_columns(existing: pa.Schema, wanted: pa.Schema, kept: Sequence[str] = ()) -> bool:
    if set(existing.names) != {*wanted.names, *kept}:
        return False
    return all(holds(existing.field(field.name), field.type) for field in wanted)


def in_place_changes(session: Session, table: str, rows: Rows, kept: Sequence[str]) -> list[str]:
    """The ALTER TABLE clauses that give a table with constraints its new columns, in a system that
    could change a column's type only by making the table again."""
    existing = session.schema(table)
    for field in rows.schema:
        if field.name in existing.names and not holds(existing.field(field.name), field.type):
            raise LakewrightError(
                "unusual_destination",
                f"Column '{field.name}' would get another type, and '{table}' would lose its "
                "constraints in the exchange. Alter the column yourself, or cast the rows.",
            )
    added = (name for name in rows.schema.names if name not in existing.names)
    dropped = (name for name in existing.names if name not in (*rows.schema.names, *kept))
    return [
        *(f"add column {quote(name)} {session.declare(name, rows)}" for name in added),
        *(f"drop column {quote(name)}" for name in dropped),
    ]


def would_cascade(table: str, child: str) -> LakewrightError:
    return LakewrightError(
        "replace_would_cascade",
        f"Replacing '{table}' would also change {child}, through a foreign key with an ON DELETE "
        "action. Use mode: merge, which deletes nothing.",
    )


def _state(session: Session, table: str) -> TableState | None:
    if (stored := session.stored_state(table)) is None:
        return None
    state = TableState.model_validate_json(stored)
    require_known_version(state.version, f"Table '{table}'")
    return state


def _shape(session: Session, change: Change) -> None:
    rows = change.rows
    if not change.existed:
        session.create(change.table, definitions(session, rows))
    elif change.mode == "replace":
        session.reset(change.table, rows, change.kept)
    else:
        name, present = session.name(change.table), session.schema(change.table).names
        for column in (column for column in rows.schema.names if column not in present):
            declared = session.declare(column, rows)
            session.execute(f"alter table {name} add column {quote(column)} {declared}")


def by_table(comments: Iterable[Sequence[Any]]) -> dict[str, dict[str, str]]:
    """Rows of table, column and comment, as ``Commented`` gives them."""
    found: dict[str, dict[str, str]] = {}
    for table, column, comment in comments:
        if comment:
            found.setdefault(table, {})[column] = comment
    return found
