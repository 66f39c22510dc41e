"""What a small model is asked about a question's words, one constrained decision at a time."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, cast, get_args

from lakewright.agents.small.decisions import after_examples, decided, escaped, json_reply, worked
from lakewright.catalog.charts import Form
from lakewright.core.errors import ModelError
from lakewright.models.chat import Chat, without_thinking
from lakewright.models.protocol import Message

Step = tuple[str, str]  # a tool, and what it is to do
MOST_STEPS = 3


def chart_form(chat: Chat, question: str) -> Form:
    return cast(Form, decided(chat, "form", question, get_args(Form)).answer)


def follows(chat: Chat, earlier: str, question: str) -> bool:
    choice = decided(chat, "follows", f"1. {earlier}\n2. {question}", ["follows", "new"])
    return choice.answer == "follows"


def answers_to(chat: Chat, instruction: str) -> str | list[str]:
    """The type of a judgement: boolean, text, or labels from among the instruction's own words."""
    said = {word.strip(".,;:?!\"'") for word in instruction.split()} - {""}
    word = f"(?:{'|'.join(map(escaped, sorted(said)))})"
    pattern = f"(?:yes, no|any text|{word}(?: {word})?(?:, {word}(?: {word})?){{1,11}})"
    for reply in chat.drawn(
        "type of answer", after_examples("answers", instruction), 60, pattern=pattern
    ):
        labels = list(dict.fromkeys(without_thinking(reply).strip().split(", ")))
        if labels == ["yes", "no"]:
            return "boolean"
        if len(labels) > 1 and all(label in instruction for label in labels):
            return labels
    return "text"


def outline(
    chat: Chat, question: str, tools: Sequence[str], root_first: bool, checklist: bool
) -> list[Step]:
    """A chain of steps, each of which reads the one before."""
    way = -1 if root_first else 1
    history = [_planning(tools, root_first, checklist)]
    for asked, steps in _plans(tools):
        reply = {"steps": [_as_json(step) for step in steps[::way]]}
        history += [Message("user", asked), Message("assistant", json.dumps(reply))]
    listed = {"type": "array", "items": _schema(tools), "minItems": 1, "maxItems": MOST_STEPS}
    schema = {"type": "object", "properties": {"steps": listed}, "required": ["steps"]}
    given = json_reply(chat, "plan", [*history, Message("user", question)], schema).get("steps")
    given = given if given and isinstance(given, list) else [None]
    return [_step(chat, step, tools, question) for step in given[:MOST_STEPS][::way]]


def next_step(
    chat: Chat, question: str, tools: Sequence[str], done: Sequence[tuple[Step, str]]
) -> Step:
    """``done`` holds each step so far, with what it gave. The tool may be "finish"."""
    history = [_planning(tools)]
    shown = [(asked, [(step, "") for step in steps]) for asked, steps in _plans(tools)]
    for asked, steps in [*shown, (question, list(done))]:
        history.append(Message("user", asked))
        for step, gave in steps:
            history.append(Message("assistant", json.dumps(_as_json(step))))
            history.append(Message("user", f"Done{gave}. Next?"))
        history.append(Message("assistant", json.dumps(_as_json(("finish", "")))))
    allowed = [*tools, "finish"] if done else tools
    reply = json_reply(chat, "next step", history[:-1], _schema(allowed))
    return _step(chat, reply, allowed, question)


def _planning(tools: Sequence[str], root_first: bool = False, checklist: bool = False) -> Message:
    order = ", the last step first" if root_first else ""
    lines = [f"You plan the steps that answer a question, in JSON{order}. Most take one step."]
    if checklist:
        lines.append("Consider what the database holds, how to ask it, and which tool is needed.")
    lines += [f"{tool} {worked()['tools'][tool]}." for tool in tools]
    return Message("system", "\n".join(lines))


def _plans(tools: Sequence[str]) -> list[tuple[str, list[Step]]]:
    """The worked plans whose tools are all on offer."""
    plans = worked()["plans"]
    return [(asked, steps) for asked, *steps in plans if all(tool in tools for tool, _ in steps)]


def _as_json(step: Step) -> dict[str, str]:
    return {"tool": step[0], "intent": step[1]}


def _schema(tools: Sequence[str]) -> dict[str, Any]:
    keys = {"tool": {"enum": list(tools)}, "intent": {"type": "string", "maxLength": 300}}
    return {"type": "object", "properties": keys, "required": list(keys)}


def _step(chat: Chat, given: Any, tools: Sequence[str], question: str) -> Step:
    if not isinstance(given, dict) or given.get("tool") not in tools:
        fix = "Try --planner auto, or a stronger model with --model."
        raise ModelError("bad_reply", f"{chat.model.name} chose none of the tools. {fix}")
    return given["tool"], str(given.get("intent") or question)
