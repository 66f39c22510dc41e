"""Fitting rows to a destination table, and working out what that table will hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import pyarrow as pa

from lakewright.connectors.protocol import ANY_NUMBER, Choosy, Destination, Existing, Mode
from lakewright.connectors.state import TableState, conflict
from lakewright.core import duck
from lakewright.core.errors import LakewrightError
from lakewright.core.reshape import common_type, has_values, match_names, misfit, reshaped
from lakewright.core.rows import Batches, Rows
from lakewright.core.types import family, type_name
from lakewright.operators.deletions import Marks
from lakewright.operators.step import Context, Place


@dataclass(frozen=True)
class Outcome:
    staged: Rows  # what the destination will be sent
    whole: Rows  # the table afterwards; only the staged rows, if nothing is going to read it
    mode: Mode = "replace"
    key: Sequence[str] = ()


@dataclass
class Staging:
    destination: Destination
    table: str
    place: Place
    state: TableState | None
    context: Context

    @cached_property
    def existing(self) -> Existing:
        if found := self.destination.inspect(self.table):
            return found
        raise conflict(str(self.place))

    @cached_property
    def history(self) -> Rows:
        return self.context.keep(self.destination.read(self.table), "history")

    @property
    def is_ours(self) -> bool:
        """Whether column types may be changed. A person's own choice of them is kept."""
        return not self.destination.in_place or bool(self.state and self.state.created)

    def has_rows(self) -> bool:
        try:
            return any(batch.num_rows for batch in self.destination.read(self.table))
        except LakewrightError:  # whatever it holds, it is not nothing
            return True

    def replacing(self, rows: Rows, existed: bool) -> Outcome:
        """A column keeps its type while that holds the new values, so that views on it survive."""
        names = self._names(rows)
        before = self.existing.schema if existed and self.destination.in_place else pa.schema([])
        types = []
        for field, name in zip(rows.schema, names, strict=True):
            kind = self._new_type(rows, field)
            if name in before.names and before.field(name).metadata != ANY_NUMBER:
                old = before.field(name).type
                changed = self.is_ours and family(old) != family(kind)
                kind = kind if changed or self._misfit(rows, field.name, old) else old
            types.append(kind)
        staged = self._keep(rows, names, pa.schema(zip(names, types, strict=True)))
        return Outcome(staged, staged)

    def adding(
        self, rows: Rows, mode: Mode, key: Sequence[str], marks: Marks | None = None
    ) -> Outcome:
        before = self.existing.schema
        names = match_names(self._names(rows), before.names)
        types = {field.name: field.type for field in before}
        rewrite = not self.destination.in_place
        for field, name in zip(rows.schema, names, strict=True):
            if name not in types:
                types[name] = self._new_type(rows, field)
                self.context.warn("schema_drift", f"{self.place} gains the column '{name}'.")
            elif reason := self._obstacle(rows, field, before.field(name)):
                types[name] = self._widen(rows, field, before.field(name), reason)
                rewrite |= before.field(name).metadata != ANY_NUMBER
        if absent := [name for name in before.names if name not in names]:
            if len(absent) == len(before):
                message = f"The rows share no column with {self.place}. Check the destination."
                raise LakewrightError("type_mismatch", message)
            listed = ", ".join(absent)
            self.context.warn("schema_drift", f"The new rows lack these of {self.place}: {listed}.")

        new = self._keep(rows, names, pa.schema([(name, types[name]) for name in names]))
        key = [names[rows.schema.names.index(column)] for column in key]
        if marks:
            new = marks.corrected(new, key, self)
        whole = new
        if rewrite or self.context.output_needed:
            whole = self.context.keep(self._combined(new, pa.schema(types), key), "whole")
        for scratch in ("history", "old", "new"):
            (self.context.folder / f"{scratch}.arrow").unlink(missing_ok=True)
        return Outcome(whole, whole) if rewrite else Outcome(new, whole, mode, key)

    def _obstacle(self, rows: Rows, field: pa.Field, column: pa.Field) -> str | None:
        """Why the column cannot stay as it is."""
        if self.is_ours and family(column.type) == "text" and family(field.type) != "text":
            could_be_typed = self._held_as(rows, field.name, field.type)[0] != column.type
            if could_be_typed and not has_values(self.history, column.name):
                return "it held only NULL"  # and so was text for want of anything better
        return self._misfit(rows, field.name, column.type)

    def _misfit(self, rows: Rows, name: str, kind: pa.DataType) -> str | None:
        if family(kind) != "text" and (unfit := self._unfit(rows, name)):
            return f"it cannot hold {unfit}"
        return misfit(rows, name, kind)

    def _unfit(self, rows: Rows, name: str) -> str | None:
        destination = self.destination
        if not isinstance(destination, Choosy):
            return None
        return next(filter(None, (destination.cannot_hold(b[name]) for b in rows.batches())), None)

    def _held_as(self, rows: Rows, name: str, kind: pa.DataType) -> tuple[pa.DataType, str]:
        """The destination's type for these values, and what it lacks if that is text."""
        unfit = self._unfit(rows, name)
        return (
            (pa.string(), unfit) if unfit else (self.destination.column_type(kind), type_name(kind))
        )

    def _widen(self, rows: Rows, field: pa.Field, column: pa.Field, reason: str) -> pa.DataType:
        loose = column.metadata == ANY_NUMBER and family(field.type) == "number"
        if not (self.is_ours or loose):
            raise LakewrightError(
                "type_mismatch",
                f"Column '{column.name}' of {self.place} is {type_name(column.type)}, and cannot "
                f"hold the new values ({reason}). Widen the column, or cast them in a sql step.",
            )
        kind = common_type([(rows, field.name), (self.history, column.name)])
        kind, _ = self._held_as(rows, field.name, kind)
        if not loose:
            change = f"from {type_name(column.type)} to {type_name(kind)}"
            self.context.warn("schema_drift", f"'{column.name}' of {self.place} widens {change}.")
        return kind

    def _combined(self, new: Rows, schema: pa.Schema, key: Sequence[str]) -> Batches:
        old = reshaped(self.history, self.history.schema.names, schema)
        if not key:
            return chain(old, reshaped(new, new.schema.names, schema))
        # Columns go by position here, since DuckDB cannot tell all names apart.
        numbered = [f"c{i}" for i in range(len(schema))]
        tables = {
            name: self.context.keep((batch.rename_columns(numbered) for batch in batches), name)
            for name, batches in [("old", old), ("new", reshaped(new, new.schema.names, schema))]
        }
        keys = [numbered[schema.names.index(column)] for column in key]
        cells = [
            f"if(n.position is null, o.{c}, n.{c})" if name in new.schema.names else f"o.{c}"
            for c, name in zip(numbered, schema.names, strict=True)
        ]
        sql = f"""select {", ".join(cells)}
            from (select *, row_number() over () as position from "old") o
            full join (select *, row_number() over () as position from "new") n
            on {" and ".join(f"o.{c} = n.{c}" for c in keys)} order by o.position, n.position"""
        merged = duck.query(sql, tables, self.context.deadline)
        return (batch.rename_columns(schema.names).cast(schema) for batch in merged)

    def _names(self, rows: Rows) -> list[str]:
        names = self.destination.column_names(rows.schema.names)
        for old, new in zip(rows.schema.names, names, strict=True):
            if old != new:
                self.context.warn("column_renamed", f"In {self.place}, '{old}' is named '{new}'.")
        return names

    def _new_type(self, rows: Rows, field: pa.Field) -> pa.DataType:
        kind, lacking = self._held_as(rows, field.name, field.type)
        if family(kind) != family(field.type):
            message = f"{self.place} has no {lacking}: '{field.name}' is stored as text."
            self.context.warn("type_widened", message)
        return kind

    def _keep(self, rows: Rows, names: Sequence[str], schema: pa.Schema) -> Rows:
        if rows.schema == schema:
            return rows
        return self.context.keep(reshaped(rows, names, schema), "fitted")
