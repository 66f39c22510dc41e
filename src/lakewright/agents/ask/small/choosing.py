"""Which tables a question is about, from the names, values and descriptions that it echoes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from lakewright.agents.ask.joins import Joins, is_key
from lakewright.agents.queries.evidence import alike
from lakewright.catalog.links import Table
from lakewright.catalog.words import STOP_WORDS, mentions, spans, words

# Words that say what to do with the data, and not which data.
ASKING_WORDS = STOP_WORDS | set(
    """show list give find return tell get display many much number count total sum average mean
    maximum minimum max min most least more less highest lowest largest smallest top first last
    distinct different unique order sort sorted ordered ascending descending both either per one
    above below over under between greater fewer corresponding along information why about other
    """.split()  # noqa: SIM905
)
_NAME, _VALUE, _COLUMN, _WORD, _DESCRIBED = 4.0, 3.0, 2.0, 1.0, 0.4
_MOST_TABLES = 4
_BY_QUANTITY = r"(?i)\bhow much\b|\bthe (?:most|least)\W*$"
Claims = dict[int, float]  # by the position of a word in the question


def choose(
    text: str,
    tables: Sequence[Table],
    values: Mapping[str, Mapping[str, list[str]]],
    described: Mapping[str, Mapping[str, str]],
    joins: Joins,
) -> list[str]:
    """The fewest tables that account for the question's words, its subject first. ``tables``
    come most similar first, which breaks ties."""
    said = words(text)
    standing = mentions([n for t in tables for n in (t.id, *t.columns)], said)
    claims = {t.id: _claims(t, said, standing, values[t.id], described[t.id]) for t in tables}
    asked = len(words(text.partition("\n")[0]))
    for found in claims.values():  # lines after the first are instructions, and count for less
        found |= {at: weight * 0.4 for at, weight in found.items() if at >= asked}
    covered: Claims = {}
    chosen: list[str] = []

    def gain(name: str) -> float:
        fresh = (
            weight - covered.get(at, 0)
            for at, weight in claims[name].items()
            if covered.get(at, 0) < min(weight, _NAME if weight == _NAME else _COLUMN)
        )
        path = joins.connect([*chosen, name], set(said))
        return -1 if path is None else sum(fresh) - 0.7 * max(len(path) - len(chosen), 0)

    while len(chosen) < _MOST_TABLES:
        gains = {name: gain(name) for name in claims if name not in chosen}
        best = max(gains, key=gains.__getitem__, default=None)
        if best is None or gains[best] < (_WORD if chosen else _DESCRIBED):
            break
        chosen.append(best)
        covered |= {at: max(weight, covered.get(at, 0)) for at, weight in claims[best].items()}
    chosen += _with_a_measure(text, chosen, tables, joins)
    first = {
        n: min((at for at, w in claims[n].items() if w >= _NAME), default=len(said)) for n in chosen
    }
    return sorted(chosen, key=first.__getitem__)


def _with_a_measure(
    text: str, chosen: list[str], tables: Sequence[Table], joins: Joins
) -> list[str]:
    """ "Who spent the most?" needs a quantity, which it does not name. If the chosen tables have
    none, the one table next to them that has is added."""
    measured = {
        table.id
        for table in tables
        if any(c.family == "number" and not is_key(c.name) for c in table.profile.columns)
    }
    if not re.search(_BY_QUANTITY, text) or measured & set(chosen):
        return []
    beside = {k.other(name) for k in joins.links for name in chosen if name in (k.left, k.right)}
    return list(found) if len(found := measured & beside) == 1 else []


def _claims(
    table: Table,
    said: list[str],
    standing: Mapping[str, list[range]],
    values: Mapping[str, list[str]],
    described: Mapping[str, str],
) -> Claims:
    claims: Claims = {}

    def claim(places: Sequence[Sequence[int]], weight: float) -> None:
        for at in (at for place in places for at in place):
            claims[at] = max(claims.get(at, 0), weight)

    def echoes(names: Sequence[str]) -> list[list[int]]:
        known = {word for name in names for word in words(name)} - STOP_WORDS
        return [
            [at]
            for at, w in enumerate(said)
            if w not in ASKING_WORDS and any(alike(w, k) for k in known)
        ]

    claim(echoes(list(described.values())), _DESCRIBED)
    claim(echoes([c for c in table.columns if not is_key(c)]), _WORD)
    claim(echoes([table.id]), _WORD + 1 / len(words(table.id) or [""]))
    for column in table.columns:
        claim(standing.get(column, []), _COLUMN)
    for value in values:
        is_figure = not any(map(str.isalpha, value))  # which many columns may hold by chance
        claim(spans(value, said), _DESCRIBED / len(words(value)) if is_figure else _VALUE)
    claim(standing.get(table.id, []), _NAME)
    return claims
