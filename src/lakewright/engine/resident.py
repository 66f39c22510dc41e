"""Tables that stay in their database: a step hands on a query for its rows, and not the rows.

Nothing is written there before publishing. Staged rows are joined to the published ones in a
temporary table, so a query sees each table as it will be.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from lakewright.connectors import open_destination
from lakewright.connectors.protocol import Computes
from lakewright.connectors.state import pack_schema, unpack_schema
from lakewright.context import Place, Staged
from lakewright.core import disk
from lakewright.core.locations import Location
from lakewright.core.names import fit, quote
from lakewright.sql.portable import view_name
from lakewright.tables import duck
from lakewright.tables.rows import Batches, Rows, empty_batch
from lakewright.tables.types import wider

_PASSED_ON = (pa.float32(), pa.binary(), pa.time64("us"))


class Description(BaseModel):
    version: int = 1
    database: Place
    views: dict[str, str]  # each may read those before it, and the last is the table
    published: dict[str, str] = {}  # the views that are plain tables once the run has published
    uploads: list[str] = []  # temporary tables, from files of the same names
    columns: str
    row_count: int = 0


@dataclass(frozen=True)
class Resident:
    about: Description
    uploads: Mapping[str, Rows]

    @staticmethod
    def beside(rows: Path) -> Path:
        return rows.with_suffix(".resident")

    @classmethod
    def open(cls, path: Path, database: Place | None = None) -> Resident:
        """``database`` is the reader's own name for it, which is the only one that its task knows."""
        about = Description.model_validate_json(path.read_bytes())
        about.database = database or about.database
        return cls(about, {name: Rows.open(path.with_name(name)) for name in about.uploads})

    @property
    def schema(self) -> pa.Schema:
        return unpack_schema(self.about.columns)

    def save(self, path: Path) -> None:
        """With its own links to the uploads, since a task sees only its inputs' folders."""
        for name, rows in self.uploads.items():
            rows.at(path.with_name(name))
        disk.write_text(path, self.about.model_dump_json())

    def read(self, locate: Callable[[Place], Location], deadline: duck.Deadline) -> Batches:
        return self._compute("*", self.schema, locate, deadline)

    def count(self, locate: Callable[[Place], Location], deadline: duck.Deadline, of: str) -> None:
        batches = self._compute(f"count({of})", pa.schema([("n", pa.int64())]), locate, deadline)
        self.about.row_count = pa.Table.from_batches(batches)["n"][0].as_py()

    def once_published(self, locate: Callable[[Place], Location]) -> Resident:
        database = computing(locate(self.about.database))
        tables = {view: database.relation(table) for view, table in self.about.published.items()}
        views = self.about.views | {view: _named(*found) for view, found in tables.items()}
        kept = {n: rows for n, rows in self.uploads.items() if any(n in v for v in views.values())}
        return Resident(self.about.model_copy(update={"views": views}), kept)

    def _compute(
        self,
        what: str,
        schema: pa.Schema,
        locate: Callable[[Place], Location],
        deadline: duck.Deadline,
    ) -> Batches:
        views = self.about.views
        clauses = ", ".join(f"{name} as not materialized ({sql})" for name, sql in views.items())
        sql = f"with {clauses} select {what} from {[*views][-1]} q"
        return computing(locate(self.about.database)).compute(sql, schema, self.uploads, deadline)


def computing(location: Location) -> Computes:
    destination = open_destination(location)
    assert isinstance(destination, Computes), "placement chose this database"
    return destination


def of_table(reference: str, place: Place, location: Location, table: str) -> Resident:
    sql, schema = computing(location).relation(table)
    return _resident(reference, place, sql, schema.remove_metadata(), {})


def of_load(reference: str, staged: Staged, new: Rows, location: Location) -> Resident:
    """The table as it will be after an append or a merge."""
    table, before = computing(location).relation(staged.table)
    types = {field.name: field.type for field in before}
    types |= {f.name: wider(types.get(f.name, f.type), f.type) for f in new.schema}
    upload = f"{view_name(reference)}_new"

    def cells(*sides: tuple[str, pa.Schema]) -> str:
        held = ([f"{s}.{quote(c)}" for s, schema in sides if c in schema.names] for c in types)
        return ", ".join((found or ["null"])[0] for found in held)

    same = " and ".join(f"n.{column} = o.{column}" for column in map(quote, staged.key))
    old = f"select {cells(('o', before))} from ({table}) o"
    fresh = f"select {cells(('n', new.schema))} from {upload} n"
    if same:
        old += f" where not exists (select 1 from {upload} n where {same})"
        if len(new.schema) < len(types):  # a merge keeps the columns that it does not bring
            fresh = f"select {cells(('n', new.schema), ('o', before))} from {upload} n"
            fresh += f" left join ({table}) o on {same}"
    resident = _resident(
        reference, staged.place, f"{old} union all {fresh}", pa.schema(types), {upload: new}
    )
    resident.about.published[view_name(reference)] = staged.table
    return resident


def of_query(
    reference: str,
    sql: str,
    inputs: Mapping[str, Rows | Resident],
    params: Mapping[str, Any],
    database: Place,
    scratch: Path,
) -> Resident:
    """DuckDB still binds the query, so its columns and its faults are the same wherever it runs."""
    from lakewright.sql.portable.queries import translate
    from lakewright.sql.portable.values import kind_of, not_portable

    schemas = {name: table.schema for name, table in inputs.items()}
    schema = _result_of(sql, schemas, params, scratch)
    for field in schema:
        if kind_of(field.type) == "other" and field.type not in _PASSED_ON:
            raise not_portable(f"the type of '{field.name}'")
    made = _resident(reference, database, translate(sql, schemas, params), schema, {})
    views, uploads = dict[str, str](), dict[str, Rows]()
    for name, table in inputs.items():
        if isinstance(table, Rows):
            upload = f"{view_name(name)}_new"
            table = _resident(name, database, f"table {upload}", table.schema, {upload: table})
        views |= table.about.views
        uploads |= table.uploads
        made.about.published |= table.about.published
    made.about.views, made.about.uploads = views | made.about.views, list(uploads)
    return Resident(made.about, uploads)


def _result_of(
    sql: str, schemas: Mapping[str, pa.Schema], params: Mapping[str, Any], scratch: Path
) -> pa.Schema:
    path = scratch / "bound"
    empty = {
        name: Rows.write(path.with_suffix(f".{number}"), [empty_batch(schema)])
        for number, (name, schema) in enumerate(schemas.items())
    }
    bound = Rows.write(path, duck.query(sql, empty, duck.Deadline(60), params))
    for rows in (bound, *empty.values()):
        rows.path.unlink()
    return bound.schema


def _named(sql: str, schema: pa.Schema) -> str:
    """With its columns in lower case, since DuckDB ignores case and PostgreSQL does not."""
    columns = fit(schema.names, ignore_case=True)
    return f"select * from ({sql}) q({', '.join(quote(name.lower()) for name in columns)})"


def _resident(
    reference: str, place: Place, sql: str, schema: pa.Schema, uploads: Mapping[str, Rows]
) -> Resident:
    about = Description(
        database=place.model_copy(update={"table": None}),
        views={view_name(reference): _named(sql, schema)},
        uploads=list(uploads),
        columns=pack_schema(schema),
    )
    return Resident(about, uploads)
