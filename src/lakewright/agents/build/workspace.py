"""Where ``build`` looks at the data and tries steps on it. Nothing here writes to a destination."""

from __future__ import annotations

import os
from pathlib import Path

from lakewright.agents.build.spec import Source
from lakewright.catalog.catalog import Catalog, TableProfile
from lakewright.catalog.links import Table
from lakewright.catalog.profile import profile_columns
from lakewright.connectors import connect, kinds
from lakewright.connectors.protocol import Database, Keys
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.locations import Location, locate
from lakewright.core.names import identifier, unused
from lakewright.core.progress import Progress
from lakewright.core.readonly import is_reserved
from lakewright.core.rows import Rows
from lakewright.core.settings import Settings
from lakewright.engine.job import ROWS, Job, Report, Run, run_job
from lakewright.operators.extract import Extract
from lakewright.operators.step import Step
from lakewright.plan.plan import Plan

TRIAL_ROWS = 200_000
_TRIAL_SECONDS = 30


class Workspace:
    def __init__(self, folder: Path, settings: Settings, scratch: Path, progress: Progress) -> None:
        self.folder = folder
        self.settings = settings
        self.catalog = Catalog(settings, progress)
        self.steps: dict[str, Step] = {}
        self._scratch = scratch
        self._extracted: dict[tuple[str, str], Table] = {}
        self._partial: set[str] = set()  # steps that saw only some of their source's rows
        limits = settings.limits.model_copy(
            update={"sql_seconds": min(settings.limits.sql_seconds, _TRIAL_SECONDS)}
        )
        self._run = Run("trial", "trial", folder, settings.model_copy(update={"limits": limits}))

    def reset(self) -> None:
        self.steps, self._extracted, self._partial = {}, {}, set()

    def locate(self, source: Source | str) -> Location:
        source = Source(location=source) if isinstance(source, str) else source
        return locate(source.location, self.folder, self.settings, source.options)

    def is_database(self, location: str) -> bool:
        try:
            return isinstance(
                connect(locate(location, self.folder, self.settings, lenient=True)), Database
            )
        except LakewrightError:
            return False

    def files_in(self, location: str) -> list[str]:
        """A folder stands for the data files under it."""
        path = self.folder / os.path.expanduser(location)
        if not os.path.isdir(path):
            return [location]
        inside = (file.relative_to(path) for file in sorted(path.rglob("*.*")))
        return [
            (Path(location) / file).as_posix()
            for file in inside
            if file.suffix[1:].lower() in (*kinds(), "db")
            and not any(part.startswith(".") for part in file.parts)
        ] or [location]

    def new_id(self, wanted: str) -> str:
        name = identifier(wanted)[:100]
        return unused(f"{name}_table" if is_reserved(name) else name, self.steps)

    def extract(self, source: Source, table: str) -> Table:
        if (source.location, table) not in self._extracted:
            profile = self.catalog.profile(self.locate(source), table)
            step = Extract(
                id=self.new_id(table.removeprefix("public.")),
                source=source.location,
                table=table if self.is_database(source.location) else None,
                options=source.options,
            )
            rows = self.attempt(step.model_copy(update={"limit": TRIAL_ROWS}))
            self.steps[step.id] = step
            if rows.count < profile.row_count:
                self._partial.add(step.id)
            self._extracted[source.location, table] = Table(step.id, rows, profile)
        return self._extracted[source.location, table]

    def attempt(self, step: Step) -> Rows:
        """Run a step, by the engine that will run it for real, without adding it to the plan."""
        inputs = {name: self._scratch / name for name in step.inputs}
        report = run_job(Job(step), self._run, inputs, self._scratch / step.id)
        if report.error:
            raise LakewrightError(report.error.code, report.error.message, step=step.id)
        return self.rows(step.id)

    def add(self, step: Step) -> Table:
        rows = self.attempt(step)
        self.steps[step.id] = step
        if self._partial.intersection(step.inputs):
            self._partial.add(step.id)
        columns = profile_columns(rows)
        profile = TableProfile(name=step.id, row_count=rows.count, columns=columns, keys=Keys())
        return Table(step.id, rows, profile)

    def rows(self, step_id: str) -> Rows:
        return Rows.open(self._scratch / step_id / ROWS)

    def warnings(self, plan: Plan) -> list[Notice]:
        """What the plan's steps reported when they were tried."""
        tried = (self._scratch / step.id for step in plan.steps)
        return [w for folder in tried if folder.exists() for w in Report.read(folder).warnings]

    def is_partial(self, step_id: str) -> bool:
        return step_id in self._partial
