"""The run record: what was asked, what ran, and what came of it. ``--json`` prints it."""

from __future__ import annotations

import html
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
from pydantic import BaseModel, Field, PrivateAttr

from lakewright.catalog.catalog import TableProfile
from lakewright.core import disk
from lakewright.core.duck import Deadline
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.rows import Rows, rows_at, step_of
from lakewright.core.secrets import redact
from lakewright.core.settings import Settings, load_settings
from lakewright.core.values import strict_json
from lakewright.engine.entries import (
    Answer,
    CellRecord,
    Change,
    Conversation,
    Drawn,
    Result,
    StepRecord,
    Submission,
)
from lakewright.engine.job import Report, Run
from lakewright.engine.publish import Publication, Published
from lakewright.engine.resident import Resident
from lakewright.models.protocol import Exchange, Usage
from lakewright.operators.step import Step
from lakewright.operators.tool import SET_ASIDE
from lakewright.plan.plan import Plan
from lakewright.plan.review import places

if TYPE_CHECKING:
    import pandas as pd

RECORD_VERSION = 1
RECORD = "record.json"
DEFAULT_ROWS, ROWS_OF_A_LOAD = 10_000, 20
Status = Literal[
    "running", "succeeded", "planned", "failed", "needs_input", "refused", "unanswerable"
]


class Record(BaseModel):
    version: int = RECORD_VERSION
    status: Status = "running"
    run_id: str | None = None
    command: str
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    seconds: float | None = None
    plan: dict[str, Any] | None = None
    params: dict[str, Any] = {}
    env: str | None = None
    scope: dict[str, Any] = {}  # --select, --full-refresh and --no-pushdown
    questions: list[Notice] = []
    warnings: list[Notice] = []
    error: Notice | None = None
    problems: list[Notice] = []  # all that the checker found; ``error`` is the first
    result: Result | None = None
    steps: list[StepRecord] = []
    reads: list[str] = []
    writes: list[str] = []
    promises: dict[str, str] = {}  # by load: what its destination guarantees
    published: list[Published] = []
    previews: dict[str, Result] = {}  # what each load of a built plan would receive
    tables: list[TableProfile] = []
    text: str | None = None  # a tool's source
    files: list[str] = []  # plans and pipelines that the command saved
    new_tools: list[str] = []  # the files of those that it wrote
    usage: Usage = Usage()
    exchanges: list[Exchange] = []
    conversation: Conversation | None = None
    answer: Answer | None = None
    cells: list[CellRecord] = []
    chart: Drawn | None = None  # the last, if there are several
    exports: list[str] = []  # the charts and reports that were saved
    plan_folder: Path | None = None  # where the plan's relative paths start
    change: Change | None = None
    submission: Submission | None = None
    metrics: dict[str, Any] | None = None  # of `eval`

    _folder: Path | None = PrivateAttr(None)
    _settings: Settings | None = PrivateAttr(None)
    _whole: Callable[[], pa.Table] | None = PrivateAttr(None)

    def to_arrow(self, step: str | None = None) -> pa.Table:
        """The whole result, or the whole output of one step."""
        if step is None and self._whole is not None:
            return self._whole()
        return self.rows(step).to_arrow()

    def to_pandas(self, step: str | None = None) -> pd.DataFrame:
        """The same as a DataFrame. Integers with NULLs among them stay exact."""
        import pandas as pd

        def nullable(kind: pa.DataType) -> Any:
            if pa.types.is_integer(kind):
                return pd.api.types.pandas_dtype(str(kind).title().replace("Uint", "UInt"))
            return pd.BooleanDtype() if pa.types.is_boolean(kind) else None

        return self.to_arrow(step).to_pandas(types_mapper=nullable, integer_object_nulls=True)

    def set_aside(self, step: str) -> pa.Table:
        """The rows that a tool could not process, each with its `_error`."""
        rows = self.rows(step)
        path = rows.path.with_name(f"{SET_ASIDE}.arrow")
        return Rows.open(path).to_arrow() if path.exists() else rows.head(0)

    def as_plan(self) -> Plan:
        if self.plan is None:
            raise LakewrightError("no_plan", f"Run {self.run_id} made no plan.")
        return Plan.from_dict(self.plan, self.plan_folder or Path.cwd())

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = strict_json(self.model_dump(mode="json"))
        return data

    def rows(self, step: str | None = None) -> Rows:
        if step is None and self.plan:
            step = self.plan.get("output") or self.plan["steps"][-1]["id"]
        path = self._folder and rows_at(self.steps_folder / step_of(str(step)), str(step))
        if path and not path.exists() and Resident.beside(path).exists():
            return self._fetch(Resident.open(Resident.beside(path)), path)
        if not (path and path.exists()):
            what = f"step '{step}'" if step else "this command"
            message = f"No rows are kept for {what}: it did not run, or its record was pruned."
            raise LakewrightError("no_result", message)
        return Rows.open(path)

    def _fetch(self, table: Resident, path: Path) -> Rows:
        """Rows that stayed in their database, as it has them now."""
        settings = self._settings or load_settings(env=self.env)
        if settings.env_name != self.env:
            settings = load_settings(settings.folder, self.env)
        run = Run("", "", settings.folder, settings)
        if self.published:
            table = table.once_published(run.locate)
        batches = table.read(run.locate, Deadline(settings.limits.sql_seconds))
        return Rows.write(path.with_suffix(f".{token_hex(4)}"), batches)

    def show(self, rows: Rows | pa.Table, max_rows: int) -> None:
        """Make ``rows`` the result. A mapped file stays readable after its record is pruned."""
        table = rows.mapped() if isinstance(rows, Rows) else rows
        self.show_sample(table.slice(0, max_rows), table.num_rows, lambda: table)

    def show_sample(self, head: pa.Table, row_count: int, whole: Callable[[], pa.Table]) -> None:
        self.result, self._whole = Result.of(head, row_count), whole

    def show_output(self, max_rows: int | None, step: str | None = None) -> None:
        rows = self.rows(step)
        is_load = any(s.id == rows.path.parent.name and s.op == "load" for s in self.steps)
        self.show(
            rows, (ROWS_OF_A_LOAD if is_load else DEFAULT_ROWS) if max_rows is None else max_rows
        )

    @property
    def folder(self) -> Path:
        assert self._folder is not None, "only records of runs are kept on disk"
        return self._folder

    @property
    def steps_folder(self) -> Path:
        return self.folder / "steps"

    @property
    def plan_name(self) -> str | None:
        return (self.plan or {}).get("name")

    def keep_in(self, folder: Path, settings: Settings | None = None) -> None:
        self._folder, self.run_id, self._settings = folder, folder.name, settings

    def save(self) -> None:
        if self._folder is not None:
            disk.write_text(self._folder / RECORD, self.model_dump_json())

    def set_plan(self, plan: Plan) -> None:
        self.plan, self.plan_folder = plan.redacted(), plan.folder
        self.steps = [
            StepRecord(id=s.id, op=s.op, inputs=s.inputs, summary=_summary(s)) for s in plan.steps
        ]
        self.reads = list(dict.fromkeys(redact(str(p)) for s in plan.steps for p in s.reads()))
        self.writes = [redact(load.summary()) for load in plan.loads]

    def warn(self, notices: list[Notice]) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *notices]))

    def add_report(self, report: Report, reused: bool = False) -> None:
        step = next(step for step in self.steps if step.id == report.step)
        step.status = "failed" if report.error else "succeeded"
        step.row_count, step.seconds = report.row_count, report.seconds
        step.set_aside, step.runs, step.reused = report.set_aside, report.ran or step.runs, reused
        self.chart = Drawn(step=step.id, spec=report.chart) if report.chart else self.chart
        self.warn(report.warnings)
        self.error = self.error or report.error
        self.save()

    def add_publication(self, publication: Publication) -> None:
        self.published = publication.published
        self.warn(publication.warnings)
        self.error = self.error or publication.error

    def raise_if_failed(self) -> None:
        if self.error:
            for step in (step for step in self.steps if step.status == "planned"):
                step.status = "skipped"
            raise LakewrightError(self.error.code, self.error.message, step=self.error.step)

    def __repr__(self) -> str:
        rows = f", {self.result.row_count:,} rows" if self.result else ""
        return f"<Record {self.run_id or self.command}: {self.status}{rows}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        def line(cells: list[Any], tag: str) -> str:
            texts = (html.escape("" if cell is None else str(cell)) for cell in cells)
            return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

        notes = [
            repr(self).strip("<>"),
            *filter(None, [self.error]),
            *self.questions,
            *self.warnings,
            *(self.answer.account + self.answer.assumptions if self.answer else []),
        ]
        page = "".join(f"<p>{html.escape(str(note))}</p>" for note in notes)
        if self.result:
            body = "".join(line(row, "td") for row in self.result.rows[:ROWS_OF_A_LOAD])
            page += f"<table>{line(self.result.columns, 'th')}{body}</table>"
        return page


def _summary(step: Step) -> str:
    return redact(step.summary()) if places(step) else step.summary()
