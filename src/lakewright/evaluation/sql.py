"""`eval sql`: execution accuracy of each planner, beside a plain prompt."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lakewright.api.asking import ask
from lakewright.api.chats import open_chat
from lakewright.api.plans import Running, execute
from lakewright.core.errors import LakewrightError, ModelError, UsageError
from lakewright.core.progress import Event, silent
from lakewright.core.settings import load_settings
from lakewright.core.values import json_rows
from lakewright.engine.history import recording
from lakewright.engine.record import Record
from lakewright.evaluation.matching import same_table
from lakewright.evaluation.tasks import Score, Setup, mean
from lakewright.models.chat import unfenced
from lakewright.models.protocol import Message
from lakewright.plan.plan import Plan

_PLAIN = "{schema}\n\nWrite one SQLite query that answers this question. Reply with only the SQL.\n{question}"
_SECONDS = 30  # for the plain prompt's query, which may well join everything with everything
_THE_TASKS_FAULT = ("bad_reply", "reply_cut_off", "prompt_too_long", "model_limit")


class Gold(BaseModel):
    rows: list[list[Any]]


class Task(BaseModel):
    id: str
    db: str
    question: str
    hint: str | None = None
    answerable: bool = True
    gold: list[Gold] = []
    check_columns: list[int] | list[list[int]] | None = None
    order_matters: bool = False
    flags: list[str] = []

    def accepts(self, rows: list[list[Any]]) -> bool:
        checked: Any = self.check_columns or []
        each = checked if checked and isinstance(checked[0], list) else [checked] * len(self.gold)
        return any(
            same_table(rows, gold.rows, self.order_matters, c)
            for gold, c in zip(self.gold, each, strict=False)
        )


def evaluate_sql(
    setup: Setup, planners: Sequence[str], unanswerable: int | None
) -> list[dict[str, Any]]:
    """Planners take turns on each question, so that their times can be compared."""
    tasks = [task for task in setup.tasks(Task) if not task.flags]
    answerable = setup.drawn([task for task in tasks if task.answerable], setup.sample)
    if unanswerable is None and setup.sample is not None:
        unanswerable = setup.sample // 5
    chosen = answerable + setup.drawn([task for task in tasks if not task.answerable], unanswerable)
    scores: dict[str, list[Score]] = {planner: [] for planner in planners}
    for number, task in enumerate(chosen, 1):
        for planner in planners:
            if task.answerable or planner != "plain":  # which has no way to decline
                score = setup.scored(
                    {"task": task.id, "planner": planner}, partial(_score, task, planner, setup)
                )
                scores[planner].append(score)
                verdict = "right" if score["right"] else f"wrong ({score['status']})"
                setup.progress(
                    Event(f"{number}/{len(chosen)} {task.id} {planner}", verdict, finished=True)
                )
    return [_summary(planner, found) for planner, found in scores.items()]


def _summary(planner: str, scores: list[Score]) -> dict[str, Any]:
    asked = [score for score in scores if score["answerable"]]
    others = [score for score in scores if not score["answerable"]]
    return {
        "planner": planner,
        "questions": len(asked),
        "accuracy": mean(asked, "right"),
        **{key: mean(asked, key) for key in ("seconds", "calls", "tokens")},
        "wrongly_declined": mean(asked, "declined"),
        "unanswerable": len(others),
        "rightly_declined": mean(others, "right"),
    }


def _score(task: Task, planner: str, setup: Setup) -> Score:
    question, database = "\n".join(filter(None, [task.question, task.hint])), setup.folder / task.db
    if not database.is_file():
        raise LakewrightError(
            "missing_file", f"{database}, which task {task.id} asks about, does not exist."
        )
    try:
        if planner == "plain":
            record = _plain(question, database, setup)
        else:
            record = ask(
                question, sources=[database], planner=planner, model=setup.model, max_rows=0
            )
    except LakewrightError as error:
        if isinstance(error, UsageError | ModelError) and error.code not in _THE_TASKS_FAULT:
            raise
        record = error.record
    declined = record.status == "unanswerable"
    answered = record.status == "succeeded" and task.answerable
    return {
        "answerable": task.answerable,
        "right": task.accepts(json_rows(record.to_arrow()))
        if answered
        else declined and not task.answerable,
        "declined": declined,
        "status": record.status,
        "seconds": record.seconds,
        "calls": record.usage.model_calls,
        "tokens": record.usage.input_tokens + record.usage.output_tokens,
        "steps": [step.summary for step in record.steps],
        "run_id": record.run_id,
    }


def _plain(question: str, database: Path, setup: Setup) -> Record:
    """The CREATE TABLE statements and the question, and one greedy try."""
    settings = load_settings()
    settings.limits = settings.limits.model_copy(update={"sql_seconds": _SECONDS})
    with closing(
        sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", uri=True)
    ) as connection:
        created = connection.execute(
            "select sql from sqlite_master where type = 'table' and name not like 'sqlite_%'"
        )
        prompt = _PLAIN.format(schema="\n".join(f"{sql};" for (sql,) in created), question=question)
    with recording("eval", settings) as record:
        chat = open_chat(setup.model, settings, record, silent)
        reply = chat.texts(
            "plain prompt", [Message("user", prompt)], 300 if chat.is_small else None, stop=[";"]
        )[0]
        sql = unfenced(reply)
        start = re.search(r"(?i)\bselect\b|\bwith\s+(?:recursive\s+)?\w+\s+as\b", sql)
        step = {
            "id": "answer",
            "op": "sql",
            "source": str(database),
            "query": sql[start.start() if start else 0 :].split(";")[0],
        }
        plan = Plan.from_dict({"version": 1, "steps": [step]}, Path.cwd())
        execute(plan, record, settings, {}, Running(False, "totals", 0, silent))
    return record
