"""Getting a model's answer for each of many rows: in batches, side by side, and only once."""

from __future__ import annotations

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from lakewright.catalog.retrieval import Retriever
from lakewright.connectors.protocol import Warn
from lakewright.core.errors import LakewrightError, ModelError
from lakewright.core.names import digest
from lakewright.core.progress import Event, silent
from lakewright.core.settings import Settings
from lakewright.judging import answers
from lakewright.judging.prompts import render
from lakewright.models.chat import Chat, find_json, without_thinking
from lakewright.models.protocol import Message

Judged = dict[str, list[Any]]  # a row's text -> its new values
_RETRY_ROWS = 5  # in one call, on the second try
_VALUE_TOKENS = 80


@dataclass
class Judge:
    step: str
    instruction: str
    columns: Mapping[str, answers.Kind]
    chat: Chat
    retriever: Retriever

    def all(self, texts: Sequence[str], cancelled: threading.Event, warn: Warn) -> Iterator[Judged]:
        """Answers as they come. Rows that get none in two tries are left out."""
        if cut := sum(len(text) > self._room for text in texts):
            warn(
                "rows_cut",
                f"The model saw only the start of {cut:,} rows that are too long for it.",
            )
        # The budget in rows bounds these calls, and the token and time limits still hold.
        limits = self.chat.limits.model_copy(
            update={"model_calls": 2 * len(texts) * len(self.columns)}
        )
        chat, pending = replace(self.chat, limits=limits, progress=silent), dict.fromkeys(texts)
        one_by_one = chat.rows_per_call == 1
        ask = self._one_row if one_by_one else self._many_rows
        pool = ThreadPoolExecutor(1 if one_by_one else limits.workers, "judge")
        sizes = (chat.rows_per_call, min(chat.rows_per_call, _RETRY_ROWS))
        try:
            for tried, size in enumerate(sizes):
                batches = self._batches(list(pending), size)
                for call in as_completed([pool.submit(ask, chat, b, tried) for b in batches]):
                    judged = _answers(call)
                    yield judged
                    for text in judged:
                        del pending[text]
                    done = len(texts) - len(pending)
                    self.chat.progress(Event(self.step, "asking about each row", done, len(texts)))
                    if cancelled.is_set():
                        raise LakewrightError("cancelled", "The run was stopped.")
        finally:
            pool.shutdown(wait=one_by_one, cancel_futures=True)

    @property
    def _room(self) -> int:
        return self.chat.prompt_characters // 2

    def _batches(self, texts: list[str], size: int) -> list[list[str]]:
        batches: list[list[str]] = []
        for text in texts:
            if (
                not batches
                or len(batches[-1]) == size
                or sum(map(len, [*batches[-1], text])) > self._room
            ):
                batches.append([])
            batches[-1].append(text)
        return batches

    def _many_rows(self, chat: Chat, texts: list[str], tried: int) -> Judged:
        shown = [text[: self._room] for text in texts]
        prompt = render("rows", rows=shown, instruction=self.instruction, columns=self.columns)
        judged = {}
        for reply in chat.drawn(f"{self.step}: judge", [Message("user", prompt)]):
            with suppress(ValueError):
                numbered = find_json(reply)
                for number, text in enumerate(texts, 1):
                    with suppress(ValueError):
                        judged[text] = answers.read_row(numbered.get(str(number)), self.columns)
        return judged

    def _one_row(self, chat: Chat, texts: list[str], tried: int) -> Judged:
        """A small model gives one value a call, and does best with the question after the row."""
        values = []
        for name, kind in self.columns.items():
            labels = self._nearest_first(texts[0], kind) if isinstance(kind, list) else []
            column = name.replace("_", " ") if len(self.columns) > 1 else ""
            prompt = render(
                "row",
                row=texts[0][: self._room],
                instruction=self.instruction,
                labels=labels,
                column=column,
                kind=kind,
            )
            opening = 'The best choice is "' if labels else 'The answer is "'
            replies = chat.drawn(
                f"{self.step}: judge",
                [Message("system", "You answer questions."), Message("user", prompt)],
                _VALUE_TOKENS,
                samples=tried,
                opening=opening,
                pattern=answers.pattern(kind) + '"',
            )
            try:
                (reply,) = replies
                values.append(answers.find(without_thinking(reply).removeprefix(opening), kind))
            except ValueError:
                return {}
        return {texts[0]: values}

    def _nearest_first(self, text: str, labels: list[str]) -> list[str]:
        """A small model leans to the first choices, so those are the ones most like the row."""
        spoken = answers.spoken(labels)
        return [spoken[hit.position] for hit in self.retriever.search(text, spoken, len(spoken))]


def _answers(call: Future[Judged]) -> Judged:
    """Rows that the model declines to judge get no answer, and the other rows go on."""
    try:
        return call.result()
    except ModelError as error:
        if error.code != "bad_reply":
            raise
        return {}


class Remembered:
    """Answers from earlier runs, kept as long as run records are, under a hash of the row."""

    def __init__(self, settings: Settings, judge: Judge) -> None:
        self._columns = judge.columns
        self._asked = json.dumps([judge.chat.model.name, judge.instruction, judge.columns])
        self._store = sqlite3.connect(settings.home("cache") / "answers.sqlite", 60)
        with self._store as store:
            store.execute("create table if not exists answers (key text primary key, answer, at)")
            oldest = time.time() - settings.records.days * 86400
            store.execute("delete from answers where at < ?", [oldest])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()

    def get(self, text: str) -> list[Any] | None:
        found = self._store.execute("select answer from answers where key = ?", [self._key(text)])
        for (answer,) in found.fetchall():
            return list(map(answers.read, json.loads(answer), self._columns.values()))
        return None

    def add(self, judged: Judged) -> None:
        rows = ((self._key(t), json.dumps(a, default=str), time.time()) for t, a in judged.items())
        with self._store as store:
            store.executemany("insert or replace into answers values (?, ?, ?)", rows)

    def _key(self, text: str) -> str:
        return digest(self._asked + text, 32)
