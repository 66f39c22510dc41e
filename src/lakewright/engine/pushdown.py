"""Running a step so that its rows stay in their database, or here if that turns out impossible."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from lakewright.connectors import open_source, pick_table
from lakewright.context import Context, Place
from lakewright.core.errors import LakewrightError
from lakewright.engine import resident
from lakewright.engine.resident import Resident
from lakewright.operators.extract import Extract
from lakewright.operators.load import staged_file
from lakewright.operators.sql import Sql
from lakewright.plan.placement import required
from lakewright.tables.rows import Rows, output_file

_NO_BETTER_HERE = ("sql_timeout", "cancelled", "sql_failed")


def query(
    step: Sql, inputs: Mapping[str, Rows | Resident], database: Place, context: Context
) -> tuple[int | None, str]:
    """The row count, or None if it is to run here after all; and where it ran."""
    if step.pushdown == "auto" and all(isinstance(table, Rows) for table in inputs.values()):
        return None, "locally, as all its rows were here already"
    try:
        params = context.bound(step.query)
        made = resident.of_query(step.id, step.query, inputs, params, database, context.folder)
        if context.output_needed:
            made.about.row_count = context.keep(made.read(context.locate, context.deadline)).count
        else:
            made.count(
                context.locate, context.deadline, "q"
            )  # whole rows, so that faults show here
    except LakewrightError as error:
        if error.code in _NO_BETTER_HERE or context.deadline.cancelled.is_set():
            raise
        cause = error.message.removesuffix(". Correct that and run again.")
        cause = cause if error.code == "not_portable" else f"it failed in {cause}"
        if step.pushdown == "required":
            raise LakewrightError("pushdown_required", required(cause)) from None
        context.warn("not_pushed_down", f"It ran locally, as {cause}.")
        return None, f"locally, as {cause}"
    made.save(Resident.beside(context.folder / output_file("")))
    return made.about.row_count, f"in {database}"


def fetched(inputs: Mapping[str, Rows | Resident], context: Context) -> dict[str, Rows]:
    return {
        name: table
        if isinstance(table, Rows)
        else context.keep(table.read(context.locate, context.deadline), f"input_{number}")
        for number, (name, table) in enumerate(inputs.items())
    }


def leave_extracted(step: Extract, context: Context) -> int:
    location = context.locate(place := step.reads()[0])
    table = pick_table(open_source(location), location, step.table)
    return _leave(resident.of_table(step.id, place, location, table), "", context)


def leave_loaded(staying: Collection[str], context: Context) -> int | None:
    """The row count of the load's own table, if that stays. A replaced table is here anyway."""
    counts = {}
    for staged in (s for s in context.staged if s.output in staying and s.mode != "replace"):
        new = Rows.open(context.folder / staged_file(staged.output))
        reference = f"{context.step_id}.{staged.output}".removesuffix(".")
        made = resident.of_load(reference, staged, new, context.locate(staged.place))
        counts[staged.output] = _leave(made, staged.output, context)
    return counts.get("")


def _leave(table: Resident, output: str, context: Context) -> int:
    path = context.folder / output_file(output)
    if not (output in context.needed if output else context.output_needed):
        path.unlink(missing_ok=True)  # it holds only the new rows
    if not output:
        table.count(context.locate, context.deadline, "*")
    table.save(Resident.beside(path))
    return table.about.row_count
