"""Planning with a small model. It picks tools and words each step; arguments come later."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from lakewright.agents.ask.asking import Asking
from lakewright.agents.ask.calls import Call
from lakewright.agents.ask.performing import Outcome
from lakewright.agents.ask.prompts import render
from lakewright.agents.ask.small.linking import searchable
from lakewright.core.errors import ModelError
from lakewright.models.chat import find_json
from lakewright.models.protocol import Message

MOST_STEPS = 3
_JUDGES = (
    r"(?i)\b(?:whether|(?:say|tell(?: me)?|decide|judge|check) if"
    r"|classify|categori[sz]e|label each|sentiment|summari[sz]e|translate)\b"
)
# A question, and its steps. Those whose tools are not on offer are not shown.
_EXAMPLES = (
    (
        "What is the average fee of each depot?",
        [("nl2sql", "What is the average fee of each depot?")],
    ),
    (
        "List five books and say whether each is for children.",
        [("nl2sql", "List five books."), ("llm_rows", "Is this book for children?")],
    ),
    ("What does the handbook say about parking?", [("search", "parking")]),
    ("Which planets have rings?", [("llm", "Which planets have rings?")]),
    ("Search the web for tide times in Brest.", [("web_search", "tide times in Brest")]),
    ("Which member has the most loans?", [("nl2sql", "Which member has the most loans?")]),
)


def one_step(asking: Asking) -> Call | None:
    """The question as a single call, unless it looks as if it needs a plan."""
    tables, tool = asking.grounding.tables, None
    if not tables:
        tool = "llm"
    elif tables[0].columns == ["path", "content"] or asking.tools == ["search"]:
        tool = "search"
    elif not ("llm_rows" in asking.tools and re.search(_JUDGES, asking.question)):
        tool = "nl2sql"
    return (
        Call(id="answer", tool=tool, intent=asking.question)
        if tool and tool in asking.tools
        else None
    )


def outline(asking: Asking, *, root_first: bool = False, checklist: bool = False) -> list[Call]:
    """A chain of steps, each of which reads the one before."""
    tools, way = _offered(asking), -1 if root_first else 1
    history = [
        Message(
            "system", render("small_plan", tools=tools, root_first=root_first, checklist=checklist)
        )
    ]
    for question, steps in _shown(tools):
        reply = {"steps": [{"tool": tool, "intent": intent} for tool, intent in steps[::way]]}
        history += [Message("user", question), Message("assistant", json.dumps(reply))]
    listed = {"type": "array", "items": _step_schema(tools), "minItems": 1, "maxItems": MOST_STEPS}
    schema = {"type": "object", "properties": {"steps": listed}, "required": ["steps"]}
    given = _draw(asking, "plan", [*history, Message("user", asking.question)], schema).get("steps")
    calls: list[Call] = []
    for step in (given if isinstance(given, list) else [])[:MOST_STEPS][::way]:
        calls.append(_call(asking, step, calls))
    if (
        "llm_rows" in tools
        and {call.tool for call in calls} == {"nl2sql"}
        and (halves := _halves(asking.question))
    ):
        rows = Call(id="step_1", tool="nl2sql", intent=halves[0])
        return [rows, Call(id="step_2", tool="llm_rows", intent=halves[1], inputs=[rows.id])]
    if len({call.tool for call in calls}) == 1:  # it drops a condition when it splits one query
        return [calls[0].model_copy(update={"id": "answer", "intent": asking.question})]
    return calls or [_call(asking, None, [])]


def next_step(asking: Asking, memory: Sequence[Outcome]) -> Call | None:
    """None once the last result is the answer."""
    done = [outcome.call for outcome in memory if outcome.step]
    if memory and memory[-1].error:
        return memory[-1].call.model_copy(update={"args": {}})
    if len(done) == MOST_STEPS:
        return None
    tools = _offered(asking)
    history = [
        Message("system", render("small_plan", tools=tools, root_first=False, checklist=False))
    ]
    for question, steps in _shown(tools):
        history.append(Message("user", question))
        for tool, intent in steps:
            history += [
                Message("assistant", json.dumps({"tool": tool, "intent": intent})),
                Message("user", "Done. Next?"),
            ]
        history.append(Message("assistant", json.dumps({"tool": "finish", "intent": ""})))
    history.append(Message("user", asking.question))
    for call in done:
        rows = asking.graph.rows(asking.graph.results[call.id])
        gave = f"Done: {rows.count} rows of {', '.join(rows.schema.names[:12])}. Next?"
        history += [
            Message("assistant", call.model_dump_json(include={"tool", "intent"})),
            Message("user", gave),
        ]
    step = _draw(asking, "next step", history, _step_schema([*tools, *["finish"] * bool(done)]))
    if done and step.get("tool") in ("finish", done[-1].tool):
        return None
    call, whole = _call(asking, step, done), one_step(asking)
    return whole if whole and not done and whole.tool == call.tool else call


def _halves(question: str) -> tuple[str, str] | None:
    """The rows and the judgement in "list X and say whether Y", which it may leave to one query."""
    judges = re.search(_JUDGES, question)
    joins = list(
        re.finditer(r"(?i),?\s+and\s+|[.;]\s+", question[: judges.start()] if judges else "")
    )
    if not joins:
        return None
    rest = question[joins[-1].end() :]
    return f"{question[: joins[-1].start()]}.", rest[0].upper() + rest[1:]


def _offered(asking: Asking) -> list[str]:
    """Relational tools only in place of SQL, and its own knowledge only in place of data."""
    tables = asking.grounding.tables
    idle = {"filter", "join", "append", "count"} if "nl2sql" in asking.tools else set()
    idle |= {"llm"} if tables else {"nl2sql"}
    idle |= set() if searchable(asking, tables[:3]) else {"search"}
    return [tool for tool in asking.tools if tool not in idle] or list(asking.tools)


def _shown(tools: Sequence[str]) -> list[tuple[str, list[tuple[str, str]]]]:
    return [(question, steps) for question, steps in _EXAMPLES if all(t in tools for t, _ in steps)]


def _step_schema(tools: Sequence[str]) -> dict[str, Any]:
    keys = {"tool": {"enum": list(tools)}, "intent": {"type": "string", "maxLength": 300}}
    return {"type": "object", "properties": keys, "required": list(keys)}


def _draw(
    asking: Asking, purpose: str, history: list[Message], schema: dict[str, Any]
) -> dict[str, Any]:
    try:
        return dict(find_json(asking.chat.texts(purpose, history, 300, json_schema=schema)[0]))
    except ValueError:
        return {}


def _call(asking: Asking, step: Any, before: Sequence[Call]) -> Call:
    if not isinstance(step, dict) or step.get("tool") not in asking.tools:
        fix = "Try --planner auto, or a stronger model with --model."
        raise ModelError("bad_reply", f"{asking.chat.model.name} chose none of the tools. {fix}")
    intent = str(step.get("intent") or asking.question)
    return Call(
        id=f"step_{len(before) + 1}",
        tool=step["tool"],
        intent=intent,
        inputs=[c.id for c in before[-1:]],
    )
