"""One question, and all that a planner has to answer it with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal, Protocol

from pydantic import BaseModel, Field

from lakewright.agents.ask.calls import Call, specification
from lakewright.agents.ask.graph import Graph
from lakewright.agents.ask.grounding import Grounding
from lakewright.agents.ask.performing import Outcome, perform
from lakewright.agents.ask.prompts import render
from lakewright.core.errors import NeedsInput, Notice, Unanswerable
from lakewright.engine.entries import Turn
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message


class Verdict(BaseModel):
    """How each reply of a planner opens."""

    decision: Literal["proceed", "ask", "unanswerable"] = "proceed"
    message: str = Field(
        default="", description="the question for the user, or what the sources lack"
    )
    assumptions: list[str] = []


@dataclass
class Asking:
    turns: Sequence[Turn]  # the conversation; those since the last answer are the question
    grounding: Grounding
    graph: Graph
    tools: Sequence[str]
    chat: Chat
    linker: Chat
    outcomes: list[Outcome] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    misgivings: dict[str, list[str]] = field(default_factory=dict)  # about a small model's queries

    @property
    def current(self) -> Sequence[Turn]:
        start = max(n for n, turn in enumerate(self.turns) if turn.question is None)
        return self.turns[start:]

    @property
    def earlier(self) -> Sequence[Turn]:
        return self.turns[: -len(self.current)]

    @property
    def question(self) -> str:
        return " ".join(turn.text for turn in self.current)

    def perform(self, call: Call) -> Outcome:
        self.outcomes.append(outcome := perform(call, self.graph, self.tools))
        if not outcome.doubts:
            outcome.doubts += self.misgivings.get(str(call.args.get("query")), [])
        return outcome

    def heed(self, verdict: Verdict) -> None:
        if verdict.decision == "ask":
            raise NeedsInput(
                Notice("ambiguous_question", None, verdict.message or "What do you mean?")
            )
        if verdict.decision == "unanswerable":
            raise Unanswerable(verdict.message or "The sources do not hold the answer.")
        self.assumptions += verdict.assumptions

    def prompt(
        self, task: str, chat: Chat, outcomes: Sequence[Outcome] = (), **values: Any
    ) -> list[Message]:
        """The same opening for every call, so that a provider can cache it, and then the task."""
        budget = chat.prompt_characters
        tools = [specification(name) for name in self.tools if name != "nl2sql"]
        system = render(
            "system", sql="nl2sql" in self.tools, tools=tools, names=self.tools, today=date.today()
        )
        turns = [
            turn.model_copy(update={"answer": None}) if not self.graph.may_show_values else turn
            for turn in self.earlier[-8:]
        ]
        request = render(
            task,
            lake=self.grounding.describe(budget // 2),
            earlier=turns,
            current=self.current,
            work=[self.summary(outcome, budget // 4 // len(outcomes)) for outcome in outcomes],
            **values,
        )
        return [Message("system", system), Message("user", request)]

    def summary(self, outcome: Outcome, room: int) -> str:
        briefing, call = self.grounding.briefing, outcome.call
        if outcome.error:
            return f"{call}\nIt failed: {briefing.error(outcome.error)}"
        lines = [str(call)]
        if self.graph.results.get(call.id.lower()) == outcome.step:
            count = self.graph.rows(str(outcome.step)).count
            lines.append(briefing.result(self.graph.table(call.id), count, room))
        lines += [f"Doubt: {doubt}." for doubt in outcome.doubts]
        lines += [briefing.column(*column, room) for column, _ in outcome.absent]
        return "\n".join(filter(None, lines))


class Planner(Protocol):
    def __call__(self, asking: Asking) -> Outcome:
        """The outcome of the last step, whose table is the answer."""
