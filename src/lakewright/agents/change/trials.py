"""A plan run as far as staging, which writes nothing, and what differs between two such runs."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lakewright.catalog.links import Table
from lakewright.core import duck
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.names import quote
from lakewright.core.rows import Rows, rows_at, step_of
from lakewright.engine.entries import Difference, Result
from lakewright.engine.job import Job, Report, Run, run_job
from lakewright.engine.resuming import reuse
from lakewright.engine.roles import Scope, jobs_of
from lakewright.engine.schedule import run_steps
from lakewright.operators.step import Step
from lakewright.plan.checker import check_plan
from lakewright.plan.plan import Plan, run_params
from lakewright.sandbox.tools import Library

_SHOWN = 10


@dataclass(frozen=True)
class Trial:
    plan: Plan
    run: Run
    folder: Path
    reports: dict[str, Report]

    @classmethod
    def of(cls, plan: Plan, run: Run, folder: Path, earlier: Trial | None = None) -> Trial:
        """What a change leaves alone is taken from ``earlier``, so both see the same rows."""
        check_plan(plan, run.settings)
        tools = plan.with_tools(Library(run.settings)).tools
        params = run_params(plan, run.settings, {})
        run = replace(run, tools=tools, params=params, cancelled=threading.Event())
        jobs = {
            name: replace(
                job,
                role=job.role.model_copy(
                    update={"output_needed": True, "needed": [*job.role.needed, *job.role.staying]}
                ),
            )
            for name, job in jobs_of(plan, run.settings, Scope(pushdown=False)).items()
        }
        reports = {r.step: r for r in reuse(jobs, run, earlier.folder, folder)} if earlier else {}
        run_steps(
            jobs, run, folder, lambda report: reports.update({report.step: report}), {*reports}
        )
        return cls(plan, replace(run, cancelled=threading.Event()), folder, reports)

    @property
    def error(self) -> Notice | None:
        return next((report.error for report in self.reports.values() if report.error), None)

    def require_success(self) -> None:
        if error := self.error:
            raise LakewrightError(error.code, error.message, step=error.step)

    def references(self) -> Iterator[str]:
        """Every table that a step could read."""
        for step in self.plan.steps:
            members = self.reports[step.id].members if step.id in self.reports else []
            outputs = [*step.named_outputs(), *(member.name for member in members)]
            yield from filter(
                self.rows, [step.id] * (not members) + [f"{step.id}.{o}" for o in outputs]
            )

    def rows(self, reference: str) -> Rows | None:
        report = self.reports.get(step_of(reference))
        path = rows_at(self.folder / step_of(reference), reference)
        return Rows.open(path) if report and not report.error and path.exists() else None

    def table(self, reference: str) -> Table:
        if (rows := self.rows(reference)) is None:
            self.require_success()
        assert rows is not None
        return Table.profiled(reference, rows)

    def attempt(self, step: Step, folder: Path) -> Rows:
        """Another version of one step, on the inputs that it had."""
        inputs = {name: self.folder / step_of(name) for name in step.inputs}
        if error := run_job(Job(step), self.run, inputs, folder).error:
            raise LakewrightError(error.code, error.message, step=error.step)
        return Rows.open(rows_at(folder, step.id))


def differences(before: Trial, after: Trial, touched: set[str]) -> dict[str, Difference]:
    """For each table that a changed step leads to."""
    reached = set(touched)
    for step in after.plan.ordered():
        reached.update([step.id] if reached.intersection(step.needs) else [])
    ends = [load.id for load in after.plan.loads] or [after.plan.output_id]
    return {
        name: _difference(before.rows(name), new, after.folder / f"{name}.difference")
        for name in ends
        if step_of(name) in reached and (new := after.rows(name))
    }


def _difference(old: Rows | None, new: Rows, scratch: Path) -> Difference:
    names = old.schema.names if old else []
    shared = [name for name in new.schema.names if name in names]
    made = Difference(
        rows_before=old.count if old else None,
        after=Result.of(new.head(_SHOWN), new.count),
        columns_added=[name for name in new.schema.names if name not in names],
        columns_removed=[name for name in names if name not in shared],
    )
    if old and shared:
        listed = ", ".join(
            quote(c)
            if old.schema.field(c).type == new.schema.field(c).type
            else f"{quote(c)}::text as {quote(c)}"
            for c in shared
        )

        def only_in(one: Rows, other: Rows) -> Result:
            sql = f"select {listed} from a except all select {listed} from b order by all"
            rows = Rows.write(scratch, duck.query(sql, {"a": one, "b": other}, duck.Deadline(600)))
            return Result.of(rows.head(_SHOWN), rows.count)

        made.removed, made.added = only_in(old, new), only_in(new, old)
    return made
