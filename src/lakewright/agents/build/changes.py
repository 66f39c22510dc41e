"""`build --from`: what a change does to a saved plan, and to its tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from lakewright.agents.differences import difference
from lakewright.agents.workspace import Workspace
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.rows import Rows, step_of
from lakewright.engine.entries import Difference
from lakewright.operators.extract import Extract
from lakewright.plan.plan import Plan


def tables_before(saved: Plan, workspace: Workspace) -> dict[str, Rows]:
    """The tables that the plan gives as it stands. The change is tried on the same extracted rows."""
    found = {}
    for name in _ends(saved):
        with suppress(LakewrightError):  # the plan may be broken, and the change its repair
            found[name] = workspace.rows(name).at(workspace.lake.scratch / f"before_{name}.arrow")
    return found


def places_written(saved: Plan, workspace: Workspace) -> list[str]:
    """Where the plan's loads go and, of those that have been tried, each of their many tables."""
    reports = [workspace.reports[load.id] for load in saved.loads if load.id in workspace.reports]
    staged = [one.place for report in reports for one in report.staged]
    return [str(place) for place in (*(load.place for load in saved.loads), *staged)]


def failure(workspace: Workspace, plan: Plan) -> LakewrightError | None:
    try:
        workspace.rehearse(plan)
    except LakewrightError as error:
        return error
    return None


def touched(old: Plan, new: Plan) -> list[str]:
    """The steps that were added, changed or removed."""
    before, after = ({step.id: step.model_dump() for step in plan.steps} for plan in (old, new))
    return [name for name in before | after if before.get(name) != after.get(name)]


def require_a_change(old: Plan, new: Plan) -> None:
    if new.to_dict() == old.to_dict():
        raise LakewrightError("not_finished", "The plan is as it was. Nothing has been changed.")
    had, has = (
        {step.id for step in plan.steps if isinstance(step, Extract) and step.has_cursor}
        for plan in (old, new)
    )
    lost = had - {step.id for step in new.steps}
    if lost and has - had:
        message = f"A cursor is kept under its step's id. Change '{min(lost)}', and keep its id."
        raise LakewrightError("bad_step", message)


def differences(
    old: Plan, new: Plan, before: Mapping[str, Rows], workspace: Workspace
) -> dict[str, Difference]:
    """For each table that a changed step leads to."""
    reached = set(touched(old, new)) if old.params == new.params else {s.id for s in new.steps}
    for step in new.ordered():
        if reached.intersection(step.needs):
            reached.add(step.id)
    scratch = workspace.lake.scratch / "difference.arrow"
    return {
        name: difference(before.get(name), workspace.rows(name), scratch)
        for name in _ends(new)
        if step_of(name) in reached
    }


def consequences(old: Plan, new: Plan) -> Iterator[Notice]:
    changed = [name for name in touched(old, new) if new.gives(name)]
    for load in {load.id: load for name in changed for load in new.loads_reached(name)}.values():
        if load.mode != "replace" and old.gives(load.id):
            message = (
                f"The rows that {load.place} holds already stay as the old plan made them. To make "
                f"them again, run the plan with --full-refresh {load.id}."
            )
            yield Notice("history_unchanged", load.id, message)
    growing = [load.place for load in old.loads if load.mode != "replace"]
    for load in (load for load in new.loads if load.mode == "replace" and load.place in growing):
        message = f"{load.place} will be replaced, and lose any row that its source no longer has."
        yield Notice("history_replaced", load.id, message)
    for load in (load for load in old.loads if not new.gives(load.id)):
        yield Notice("table_left", load.id, f"{load.place} stays, and is no longer updated.")


def _ends(plan: Plan) -> list[str]:
    return [load.id for load in plan.loads] or [plan.output_id]
