"""When not to answer. A small model always writes a query, so code looks for the signs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from sqlglot import exp

from lakewright.agents.ask.asking import Asking
from lakewright.agents.ask.joins import is_key
from lakewright.agents.ask.small.choosing import ASKING_WORDS
from lakewright.agents.ask.small.mending import mend
from lakewright.agents.queries.evidence import Evidence, alike
from lakewright.catalog.links import Table
from lakewright.catalog.words import words
from lakewright.core.errors import LakewrightError, NeedsInput, Notice, Unanswerable

_MOSTLY = 2 / 3
_RELATED = 0.25  # the similarity from which a table may be meant though no word of it is used


def subject(asking: Asking, text: str, chosen: list[str], tables: Sequence[Table]) -> list[str]:
    """The tables to use, unless the question is about none, or as much about one as its twin."""
    ranking = asking.grounding.ranking
    if not chosen:
        chosen = [table.id for table in tables[:1] if ranking[table.id] >= _RELATED]
    if not chosen:
        listed = ", ".join(list(ranking)[:10]) or "none"
        raise Unanswerable(
            f"Nothing in the sources matches the question's words. The tables are: {listed}."
        )
    first, said = next(table for table in tables if table.id == chosen[0]), set(words(text))
    twins = [
        table.id for table in tables if table.columns == first.columns and table.id not in chosen
    ]
    apart = set(words(first.id)) - {word for twin in twins for word in words(twin)}
    is_told_apart = apart & said or asking.grounding.values(first.id, text).keys() - {
        value for twin in twins for value in asking.grounding.values(twin, text)
    }
    if twins and not is_told_apart and len(first.columns) > 2:
        _ask(asking, f"Which table do you mean: {' or '.join([first.id, *twins][:6])}?")
    return chosen


def unknown_words(asking: Asking, text: str, tables: Sequence[Table]) -> list[str]:
    """The question's words for which the data has no name, value or description, if they are half
    of them or more. If they are far more, it is about something else."""
    question, _, instructions = text.partition("\n")
    known = [
        instructions,
        *asking.grounding.terms_used(),
        *(s.question for s in asking.grounding.examples),
    ]
    for table in tables:
        known += [table.id, *table.columns]
        if entry := asking.graph.entry(table.id):
            known += [*entry.described.values(), *asking.graph.lake.values(table.id, text)]
    vocabulary = set(words(" ".join(known)))
    said = [w for w in dict.fromkeys(words(question)) if w not in ASKING_WORDS and not w.isdigit()]
    unknown = [word for word in said if not any(alike(word, other) for other in vocabulary)]
    if len(unknown) >= 3 and len(unknown) >= _MOSTLY * len(said):
        listed = ", ".join(table.id for table in tables[:10])
        fix = "If it is there, use the data's own words, or define yours in a glossary."
        raise Unanswerable(f"Nothing in {listed} matches: {', '.join(unknown)}. {fix}")
    return unknown if len(unknown) >= max(2, len(said) / 2) else []


def require_a_measure(asking: Asking, evidence: Evidence) -> None:
    """ "The best" means nothing until one of several measures is named."""
    profiles = (column for table in evidence.tables for column in table.profile.columns)
    measures = [c.name for c in profiles if c.family == "number" and not is_key(c.name)]
    is_vague = evidence.says(r"(?:best|worst)(?!-)|most (?:important|successful)")
    scores = [name for name in measures if {"rating", "score", "rank", "star"} & set(words(name))]
    if is_vague and len(measures) > 1 and len(scores) != 1 and not evidence.hinted & set(measures):
        _ask(asking, f"By which measure: {' or '.join(measures[:6])}?")


def require_columns(broken: Sequence[str], evidence: Evidence) -> None:
    """If every query needs a column for some word of the question, and there is none, it is missing."""
    said = set(words(evidence.text)) - ASKING_WORDS
    known = {
        word
        for table in evidence.tables
        for name in (table.id, *table.columns)
        for word in words(name)
    }
    lacking = {word for word in said if not any(alike(word, other) for other in known)}
    needed = []
    for sql in broken:
        with suppress(LakewrightError):
            needed.append(
                {w for c in mend(sql, evidence).find_all(exp.Column) for w in words(c.name)}
            )
    if needed and (lacking := lacking.intersection(*needed)):
        raise Unanswerable(
            f"No column holds '{' '.join(sorted(lacking))}'. Those nearest are: {', '.join(evidence.columns[:20])}."
        )


def _ask(asking: Asking, question: str) -> None:
    if not any(turn.question and turn.question.message == question for turn in asking.current):
        raise NeedsInput(Notice("ambiguous_question", None, question))
