"""How long work reports on itself, without knowing who is watching."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """The current state of one task. A later event with the same ``task`` replaces it."""

    task: str
    text: str = ""
    done: float | None = None
    total: float | None = None
    finished: bool = False
    failed: bool = False


Progress = Callable[[Event], None]


def silent(event: Event) -> None:
    """The listener that shows nothing."""
