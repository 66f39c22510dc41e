"""The command itself."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from lakewright.api.chats import ModelLike
from lakewright.api.inputs import PathLike
from lakewright.core.errors import UsageError, suggest
from lakewright.core.progress import Progress, silent
from lakewright.core.settings import load_settings
from lakewright.engine.history import recording
from lakewright.engine.record import Record
from lakewright.evaluation.labels import evaluate_labels
from lakewright.evaluation.sql import evaluate_sql
from lakewright.evaluation.tasks import Setup
from lakewright.models import choose_model

KINDS = ("sql", "labels", "notebooks")


def evaluate(
    kind: str,
    folder: PathLike,
    *,
    sample: int | None = None,
    seed: int = 0,
    planners: Sequence[str] = (),
    settings: Sequence[str] = (),
    unanswerable: int | None = None,
    model: ModelLike = None,
    journal: PathLike | None = None,
    progress: Progress = silent,
) -> Record:
    """Score a model on a folder of tasks. The record's ``metrics`` hold the first row of its table,
    and all of them under ``table``. Tasks that are in ``journal`` already are not run again."""
    if kind not in KINDS:
        raise UsageError(
            "unknown_kind", f"There is no evaluation '{kind}'. {suggest(kind, KINDS, 'kinds')}"
        )
    with recording("eval") as record:
        chosen = (
            choose_model(model, load_settings(), silent)
            if model is None or isinstance(model, str)
            else model
        )
        setup = Setup(
            Path(folder),
            sample,
            seed,
            model,
            chosen.name,
            Path(journal) if journal else None,
            progress,
        )
        if kind == "sql":
            rows = evaluate_sql(setup, list(dict.fromkeys(planners)) or ["auto"], unanswerable)
        elif kind == "notebooks":
            from lakewright.evaluation.notebooks import evaluate_notebooks

            rows = evaluate_notebooks(setup, list(dict.fromkeys(settings)) or ["default"])
        else:
            rows = evaluate_labels(setup)
        record.metrics = {
            "kind": kind,
            "model": chosen.name,
            "seed": seed,
            **rows[0],
            "table": rows,
        }
        record.show(pa.Table.from_pylist(rows), len(rows))
    return record
