"""A folder of tasks, seeded samples of them, and the journal that lets a run be resumed."""

from __future__ import annotations

import json
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from lakewright.api.chats import ModelLike
from lakewright.core.errors import LakewrightError, ModelError, UsageError, suggest
from lakewright.core.progress import Progress
from lakewright.core.settings import explain
from lakewright.engine.record import Record

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
Score = dict[str, Any]
JOURNAL_VERSION = 1
_THE_TASKS_FAULT = ("bad_reply", "reply_cut_off", "prompt_too_long", "model_limit")


@dataclass(frozen=True)
class Setup:
    folder: Path
    sample: int | None
    seed: int
    model: ModelLike
    model_name: str
    journal: Path | None
    progress: Progress
    judge: ModelLike = None

    def tasks(self, shape: type[M]) -> list[M]:
        path, found = self.folder / "tasks.jsonl", []
        if not path.is_file():
            raise LakewrightError("missing_file", f"{path} does not exist. Name a folder of tasks.")
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
            try:
                found += [shape.model_validate_json(line)] if line.strip() else []
            except ValidationError as error:
                raise LakewrightError(
                    "bad_task", f"{path}, line {number}: {explain(error, shape)}"
                ) from None
        if not found:
            raise LakewrightError("bad_task", f"{path} holds no tasks. Write one to a line.")
        return found

    def drawn(self, items: Sequence[T], count: int | None) -> list[T]:
        """A larger sample with the same seed starts with the smaller one."""
        return random.Random(self.seed).sample(items, len(items))[:count]

    def scored(self, key: dict[str, Any], score: Callable[[], Score]) -> Score:
        """From the journal if it is there, and else worked out and added to it."""
        key = {"version": JOURNAL_VERSION, "model": self.model_name, **key}
        lines = (
            self.journal.read_text().splitlines() if self.journal and self.journal.exists() else []
        )
        for entry in (json.loads(line) for line in lines if line.endswith("}")):
            if all(entry.get(name) == value for name, value in key.items()):
                return dict(entry)
        entry = key | score()
        if self.journal:
            self.journal.parent.mkdir(parents=True, exist_ok=True)
            with self.journal.open("a") as file:
                file.write(json.dumps(entry) + "\n")
        return entry


def attempted(call: Callable[[], Record]) -> Record:
    """A failure of the task is a result. One of the set-up, such as a wrong key, ends the evaluation."""
    try:
        return call()
    except LakewrightError as error:
        if isinstance(error, UsageError | ModelError) and error.code not in _THE_TASKS_FAULT:
            raise
        record: Record = error.record
        return record


def require_known(names: Sequence[str], known: Collection[str]) -> None:
    for name in (name for name in names if name not in known):
        hint = suggest(name, known, "settings")
        raise UsageError("unknown_setting", f"There is no setting '{name}'. {hint}")
