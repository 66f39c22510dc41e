"""Where ``build`` looks at the data and tries steps on it. Nothing here writes to a destination."""

from __future__ import annotations

import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lakewright.agents.build.discovery import Discovery
from lakewright.agents.build.spec import Source
from lakewright.catalog.catalog import Catalog
from lakewright.catalog.folders import files_in
from lakewright.catalog.links import Table
from lakewright.catalog.retrieval import Retriever
from lakewright.connectors import (
    holds_tables,
    open_destination,
    open_source,
    preview_rows,
)
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.locations import Location, locate
from lakewright.core.names import identifier, unused
from lakewright.core.progress import Progress
from lakewright.core.readonly import is_reserved
from lakewright.core.rows import Rows, first_rows
from lakewright.core.settings import Settings
from lakewright.engine.job import ROWS, Job, Report, Run, run_job
from lakewright.operators.extract import Extract
from lakewright.operators.step import Step
from lakewright.operators.tool import UseTool
from lakewright.plan.plan import Plan
from lakewright.sandbox.tools import Library, Tool

TRIAL_ROWS = 200_000
_TRIAL_CALLS, _TRIAL_FILES, _TRIAL_SECONDS = 5000, 50, 30


class Workspace:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        scratch: Path,
        progress: Progress,
        allow_unconfined: bool = False,
    ) -> None:
        self.folder = folder
        self.settings = settings
        self.catalog = Catalog(settings, progress)
        self.discovery = Discovery(Library(settings), Retriever(settings, progress))
        self.steps: dict[str, Step] = {}
        self.new_tools: dict[str, str] = {}  # those written for this request, by name
        self._scratch = scratch
        self._extracts: dict[tuple[str, str], str] = {}
        self._tables: dict[str, Table] = {}
        self._partial: set[str] = set()  # steps that saw only some of their source's rows
        limits = settings.limits.model_copy(
            update={
                name: min(getattr(settings.limits, name), _TRIAL_SECONDS)
                for name in ("sql_seconds", "python_seconds")
            }
        )
        hurried = settings.model_copy(update={"limits": limits})
        self._run = Run("trial", "trial", folder, hurried, allow_unconfined=allow_unconfined)

    def reset(self) -> None:
        self.steps, self._extracts, self._tables, self._partial = {}, {}, {}, set()
        self.new_tools = {}

    def snapshot(self) -> tuple[dict[str, Step], dict[str, str]]:
        return dict(self.steps), dict(self.new_tools)

    def restore(self, snapshot: tuple[dict[str, Step], dict[str, str]]) -> None:
        """Forget the steps and tools of an attempt that failed."""
        self.steps, self.new_tools = dict(snapshot[0]), dict(snapshot[1])

    def add_tool(self, tool: Tool) -> None:
        """A new tool never takes the place of one that other plans may rely on."""
        library = self.discovery.library
        is_taken = tool.name in library.paths() or tool.name in self.new_tools
        if (
            is_taken
            and library.get(tool.name, self.new_tools).source.strip() != tool.source.strip()
        ):
            raise LakewrightError(
                "bad_tool", f"A tool is already called {tool.name}. Use it, or choose another name."
            )
        if not (tool.description and re.fullmatch(r"[a-z]\w{0,80}", tool.name, re.ASCII)):
            raise LakewrightError(
                "bad_tool", "Give the tool a docstring, and a name in lower case."
            )
        if not is_taken:
            self.new_tools[tool.name] = tool.source

    def locate(self, source: Source | str) -> Location:
        source = Source(location=source) if isinstance(source, str) else source
        return locate(source.location, self.folder, self.settings, source.options)

    def kind(self, location: str) -> str | None:
        with suppress(LakewrightError):
            kind = locate(location, self.folder, self.settings, lenient=True).kind
            return {"postgres": "postgresql", "mariadb": "mysql"}.get(kind, kind)
        return None

    def is_database(self, location: str) -> bool:
        """Whether what is written there is a table with a name."""
        with suppress(LakewrightError):
            return holds_tables(
                open_destination(locate(location, self.folder, self.settings, lenient=True))
            )
        return False

    def files_in(self, location: str) -> list[str]:
        return files_in(location, self.folder, self.settings)

    def new_id(self, wanted: str) -> str:
        name = identifier(wanted)[:100]
        return unused(f"{name}_table" if is_reserved(name) else name, self.steps)

    def read(self, source: Source, table: str) -> str:
        """Add an extract to the plan, having tried it on its first rows, and give its id."""
        if (source.location, table) not in self._extracts:
            opened = open_source(self.locate(source))
            step = Extract(
                id=self.new_id(table.removeprefix("public.")),
                source=source.location,
                table=table if holds_tables(opened) or [table] != opened.tables() else None,
                options=source.options,
            )
            limit = preview_rows(opened) or TRIAL_ROWS
            if self.attempt(step.model_copy(update={"limit": limit})).count == limit:
                self._partial.add(step.id)
            self.steps[step.id] = step
            self._extracts[source.location, table] = step.id
        return self._extracts[source.location, table]

    def extract(self, source: Source, table: str) -> Table:
        """The same, with the profile that writing a query needs."""
        step_id = self.read(source, table)
        if step_id not in self._tables:
            profile = self.catalog.profile(self.locate(source), table)
            if not profile.columns:
                message = f"{source.location} holds no records, so there is nothing to transform. Check it."
                raise LakewrightError("empty_input", message)
            self._tables[step_id] = Table(step_id, self.rows(step_id), profile)
        return self._tables[step_id]

    def attempt(self, step: Step) -> Rows:
        """Run a step, by the engine that will run it for real, without adding it to the plan."""
        inputs = {name: self._scratch / name for name in step.inputs}
        run = self._run
        if isinstance(step, UseTool):
            tool = self.discovery.library.get(step.tool, self.new_tools)
            run = replace(run, tools={step.tool: tool.source})
            if step.columns:
                inputs = {name: self._first_rows(name, step) for name in step.inputs}
        report = run_job(Job(step), run, inputs, self._scratch / step.id)
        if report.error:
            raise LakewrightError(report.error.code, report.error.message, step=step.id)
        return self.rows(step.id)

    def _first_rows(self, name: str, step: Step) -> Path:
        """A tool that is called for each row may be slow, so it is tried on fewer."""
        folder, rows = self._scratch / f"{name}.first", self.rows(name)
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self._scratch / name, folder, ignore=shutil.ignore_patterns("*.arrow"))
        most = _TRIAL_FILES if "content" in rows.schema.names else _TRIAL_CALLS
        if Rows.write(folder / ROWS, first_rows(rows.batches(), most)).count < rows.count:
            self._partial.add(step.id)
        return folder

    def add(self, step: Step) -> Table:
        self.attempt(step)
        self.steps[step.id] = step
        if self._partial.intersection(step.inputs):
            self._partial.add(step.id)
        return self.table(step.id)

    def table(self, step_id: str) -> Table:
        return Table.profiled(step_id, self.rows(step_id))

    def rows(self, step_id: str) -> Rows:
        return Rows.open(self._scratch / step_id / ROWS)

    def warnings(self, plan: Plan) -> list[Notice]:
        """What the plan's steps reported when they were tried."""
        tried = (self._scratch / step.id for step in plan.steps)
        return [w for folder in tried if folder.exists() for w in Report.read(folder).warnings]

    def is_partial(self, step_id: str) -> bool:
        return step_id in self._partial
