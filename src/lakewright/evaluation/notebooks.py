"""`eval notebooks`: how many cells give the gold's data, and how many fail."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel

from lakewright.api.session import Session
from lakewright.core.errors import LakewrightError
from lakewright.core.progress import Event
from lakewright.engine.record import Record
from lakewright.evaluation.judging import category
from lakewright.evaluation.matching import same_table
from lakewright.evaluation.measures import bleu3, mean, share_right
from lakewright.evaluation.tasks import Score, Setup, require_known
from lakewright.tables.values import json_rows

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
    code: str | None = None  # a reference solution, for BLEU
    gold: Gold

    @property
    def asked(self) -> str:
        return "\n".join(filter(None, [self.intent, self.note]))


class Task(BaseModel):
    id: str
    inputs: list[Input]
    steps: list[Intent]


@dataclass(frozen=True)
class Way:
    setting: str
    rounds: int  # 0 leaves it to the setting
    iterations: int

    def __str__(self) -> str:
        counts = (("rounds", self.rounds), ("iterations", self.iterations))
        return ", ".join([self.setting, *(f"{name} {n}" for name, n in counts if n)])


def evaluate_notebooks(
    setup: Setup,
    settings: Sequence[str],
    rounds: Sequence[int] = (),
    iterations: Sequence[int] = (),
) -> list[dict[str, Any]]:
    """``sample`` counts notebooks. A cell that fails is passed over, and the next one is tried."""
    require_known(settings, SETTINGS)
    ways = [Way(*way) for way in product(settings, rounds or [0], iterations or [0])]
    cells: dict[Way, list[Score]] = {way: [] for way in ways}
    for task in setup.drawn(setup.tasks(Task), setup.sample):
        for way in ways:
            key = {"task": task.id, "setting": str(way)}
            found = setup.scored(key, partial(_score, task, way, setup))["cells"]
            if setup.judge:
                causes = setup.scored(
                    key | {"setting": f"{way}, causes"}, partial(_causes, task, found, setup)
                )
                found = [
                    cell | {"cause": cause}
                    for cell, cause in zip(found, causes["causes"], strict=True)
                ]
            cells[way] += found
    means = (
        "structure",
        "bleu3",
        "lines",
        "cell_seconds",
        "cpu_seconds",
        "peak_megabytes",
        "seconds",
        "calls",
    )
    return [
        {
            "setting": str(way),
            "intents": len(found),
            **share_right(found),
            "error_rate": mean(found, "failed"),
            **{key: mean(found, key) for key in means},
            "causes": ", ".join(
                f"{cause} {n}"
                for cause, n in Counter(filter(None, (c.get("cause") for c in found))).most_common()
            ),
        }
        for way, found in cells.items()
    ]


def _score(task: Task, way: Way, setup: Setup) -> Score:
    # The sandbox opens no file, so one that a first intent would load is given as `data`.
    frames = {given.variable or "data": _read(given, setup) for given in task.inputs}
    is_plain, cells = way.setting == "plain", list[Score]()
    iterations = way.iterations or (1 if is_plain else None)
    with Session(
        frames, iterations=iterations, yes=True, model=setup.model, max_rows=5, plain=is_plain
    ) as session:
        for number, step in enumerate(task.steps, 1):
            try:
                record = session.step(step.asked, divide=False)
            except LakewrightError as error:
                if error.code not in ("intent_failed", "prompt_too_long"):
                    raise
                record = error.record
            cell: Score = {
                "seconds": record.seconds,
                "calls": record.usage.model_calls,
                "failed": bool(record.error),
            }
            if record.error:
                cell |= {"right": False, "structure": False, "code": record.error.message}
                cell |= {"bleu3": 0} if step.code else {}
            else:
                cell |= _measured(record, len(record.cells), step, setup)
            cells.append(cell)
            verdict = "right" if cell["right"] else "failed" if record.error else "wrong"
            setup.progress(
                Event(f"{task.id} {number}/{len(task.steps)} {way}", verdict, finished=True)
            )
        written = [
            (cell, step) for cell, step in zip(cells, task.steps, strict=True) if not cell["failed"]
        ]
        for _ in range((way.rounds or 1) - 1):
            record = session.refine()
            for number, (cell, step) in enumerate(written, 1):
                cell |= _measured(record, number, step, setup)
                cell["seconds"] += (record.seconds or 0) / len(written)
                cell["calls"] += record.usage.model_calls / len(written)
    return {"cells": cells}


def _measured(record: Record, number: int, step: Intent, setup: Setup) -> Score:
    """By values, not labels. An index that the gold does not have is no fault."""
    cell, gold = record.cells[number - 1], step.gold
    rows = [list(map(_plain, row)) for row in json_rows(record.to_arrow(f"cell_{number}"))]
    if gold.kind == "table":
        table = pd.read_csv(setup.folder / gold.file, dtype=str, keep_default_na=False)
        wanted = [list(map(_plain, row)) for row in table.itertuples(False)]
    else:
        wanted = [
            [_plain(value)] for value in (gold.value if gold.kind == "list" else [gold.value])
        ]
        if len(rows) == 1 < len(wanted):
            rows = [[value] for value in rows[0][cell.index_columns :]]
    forms = [[row[skip:] for row in rows] for skip in {0, cell.index_columns}]
    return {
        "right": any(
            same_table(form, wanted, gold.order_matters or gold.kind == "list") for form in forms
        ),
        "structure": any(list(map(len, form)) == list(map(len, wanted)) for form in forms),
        "bleu3": bleu3(cell.code, step.code) if step.code else None,
        "lines": len(cell.code.splitlines()),
        "cell_seconds": cell.seconds,
        "cpu_seconds": cell.cpu_seconds,
        "peak_megabytes": cell.peak_megabytes,
        "code": cell.code,
        "shown": f"{cell.result.columns} {cell.result.rows}"[:600],
    }


def _causes(task: Task, cells: Sequence[Score], setup: Setup) -> Score:
    causes: list[str | None] = []
    for step, cell in zip(task.steps, cells, strict=True):
        before = [earlier["code"] for earlier in cells[: len(causes)] if not earlier["failed"]]
        outcome = f"{cell['code']}\n{cell.get('shown', '')}"
        causes.append(
            None if cell["right"] else category(step.asked, before, outcome, cell["failed"], setup)
        )
    return {"causes": causes}


def _plain(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    named = {"": None, "NaN": None, "True": True, "False": False}
    dated = re.sub(r"^(\d{4}-\d\d-\d\d)[T ]", r"\1 ", cell).removesuffix(" 00:00:00")
    return named.get(cell, dated)


def _read(given: Input, setup: Setup) -> pd.DataFrame:
    path = setup.folder / given.file
    readers = {".xlsx": pd.read_excel, ".json": pd.read_json, ".jsonl": pd.read_json}
    return readers.get(path.suffix, pd.read_csv)(path, **given.read)
