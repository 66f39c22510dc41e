"""`eval labels`: how many rows llm_rows labels as the gold does."""

from __future__ import annotations

import csv
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from lakewright.api.plans import run
from lakewright.core.errors import LakewrightError
from lakewright.evaluation.measures import accuracy
from lakewright.evaluation.tasks import Score, Setup


class Task(BaseModel):
    id: str
    file: str
    gold: str
    instruction: str
    labels: list[str]


def evaluate_labels(setup: Setup) -> list[dict[str, Any]]:
    """All the rows together, and then each task. ``sample`` counts the rows of each."""
    key = {"sample": setup.sample, "seed": setup.seed}
    scores = [
        setup.scored({"task": t.id, **key}, partial(_score, t, setup)) for t in setup.tasks(Task)
    ]
    whole = {
        name: sum(score[name] for score in scores) for name in ("rows", "right", "calls", "seconds")
    }
    return [
        {
            "task": score["task"],
            "rows": score["rows"],
            **accuracy(score["right"], score["rows"]),
            "rows_per_second": round(score["rows"] / score["seconds"], 2),
            "calls": score["calls"],
            "seconds": round(score["seconds"], 1),
        }
        for score in [{"task": "all", **whole}, *scores]
    ]


def _score(task: Task, setup: Setup) -> Score:
    texts = setup.drawn(list(_column(setup.folder / task.file, "text").items()), setup.sample)
    gold = _column(setup.folder / task.gold, "label")
    with tempfile.TemporaryDirectory(prefix="lakewright-") as scratch:
        path = Path(scratch) / "texts.parquet"
        pq.write_table(pa.table({"text": pa.array([text for _, text in texts], pa.string())}), path)
        judging = {"instruction": task.instruction, "columns": {"label": task.labels}}
        steps = [
            {"id": "texts", "op": "extract", "source": str(path)},
            {
                "id": task.id if task.id.isidentifier() else "labelled",
                "op": "llm_rows",
                "inputs": ["texts"],
                "allow_unanswered": True,  # such a row counts as wrong
                **judging,
            },
        ]
        record = run(
            {"version": 1, "steps": steps}, model=setup.model, max_rows=0, progress=setup.progress
        )
    given = zip(texts, record.to_arrow()["label"].to_pylist(), strict=True)
    right = sum(label is not None and label == gold.get(key) for (key, _), label in given)
    return {
        "rows": len(texts),
        "right": right,
        "calls": record.usage.model_calls,
        "seconds": record.seconds,
    }


def _column(path: Path, name: str) -> dict[str, str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        if not {"id", name} <= set(rows.fieldnames or []):
            raise LakewrightError("bad_task", f"{path} needs the columns id and {name}.")
        return {row["id"]: row[name] for row in rows}
