"""Reacting to a step that failed, or whose result is empty or implausible. Finished work is kept."""

from __future__ import annotations

from pydantic import Field

from lakewright.agents.ask.asking import Asking, Verdict
from lakewright.agents.ask.calls import Call
from lakewright.agents.ask.performing import Outcome
from lakewright.agents.ask.small.widening import widened

MOST_REFINEMENTS = 2


class Refinement(Verdict):
    steps: list[Call] = Field(
        default=[], max_length=4, description="none, if the result is right as it is"
    )


def refined(asking: Asking, outcome: Outcome) -> Outcome:
    if asking.chat.is_small:  # shown its error, it repeats itself
        return widened(asking, outcome)
    name, best = outcome.call.id, outcome
    for _ in range(MOST_REFINEMENTS):
        if outcome.is_sound:
            break
        prompt = asking.prompt("refine", asking.chat, list(asking.outcomes), step=name)
        reply = asking.chat.typed(f"refine {name}", prompt, Refinement)
        asking.heed(reply)
        if not reply.steps:
            break
        reply.steps[-1].id = name  # which later steps are linked to already
        for call in reply.steps:
            if (outcome := asking.perform(call)).error:
                break
        best = best if outcome.error and not best.error else outcome
    return best
