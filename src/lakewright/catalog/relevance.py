"""Which tables a question is about, by the names, values and descriptions that it echoes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lakewright.catalog.joins import Joins, is_key
from lakewright.catalog.links import Table
from lakewright.catalog.words import STOP_WORDS, alike, mentions, spans, words

_NAME, _VALUE, _COLUMN, _WORD, _DESCRIBED = 4.0, 3.0, 2.0, 1.0, 0.4
_JOIN_COST, _LATER_LINES = 0.7, 0.4
_MOST_TABLES = 4
Claims = dict[int, float]  # how well a table accounts for each word, by its position


@dataclass(frozen=True)
class Known:
    """A table, with those of its values that the question names, and its descriptions."""

    table: Table
    values: Sequence[str]
    described: Mapping[str, str]


class Relevance:
    def __init__(self, text: str, tables: Sequence[Known]) -> None:
        """``tables`` come most similar first, which breaks ties. Lines after the first of
        ``text`` are context, and count for less."""
        self._said, self._asked = words(text), len(words(text.partition("\n")[0]))
        self._tables = {known.table.id: known.table for known in tables}
        names = [name for known in tables for name in (known.table.id, *known.table.columns)]
        self._standing = mentions(names, self._said)
        self._claims = {known.table.id: self._claims_of(known) for known in tables}

    def tables(self, joins: Joins) -> list[str]:
        """The fewest tables that account for the question's words, its subject first."""
        covered: Claims = {}
        chosen: list[str] = []

        def gain(name: str) -> float:
            fresh = (
                weight - covered.get(at, 0)
                for at, weight in self._claims[name].items()
                if covered.get(at, 0) < (weight if weight == _NAME else min(weight, _COLUMN))
            )
            path = joins.connect([*chosen, name], self._said)
            return -1 if path is None else sum(fresh) - _JOIN_COST * max(len(path) - len(chosen), 0)

        while len(chosen) < _MOST_TABLES:
            gains = {name: gain(name) for name in self._claims if name not in chosen}
            best = max(gains, key=gains.__getitem__, default=None)
            if best is None or gains[best] < (_WORD if chosen else _DESCRIBED):
                break
            chosen.append(best)
            covered |= {at: max(w, covered.get(at, 0)) for at, w in self._claims[best].items()}

        def first_named(name: str) -> int:
            places = (at for at, weight in self._claims[name].items() if weight >= _NAME)
            return min(places, default=len(self._said))

        return sorted(chosen, key=first_named) + self._with_a_measure(chosen, joins)

    def unknown_words(self) -> tuple[list[str], float]:
        """The question's words for which no table has a name, a value or a description, and
        their share of its words. One that the context explains is known."""
        claimed = {self._said[at] for claims in self._claims.values() for at in claims}
        claimed |= set(self._said[self._asked :])
        asked = dict.fromkeys(self._said[: self._asked])
        meaningful = [word for word in asked if word not in STOP_WORDS and not word.isdigit()]
        unknown = [word for word in meaningful if word not in claimed]
        return unknown, len(unknown) / max(len(meaningful), 1)

    def _with_a_measure(self, chosen: list[str], joins: Joins) -> list[str]:
        """ "Which city spent the most?" needs a quantity, which it does not name. If a word is
        left over and the chosen tables have none, the one table next to them that has is added."""
        measured = {name for name, table in self._tables.items() if measures(table)}
        if measured & set(chosen) or len(self.unknown_words()[0]) < 2:
            return []
        beside = {
            k.other(name) for k in joins.links for name in chosen if name in (k.left, k.right)
        }
        return list(measured & beside) if len(measured & beside) == 1 else []

    def _claims_of(self, known: Known) -> Claims:
        table, claims = known.table, Claims()

        def claim(places: Sequence[Sequence[int]], weight: float) -> None:
            for at in (at for place in places for at in place):
                scaled = weight if at < self._asked else weight * _LATER_LINES
                claims[at] = max(claims.get(at, 0), scaled)

        claim(self._echoes(list(known.described.values())), _DESCRIBED)
        claim(self._echoes([column for column in table.columns if not is_key(column)]), _WORD)
        claim(self._echoes([table.id]), _WORD + 1 / len(words(table.id) or [""]))
        for column in table.columns:
            claim(self._standing.get(column, []), _COLUMN)
        for value in known.values:
            is_figure = not any(map(str.isalpha, value))  # which many columns may hold by chance
            claim(spans(value, self._said), _DESCRIBED / len(words(value)) if is_figure else _VALUE)
        claim(self._standing.get(table.id, []), _NAME)
        return claims

    def _echoes(self, names: Sequence[str]) -> list[list[int]]:
        known = {word for name in names for word in words(name)} - STOP_WORDS
        return [
            [at]
            for at, word in enumerate(self._said)
            if word not in STOP_WORDS and any(alike(word, other) for other in known)
        ]


def measures(table: Table) -> list[str]:
    """The columns that hold quantities."""
    return [c.name for c in table.profile.columns if c.family == "number" and not is_key(c.name)]
