"""What runs inside each task of a compiled pipeline.

Compiled pipelines call ``step`` and ``publish`` by name, so their signatures must not change.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from secrets import token_hex
from typing import Any

from pydantic import BaseModel

from lakewright.core import disk
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.settings import Connection, Limits, Settings
from lakewright.engine import publish as publishing
from lakewright.engine.job import Job, Run, run_job
from lakewright.operators.step import Place
from lakewright.plan.plan import Value, bind_params, parse_step

PUBLICATION = "publication.json"


class Task(BaseModel):
    """The part of a plan that one task carries in its own source, however large the plan is."""

    version: int = 1
    plan_name: str
    params: dict[str, Value] = {}
    connections: dict[str, Connection] = {}
    limits: Limits = Limits()
    step: dict[str, Any] | None = None
    output_needed: bool = True
    cursor_kept_at: Place | None = None
    verify: str = "totals"
    tools: dict[str, str] = {}
    allow_unconfined: bool = False
    settings: dict[str, Any] = {}  # those that a step which calls a model or searches needs

    def run(self, run_id: str, folder: str, params: str, overwrite: bool) -> Run:
        settings = Settings(
            folder=Path(folder), connections=self.connections, limits=self.limits, **self.settings
        )
        values = bind_params(self.params, json.loads(params))
        # Older clusters leave the run id's placeholder unfilled, and every run would then pass for
        # a retry of the first. A real retry reads the id that its load staged, suffix and all.
        return Run(
            f"{run_id}/{token_hex(4)}",
            self.plan_name,
            Path(folder),
            settings,
            values,
            overwrite,
            verify=self.verify,
            tools=self.tools,
            allow_unconfined=self.allow_unconfined,
        )


def step(
    task: str,
    run_id: str,
    folder: str,
    params: str,
    overwrite: bool,
    inputs: Sequence[str],
    output: str,
) -> None:
    parsed = Task.model_validate_json(task)
    what = parse_step(parsed.step)
    if isinstance(what, Notice):  # the image lacks a plugin, or has another version of Lakewright
        raise LakewrightError(what.code, what.message, step=what.step)
    job = Job(what, parsed.output_needed, parsed.cursor_kept_at)
    folders = dict(zip(what.inputs, map(Path, inputs), strict=True))
    report = run_job(job, parsed.run(run_id, folder, params, overwrite), folders, Path(output))
    _conclude(report.warnings, report.error)
    print(f"{what.id}: {report.row_count:,} rows")


def publish(
    task: str,
    run_id: str,
    folder: str,
    params: str,
    overwrite: bool,
    inputs: Sequence[str],
    output: str,
) -> None:
    run = Task.model_validate_json(task).run(run_id, folder, params, overwrite)
    outcome = publishing.publish(run, [Path(path) for path in inputs])
    Path(output).mkdir(parents=True, exist_ok=True)
    disk.write_text(Path(output) / PUBLICATION, outcome.model_dump_json())
    _conclude(outcome.warnings, outcome.error)


def _conclude(warnings: list[Notice], error: Notice | None) -> None:
    for warning in warnings:
        print(f"warning: {warning}")
    if error:
        raise LakewrightError(error.code, error.message, step=error.step)
