"""`eval notebooks`: how many cells give the gold's data, and how many fail."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel

from lakewright.api.session import Session
from lakewright.core.errors import LakewrightError, UsageError, suggest
from lakewright.core.progress import Event
from lakewright.core.values import json_rows
from lakewright.engine.record import Record
from lakewright.evaluation.matching import same_table
from lakewright.evaluation.tasks import Score, Setup, mean

SETTINGS = ("default", "plain")


class Input(BaseModel):
    variable: str | None = None
    file: str
    read: dict[str, Any] = {}


class Gold(BaseModel):
    kind: Literal["scalar", "list", "table"]
    value: Any = None
    file: str = ""
    order_matters: bool = False


class Intent(BaseModel):
    intent: str
    note: str | None = None
    gold: Gold


class Task(BaseModel):
    id: str
    inputs: list[Input]
    steps: list[Intent]


def evaluate_notebooks(setup: Setup, settings: Sequence[str]) -> list[dict[str, Any]]:
    """``sample`` counts notebooks. A cell that fails is passed over, and the next one is tried."""
    for name in settings:
        if name not in SETTINGS:
            raise UsageError(
                "unknown_setting",
                f"There is no setting '{name}'. {suggest(name, SETTINGS, 'settings')}",
            )
    cells: dict[str, list[Score]] = {name: [] for name in settings}
    for task in setup.drawn(setup.tasks(Task), setup.sample):
        for name in settings:
            cells[name] += setup.scored(
                {"task": task.id, "setting": name}, partial(_score, task, name, setup)
            )["cells"]
    return [
        {
            "setting": name,
            "intents": len(found),
            "accuracy": mean(found, "right"),
            "error_rate": mean(found, "failed"),
            **{key: mean(found, key) for key in ("seconds", "calls")},
        }
        for name, found in cells.items()
    ]


def _score(task: Task, setting: str, setup: Setup) -> Score:
    # The sandbox opens no file, so one that a first intent would load is given as `data`.
    frames = {given.variable or "data": _read(given, setup) for given in task.inputs}
    is_plain, cells = setting == "plain", []
    with Session(
        frames,
        iterations=1 if is_plain else None,
        yes=True,
        model=setup.model,
        max_rows=0,
        plain=is_plain,
    ) as session:
        for number, step in enumerate(task.steps, 1):
            intent = "\n".join(filter(None, [step.intent, step.note]))
            try:
                with session.recorded(intent) as record:
                    session.add(intent, session.chat(record))
            except LakewrightError as error:
                if error.code not in ("intent_failed", "prompt_too_long"):
                    raise
            failed = record.status != "succeeded"
            right = not failed and matches(record, step.gold, setup)
            code = record.error.message if record.error else record.cells[-1].code
            cells.append(
                {
                    "right": right,
                    "failed": failed,
                    "seconds": record.seconds,
                    "calls": record.usage.model_calls,
                    "code": code,
                }
            )
            verdict = "right" if right else "failed" if failed else "wrong"
            setup.progress(
                Event(f"{task.id} {number}/{len(task.steps)} {setting}", verdict, finished=True)
            )
    return {"cells": cells}


def matches(record: Record, gold: Gold, setup: Setup) -> bool:
    """By values, not labels. An index that the gold does not have is no fault."""
    rows, index = (
        [list(map(_plain, row)) for row in json_rows(record.to_arrow())],
        record.cells[-1].index_columns,
    )
    if gold.kind == "table":
        table = pd.read_csv(setup.folder / gold.file, dtype=str, keep_default_na=False)
        wanted = [list(map(_plain, row)) for row in table.itertuples(False)]
    else:
        wanted = [
            [_plain(value)] for value in (gold.value if gold.kind == "list" else [gold.value])
        ]
        rows = [[cell] for cell in rows[0][index:]] if len(rows) == 1 < len(wanted) else rows
    ordered = gold.order_matters or gold.kind == "list"
    return any(same_table([row[skip:] for row in rows], wanted, ordered) for skip in {0, index})


def _plain(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    named = {"": None, "NaN": None, "True": True, "False": False}
    dated = re.sub(r"^(\d{4}-\d\d-\d\d)[T ]", r"\1 ", cell).removesuffix(" 00:00:00")
    return named.get(cell, dated)


def _read(given: Input, setup: Setup) -> pd.DataFrame:
    path = setup.folder / given.file
    return {".xlsx": pd.read_excel, ".json": pd.read_json}.get(path.suffix, pd.read_csv)(
        path, **given.read
    )
