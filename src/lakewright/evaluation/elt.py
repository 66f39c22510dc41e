"""`eval elt` and `eval stability`: whole pipelines from a specification."""

from __future__ import annotations

import csv
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, Field

from lakewright.agents.loop import FAILED
from lakewright.api.building import build
from lakewright.api.clusters import compile
from lakewright.api.looking import peek
from lakewright.api.plans import run
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.progress import Event
from lakewright.core.yaml import to_yaml
from lakewright.engine.record import Record
from lakewright.evaluation import measures
from lakewright.evaluation.matching import wrong_columns
from lakewright.evaluation.tasks import Score, Setup, attempted, require_known
from lakewright.models.protocol import Exchange
from lakewright.tables.values import json_rows

_ALL = ("examples", "tools")
SETTINGS = {"default": _ALL, "examples": ("examples",), "plain": (), "asked": _ALL, "unasked": _ALL}
_USUAL = "Take the usual choice, and say what you assumed."
_GO_ON = "Build what you can of it, and go on without the rest."
_MOST_QUESTIONS = 4
_WAREHOUSE = "warehouse.duckdb"


class Source(BaseModel):
    table: str
    file: str
    rows: int
    described_in: str | None = Field(default=None, alias="schema")


class Described(BaseModel):
    name: str
    description: str | None = None


class Target(BaseModel):
    name: str
    description: str | None = None
    columns: list[Described]
    gold: str


class Task(BaseModel):
    id: str
    sources: list[Source]
    models: list[Target]
    note: str | None = None


def evaluate_elt(setup: Setup, settings: Sequence[str]) -> list[dict[str, Any]]:
    require_known(settings, SETTINGS)
    scores: dict[str, list[Score]] = {name: [] for name in settings}
    for task in setup.drawn(setup.tasks(Task), setup.sample):
        for name in settings:
            score = setup.scored(
                {"task": task.id, "setting": name}, partial(_score, task, name, setup)
            )
            scores[name].append(score)
            right = sum(table["right"] for table in score["tables"])
            setup.progress(
                Event(f"{task.id} {name}", f"{right} of {len(task.models)} right", finished=True)
            )
    return [_summary(name, found) for name, found in scores.items()]


def evaluate_stability(setup: Setup, repeats: int) -> list[dict[str, Any]]:
    """Plans are only made, and not run. A build that gives none is left out of the similarities."""

    def planned(task: Task) -> Score:
        with tempfile.TemporaryDirectory(prefix="lakewright-") as folder:
            record = _build(task, "default", setup, Path(folder), yes=False)
        text = to_yaml((record.plan or {}).get("steps")).replace(folder, "")
        return {"plan": text if record.status == "planned" else None}

    rows = []
    for task in setup.drawn(setup.tasks(Task), setup.sample):
        builds = [
            setup.scored({"task": task.id, "build": n}, partial(planned, task))
            for n in range(repeats)
        ]
        plans = [one["plan"] for one in builds if one["plan"]]
        rows.append(
            {"task": task.id, "builds": repeats, "plans": len(plans), **measures.stability(plans)}
        )
    return rows


def _summary(setting: str, scores: list[Score]) -> dict[str, Any]:
    tables = [table for score in scores for table in score["tables"]]
    right = measures.share_right(tables)
    shares = ("planned", "compiled", "ran", "repairs", "questions", "seconds", "calls")
    return {
        "setting": setting,
        "tasks": len(scores),
        "srdel": measures.mean(scores, "loaded"),
        "tables": len(tables),
        "srdt": right["accuracy"],
        **right,
        "components": measures.mean(tables, "built"),
        **{key: measures.mean(scores, key) for key in shares},
    }


def _score(task: Task, setting: str, setup: Setup) -> Score:
    with tempfile.TemporaryDirectory(prefix="lakewright-") as scratch:
        folder = Path(scratch)
        record = _build(task, setting, setup, folder, yes=True)
        for partial_plan in record.files if record.error else ():  # as its error says to
            attempted(partial(run, partial_plan, max_rows=0))
        written = {
            name: _table(folder / _WAREHOUSE, name)
            for name in (*(s.table for s in task.sources), *(m.name for m in task.models))
        }
        compiled = None
        if find_spec("kfp"):
            compiled = (
                bool(record.plan)
                and not attempted(partial(compile, record.as_plan(), folder / "p.yaml")).error
            )
    return {
        "loaded": all(
            (t := written[s.table]) is not None and len(t) == s.rows for s in task.sources
        ),
        "tables": [_verdict(model, written[model.name], setup) for model in task.models],
        "planned": record.plan is not None,
        "compiled": compiled,
        "ran": record.status == "succeeded",
        "repairs": _repairs(record.exchanges),
        "questions": len(record.conversation.turns) - 1 if record.conversation else 0,
        "seconds": record.seconds,
        "calls": record.usage.model_calls,
        "run_id": record.run_id,
    }


def _repairs(exchanges: Sequence[Exchange]) -> int:
    """The failed tool calls that a model was shown. With no tools, each further try at a table."""
    count, last_purpose = 0, ""
    for exchange in exchanges:
        results = list(takewhile(lambda m: m.role == "tool", reversed(exchange.messages)))
        if results:
            count += sum(result.text.startswith(FAILED) for result in results)
        elif exchange.purpose == last_purpose and exchange.purpose.startswith("write "):
            count += 1
        last_purpose = exchange.purpose
    return count


def _build(task: Task, setting: str, setup: Setup, folder: Path, yes: bool) -> Record:
    """`asked` and `unasked` get no note and no column descriptions; only the first may ask for them."""
    is_withheld, home, asked = setting in ("asked", "unasked"), setup.folder.absolute(), []
    columns = {"name"} if is_withheld else {"name", "description"}
    spec = {
        "destination": str(folder / _WAREHOUSE),
        "load_sources": True,
        "notes": None if is_withheld else task.note,
        "sources": [
            {
                "location": str(home / s.file),
                "table": s.table,
                "schema": s.described_in and str(home / s.described_in),
            }
            for s in task.sources
        ],
        "models": [
            {
                "name": m.name,
                "description": m.description,
                "columns": [c.model_dump(include=columns) for c in m.columns],
            }
            for m in task.models
        ],
    }
    (path := folder / "spec.yaml").write_text(to_yaml(spec), encoding="utf-8")

    def answer(question: Notice) -> str | None:
        asked.append(question)
        if len(asked) > _MOST_QUESTIONS:
            return None
        if question.code == "not_honoured":
            return _GO_ON
        meant = [m for m in task.models if m.name in f"{question.step} {question.message}"]
        described = [c for m in meant or task.models for c in m.columns if c.description]
        told = " ".join([task.note or "", *(f"{c.name} is: {c.description}." for c in described)])
        return (setting == "asked" and told.strip()) or _USUAL

    request = "Load the source tables as they are, and build the tables of the specification."
    how: dict[str, Any] = {
        "model": setup.model,
        "ask": answer,
        "aids": SETTINGS[setting],
        "max_rows": 0,
    }
    return attempted(partial(build, request, spec=path, yes=yes, **how))


def _table(warehouse: Path, name: str) -> pa.Table | None:
    with suppress(LakewrightError):
        return peek(warehouse, table=name, max_rows=0).to_arrow()
    return None


def _verdict(model: Target, table: pa.Table | None, setup: Setup) -> Score:
    with (setup.folder / model.gold).open(encoding="utf-8-sig", newline="") as file:
        names, *gold = csv.reader(file)
    wrong = (
        names if table is None else wrong_columns(table.column_names, json_rows(table), names, gold)
    )
    return {
        "name": model.name,
        "built": table is not None,
        "right": not wrong,
        "rows": [None if table is None else len(table), len(gold)],
        "wrong_columns": wrong,
    }
