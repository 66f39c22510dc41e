"""The saved tools and the example pipelines nearest to a request. Only these reach a prompt."""

from __future__ import annotations

from lakewright.agents.build.draft import Draft
from lakewright.agents.examples import PIPELINES, Example, examples
from lakewright.sandbox.tools import Tool

_TOOLS, _EXAMPLES = 4, 2
_RELATED = 0.1  # the similarity below which a tool only distracts


def nearest_tools(draft: Draft, request: str, least_similarity: float = _RELATED) -> list[Tool]:
    known, overview = draft.workspace.library.all(), draft.toolbox.overview
    texts = [f"{tool.name.replace('_', ' ')}: {tool.description}" for tool in known]
    hits = overview.retriever.search(request, texts, _TOOLS)
    return [known[hit.position] for hit in hits if hit.similarity >= least_similarity]


def nearest_examples(draft: Draft) -> list[Example]:
    # One that only selects * shows a small model that code has stacked its tables already.
    known = [one for one in examples(PIPELINES) if len(one.query.split()) > 4]
    overview = draft.toolbox.overview
    hits = overview.retriever.search(overview.text, [one.request for one in known], _EXAMPLES)
    return [known[hit.position] for hit in hits]
