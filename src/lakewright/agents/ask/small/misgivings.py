"""Reasons to doubt that a small model's query answers its question. They never write any SQL."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from sqlglot import exp

from lakewright.agents.ask.small.choosing import ASKING_WORDS
from lakewright.agents.queries import doubts as shared
from lakewright.agents.queries.doubts import Doubt, Trial
from lakewright.core.types import family

_EXTREME = r"\w+est|most|least|max\w*|min\w*|top|bottom|first|last|main|latest|best|worst"
_DENIAL = r"not|no|never|without|\w+n't|except|neither|nor|other than|exclud\w+|missing|unknown"
# What a query does, the words that always ask for it, and the words that allow it.
_OPERATIONS = (
    ("an average", (exp.Avg,), r"average|mean", r"average\w*|mean|avg|rate|share|proportion"),
    (
        "an extreme",
        (exp.Max, exp.Min, exp.Limit),
        r"most (?!than)\w+|fewest",
        rf"{_EXTREME}|\d+|any|all",
    ),
    ("a maximum", (exp.Max,), None, r"\w+est|most|max\w*|top|last|any|all"),
    ("a minimum", (exp.Min,), None, r"\w+est|least|min\w*|bottom|first|any|all"),
    ("a range", (exp.Between,), None, r"between|from|range|during|within|in \d+"),
    ("an order", (exp.Order,), r"sort\w*|order(?:ed)? by|alphabetical\w*|(?:a|de)scending", r"\w+"),
    (
        "an exclusion",
        (exp.Not, exp.NEQ, exp.Except, exp.Is),
        r"not|never|without|\w+n't",
        rf"{_DENIAL}|ha(?:ve|s)",
    ),
)


def misgivings(trial: Trial, of_the_result: Sequence[str]) -> list[Doubt]:
    found = [Doubt(1.5, reason) for reason in of_the_result[:1]]
    return found + [doubt for rule in RULES for doubt in rule(trial)]


def columns_match(trial: Trial) -> Iterator[Doubt]:
    evidence = trial.evidence
    named_at = {tuple(places) for name, places in evidence.named.items() if name in trial.used}
    for name, places in evidence.named.items():
        is_unused = (
            name not in trial.used and tuple(places) not in named_at and not trial.tree.is_star
        )
        if is_unused and name.lower() not in ASKING_WORDS:
            yield Doubt(0.8, f"it does not use the column {name}")
    for name in sorted(trial.used & set(evidence.columns) - evidence.hinted):
        yield Doubt(0.2, f"the question does not mention the column {name}")
    for total in trial.tree.find_all(exp.Sum, exp.Avg):
        for table in evidence.tables:
            column = table.profile.column(total.this.name)
            if column and column.family == "text" and not re.match(r"-?\d", str(column.max)):
                yield Doubt(1.5, f"it computes with {column.name}, which holds text")


def operations_match(trial: Trial) -> Iterator[Doubt]:
    tree, says = trial.tree, trial.evidence.says
    for what, nodes, asks, allows in _OPERATIONS:
        if tree.find(*nodes):
            if not says(allows):
                yield Doubt(0.8, f"the question does not ask for {what}")
        elif asks and says(asks):
            yield Doubt(1, f"the question seems to ask for {what}")
    if says("each|per") and tree.find(exp.AggFunc) and not tree.find(exp.Group):
        yield Doubt(1, "the question seems to ask for a row for each")
    has_figure = any(family(kind) == "number" for kind in trial.rows.schema.types)
    is_listing = not tree.find(exp.AggFunc) and trial.rows.count != 1 and not says("each|per")
    if says("how many|count the") and (is_listing or not has_figure):
        yield Doubt(1, "the question seems to ask for a number")


RULES = (
    shared.numbers_match,
    shared.values_match,
    shared.comparisons_match,
    operations_match,
    columns_match,
)
