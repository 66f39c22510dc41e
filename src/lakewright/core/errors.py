"""The error family. Each error has a stable code and a message that says what to do next."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from lakewright.core.secrets import redact


@dataclass(frozen=True)
class Notice:
    """An error, a warning or a question, in the form that records and ``--json`` show."""

    code: str
    step: str | None
    message: str

    def __str__(self) -> str:
        return f"step '{self.step}': {self.message}" if self.step else self.message


class LakewrightError(Exception):
    """Work failed. When the Python API raises it, ``record`` holds the run so far."""

    status = "failed"
    exit_code = 1

    def __init__(self, code: str, message: str, *, step: str | None = None) -> None:
        super().__init__(code, redact(message))
        self.code = code
        self.message = redact(message)
        self.step = step
        self.record: Any = None

    @property
    def notice(self) -> Notice:
        return Notice(self.code, self.step, self.message)

    def __str__(self) -> str:
        return str(self.notice)


class UsageError(LakewrightError):
    """The command or call itself is wrong."""

    exit_code = 2


class ModelError(LakewrightError):
    """The model could not be reached, hit a limit, or gave no usable reply."""


class NeedsInput(LakewrightError):
    """The conversation stopped at a question that nobody was there to answer."""

    status = "needs_input"
    exit_code = 3

    def __init__(self, question: Notice) -> None:
        super().__init__(question.code, question.message, step=question.step)


class Unanswerable(LakewrightError):
    """The sources do not hold the answer to a question."""

    status = "unanswerable"
    exit_code = 5

    def __init__(self, reason: str) -> None:
        super().__init__("unanswerable", reason)


class PlanRefused(LakewrightError):
    """The checker rejected the plan, and nothing ran. ``problems`` lists every finding."""

    status = "refused"
    exit_code = 4

    def __init__(self, problems: list[Notice]) -> None:
        super().__init__(problems[0].code, problems[0].message, step=problems[0].step)
        self.problems = problems


def suggest(word: str, known: Iterable[str], what: str) -> str:
    """One sentence that points from a name that does not exist to those that do."""
    names = list(known)
    by_lower = {name.lower(): name for name in names}
    if close := difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.75):
        return f"Did you mean '{by_lower[close[0]]}'?"
    if not names:
        return f"There are no {what}."
    return f"The {what} are: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


def missing_extra(extra: str, purpose: str) -> LakewrightError:
    return LakewrightError(
        "missing_extra",
        f"{purpose} needs the '{extra}' extra. Install Lakewright again with it: "
        f'in a checkout, pip install ".[{extra}]".',
    )


def over_limit(what: str, setting: str) -> LakewrightError:
    fix = f"If that is expected, raise {setting} under [limits] in lakewright.toml."
    return LakewrightError("over_limit", f"{what}. {fix}")
