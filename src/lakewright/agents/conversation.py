"""The one loop of questions and answers between a command and its user."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from lakewright.core import secrets
from lakewright.core.errors import NeedsInput, Notice
from lakewright.engine.entries import Turn

T = TypeVar("T")
Ask = Callable[[Notice], str | None]


@dataclass
class Dialogue:
    turns: list[Turn]
    answers: list[str] = field(default_factory=list)  # the user's next turns, given in advance
    ask: Ask | None = None
    most_questions: int | None = None  # that are put to ``ask``

    def hear(self, text: str, question: Notice | None = None) -> None:
        """The only way in for the user's words, so that no password gets further than this."""
        if question and question.code == "missing_secret":
            text = _as_reference(text)
        elif question and _is_the_password(question, text):
            text = f"password: `{text.strip()}`"
        self.turns.append(Turn(text=secrets.lift(text), question=question))

    def begin(self, text: str, waiting: Sequence[Notice] | None) -> None:
        """Hear a command's first words. If it takes up a run, ``waiting`` has that run's questions,
        and the words may be the first of the answers."""
        if waiting is None or text.strip():
            self.hear(text, waiting[0] if waiting else None)
        elif self.answers:
            self.hear(self.answers.pop(0), waiting[0] if waiting else None)

    def settle(self, attempt: Callable[[], T]) -> T:
        """Attempt the work again after each answer. A question that gets none is raised."""
        asked = 0
        while True:
            try:
                return attempt()
            except NeedsInput as stop:
                asked += 1
                answer = self._answer(stop.notice, asked)
                if not answer:
                    raise
                self.hear(answer, stop.notice)

    def _answer(self, question: Notice, asked: int) -> str | None:
        if self.answers:
            return self.answers.pop(0)
        if self.ask and asked <= (self.most_questions or asked):
            return self.ask(question)
        return None


def question(code: str, message: str, subject: str | None = None) -> NeedsInput:
    return NeedsInput(Notice(code, subject, message))


def said(turns: Sequence[Turn]) -> str:
    """The user's own words, and nothing that was put to them."""
    return "\n".join(turn.text for turn in turns)


def _as_reference(answer: str) -> str:
    """A one-word answer is a variable's name if it has that form, and else the token itself."""
    word = answer.strip().strip("\"'`")
    if len(word.split()) != 1 or word.startswith("$") or "://" in word:
        return answer
    has_the_form = word.isidentifier() and word.isupper() and ("_" in word or word.isalpha())
    if has_the_form or secrets.lookup(word) is not None:
        return f"${{{word}}}"
    return secrets.keep_token(word)


def _is_the_password(question: Notice, answer: str) -> bool:
    """Whether a one-word answer follows a server's refusal of the password."""
    is_one_word = len(answer.split()) == 1 and "://" not in answer
    is_about_login = question.code in ("source_failed", "destination_failed")
    was_refused = is_about_login and "password" in question.message.lower()
    return was_refused and is_one_word and not answer.startswith("conn:")
