"""The default: start with the cheapest planner that suits, and escalate when it fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from lakewright.agents.ask.asking import Asking, Planner
from lakewright.agents.ask.performing import Outcome
from lakewright.agents.ask.planners import PLANNERS
from lakewright.agents.ask.planners.refiner import refined
from lakewright.agents.ask.small.linking import link
from lakewright.agents.ask.small.outlining import one_step
from lakewright.core.errors import LakewrightError, ModelError, Unanswerable
from lakewright.engine.entries import Attempt
from lakewright.models.chat import Chat

_WORTH_ANOTHER_TRY = ("bad_reply", "reply_cut_off", "prompt_too_long")


def direct(asking: Asking) -> Outcome:
    """The question as its own one step: a small model does worse if it plans first."""
    call = one_step(asking)
    assert call is not None
    return refined(asking, asking.perform(link(asking, call, []) or call))


def answer(
    asking: Asking, planner: str, stronger: Callable[[], Chat] | None, route: list[Attempt]
) -> Outcome:
    """Each attempt is added to ``route``, with why it was made and how it ended."""
    planners: dict[str, Planner] = {**PLANNERS, "direct": direct}
    ladder = (
        _ladder(asking, stronger) if planner == "auto" else [(planner, asking, "it was asked for")]
    )
    kept: Outcome | None = None
    failure: LakewrightError | None = None
    for name, rung, why in ladder:
        if kept and rung.chat.is_small:
            continue  # the same small model would only write the same query
        route.append(attempt := Attempt(planner=name, model=rung.chat.model.name, why=why))
        try:
            outcome = planners[name](rung)
        except (ModelError, Unanswerable) as error:
            attempt.outcome = error.message
            may_be_wrong = isinstance(error, Unanswerable) and rung.chat.is_small and stronger
            if not (error.code in _WORTH_ANOTHER_TRY or may_be_wrong):
                raise
            failure = error if may_be_wrong else failure or error  # a query that failed says more
            continue
        attempt.outcome = outcome.fault or "answered"
        if outcome.error:
            failure = outcome.error
            if query := outcome.call.args.get("query"):
                failure.message += f"\nThe query was:\n{query}"
            continue
        kept = outcome
        # These two have seen their result, and stand by it.
        if outcome.is_sound or (name in ("iterative", "cascade") and not rung.chat.is_small):
            break
    if kept is None:
        assert failure is not None
        raise failure
    return kept


def _ladder(
    asking: Asking, stronger: Callable[[], Chat] | None
) -> Iterator[tuple[str, Asking, str]]:
    if not asking.chat.is_small:
        yield "tree", asking, "one call can plan it"
        yield "iterative", asking, "the one-call plan fell short, and this planner sees each result"
    elif first := one_step(asking):
        yield "direct", asking, "it looks like one step, which a small model does best unplanned"
        if not stronger:
            same_tool = replace(asking, tools=[first.tool])  # a judgement is no cure for broken SQL
            yield "cascade", same_tool, "one step failed, and smaller ones may not"
    else:
        yield (
            "cascade",
            asking,
            "it needs several steps, and a small model takes one decision at a time",
        )
    if stronger:
        chat = stronger()
        asking.assumptions.clear()
        better = replace(asking, chat=chat, linker=chat)
        yield (
            "tree-reasoning",
            better,
            f"{asking.chat.model.name} fell short, and a stronger model is named",
        )
        yield "iterative", better, "its one-call plan fell short too"
