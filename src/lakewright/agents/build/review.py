"""The last look at a generated plan, after the checker has passed it.

A model can object to a plan here, and never let one through: the checker runs again before the run.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field
from sqlglot import exp

from lakewright.agents.build.prompts import render
from lakewright.agents.build.workspace import Workspace
from lakewright.core.errors import Notice
from lakewright.core.readonly import parse_query
from lakewright.core.secrets import redact
from lakewright.core.yaml import to_yaml
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message
from lakewright.operators.join import Join
from lakewright.operators.load import Load
from lakewright.operators.python import Python
from lakewright.operators.sql import Sql
from lakewright.operators.step import Step
from lakewright.operators.tool import UseTool
from lakewright.plan.plan import Plan

_FEWER = re.compile(
    r"(?i)\b(?:only|keep|filter|drop|remov|exclud|dedup|duplicat|distinct|unique|per|each|total|count|top|where)"
)
_MORE = re.compile(r"(?i)\b(?:explode|unnest|split|unpivot|melt|(?:one|a) row (?:for|per))")


class Verdict(BaseModel):
    verdict: Literal["approve", "repair", "reject"]
    reason: str = Field(default="", description="one or two sentences; empty if approved")


class ShortVerdict(BaseModel):
    verdict: Literal["approve", "reject"]


def review(
    plan: Plan, conversation: str, surprises: list[Notice], workspace: Workspace, chat: Chat
) -> Verdict:
    data, library = plan.redacted(), workspace.discovery.library
    if plan.tools:  # only new code needs reading
        data["tools"] = {
            name: source if name in workspace.new_tools else str(library.get(name))
            for name, source in plan.tools.items()
        }
    steps = workspace.steps.values()  # in which a load of many tables is one for each, by name
    tried = [step.id for step in steps if step.op not in ("load", "check")]
    if len(to_yaml(data)) > chat.prompt_characters // 2:  # what code wrote is listed below anyway
        data["steps"] = [step for step in data["steps"] if step["op"] not in ("extract", "load")]
    prompt = render(
        "review",
        small=chat.is_small,
        conversation=conversation[-chat.prompt_characters // 4 :],
        plan=to_yaml(data).strip()[: chat.prompt_characters // 2],
        reads=[redact(str(place)) for step in plan.steps for place in step.reads()][:200],
        writes=[redact(load.summary()) for load in steps if isinstance(load, Load)][:200],
        counts={name: workspace.rows(name).count for name in tried[:200]},
        surprises=[] if chat.is_small else surprises,
    )
    if chat.is_small:
        return Verdict(
            verdict=chat.typed("review", [Message("user", prompt)], ShortVerdict).verdict
        )
    return chat.typed("review", [Message("user", prompt)], Verdict)


def surprises(plan: Plan, request: str, workspace: Workspace) -> Iterator[Notice]:
    """Steps that lost or multiplied rows in the trial, with nothing in them or the request to say why."""
    for step in (s for s in plan.steps if s.inputs and s not in plan.loads and s.op != "check"):
        if workspace.is_partial(step.id) or not (may := _may_change(step, request)):
            continue
        counts, count = (
            [workspace.rows(name).count for name in step.inputs],
            workspace.rows(step.id).count,
        )
        if count > max(counts) and not may[1]:
            message = (
                f"It turns {max(counts):,} rows into {count:,}. Look for a join key that repeats."
            )
            yield Notice("rows_multiplied", step.id, message)
        elif count < (before := _expected(step, counts)) and not may[0]:
            yield Notice(
                "rows_lost",
                step.id,
                f"It turns {before:,} rows into {count:,}, though nothing filters them.",
            )


def _expected(step: Step, counts: list[int]) -> int:
    """An inner join keeps the rows of its larger side, if each of them has a match."""
    kinds: list[str] = [step.how] if isinstance(step, Join) else []
    kinds += (
        [j.side or "inner" for j in parse_query(step.query).find_all(exp.Join)]
        if isinstance(step, Sql)
        else []
    )
    return max(counts) if set(kinds) == {"inner"} else min(counts)


def _may_change(step: Step, request: str) -> tuple[bool, bool] | None:
    """Whether the step is meant to give fewer rows, and whether more. None if there is no telling."""
    if isinstance(step, Join):
        return step.how in ("semi", "anti"), step.how == "full"
    if isinstance(step, UseTool | Python):
        return bool(_FEWER.search(request) or getattr(step, "columns", None)), bool(
            _MORE.search(request)
        )
    if not isinstance(step, Sql):
        return None
    tree = parse_query(step.query)
    fewer = tree.find(
        exp.Where,
        exp.AggFunc,
        exp.Group,
        exp.Distinct,
        exp.Limit,
        exp.Qualify,
        exp.SetOperation,
        exp.Pivot,
    )
    return bool(fewer), bool(
        tree.find(exp.SetOperation, exp.Unnest, exp.Explode, exp.Pivot, exp.GenerateSeries)
    )
