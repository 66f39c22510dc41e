"""`eval sql`: execution accuracy of each planner, beside a plain prompt."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lakewright.api.asking import ask
from lakewright.api.chats import open_chat
from lakewright.api.plans import Running, execute
from lakewright.core.errors import LakewrightError, UsageError
from lakewright.core.progress import Event, silent
from lakewright.core.settings import load_settings
from lakewright.engine.history import recording
from lakewright.engine.record import Record
from lakewright.evaluation.judging import correct_among
from lakewright.evaluation.matching import same_table
from lakewright.evaluation.measures import mean, share_right
from lakewright.evaluation.spreading import spread
from lakewright.evaluation.tasks import Score, Setup, attempted
from lakewright.models.chat import unfenced
from lakewright.models.protocol import Message
from lakewright.plan.plan import Plan
from lakewright.tables.values import json_rows

_PLAIN = "{schema}\n\nWrite one SQLite query that answers this question. Reply with only the SQL.\n{question}"
_SECONDS = 30  # for the plain prompt's query, which may well join everything with everything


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
    difficulty: str | None = None
    tables: list[str] = []  # those that it needs: only for spreading them apart

    @property
    def asked(self) -> str:
        return "\n".join(filter(None, [self.question, self.hint]))

    def accepts(self, rows: list[list[Any]]) -> bool:
        checked: Any = self.check_columns or []
        each = checked if checked and isinstance(checked[0], list) else [checked] * len(self.gold)
        return any(
            same_table(rows, gold.rows, self.order_matters, c)
            for gold, c in zip(self.gold, each, strict=False)
        )


def evaluate_sql(
    setup: Setup,
    planners: Sequence[str],
    unanswerable: int | None,
    repeats: int = 1,
    servers: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Planners take turns on each question, so that their times can be compared. After the row of
    each come its rows by difficulty."""
    if servers and "plain" in planners:
        raise UsageError("usage", "The plain prompt reads one database. Leave it out of --spread.")
    tasks = [task for task in setup.tasks(Task) if not task.flags]
    answerable = setup.drawn([task for task in tasks if task.answerable], setup.sample)
    if unanswerable is None and setup.sample is not None:
        unanswerable = setup.sample // 5
    chosen = answerable + setup.drawn([task for task in tasks if not task.answerable], unanswerable)
    scores: list[Score] = []
    for number, task in enumerate(chosen, 1):
        for score in _scores(task, planners, repeats, servers, setup):
            scores.append(score | {"difficulty": task.difficulty})
            verdict = "right" if score["right"] else f"wrong ({score['status']})"
            setup.progress(
                Event(
                    f"{number}/{len(chosen)} {task.id} {score['planner']}", verdict, finished=True
                )
            )
    levels = ["all", *sorted({task.difficulty for task in answerable if task.difficulty})]
    return [
        _summary(
            planner,
            level,
            [s for s in scores if s["planner"] == planner and level in ("all", s["difficulty"])],
        )
        for level in levels
        for planner in planners
    ]


def _scores(
    task: Task, planners: Sequence[str], repeats: int, servers: Sequence[str], setup: Setup
) -> list[Score]:
    if not (database := setup.folder / task.db).is_file():
        message = f"{database}, which task {task.id} asks about, does not exist."
        raise LakewrightError("missing_file", message)
    key = {"task": task.id, "spread": len(servers) or None}
    with ExitStack() as stack:

        @cache
        def sources() -> list[str]:
            return (
                stack.enter_context(spread(database, task.tables, servers))
                if servers
                else [str(database)]
            )

        scores = [
            setup.scored(
                key | {"planner": planner, "repeat": n or None},
                partial(_score, task, planner, sources, setup),
            )
            for n in range(repeats)
            for planner in planners
            if task.answerable or planner != "plain"  # which has no way to decline
        ]
    if task.gold or not task.answerable:
        return scores
    answered = [score for score in scores if score["status"] == "succeeded"]
    verdicts = setup.scored(
        key | {"judged": [score["run_id"] for score in answered]},
        lambda: {
            "right": answered and correct_among(task.asked, [s["shown"] for s in answered], setup)
        },
    )
    for score, right in zip(answered, verdicts["right"], strict=True):
        score |= {"right": right, "judged": True}
    return scores


def _summary(planner: str, level: str, scores: list[Score]) -> dict[str, Any]:
    asked = [score for score in scores if score["answerable"]]
    others = [score for score in scores if not score["answerable"]]
    return {
        "planner": planner,
        "difficulty": level,
        "questions": len(asked),
        **share_right(asked),
        **{key: mean(asked, key) for key in ("seconds", "calls", "tokens")},
        "judged": sum("judged" in score for score in asked),
        "wrongly_declined": mean(asked, "declined"),
        "unanswerable": len(others),
        "rightly_declined": mean(others, "right"),
    }


def _score(task: Task, planner: str, sources: Callable[[], list[str]], setup: Setup) -> Score:
    record = attempted(
        partial(_plain, task.asked, setup.folder / task.db, setup)
        if planner == "plain"
        else partial(
            ask, task.asked, sources=sources(), planner=planner, model=setup.model, max_rows=0
        )
    )
    declined, steps = record.status == "unanswerable", [step.summary for step in record.steps]
    rows = json_rows(record.to_arrow()) if record.status == "succeeded" else None
    return {
        "answerable": task.answerable,
        "right": (rows is not None and task.accepts(rows)) if task.answerable else declined,
        "declined": declined,
        "status": record.status,
        "seconds": record.seconds,
        "calls": record.usage.model_calls,
        "tokens": record.usage.input_tokens + record.usage.output_tokens,
        "steps": steps,
        "shown": "\n".join([*steps, f"{len(rows):,} rows: {str(rows[:10])[:1000]}"])
        if rows is not None and not task.gold
        else None,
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
        reply = chat.texts("plain prompt", [Message("user", prompt)], stop=[";"])[0]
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
