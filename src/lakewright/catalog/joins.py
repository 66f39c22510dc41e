"""How tables join: by declared keys, by related names whose values overlap, or by values alone."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Literal

from lakewright.catalog.links import Table
from lakewright.catalog.profile import ColumnProfile
from lakewright.catalog.words import words

Basis = Literal["declared", "names", "values"]
Comparison = Literal["plain", "as_text", "as_numbers", "folded"]

_KEY_ENDINGS = ("id", "key", "code", "no", "number", "sku")
# Parts of a table's name that say which layer of a warehouse it is in, and not what it holds.
_LAYERS = frozenset("raw src stg staging dim fact fct tbl public history snapshot".split())  # noqa: SIM905
_LEAST_OVERLAP, _NEARLY_UNIQUE, _ALMOST_ALL = 0.3, 0.9, 0.95
_NAMES_ITS_TABLE = 3  # a likeness above this says that a column is named after the other table
_HOW_TO_COMPARE = {
    "as_text": "text meets numbers, so compare them as text",
    "as_numbers": "text meets numbers, and they match only as numbers",
    "folded": "they match only if letter case and padding are ignored",
}


@dataclass(frozen=True)
class Link:
    """Rows of ``left`` refer to rows of ``right``."""

    left: str
    right: str
    on: tuple[tuple[str, str], ...]
    basis: Basis = "declared"
    comparison: Comparison = "plain"
    matches: tuple[int, int] | None = None  # of left's distinct values: those in right, and all
    key_repeats: bool = False  # in right, as in a table that keeps each row's versions

    def other(self, table: str) -> str:
        return self.right if table == self.left else self.left

    def __str__(self) -> str:
        text = " and ".join(f"{self.left}.{a} = {self.right}.{b}" for a, b in self.on)
        facts = []
        if self.matches:
            facts.append(f"{self.matches[0]:,} of its {self.matches[1]:,} values match")
        if self.comparison != "plain":
            facts.append(_HOW_TO_COMPARE[self.comparison])
        if self.key_repeats:
            facts.append(f"the key repeats in {self.right}")
        if self.basis == "values":
            facts.append("perhaps by chance")
        return f"{text} ({'; '.join(facts)})" if facts else text


@dataclass(frozen=True)
class _Guess:
    likeness: float
    child: Table
    column: ColumnProfile
    parent: Table
    key: ColumnProfile


class Joins:
    def __init__(self, tables: Sequence[Table]) -> None:
        self._seen: dict[tuple[str, str, Comparison], set[str]] = {}
        self.links: list[Link] = []
        guesses: list[_Guess] = []
        for one, other in combinations(tables, 2):
            declared = [*self._declared(one, other), *self._declared(other, one)]
            self.links += declared
            if not declared:
                guesses += self._by_names(one, other)
        settled = {(link.left, column) for link in self.links for column, _ in link.on}
        for guess in guesses:
            if (guess.child.id, guess.column.name) not in settled and not _outdone(guess, guesses):
                pairs = [(guess.column, guess.key)]
                self.links.append(self._link(guess.child, guess.parent, pairs, "names"))
        self.links += list(self._by_values(tables))

    def connect(self, wanted: Sequence[str], said: Collection[str] = ()) -> list[Link] | None:
        """The shortest joins that reach them all, each from a table that is reached already. Of
        two keys between the same tables, the one whose name has more of the words ``said``."""

        def echoes(link: Link) -> int:
            return len({word for pair in link.on for word in words(" ".join(pair))} & set(said))

        ranked = sorted(self.links, key=echoes, reverse=True)
        surer = _connect(wanted, [link for link in ranked if link.basis != "values"])
        return _connect(wanted, ranked) if surer is None else surer

    def _declared(self, child: Table, parent: Table) -> Iterator[Link]:
        for key in child.profile.keys.foreign:
            ours = [child.profile.column(name) for name in key.columns]
            theirs = [parent.profile.column(name) for name in key.references]
            if key.table.lower() == parent.profile.name.lower() and len(ours) == len(theirs):
                pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if a and b]
                if pairs:
                    yield self._link(child, parent, pairs, "declared")

    def _by_names(self, one: Table, other: Table) -> list[_Guess]:
        """The likeliest pairs of columns between two tables."""
        both_declare = bool(one.profile.keys.foreign and other.profile.keys.foreign)
        own_keys = {table.id: own_key(table) for table in (one, other)}
        found = []
        for a, b in product(one.profile.columns, other.profile.columns):
            if {a.family, b.family} <= {"text", "number"}:
                guess = max(
                    _Guess(_likeness(b, a, one, both_declare), other, b, one, a),
                    _Guess(_likeness(a, b, other, both_declare), one, a, other, b),
                    key=lambda guess: (guess.likeness, guess.key is own_keys[guess.parent.id]),
                )
                if guess.likeness and self._overlap(guess):
                    found.append(guess)
        best = max((int(guess.likeness) for guess in found), default=0)
        return [guess for guess in found if int(guess.likeness) == best]

    def _overlap(self, guess: _Guess) -> bool:
        if not (guess.child.is_complete and guess.parent.is_complete):
            return True
        ours = self._values(guess.child, guess.column, "as_numbers")
        theirs = self._values(guess.parent, guess.key, "as_numbers")
        return len(ours & theirs) >= _LEAST_OVERLAP * min(len(ours), len(theirs)) > 0

    def _by_values(self, tables: Sequence[Table]) -> Iterator[Link]:
        """``user_id`` may mean the customers: of the tables that hold its values, the smallest."""
        taken = {(link.left, a) for link in self.links for a, _ in link.on}
        taken |= {(link.right, b) for link in self.links for _, b in link.on}
        linked = {frozenset((link.left, link.right)) for link in self.links}
        whole = [table for table in tables if table.is_complete]
        keys = [(table, key) for table in whole if (key := own_key(table))]
        for child in (table for table in whole if not table.profile.keys.foreign):
            for column in child.profile.columns:
                is_free = (child.id, column.name) not in taken and column is not own_key(child)
                if not (is_free and is_key(column.name) and (column.distinct or 0) > 1):
                    continue
                ours = self._values(child, column)
                holders = [
                    (parent, key)
                    for parent, key in keys
                    if parent is not child
                    and frozenset((child.id, parent.id)) not in linked
                    and words(key.name)[-1:] == words(column.name)[-1:]
                    and len(ours & self._values(parent, key)) >= _ALMOST_ALL * len(ours)
                ]
                if holders:
                    parent, key = min(holders, key=lambda holder: holder[1].distinct or 0)
                    yield self._link(child, parent, [(column, key)], "values")

    def _link(
        self,
        child: Table,
        parent: Table,
        pairs: Sequence[tuple[ColumnProfile, ColumnProfile]],
        basis: Basis,
    ) -> Link:
        on = tuple((a.name, b.name) for a, b in pairs)
        (column, key), *others = pairs
        if others or not {column.family, key.family} <= {"text", "number"}:
            return Link(child.id, parent.id, on, basis)

        def shared(form: Comparison) -> int:
            return len(self._values(child, column, form) & self._values(parent, key, form))

        is_mixed = column.family != key.family
        comparison: Comparison = "as_text" if is_mixed else "plain"
        looser: Comparison = "as_numbers" if is_mixed else "folded"
        if not shared(comparison) and shared(looser):
            comparison = looser
        matches = None
        if child.is_complete and parent.is_complete and column.distinct:
            matches = (shared(comparison), len(self._values(child, column, comparison)))
        repeats = (key.distinct or 0) < parent.profile.row_count - key.nulls
        return Link(child.id, parent.id, on, basis, comparison, matches, repeats)

    def _values(self, table: Table, column: ColumnProfile, form: Comparison = "plain") -> set[str]:
        """A column's distinct values as text, in the form in which they would be compared."""
        if (table.id, column.name, form) not in self._seen:
            values = table.rows.to_arrow()[column.name].drop_null().unique().to_pylist()
            texts = {str(value) for value in values}
            if column.family == "number":
                texts = {text.removesuffix(".0") for text in texts}
            if form in ("folded", "as_numbers"):
                texts = {text.strip().lower() for text in texts}
            if form == "as_numbers":
                texts = {text.lstrip("0") for text in texts}
            self._seen[table.id, column.name, form] = texts
        return self._seen[table.id, column.name, form]


def is_key(name: str) -> bool:
    """Whether a column is named like a key: ``order_id``, ``productCode``, ``paperid``."""
    *before, last = words(name) or [""]
    return last in _KEY_ENDINGS or (not before and last.endswith(("id", "code")))


def subject(table: Table) -> list[str]:
    """What a table's name says that its rows are: ``raw_order_lines`` holds an "order line"."""
    named = words(table.profile.name)
    return [word for word in named if word not in _LAYERS] or named


def own_key(table: Table) -> ColumnProfile | None:
    """The column that names the thing a row is about. It repeats if the table keeps versions."""
    if len(table.profile.keys.primary) == 1:
        return table.profile.column(table.profile.keys.primary[0])
    forms = (["id"], [*subject(table), "id"], [*subject(table), "key"])
    return next((c for form in forms for c in table.profile.columns if words(c.name) == form), None)


def _likeness(column: ColumnProfile, key: ColumnProfile, parent: Table, strictly: bool) -> float:
    """How strongly its name says that ``column`` holds values of ``key``. 0 is not at all."""
    ours, theirs, owner = words(column.name), words(key.name), subject(parent)
    if not (key.distinct and ours and theirs):
        return 0
    is_unique = key.distinct >= _NEARLY_UNIQUE * parent.profile.row_count
    for name in (owner, owner[-1:]):  # orders.customer_id and customers.id
        is_spelt = "".join(ours) == "".join(name + theirs)
        if is_spelt or ours[-len(name + theirs) :] == name + theirs:
            return _NAMES_ITS_TABLE + len(name) / 10 if is_unique or key is own_key(parent) else 0
    if not is_unique:
        is_versioned = ours == theirs and theirs[:-1] == owner and key is own_key(parent)
        return 2 if is_versioned else 0
    is_first = key is parent.profile.columns[0] or key.name in parent.profile.keys.primary
    if ours == theirs:
        may_identify = is_key(key.name) or (key.family == "text" and not strictly)
        if ours in (["id"], ["name"]) or not may_identify:  # each table has its own of those
            return 0
        return 3 if is_first else 1
    same_ending = len(theirs) > 1 and ours[-2:] == theirs[-2:]
    names_a_row = ours == owner[-1:] or (ours[-1:] == owner[-1:] and key.family == "text")
    return 2 if is_first and not strictly and (same_ending or names_a_row) else 0


def _outdone(guess: _Guess, guesses: Sequence[_Guess]) -> bool:
    """``line_item_id`` is a line item's, even if there is a table of items."""
    rivals = (other for other in guesses if other.column is guess.column)
    return any(_NAMES_ITS_TABLE < guess.likeness < other.likeness for other in rivals)


def _connect(wanted: Sequence[str], links: Sequence[Link]) -> list[Link] | None:
    reached, used = set(wanted[:1]), []
    while missing := set(wanted) - reached:
        queue: deque[tuple[str, list[Link]]] = deque((name, []) for name in sorted(reached))
        seen, path = set(reached), None
        while queue and path is None:
            at, steps = queue.popleft()
            for link in links:
                if at in (link.left, link.right) and link.other(at) not in seen:
                    seen.add(link.other(at))
                    queue.append((link.other(at), [*steps, link]))
                    if path is None and link.other(at) in missing:
                        path = [*steps, link]
        if path is None:
            return None
        used += path
        reached |= {name for link in path for name in (link.left, link.right)}
    return used
