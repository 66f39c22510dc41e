"""Finding the tools, operators and examples that bear on a request. Only these reach a prompt."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lakewright.agents.queries.library import Example, examples
from lakewright.catalog.retrieval import Retriever
from lakewright.core.yaml import read_yaml
from lakewright.operators import operator, operator_names, specification
from lakewright.operators.step import Step
from lakewright.sandbox.tools import Library, Tool

AIDS = ("examples", "tools")
# A model is never offered those that read or write a location. The rest of ours are plain SQL.
_NOT_OFFERED = {"extract", "load", "sql", "filter", "join", "append", "count", "tool", "chart"}
_NOT_OFFERED |= {"llm_rows"}  # a trial of it would cost a call for every row


@dataclass(frozen=True)
class ToolExample:
    request: str
    code: str
    given: Any
    gives: Any


@cache
def tool_examples() -> list[ToolExample]:
    return [
        ToolExample(**entry) for entry in read_yaml(Path(__file__).with_name("tool_examples.yaml"))
    ]


@dataclass
class Discovery:
    library: Library
    retriever: Retriever
    aids: Collection[str] = AIDS

    def tools(self, request: str, count: int) -> list[tuple[Tool, float]]:
        known = self.library.all() if "tools" in self.aids else []
        hits = self.retriever.search(
            request, [f"{t.name.replace('_', ' ')}: {t.description}" for t in known], count
        )
        return [(known[hit.position], hit.similarity) for hit in hits]

    def operators(self, request: str, count: int) -> list[str]:
        specifications = [specification(name) for name in offered_operators()]
        return [
            specifications[hit.position]
            for hit in self.retriever.search(request, specifications, count)
        ]

    def pipelines(self, request: str, count: int) -> list[Example]:
        # Those that only select * show a small model that code has stacked its tables already.
        known = [e for e in examples() if not re.fullmatch(r"SELECT \* FROM \w+;", e.query)]
        known = known if "examples" in self.aids else []
        return [
            known[hit.position]
            for hit in self.retriever.search(request, [e.request for e in known], count)
        ]

    def tool_examples(self, request: str, count: int) -> list[ToolExample]:
        known = tool_examples()
        return [
            known[hit.position]
            for hit in self.retriever.search(request, [e.request for e in known], count)
        ]


def offered_operators() -> list[str]:
    """Another package's operator is offered if it takes an input and names no place of its own."""
    others = (name for name in operator_names() if name not in _NOT_OFFERED)
    return [
        name
        for name in others
        if operator(name).reads is Step.reads and operator(name).arity[1] != 0
    ]
