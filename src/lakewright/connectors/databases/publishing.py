"""Loading into a SQL database: write, verify and record the state, all in one transaction."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import pyarrow as pa

from lakewright.connectors.protocol import ANY_NUMBER, Change, Existing, Warn
from lakewright.connectors.state import TableState, require_known_version, still_to_publish
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location
from lakewright.core.names import quote
from lakewright.core.rows import Rows
from lakewright.core.settings import Strict
from lakewright.core.totals import ROWS, Totals, totals, verify
from lakewright.core.types import family

STATE_TABLE = "_lakewright_loads"
LOCK_SECONDS = 120
_INCOMING = "_lakewright_incoming"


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

    def reset(self, table: str, rows: Rows) -> None:
        """Empty the table and give it the columns of ``rows``, keeping what is attached to it."""

    def insert(self, name: str, rows: Rows) -> None: ...

    def totals(self, query: str, schema: pa.Schema) -> Totals: ...

    def stored_state(self, table: str) -> str | None:
        """The table's state as JSON, unless the table has been dropped since it was stored."""

    def store_state(self, table: str, state: str) -> None: ...

    def finish(self) -> Callable[[], None]:
        """Make the last checks that could fail, and return the call that commits."""


class SqlDatabase(ABC):
    """The destination side of every SQL database."""

    in_place = True

    def __init__(self, location: Location, warn: Warn) -> None:
        location.parse_options(Strict)
        self.location = location
        self.warn = warn

    @abstractmethod
    def session(self, *, write: bool = False) -> AbstractContextManager[Session]:
        """A transaction that rolls back unless committed. Driver errors leave it as ours."""

    @abstractmethod
    def outline(self) -> dict[str, list[str]]: ...

    def tables(self) -> list[str]:
        return list(self.outline())

    def exists(self, table: str) -> bool:
        if self.location.is_local and not self.location.path.exists():
            return False
        with self.session() as session:
            return session.exists(table)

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
            for change in changes:
                target = f"table '{change.table}' in {self.location}"
                exists = session.exists(change.table)
                now = _state(session, change.table) if exists else None
                if still_to_publish(change, exists, now, target):
                    _apply(session, change, target)
                    session.store_state(change.table, change.state.model_dump_json())
            yield session.finish()


def definitions(session: Session, rows: Rows) -> str:
    return ", ".join(f"{quote(name)} {session.declare(name, rows)}" for name in rows.schema.names)


def holds(column: pa.Field, kind: pa.DataType) -> bool:
    """Whether an existing column takes values of this type as it is."""
    return column.type == kind or (column.metadata == ANY_NUMBER and family(kind) == "number")


def same_columns(existing: pa.Schema, wanted: pa.Schema) -> bool:
    if set(existing.names) != set(wanted.names):
        return False
    return all(holds(existing.field(field.name), field.type) for field in wanted)


def _state(session: Session, table: str) -> TableState | None:
    if (stored := session.stored_state(table)) is None:
        return None
    state = TableState.model_validate_json(stored)
    require_known_version(state.version, f"Table '{table}'")
    return state


def _apply(session: Session, change: Change, target: str) -> None:
    rows = change.rows
    if not change.existed:
        session.create(change.table, definitions(session, rows))
    name = session.name(change.table)
    written = f"select {', '.join(map(quote, rows.schema.names))} from {name}"
    expected = totals(rows.batches())
    if change.existed and change.mode == "replace":
        session.reset(change.table, rows)
    elif change.existed:
        present = session.schema(change.table).names
        for column in (column for column in rows.schema.names if column not in present):
            declared = session.declare(column, rows)
            session.execute(f"alter table {name} add column {quote(column)} {declared}")
        if change.mode == "merge":
            verify(expected, _merge(session, change, written, target), target)
            return
        for measure, value in session.totals(written, rows.schema).items():
            expected[measure] += value
    session.insert(name, rows)
    verify(expected, session.totals(written, rows.schema), target)


def _merge(session: Session, change: Change, written: str, target: str) -> Totals:
    """Update, then insert. Nothing is deleted, so other columns and foreign keys are unharmed."""
    name, schema = session.name(change.table), change.rows.schema
    session.execute(f"create temp table {_INCOMING} as {written} limit 0")
    session.insert(_INCOMING, change.rows)
    columns = [quote(column) for column in schema.names]
    key = [quote(column) for column in change.key]
    match = " and ".join(f"t.{column} = s.{column}" for column in key)
    if updates := ", ".join(f"{column} = s.{column}" for column in columns if column not in key):
        session.execute(f"update {name} as t set {updates} from {_INCOMING} as s where {match}")
    session.execute(
        f"insert into {name} ({', '.join(columns)}) select s.* from {_INCOMING} as s "
        f"left join {name} as t on {match} where t.{key[0]} is null"
    )
    merged = ", ".join(f"t.{column}" for column in columns)
    found = session.totals(f"select {merged} from {name} t join {_INCOMING} s on {match}", schema)
    session.execute(f"drop table {_INCOMING}")
    if found[ROWS] > change.rows.count:
        message = f"The key ({', '.join(change.key)}) repeats in {target}. Choose a unique key."
        raise LakewrightError("repeated_key", message)
    return found
