"""`build --from`: trying a saved plan before and after a change."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from lakewright.agents.workspace import Workspace
from lakewright.core.errors import LakewrightError
from lakewright.engine.differences import difference
from lakewright.engine.entries import Difference
from lakewright.plan.changes import touched
from lakewright.plan.plan import Plan
from lakewright.tables.rows import Rows, step_of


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


def _ends(plan: Plan) -> list[str]:
    return [load.id for load in plan.loads] or [plan.output_id]
