"""The whole plan in one reply. Steps that do not depend on each other run side by side."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from pydantic import BaseModel, Field

from lakewright.agents.ask.asking import Asking, Verdict
from lakewright.agents.ask.calls import Call
from lakewright.agents.ask.linker import link
from lakewright.agents.ask.performing import Outcome, reads
from lakewright.agents.ask.small.outlining import outline

MOST_STEPS = 20


class Checklist(BaseModel):
    data_availability: str = ""
    reformulation: str = ""
    tool_choice: str = ""


class Steps(Verdict):
    steps: list[Call] = Field(default=[], max_length=MOST_STEPS)


class Guided(Steps, Checklist):
    """Its fields come in the order of thinking: the checklist, the decision, the steps."""


def tree(asking: Asking, *, root_first: bool = False, checklist: bool = True) -> Outcome:
    if asking.chat.is_small:
        calls = outline(asking, root_first=root_first, checklist=checklist)
    else:
        prompt = asking.prompt("tree", asking.chat, root_first=root_first, checklist=checklist)
        reply = asking.chat.typed("plan", prompt, Guided if checklist else Steps, require_a_plan)
        asking.heed(reply)
        calls = reply.steps[::-1] if root_first else reply.steps
    return run_all(asking, calls)


def require_a_plan(reply: Steps) -> None:
    if reply.decision == "proceed":
        if not reply.steps or len(_inputs(reply.steps)) < len(reply.steps):
            raise ValueError("Give at least one step, and each step an id of its own.")
        try:
            graphlib.TopologicalSorter(_inputs(reply.steps)).prepare()
        except graphlib.CycleError:
            raise ValueError(
                "The steps read each other in a circle. Give no step a table's name."
            ) from None


def run_all(asking: Asking, calls: Sequence[Call]) -> Outcome:
    """The first failure, or else the outcome of the root: the last call that no other reads."""
    named, inputs = {call.id.lower(): call for call in calls}, _inputs(calls)
    order = graphlib.TopologicalSorter(inputs)
    order.prepare()
    done: dict[str, Outcome] = {}
    running: set[Future[Outcome]] = set()

    def carry_out(call: Call, before: list[Outcome]) -> Outcome:
        return asking.perform(link(asking, call, before))

    with asking.graph.workers() as pool:
        while order.is_active():
            running |= {
                pool.submit(carry_out, named[n], list(done.values())) for n in order.get_ready()
            }
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for outcome in (future.result() for future in finished):
                if outcome.error:
                    return outcome
                done[outcome.call.id.lower()] = outcome
                order.done(outcome.call.id.lower())
    root = done[next(n for n in reversed(named) if not any(n in read for read in inputs.values()))]
    root.doubts += [
        f"in {o.call.id}, {d}" for o in done.values() if o is not root for d in o.doubts
    ]
    return root


def _inputs(calls: Sequence[Call]) -> dict[str, set[str]]:
    ids = {call.id.lower() for call in calls}
    return {call.id.lower(): reads(call) & ids - {call.id.lower()} for call in calls}
