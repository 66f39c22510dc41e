"""A notebook as it grows."""

from __future__ import annotations

from dataclasses import dataclass, field

from lakewright.agents.notebook.kernel import Ran
from lakewright.core.charts import Spec
from lakewright.core.errors import LakewrightError


@dataclass
class Attempt:
    code: str
    reading: str = ""
    ran: Ran | None = None
    error: LakewrightError | None = None
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Cell:
    intent: str
    ran: Ran
    reading: str = ""  # the one taken, of an intent that had several
    is_assumed: bool = False  # whether that was the likelier one, and not the user's choice
    doubts: tuple[str, ...] = ()
    chart: Spec | None = None

    @property
    def asked(self) -> str:
        return f"{self.intent} ({self.reading})" if self.reading else self.intent
