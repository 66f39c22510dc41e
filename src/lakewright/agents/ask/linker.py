"""Binding a step that is given in words to its inputs and arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from lakewright.agents.ask.asking import Asking
from lakewright.agents.ask.calls import Call, tool_name
from lakewright.agents.ask.performing import Outcome
from lakewright.agents.ask.small import linking


class Binding(BaseModel):
    inputs: list[str] = []
    args: dict[str, Any]


def link(
    asking: Asking, call: Call, before: Sequence[Call | Outcome], after: Sequence[Call] = ()
) -> Call:
    """``before`` holds the earlier steps: outcomes of those that have run, and the others' calls."""
    if call.args or (tool_name(call.tool) in ("append", "count") and call.inputs):
        return call
    if asking.linker.is_small and (
        bound := linking.link(replace(asking, chat=asking.linker), call, before)
    ):
        return bound
    done = [step for step in before if isinstance(step, Outcome)]
    running = [step for step in before if isinstance(step, Call)]
    prompt = asking.prompt("link", asking.linker, done, running=running, step=call, after=after)
    binding = asking.linker.typed(f"link {call.id}", prompt, Binding)
    return call.model_copy(update=binding.model_dump())
