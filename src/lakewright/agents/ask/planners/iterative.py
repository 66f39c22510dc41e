"""One step at a time, each chosen from compact summaries of the results so far."""

from __future__ import annotations

from functools import partial

from pydantic import Field

from lakewright.agents.ask.asking import Asking, Verdict
from lakewright.agents.ask.calls import Call
from lakewright.agents.ask.linker import link
from lakewright.agents.ask.performing import Outcome
from lakewright.agents.ask.small.outlining import next_step
from lakewright.core.errors import LakewrightError

MOST_TURNS, MOST_FAILURES_IN_A_ROW = 10, 3


class Move(Verdict):
    step: Call | None = Field(
        None, description="the next step, unless an earlier one is the answer"
    )
    answer: str | None = Field(
        default=None, description="the id of the step whose table is the answer"
    )


def iterative(asking: Asking) -> Outcome:
    memory, failures = (
        list(asking.outcomes),
        0,
    )  # which holds another planner's work, if one gave up
    for turn in range(MOST_TURNS):
        move = _next_move(asking, memory, MOST_TURNS - turn)
        if move.step is None:
            return _succeeded(memory)[str(move.answer).lower()]
        memory.append(outcome := asking.perform(link(asking, move.step, memory)))
        failures = failures + 1 if outcome.error else 0
        is_answer = (move.answer or "").lower() == move.step.id.lower()
        if (is_answer and outcome.is_sound) or failures == MOST_FAILURES_IN_A_ROW:
            return outcome
    message = f"The planner reached no answer in {MOST_TURNS} steps. Ask for less at once."
    return Outcome(outcome.call, error=LakewrightError("too_many_steps", message))


def _next_move(asking: Asking, memory: list[Outcome], left: int) -> Move:
    if asking.chat.is_small:
        step = next_step(asking, memory)
        return Move(step=step, answer=None if step else memory[-1].call.id)
    prompt = asking.prompt("iterate", asking.chat, memory, left=left)
    move = asking.chat.typed("next step", prompt, Move, partial(_require_a_move, memory))
    asking.heed(move)
    return move


def _require_a_move(memory: list[Outcome], move: Move) -> None:
    is_over = move.decision != "proceed" or str(move.answer).lower() in _succeeded(memory)
    if not (move.step or is_over):
        raise ValueError("Give a `step`, or as `answer` the id of a step that has run.")


def _succeeded(memory: list[Outcome]) -> dict[str, Outcome]:
    return {outcome.call.id.lower(): outcome for outcome in memory if outcome.step}
