"""For a small model, code decides which step a change is about, and asks if it cannot tell."""

from __future__ import annotations

from collections.abc import Sequence

from lakewright.agents.change.trials import Trial
from lakewright.agents.queries.evidence import alike
from lakewright.catalog.words import STOP_WORDS, mentions, rank, words
from lakewright.core.errors import LakewrightError, NeedsInput, Notice
from lakewright.core.locations import stem_of
from lakewright.engine.entries import Turn
from lakewright.operators.filter import Filter
from lakewright.operators.load import Load
from lakewright.operators.sql import Sql
from lakewright.plan.plan import Plan

WHICH_STEP = "which_step"
_CLEAR_LEAD = 1.4
Query = Sql | Filter


def choose(before: Trial, turns: Sequence[Turn]) -> Query:
    plan = before.plan
    steps = [s for s in plan.steps if isinstance(s, Query) and s.inputs]
    if not steps:
        message = "A small model changes only queries and filters, and this plan has none."
        raise LakewrightError("change_failed", f"{message} Name a stronger one with --model.")
    names = {step.id: _names(step, plan) for step in steps}
    every = [name for own in names.values() for name in own]
    named = steps
    for turn in reversed(turns):  # a later turn corrects an earlier one
        said = mentions(every, words(turn.text))
        if found := [step for step in steps if said.keys() & names[step.id]]:
            named = found
            break
    if len(named) == 1:
        return named[0]
    known = {word for step in named for word in _about(step, names[step.id])}
    asked = set(words(" ".join(turn.text for turn in turns))) - STOP_WORDS
    wanted = [word for word in known if any(alike(word, other) for other in asked)]
    (best, high), (_, second), *_ = rank(wanted, [_about(s, names[s.id]) for s in named])
    if high > _CLEAR_LEAD * second:
        return named[best]
    question = f"Which step should change: {', '.join(step.id for step in named)}?"
    raise NeedsInput(Notice(WHICH_STEP, None, question))


def _names(step: Query, plan: Plan) -> set[str]:
    """Its id, and the tables that it becomes."""
    names, readers = {step.id}, plan.consumers(step.id)
    for reader in readers:
        if isinstance(reader, Load):
            names.add(reader.table or stem_of(reader.destination))
        elif reader.op == "check":
            readers += plan.consumers(reader.id)
    return names


def _about(step: Query, names: set[str]) -> list[str]:
    return words(" ".join([*sorted(names) * 3, step.description or "", step.queries()[0]]))
