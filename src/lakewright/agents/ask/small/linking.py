"""Binding a step for a small model: code supplies all that it can."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from lakewright.agents.ask.asking import Asking
from lakewright.agents.ask.calls import Call
from lakewright.agents.ask.joins import is_key
from lakewright.agents.ask.performing import Outcome
from lakewright.agents.ask.small.writing import write
from lakewright.catalog.links import Table
from lakewright.catalog.words import mentions, words
from lakewright.core.names import unused

_YES_OR_NO = r"(?i)^\W*(?:is|are|does|do|did|was|were|has|have|can|would|will)\b|\b(?:whether|if)\b"
_INDIRECT = r"(?i)^.*?\b(?:whether|if) (?:each(?: \w+)?|it|they) (?:is|are) (.*?)\W*$"
_CHOICES = r"((?:[\w-]+, )*[\w-]+),? or ([\w-]+)\W*$"
_PROSE = 60  # characters, from which a column's values are text to be searched


def link(asking: Asking, call: Call, before: Sequence[Call | Outcome]) -> Call | None:
    """None for a tool whose arguments the model has to write itself."""
    done = [step.call.id for step in before if isinstance(step, Outcome) and step.step]
    results = list(map(asking.graph.table, done[-1:]))
    tables = [*results, *asking.grounding.tables]
    inputs: list[str]
    args: dict[str, Any]
    if call.tool == "nl2sql":
        return write(asking, call, tables)
    if call.tool == "llm":
        inputs, args = [], {"question": call.intent}
    elif call.tool == "web_search":
        inputs, args = [], {"query": call.intent}
    elif call.tool == "search" and (found := searchable(asking, tables)):
        inputs, args = [found[0]], {"query": call.intent, "column": found[1]}
    elif call.tool == "llm_rows" and tables:
        inputs, args = [tables[0].id], _judgement(call.intent, tables[0])
    else:
        return None
    return call.model_copy(update={"inputs": inputs, "args": args})


def searchable(asking: Asking, tables: Sequence[Table]) -> tuple[str, str] | None:
    """The first table with documents, vectors or prose, and that column."""
    for table in tables:
        vectors = asking.graph.lake.vectors(table.id) if asking.graph.entry(table.id) else []
        prose = [
            column.name
            for column in table.profile.columns
            if (column.name, column.family) == ("content", "bytes")
            or (column.family == "text" and any(len(str(v)) >= _PROSE for v, _ in column.frequent))
        ]
        for column in [*vectors, *prose]:
            return table.id, column
    return None


def _judgement(instruction: str, table: Table) -> dict[str, Any]:
    instruction = re.sub(_INDIRECT, r"Is this \1?", instruction)  # told to say whether, it says yes
    kind: str | list[str] = "boolean" if re.search(_YES_OR_NO, instruction) else "text"
    if (choices := re.search(_CHOICES, instruction)) and choices[2].lower() not in ("no", "not"):
        kind = [*choices[1].split(", "), choices[2]]
    texts = [c.name for c in table.profile.columns if c.family == "text" and not is_key(c.name)]
    named = list(mentions(texts, words(instruction)))
    column = unused("judgement", table.columns)
    return {"instruction": instruction, "using": named or texts, "columns": {column: kind}}
