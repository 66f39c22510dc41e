"""The graph as it grows. Each step passes the checker and runs on the engine, once: work that is
finished is kept, whichever planner asks for it next."""

from __future__ import annotations

import re
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from lakewright.agents.ask.lake import SAMPLE_ROWS, Entry, Lake
from lakewright.catalog.catalog import TableProfile
from lakewright.catalog.links import Table
from lakewright.catalog.profile import profile_columns
from lakewright.catalog.words import near
from lakewright.connectors.protocol import Keys
from lakewright.core.errors import LakewrightError, ModelError, Notice, suggest
from lakewright.core.names import identifier, unused
from lakewright.core.progress import silent
from lakewright.core.readonly import is_reserved
from lakewright.core.rows import Rows, first_rows
from lakewright.engine.job import REPORT, ROWS, Job, Report, Run, announce, run_job
from lakewright.operators.extract import Extract
from lakewright.operators.step import Step
from lakewright.plan.checker import check_plan
from lakewright.plan.plan import Plan

_REVIEW_ROWS = 3  # that a model judges while a plan is only up for review
_OF_THE_MODEL = {
    "model_limit",
    "model_refused",
    "model_unreachable",
    "model_unavailable",
    "missing_key",
}


@dataclass
class Graph:
    lake: Lake
    shared: Run
    folder: Path
    for_review: bool = False
    steps: dict[str, Step] = field(default_factory=dict)
    reports: dict[str, Report] = field(default_factory=dict)
    results: dict[str, str] = field(default_factory=dict)  # a call's id, in lower case -> its step
    remarks: dict[str, list[Notice]] = field(default_factory=dict)  # on a step, for the user
    _reserved: set[str] = field(default_factory=set)
    _tables: dict[str, Table] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def may_show_values(self) -> bool:
        return self.shared.settings.share == "samples"

    def resolve(self, name: str) -> str:
        """The result or table that a planner means. A result hides a table of the same name."""
        known = [
            *self.results,
            *(e.id for key, e in self.lake.entries.items() if key not in self.results),
        ]
        spelt_out = [e.id for e in self.lake.entries.values() if e.table.lower() == name.lower()]
        found = near(name, known) or (
            spelt_out[0] if len(spelt_out) == 1 else near(name.rsplit(".")[-1], known)
        )
        if found is None:
            message = (
                f"There is no table or earlier step '{name}'. {suggest(name, known, 'tables')}"
            )
            raise LakewrightError("unknown_input", message)
        return found

    def entry(self, name: str) -> Entry | None:
        return None if name.lower() in self.results else self.lake.entries.get(name.lower())

    def table(self, name: str) -> Table:
        """The first rows of a table or a result, with their profile."""
        if self.entry(name):
            return self.lake.look(name)
        step = self.results[name.lower()]
        with self._lock:
            if step not in self._tables:
                rows = self.rows(step)
                head = Rows.write(
                    self.lake.scratch / f"head_{step}.arrow",
                    first_rows(rows.batches(), SAMPLE_ROWS),
                )
                columns = profile_columns(head) if head.schema.names else []
                profile = TableProfile(
                    name=name,
                    row_count=head.count,
                    columns=columns,
                    keys=Keys(),
                    is_sample=head.count < rows.count,
                )
                self._tables[step] = Table(name, head, profile)
            return replace(self._tables[step], id=name)

    def rows(self, step: str) -> Rows:
        return Rows.open(self.folder / step / ROWS)

    def step_for(self, name: str) -> str:
        """The step that gives all of a result or a table."""
        if not (entry := self.entry(name)):
            return self.results[name.lower()]
        return self.run(
            Extract(id=self.reserve(entry.id), source=entry.source, table=entry.named_table)
        )

    def reserve(self, wanted: str) -> str:
        name = wanted if wanted.isidentifier() and wanted.isascii() else identifier(wanted)
        with self._lock:
            name = unused(f"{name}_rows" if is_reserved(name) else name[:100], self._reserved)
            self._reserved.add(name)
            return name

    def release(self, step_id: str) -> None:
        if step_id not in self.steps:
            self._reserved.discard(step_id)

    def run(self, step: Step, quietly: bool = False) -> str:
        """The id of a finished step that does this: its own, unless one has done so already."""
        try:
            doing = _work(step)
            if done := next(
                (old.id for old in list(self.steps.values()) if _work(old) == doing), None
            ):
                return done
            before = self.needed(*step.inputs)
            check_plan(
                Plan(name="ask", steps=[*before, step], folder=self.shared.folder),
                self.shared.settings,
            )
            shared = replace(self.shared, progress=silent) if quietly else self.shared
            report = run_job(Job(step), shared, self._inputs(step), self.folder / step.id)
            announce(report, shared.progress)
            if error := report.error:
                kind = ModelError if error.code in _OF_THE_MODEL else LakewrightError
                raise kind(error.code, error.message, step=step.id)
            self.steps[step.id], self.reports[step.id] = step, report
            return step.id
        finally:
            self.release(step.id)

    @contextmanager
    def workers(self, count: int | None = None) -> Iterator[ThreadPoolExecutor]:
        """Threads for calls. Ctrl-C stops the steps that they are running."""
        with ThreadPoolExecutor(count or self.shared.settings.limits.workers, "call") as pool:
            try:
                yield pool
            except KeyboardInterrupt:
                self.shared.cancelled.set()
                raise

    def needed(self, *outputs: str) -> list[Step]:
        """These steps and all that they stand on, inputs first."""
        found: dict[str, Step] = {}
        for name in outputs:
            found |= {step.id: step for step in self.needed(*self.steps[name].inputs)}
            found[name] = self.steps[name]
        return list(found.values())

    def concluded(self, output: str, wanted: str) -> list[Step]:
        """The answer's steps. The last takes the id that it was meant to have, if only an abandoned
        attempt stood in the way."""
        *before, last = self.needed(output)
        if re.fullmatch(rf"{re.escape(wanted)}_\d+", output) and wanted in self.steps.keys() - {
            s.id for s in before
        }:
            shutil.rmtree(self.folder / wanted)
            (self.folder / output).rename(self.folder / wanted)
            self.steps[wanted] = last = last.model_copy(update={"id": wanted})
            report = self.reports[output]
            warnings = [replace(notice, step=wanted) for notice in report.warnings]
            self.reports[wanted] = report.model_copy(update={"step": wanted, "warnings": warnings})
            self.remarks[wanted] = [replace(notice, step=wanted) for notice in self.remarks[output]]
        return [*before, last]

    def is_partial(self, step: str) -> bool:
        return self.for_review and any(s.uses_model and s.inputs for s in self.needed(step))

    def _inputs(self, step: Step) -> dict[str, Path]:
        inputs = {name: self.folder / name for name in step.inputs}
        for name in inputs if self.for_review and step.uses_model else ():
            inputs[name] = self.lake.scratch / f"few_{step.id}"
            inputs[name].mkdir(exist_ok=True)
            (inputs[name] / REPORT).write_text(self.reports[name].model_dump_json())
            Rows.write(inputs[name] / ROWS, first_rows(self.rows(name).batches(), _REVIEW_ROWS))
        return inputs


def _work(step: Step) -> dict[str, object]:
    return step.model_dump(exclude={"id", "description"})
