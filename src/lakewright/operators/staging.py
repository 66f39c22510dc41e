"""Fitting rows to a destination table, and working out what that table will hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.connectors.protocol import (
    ANY_NUMBER,
    Choosy,
    Design,
    Designed,
    Destination,
    Existing,
    Mode,
)
from lakewright.connectors.state import TableState, conflict
from lakewright.core import duck
from lakewright.core.credentials import is_credential_column
from lakewright.core.errors import LakewrightError
from lakewright.core.reshape import (
    common_type,
    first_misfit,
    has_values,
    match_names,
    misfit,
    reshaped,
)
from lakewright.core.rows import Batches, Rows, columns_of
from lakewright.core.types import becomes_text, family, type_name, with_native
from lakewright.operators.deletions import Marks
from lakewright.operators.step import Context, Place


@dataclass(frozen=True)
class Outcome:
    staged: Rows  # what the destination will be sent
    whole: Rows  # the table afterwards; only the staged rows, if nothing is going to read it
    mode: Mode = "replace"
    key: Sequence[str] = ()
    kept: Sequence[str] = ()  # columns that a replace keeps, though its rows lack them
    unfilled: Sequence[str] = ()  # text columns that have had no value yet


@dataclass
class Staging:
    destination: Destination
    table: str
    place: Place
    state: TableState | None
    context: Context
    may_become_text: bool = False

    @cached_property
    def design(self) -> Design:
        destination = self.destination
        return destination.design(self.table) if isinstance(destination, Designed) else Design()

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

    def holds_only_earlier(self, rows: Rows, column: str) -> bool:
        """Whether all the table's rows come before these, by a column that both have."""
        ends = []
        for table, end in ((self.history, pc.max), (rows, pc.min)):
            (name,) = match_names([column], table.schema.names)
            if name not in table.schema.names:
                return False
            ends.append(end(pa.array([end(batch[name]) for batch in table.batches()])))
        last, first = ends
        return (
            family(last.type) == family(first.type)
            and last.is_valid
            and last.as_py() < first.as_py()
        )

    def replacing(self, rows: Rows, existed: bool) -> Outcome:
        """A column keeps its type while that holds the new values, so that views on it survive.
        In a person's own table it always does."""
        before, kept = pa.schema([]), []
        names = self._names(rows)
        is_theirs = existed and not self.is_ours and isinstance(self.destination, Designed)
        if existed and self.destination.in_place:
            rows, before = self._without_generated(rows), self.existing.schema
            names = match_names(self._names(rows), before.names) if is_theirs else self._names(rows)
            ruled = before.names if is_theirs and self.design.ruled else self.design.ruled
            kept = [name for name in before.names if name in ruled and name not in names]
            if kept:
                self._note_absent(kept, len(before))
        fields = []
        for field, name in zip(rows.schema, names, strict=True):
            kind = self._new_type(rows, field)
            if name in before.names and before.field(name).metadata != ANY_NUMBER:
                old = before.field(name)
                reason = self._misfit(rows, field.name, old.type)
                if reason and is_theirs:
                    raise self._mismatch(rows, field, old, reason)
                has_changed = self.is_ours and family(old.type) != family(kind)
                kind = kind if has_changed or reason else old.type
            fields.append(with_native(pa.field(name, kind), field))
        staged = self._keep(rows, names, pa.schema(fields))
        return Outcome(staged, staged, kept=kept, unfilled=_unfilled(staged))

    def adding(
        self, rows: Rows, mode: Mode, key: Sequence[str], marks: Marks | None = None
    ) -> Outcome:
        rows, before = self._without_generated(rows, key), self.existing.schema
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
            elif field.name in key:
                self._require_one_spelling(field, before.field(name))
        absent = [name for name in before.names if name not in names]
        self._note_absent(absent, len(before))

        # A native type is the table's to decide, unless the column is new.
        models = (
            before.field(n) if n in before.names else f
            for f, n in zip(rows.schema, names, strict=True)
        )
        fields = (
            with_native(pa.field(n, types[n]), model)
            for n, model in zip(names, models, strict=True)
        )
        new = self._keep(rows, names, pa.schema(fields))
        was_unfilled = self.state.unfilled if self.state else []
        unfilled = [n for n in _unfilled(new) if n in was_unfilled or n not in before.names]
        unfilled += [name for name in absent if name in was_unfilled]
        key = [names[rows.schema.names.index(column)] for column in key]
        if marks:
            new = marks.corrected(new, key, self)
        whole = new
        if rewrite or self.context.output_needed:
            whole = self.context.keep(self._combined(new, pa.schema(types), key), "whole")
        for scratch in ("history", "old", "new"):
            (self.context.folder / f"{scratch}.arrow").unlink(missing_ok=True)
        if not rewrite:
            return Outcome(new, whole, mode, key, unfilled=unfilled)
        kept = sorted(self.design.generated)
        return Outcome(self._without_generated(whole), whole, kept=kept, unfilled=unfilled)

    def _without_generated(self, rows: Rows, key: Sequence[str] = ()) -> Rows:
        """The database works such a column out, and takes no value for it."""
        generated = {name.lower() for name in self.design.generated}
        given = [name for name in rows.schema.names if name.lower() not in generated]
        if len(given) == len(rows.schema):
            return rows
        if not given or not set(key) <= set(given):
            message = f"{self.place} works out {', '.join(sorted(generated))} itself. Load by other columns."
            raise LakewrightError("bad_key", message)
        return self.context.keep(columns_of(rows.batches(), given), f"given_{rows.path.stem}")

    def _note_absent(self, absent: Sequence[str], width: int) -> None:
        if len(absent) == width:
            fix = "Check the destination, or drop that table first."
            raise LakewrightError(
                "type_mismatch", f"The rows share no column with {self.place}. {fix}"
            )
        if listed := ", ".join(name for name in absent if name not in self.design.generated):
            self.context.warn("schema_drift", f"The new rows lack these of {self.place}: {listed}.")

    def _require_one_spelling(self, field: pa.Field, column: pa.Field) -> None:
        """As text, the key 2.5 may have been 2.50, and would then match no row."""
        is_fraction = pa.types.is_floating(field.type) or getattr(field.type, "scale", 0) > 0
        if is_fraction and family(column.type) == "text" and not self.may_become_text:
            raise LakewrightError(
                "type_mismatch",
                f"The key '{column.name}' of {self.place} is text, and tonight's keys are fractions, "
                "which have several spellings. List it under the extract's option `text`, or cast it.",
            )

    def _mismatch(
        self, rows: Rows, field: pa.Field, column: pa.Field, reason: str, fix: str = ""
    ) -> LakewrightError:
        found = first_misfit(rows, field.name, column.type)
        if found and not is_credential_column(column.name):
            reason = f"row {found[0]:,} has '{found[1][:60]}'"
        return LakewrightError(
            "type_mismatch",
            f"Column '{column.name}' of {self.place} is {type_name(column.type)}, and cannot hold the "
            f"new values ({reason}). {fix or 'Widen the column, or cast them in a sql step.'}",
        )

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
            raise self._mismatch(rows, field, column, reason)
        kind = common_type([(rows, field.name), (self.history, column.name)])
        kind, _ = self._held_as(rows, field.name, kind)
        rewrites_history = becomes_text(column.type, kind) and has_values(self.history, column.name)
        if rewrites_history and not self.may_become_text:
            fix = (
                "Correct or cast them, or set `on_drift: widen` to turn the whole column into text."
            )
            raise self._mismatch(rows, field, column, reason, fix)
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
        if rows.schema.equals(schema, check_metadata=True):
            return rows
        return self.context.keep(reshaped(rows, names, schema), "fitted")


def _unfilled(rows: Rows) -> list[str]:
    names = [field.name for field in rows.schema if field.type == pa.string()]
    for batch in rows.batches():
        if not (names := [name for name in names if batch[name].null_count == len(batch)]):
            break
    return names
