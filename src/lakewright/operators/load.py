from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import model_validator

from lakewright.connectors import open_destination, target_table
from lakewright.connectors.protocol import Mode
from lakewright.connectors.state import TableState, conflict, latest_run
from lakewright.core.errors import LakewrightError
from lakewright.core.rows import Rows, with_schema
from lakewright.operators.check import null_values, repeated_values
from lakewright.operators.staging import Staging
from lakewright.operators.step import Context, Names, Place, Staged, Step, find_columns

STAGED_ROWS = "staged.arrow"


class Load(Step):
    """Stage the input for a destination. It is published once every step has succeeded.
    The output is the whole table as it will then be."""

    op: str = "load"
    destination: str
    table: str | None = None
    mode: Mode = "replace"
    key: Names = []
    allow_empty: bool = False
    options: dict[str, Any] = {}

    needs_columns: ClassVar[bool] = False

    @model_validator(mode="after")
    def _merge_has_key(self) -> Self:
        if self.mode == "merge" and not self.key:
            raise ValueError("mode: merge needs a `key`. List the columns that identify a row")
        if self.mode != "merge" and self.key:
            raise ValueError("`key` has no effect without mode: merge. Set the mode or remove it")
        return self

    @property
    def place(self) -> Place:
        return Place(location=self.destination, table=self.table, options=self.options)

    def summary(self) -> str:
        verb = {"replace": "replace", "append": "append to", "merge": "merge into"}[self.mode]
        return f"{verb} {self.place}" + (f" by {', '.join(self.key)}" if self.key else "")

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        ((name, rows),) = inputs.items()
        location = context.locate(self.place)
        destination = open_destination(location, context.warn)
        table = target_table(location, self.table)
        existed, state = destination.exists(table), destination.state(table)
        if existed:
            self._require_ownership(state, context)
        staging = Staging(destination, table, self.place, state, context)
        if not rows.schema.names:  # an empty source that could not say what its columns are
            if not existed:
                context.warn(
                    "nothing_loaded", f"With no rows and no columns, {self.place} was not created."
                )
                return rows
            rows = context.keep(with_schema([], staging.existing.schema), "empty")
        key = find_columns(self.key, rows, name)
        if faults := [*null_values(key, name, rows), *repeated_values(key, name, rows, context)]:
            message = (
                f"A merge needs one row for each key, but {'; '.join(faults)}. Clean the rows."
            )
            raise LakewrightError("bad_key", message)

        if self.mode == "replace" or not existed:
            if existed and not rows.count and not self.allow_empty and staging.has_rows():
                raise LakewrightError(
                    "empty_replace",
                    f"There are no rows to load, and {self.place} would be emptied. "
                    "If that is right, set allow_empty: true.",
                )
            outcome = staging.replacing(rows, existed)
        else:
            outcome = staging.adding(rows, self.mode, key)

        outcome.staged.at(context.folder / STAGED_ROWS)
        context.staged = Staged(
            place=self.place,
            table=table,
            mode=outcome.mode,
            key=list(outcome.key),
            row_count=rows.count,
            existed=existed,
            seen=latest_run(state),
            state=self._next_state(state, existed, context),
        )
        context.cursors.clear()  # what flows on from here is the whole table
        return outcome.whole

    def _require_ownership(self, state: TableState | None, context: Context) -> None:
        owner = state.owner if state else None
        if self.mode != "append" and owner != context.plan_name and not context.overwrite:
            maker = f"by the plan '{owner}'" if owner else "or changed outside Lakewright"
            raise LakewrightError(
                "not_owner",
                f"{self.place} exists, and was made {maker}. Pass --overwrite to {self.mode} it "
                "anyway, or choose another name.",
            )

    def _next_state(self, state: TableState | None, existed: bool, context: Context) -> TableState:
        state = state or TableState(owner=None, created=not existed)
        cursors = {} if self.mode == "replace" else dict(state.cursors)
        for step, move in context.cursors.items():
            name = f"{context.plan_name}/{step}"
            if cursors.get(name) != move.before:
                raise conflict(str(self.place))
            if move.before is None and self.mode == "append" and state.runs:
                self._refuse_second_start(name, state, context)
            if move.after:
                cursors[name] = move.after
        owner = state.owner if existed and self.mode == "append" else context.plan_name
        return state.model_copy(update={"owner": owner, "cursors": cursors}).after(context.run_id)

    def _refuse_second_start(self, name: str, state: TableState, context: Context) -> None:
        """Renaming a plan or a step must not quietly append the whole source a second time."""
        if state.cursors and not context.overwrite:
            raise LakewrightError(
                "cursor_missing",
                f"{self.place} has a cursor for {', '.join(state.cursors)} but none for {name}, so "
                "every row would be appended. If the plan or step was renamed, change it back; if "
                "this is a new source, pass --overwrite once.",
            )
