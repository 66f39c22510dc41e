"""One change: the model proposes it, the plan is tried with it, and the user sees what differs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from lakewright.agents.briefing import Briefing
from lakewright.agents.change.choosing import WHICH_STEP, choose
from lakewright.agents.change.proposing import propose
from lakewright.agents.change.rewriting import rewrite
from lakewright.agents.change.trials import Trial
from lakewright.agents.queries.doubts import SERIOUS
from lakewright.core.errors import Notice
from lakewright.engine.entries import Turn
from lakewright.models.chat import Chat
from lakewright.operators.load import Load
from lakewright.plan.plan import Plan


@dataclass
class Changer:
    before: Trial
    chat: Chat
    briefing: Briefing
    scratch: Path
    warnings: list[Notice] = field(default_factory=list)

    def change(self, turns: Sequence[Turn]) -> Trial:
        """From the saved plan each time, so that the result is a function of the conversation."""
        self.warnings = []
        if self.chat.is_small:
            after = self._one_query(turns)
        else:
            lines = [
                (f"Assistant: {turn.question.message}\n" if turn.question else "")
                + f"User: {turn.text}"
                for turn in turns
            ]
            after = propose(self.before, "\n".join(lines), self.chat, self.briefing, self._attempt)
        self.warnings += _consequences(self.before.plan, after.plan)
        return after

    def _one_query(self, turns: Sequence[Turn]) -> Trial:
        step, plan = choose(self.before, turns), self.before.plan
        said = (t.text for t in turns if not (t.question and t.question.code == WHICH_STEP))
        draft = rewrite(
            step, self.before, " ".join(said), self.chat, self.briefing, self.scratch / "draft"
        )
        self.warnings += [
            Notice("doubtful_query", step.id, f"Read this change with care: {doubt.reason}.")
            for doubt in draft.doubts
            if doubt.weight >= SERIOUS
        ]
        steps = [draft.step if other is step else other for other in plan.steps]
        (after := self._attempt(plan.model_copy(update={"steps": steps}))).require_success()
        return after

    def _attempt(self, plan: Plan) -> Trial:
        return Trial.of(plan, self.before.run, Path(mkdtemp(dir=self.scratch)), self.before)


def touched(old: Plan, new: Plan) -> list[str]:
    """The steps that were added, changed or removed."""
    before, after = ({step.id: step.model_dump() for step in plan.steps} for plan in (old, new))
    return [name for name in before | after if before.get(name) != after.get(name)]


def _consequences(old: Plan, new: Plan) -> Iterator[Notice]:
    changed = [name for name in touched(old, new) if new.gives(name)]
    for load in {load.id: load for name in changed for load in new.loads_reached(name)}.values():
        if load.mode != "replace" and old.gives(load.id):
            message = (
                f"The rows that {load.place} holds already stay as the old plan made them. To make "
                f"them again, run the plan with --full-refresh {load.id}."
            )
            yield Notice("history_unchanged", load.id, message)
    for load in (step for step in old.steps if isinstance(step, Load) and not new.gives(step.id)):
        yield Notice("table_left", load.id, f"{load.place} stays, and is no longer updated.")
