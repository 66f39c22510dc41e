"""When the steps of a plan run: a tree's side by side, and a cascade's while the next is bound."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from lakewright.agents.ask.calls import Call, Intent
from lakewright.agents.ask.inquiry import Inquiry, Outcome
from lakewright.core.errors import LakewrightError


@dataclass(frozen=True)
class Started:
    call: Call
    outcome: Future[Outcome]


# Binds a step, given those before and after it. What it returns has not run yet.
Linker = Callable[[Inquiry, Intent, Sequence[Started], Sequence[Intent]], Outcome]


def require_own_ids(steps: Sequence[Intent]) -> None:
    if len({step.id.lower() for step in steps}) < len(steps):
        raise LakewrightError("bad_reply", "Give each step an id of its own.")


def run_tree(inquiry: Inquiry, calls: Sequence[Call]) -> Outcome:
    """The first failure, or else the outcome of the root: the last call that no other reads."""
    require_own_ids(calls)
    named = {call.id.lower(): call for call in calls}
    inputs = {name: call.reads() & named.keys() - {name} for name, call in named.items()}
    order = graphlib.TopologicalSorter(inputs)
    try:
        order.prepare()
    except graphlib.CycleError:
        message = "The steps read each other in a circle. Give no step a table's name."
        raise LakewrightError("bad_reply", message) from None
    done: dict[str, Outcome] = {}
    running: set[Future[Outcome]] = set()
    with inquiry.workspace.workers() as pool:
        while order.is_active():
            running |= {pool.submit(inquiry.perform, Outcome(named[n])) for n in order.get_ready()}
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for outcome in (future.result() for future in finished):
                if outcome.error:
                    return outcome
                done[outcome.call.id.lower()] = outcome
                order.done(outcome.call.id.lower())
    read = set().union(*inputs.values())
    return done[next(name for name in reversed(named) if name not in read)]


def run_cascade(
    inquiry: Inquiry, steps: Sequence[Intent], link: Linker, refine: Callable[[Outcome], Outcome]
) -> Outcome:
    """The first failure, or else the outcome of the last step."""

    def run(bound: Outcome, inputs: Sequence[Started]) -> Outcome:
        before = [started.outcome.result() for started in inputs]
        return _first_failure(before) or refine(inquiry.perform(bound))

    started: list[Started] = []
    with inquiry.workspace.workers(len(steps)) as pool:
        for position, step in enumerate(steps):
            if _first_failure([one.outcome.result() for one in started if one.outcome.done()]):
                break
            bound = link(inquiry, step, started, steps[position + 1 :])
            inputs = [one for one in started if one.call.id.lower() in bound.call.reads()]
            started.append(Started(bound.call, pool.submit(run, bound, inputs)))
        outcomes = [one.outcome.result() for one in started]
    return _first_failure(outcomes) or outcomes[-1]


def _first_failure(outcomes: Sequence[Outcome]) -> Outcome | None:
    return next((outcome for outcome in outcomes if outcome.error), None)
