"""What a planner writes: calls of tools. Code turns them into steps, and alone names a location."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, Field
from pydantic.fields import FieldInfo

from lakewright.core.errors import UsageError, suggest
from lakewright.core.settings import Settings
from lakewright.operators import operator
from lakewright.operators.step import Splittable

TOOLS = ("nl2sql", "filter", "join", "append", "count", "llm", "llm_rows", "search", "web_search")
_OTHER_NAMES = {
    "sql": "nl2sql",
    "smartnl2sql": "nl2sql",
    "select": "filter",
    "join_2": "join",
    "nl2llm": "llm",
    "rowwise_nl2llm": "llm_rows",
}
SET_BY_CODE = {*Splittable.model_fields, "pushdown", "source", "table", "budget"}


class Call(BaseModel):
    id: str = Field(description="a short name in snake_case, by which later steps read its result")
    tool: str
    inputs: list[str] = Field(
        default=[], description="tables and earlier steps; nl2sql needs none listed"
    )
    intent: str = Field(default="", description="what the step does, in one plain sentence")
    args: dict[str, Any] = {}

    def __str__(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


def tool_name(name: str) -> str:
    return _OTHER_NAMES.get(name.strip().lower(), name.strip().lower())


def usable_tools(chosen: Sequence[str] | None, settings: Settings) -> list[str]:
    barred = (
        {"llm_rows": "it shows rows to a model, which `share schema` forbids"}
        if settings.share == "schema"
        else {}
    )
    if settings.web_search is None:
        barred["web_search"] = "lakewright.toml names no engine under [web_search]"
    for name in map(tool_name, chosen or []):
        if name not in TOOLS:
            raise UsageError(
                "unknown_tool", f"There is no tool '{name}'. {suggest(name, TOOLS, 'tools')}"
            )
        if name in barred:
            raise UsageError("tool_unavailable", f"{name} cannot be used: {barred[name]}.")
    return [
        name for name in TOOLS if name in map(tool_name, chosen or TOOLS) and name not in barred
    ]


def specification(tool: str) -> str:
    """An operator's own docstring and parameters."""
    kind = operator(tool)
    fields = {name: field for name, field in kind.model_fields.items() if name not in SET_BY_CODE}
    args = ", ".join(_parameter(name, field) for name, field in fields.items())
    inputs = {(0, 0): "no input", (2, 2): "two inputs", (1, None): "inputs"}.get(
        kind.arity, "one input"
    )
    return f"{tool} ({inputs}; args: {args or 'none'}): {' '.join((kind.__doc__ or '').split())}"


def _parameter(name: str, field: FieldInfo) -> str:
    choices = (
        "|".join(get_args(field.annotation)) if get_origin(field.annotation) is Literal else ""
    )
    usual = choices or (field.default if isinstance(field.default, int) else "")
    return name + "?" * (not field.is_required()) + (f"={usual}" if usual else "")
