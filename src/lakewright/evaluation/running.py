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
from lakewright.evaluation.elt import evaluate_elt, evaluate_stability
from lakewright.evaluation.labels import evaluate_labels
from lakewright.evaluation.outputs import write_outputs
from lakewright.evaluation.sql import evaluate_sql
from lakewright.evaluation.tasks import Setup
from lakewright.models import choose_model

KINDS = ("elt", "stability", "sql", "notebooks", "labels")
_BUILDS = 5


def evaluate(
    kind: str,
    folder: PathLike,
    *,
    sample: int | None = None,
    seed: int = 0,
    planners: Sequence[str] = (),
    settings: Sequence[str] = (),
    unanswerable: int | None = None,
    repeats: int | None = None,
    rounds: Sequence[int] = (),
    iterations: Sequence[int] = (),
    spread: Sequence[str] = (),
    model: ModelLike = None,
    judge: ModelLike = None,
    out: PathLike | None = None,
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
            judge,
        )
        named = list(dict.fromkeys(settings)) or ["default"]
        if kind == "sql":
            rows = evaluate_sql(
                setup, list(dict.fromkeys(planners)) or ["auto"], unanswerable, repeats or 1, spread
            )
        elif kind == "notebooks":
            from lakewright.evaluation.notebooks import evaluate_notebooks

            rows = evaluate_notebooks(setup, named, rounds, iterations)
        elif kind == "elt":
            rows = evaluate_elt(setup, named)
        elif kind == "stability":
            rows = evaluate_stability(setup, repeats or _BUILDS)
        else:
            rows = evaluate_labels(setup)
        record.metrics = {
            "kind": kind,
            "model": chosen.name,
            "seed": seed,
            **next(iter(rows), {}),
            "table": rows,
        }
        record.show(pa.Table.from_pylist(rows), len(rows))
        record.exports += write_outputs(record.metrics, Path(out)) if out and rows else []
    return record
