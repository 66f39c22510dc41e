"""A large model's reply: fenced blocks of SQL, tools and steps, each tried as it comes."""

from __future__ import annotations

import re
from dataclasses import replace

from lakewright.agents.build.discovery import offered_operators
from lakewright.agents.build.drafts import Draft, Writing
from lakewright.core.errors import LakewrightError, NeedsInput, Notice
from lakewright.core.names import quote
from lakewright.core.rows import Rows
from lakewright.models.chat import find_json, unfenced, without_thinking
from lakewright.operators.step import Step
from lakewright.plan.plan import parse_step
from lakewright.sandbox.tools import Tool

_BLOCK = re.compile(r"^[ \t]*```(\w*)[ \t]*\n(.*?)(?:^[ \t]*```|\Z)", re.S | re.M)
_NOTE = re.compile(r"^[ \t]*--\s*(key|assume|ask|name)\w*:[ \t]*(.*)\n?", re.I | re.M)


def try_reply(reply: str, writing: Writing) -> tuple[Draft, Rows]:
    """The last block makes the target. Those before it make tools, and tables that it can read."""
    blocks = [(kind.lower(), text) for kind, text in _BLOCK.findall(without_thinking(reply))]
    if not any(kind in ("python", "json") for kind, _ in blocks):
        blocks = [("sql", unfenced(reply))]
    workspace, tables, made = writing.workspace, list(writing.tables), ""
    for position, (kind, text) in enumerate(blocks, 1):
        sql, notes = split_comments(text)
        if kind == "python":
            workspace.add_tool(Tool.parse(text))
        elif kind == "json":
            tables.append(workspace.add(_step(text, [table.id for table in tables], writing)))
            made = tables[-1].id
        elif notes.get("ask") and not sql:
            raise NeedsInput(Notice("unclear_transformation", writing.target.name, notes["ask"][0]))
        elif position < len(blocks):
            made = _free(notes.get("name", [""])[0], writing)
            part = replace(
                writing, step_id=made, target=writing.target.model_copy(update={"columns": []})
            )
            tables.append(workspace.add(part.attempt(sql, tables)[0].step))
        else:
            break
    else:
        if not made:
            raise LakewrightError(
                "bad_reply", "The reply defines a tool, and no step that uses it."
            )
        sql, notes = f"select * from {quote(made)}", {}
    draft, rows = writing.attempt(sql, tables)
    draft.step.description = (
        " ".join(f"Assumed: {note}" for note in notes.get("assume", [])) or None
    )
    draft.key = [name.strip(' "`') for line in notes.get("key", [])[:1] for name in line.split(",")]
    return draft, rows


def split_comments(block: str) -> tuple[str, dict[str, list[str]]]:
    notes: dict[str, list[str]] = {}
    for kind, text in _NOTE.findall(block):
        notes.setdefault(kind.lower(), []).append(text.strip())
    return _NOTE.sub("", block).strip().rstrip(";"), notes


def _step(text: str, known: list[str], writing: Writing) -> Step:
    """Nothing that names a location can come from a model."""
    try:
        data = find_json(text)
    except ValueError as error:
        raise LakewrightError("bad_reply", str(error)) from None
    if data.setdefault("op", "tool") not in (allowed := ["tool", *offered_operators()]):
        raise LakewrightError("bad_reply", f"A step's op is one of: {', '.join(allowed)}.")
    step = parse_step(data | {"id": _free(str(data.get("id", "")), writing)})
    if isinstance(step, Notice):
        raise LakewrightError(step.code, step.message)
    least, most = step.arity
    if not set(step.inputs) <= set(known) or not max(least, 1) <= len(step.inputs) <= (
        most or len(known)
    ):
        raise LakewrightError("unknown_input", f"Give `inputs` from among: {', '.join(known)}.")
    return step


def _free(name: str, writing: Writing) -> str:
    if writing.workspace.new_id(name) != name or name == writing.step_id:
        message = f"Give each step before the last a new name in lower case, not '{name}'."
        raise LakewrightError("bad_id", message)
    return name
