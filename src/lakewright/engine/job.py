"""One step as a unit of work. The local engine and a Kubeflow task run it in the same way."""

from __future__ import annotations

import shutil
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from lakewright.connectors import open_destination, target_table
from lakewright.connectors.state import Cursor
from lakewright.core import disk
from lakewright.core.duck import Deadline
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.locations import Location, locate
from lakewright.core.progress import Event, Progress, silent
from lakewright.core.rows import Rows, output_file, rows_at
from lakewright.core.secrets import redact
from lakewright.core.settings import Settings
from lakewright.models import choose_model
from lakewright.models.chat import Chat
from lakewright.operators.extract import Extract
from lakewright.operators.load import Load
from lakewright.operators.step import Context, CursorMove, Place, Staged, Step
from lakewright.plan.plan import Plan, Value
from lakewright.sandbox.sandbox import Sandbox

ROWS = output_file("")
REPORT = "step.json"


@dataclass(frozen=True)
class Run:
    """What all the steps of one run share."""

    id: str
    plan_name: str
    folder: Path
    settings: Settings
    params: Mapping[str, Value] = field(default_factory=dict)
    overwrite: bool = False
    progress: Progress = silent
    cancelled: threading.Event = field(default_factory=threading.Event)
    verify: str = "totals"  # or "full"
    tools: Mapping[str, str] = field(default_factory=dict)
    allow_unconfined: bool = False
    chat: Callable[[], Chat] | None = None  # by default, with the model that the settings name

    def open_chat(self) -> Chat:
        if self.chat:
            return self.chat()
        return Chat(choose_model(None, self.settings, self.progress), self.settings.limits)

    def locate(self, place: Place) -> Location:
        return locate(place.location, self.folder, self.settings, place.options)


@dataclass(frozen=True)
class Job:
    """A step, with the little that it needs to know about the rest of its plan."""

    step: Step
    output_needed: bool = True
    cursor_kept_at: Place | None = None

    @classmethod
    def of(cls, plan: Plan, step: Step) -> Job:
        place = None
        if isinstance(step, Extract) and step.cursor:
            place = next(s.place for s in plan.until_loads(step.id) if isinstance(s, Load))
        return cls(step, step.id == plan.output_id or bool(plan.consumers(step.id)), place)


class Report(BaseModel):
    """What a step leaves in its folder, beside its rows."""

    version: int = 1
    step: str
    seconds: float = 0
    row_count: int | None = None
    set_aside: int = 0
    warnings: list[Notice] = []
    error: Notice | None = None
    cursors: dict[str, CursorMove] = {}
    staged: Staged | None = None

    @classmethod
    def read(cls, folder: Path) -> Report:
        return cls.model_validate_json((folder / REPORT).read_bytes())


def run_job(job: Job, run: Run, inputs: Mapping[str, Path], folder: Path) -> Report:
    """Run a step on its inputs' folders. A failure is reported, not raised."""
    step, started = job.step, time.monotonic()
    report = Report(step=step.id)
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.iterdir():  # from a failed attempt, and perhaps linked to an input's file
        shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
    warn = collector(report.warnings, step.id)
    context = Context(
        folder=folder,
        locate=run.locate,
        warn=warn,
        sandbox=Sandbox(run.settings.limits, run.cancelled, warn, run.allow_unconfined),
        tools=run.tools,
        settings=run.settings,
        chat=run.open_chat,
        deadline=Deadline(run.settings.limits.sql_seconds, run.cancelled),
        params=run.params,
        plan_name=run.plan_name,
        run_id=run.id,
        overwrite=run.overwrite,
        output_needed=job.output_needed,
        saved_cursor=lambda: _saved_cursor(job, run),
        advance=lambda count: run.progress(Event(step.id, f"{count:,} rows")),
    )
    run.progress(Event(step.id, step.op))
    try:
        for path in inputs.values():
            context.cursors |= Report.read(path).cursors
        tables = {name: Rows.open(rows_at(path, name)) for name, path in inputs.items()}
        report.row_count = _run(step, tables, context).at(folder / ROWS).count
        report.cursors, report.staged = context.cursors, context.staged
        report.set_aside = context.set_aside
    except Exception as error:
        failure = as_failure(error)
        report.error = Notice(failure.code, step.id, failure.message)
    report.seconds = round(time.monotonic() - started, 3)
    disk.write_text(folder / REPORT, report.model_dump_json())
    return report


def _run(step: Step, tables: Mapping[str, Rows], context: Context) -> Rows:
    for name, rows in tables.items():
        if step.needs_columns and not rows.schema.names:
            if context.cursors and step.is_rowwise():  # a night with nothing new
                return rows
            message = f"'{name}' has no records, and so no columns to work on. Check its source."
            raise LakewrightError("empty_input", message)
    return step.run(tables, context)


def announce(report: Report, progress: Progress) -> None:
    text = "failed" if report.error else f"{report.row_count:,} rows"
    progress(Event(report.step, text, finished=True, failed=bool(report.error)))


def collector(warnings: list[Notice], step: str | None) -> Callable[[str, str], None]:
    def warn(code: str, message: str) -> None:
        if (notice := Notice(code, step, redact(message))) not in warnings:
            warnings.append(notice)

    return warn


def as_failure(error: BaseException) -> LakewrightError:
    """Any exception, a plugin's or a bug's included, as one that a record can hold."""
    if isinstance(error, LakewrightError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return LakewrightError("interrupted", "The run was interrupted.")
    if isinstance(error, OSError):
        return LakewrightError("io_error", f"{error}. Check the path, permissions and free space.")
    where = traceback.extract_tb(error.__traceback__)[-1]
    at = f"{Path(where.filename).name}:{where.lineno}"
    return LakewrightError("internal_error", f"{type(error).__name__}: {error} ({at})")


def _saved_cursor(job: Job, run: Run) -> Cursor | None:
    if job.cursor_kept_at is None:
        return None
    location = run.locate(job.cursor_kept_at)
    state = open_destination(location).state(target_table(location, job.cursor_kept_at.table))
    return state.cursors.get(f"{run.plan_name}/{job.step.id}") if state else None
