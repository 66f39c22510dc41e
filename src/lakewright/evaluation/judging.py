"""A model as judge, where there is no gold. Its verdicts are model-labelled, and it is shown none."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Literal, TypeVar

from pydantic import BaseModel

from lakewright.api.chats import open_chat
from lakewright.core import templates
from lakewright.core.progress import silent
from lakewright.core.settings import load_settings
from lakewright.engine.history import recording
from lakewright.evaluation.tasks import Setup
from lakewright.models.protocol import Message

T = TypeVar("T", bound=BaseModel)


class Correct(BaseModel):
    correct: list[int]


class Crash(BaseModel):
    category: Literal[
        "unsafe operation", "non-compliant output", "prompt misinterpretation", "other"
    ]


class Miss(BaseModel):
    category: Literal["correct", "ambiguity", "information disadvantage", "task misunderstanding"]


def correct_among(question: str, answers: Sequence[str], setup: Setup) -> list[bool]:
    """All are judged at once, shuffled, and with no word of which planner gave which."""
    order = random.Random(f"{setup.seed} {question}").sample(range(len(answers)), len(answers))
    reply = _ask("answers", Correct, setup, question=question, answers=[answers[n] for n in order])
    return [order.index(n) + 1 in reply.correct for n in range(len(answers))]


def category(intent: str, before: Sequence[str], outcome: str, failed: bool, setup: Setup) -> str:
    values = {"intent": intent, "before": before[-5:], "outcome": outcome, "failed": failed}
    reply = (
        _ask("failure", Crash, setup, **values)
        if failed
        else _ask("failure", Miss, setup, **values)
    )
    return reply.category


def _ask(name: str, shape: type[T], setup: Setup, **values: object) -> T:
    settings = load_settings()
    with recording("eval", settings) as record:
        prompt = templates.render(f"{__package__}.prompts", name, **values)
        chat = open_chat(setup.judge or setup.model, settings, record, silent)
        return chat.typed("judge", [Message("user", prompt)], shape)
