"""A linear plan in words, a linker that binds each step while those before it run, and a refiner
at every step."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future

from pydantic import BaseModel, Field

from lakewright.agents.ask.asking import Asking, Verdict
from lakewright.agents.ask.calls import Call
from lakewright.agents.ask.linker import link
from lakewright.agents.ask.performing import Outcome, reads
from lakewright.agents.ask.planners.refiner import refined
from lakewright.agents.ask.planners.tree import MOST_STEPS
from lakewright.agents.ask.small.outlining import outline


class Intent(BaseModel):
    id: str
    tool: str
    intent: str


class Outline(Verdict):
    steps: list[Intent] = Field(default=[], max_length=MOST_STEPS)


def cascade(asking: Asking) -> Outcome:
    calls = _in_words(asking)
    started: dict[str, tuple[Call, Future[Outcome]]] = {}
    with asking.graph.workers(len(calls)) as pool:
        for position, call in enumerate(calls):
            # A small model is shown real columns, and has the processor to itself anyway.
            waits = asking.linker.is_small
            before = [f.result() if waits or f.done() else bound for bound, f in started.values()]
            if failed := next((o for o in before if isinstance(o, Outcome) and o.error), None):
                return failed
            bound = link(asking, call, before, calls[position + 1 :])
            inputs = [started[name][1] for name in reads(bound) if name in started]
            started[call.id.lower()] = bound, pool.submit(_run, asking, bound, inputs)
        outcomes = [future.result() for _, future in started.values()]
    return next((outcome for outcome in outcomes if outcome.error), outcomes[-1])


def _in_words(asking: Asking) -> list[Call]:
    if asking.chat.is_small:
        return outline(asking)
    reply = asking.chat.typed(
        "plan", asking.prompt("outline", asking.chat), Outline, _require_steps
    )
    asking.heed(reply)
    return [Call(**step.model_dump()) for step in reply.steps]


def _require_steps(reply: Outline) -> None:
    ids = {step.id.lower() for step in reply.steps}
    if reply.decision == "proceed" and not 0 < len(ids) == len(reply.steps):
        raise ValueError("Give at least one step, and each step an id of its own.")


def _run(asking: Asking, call: Call, inputs: Sequence[Future[Outcome]]) -> Outcome:
    before = [future.result() for future in inputs]
    failed = next((outcome for outcome in before if outcome.error), None)
    return failed or refined(asking, asking.perform(call))
