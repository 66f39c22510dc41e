"""How tables join: by declared keys, or by related names whose values overlap."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

from lakewright.catalog.links import Table, declared_key
from lakewright.catalog.profile import ColumnProfile
from lakewright.catalog.words import squashed, words

_KEY_ENDINGS = ("id", "key", "code", "no", "number", "sku")
_LEAST_OVERLAP = 0.3


@dataclass(frozen=True)
class Link:
    left: str
    right: str
    on: tuple[tuple[str, str], ...]

    def other(self, table: str) -> str:
        return self.right if table == self.left else self.left

    def __str__(self) -> str:
        return " and ".join(f"{self.left}.{a} = {self.right}.{b}" for a, b in self.on)


class Joins:
    def __init__(self, tables: Sequence[Table]) -> None:
        self._seen: dict[tuple[str, str], set[str]] = {}
        self.links: list[Link] = []
        has_keys = {t.id for t in tables if t.profile.keys.foreign}
        for left, right in combinations(tables, 2):
            keys = [tuple(key.items()) for key in declared_key(left.profile, right.profile)]
            keys = keys or self._inferred(left, right, {left.id, right.id} <= has_keys)
            self.links += [Link(left.id, right.id, key) for key in keys]

    def connect(self, wanted: Sequence[str], said: set[str]) -> list[Link] | None:
        """The shortest joins that reach them all, each from a table that is reached already. Of
        two keys between the same tables, the one whose name the question's words echo."""
        ranked = sorted(
            self.links, key=lambda k: -len(said & set(words(" ".join(map(" ".join, k.on)))))
        )
        reached, used = set(wanted[:1]), []
        while missing := set(wanted) - reached:
            queue: deque[tuple[str, list[Link]]] = deque((name, []) for name in sorted(reached))
            seen, path = set(reached), None
            while queue and path is None:
                at, steps = queue.popleft()
                for link in ranked:
                    if at in (link.left, link.right) and (name := link.other(at)) not in seen:
                        seen.add(name)
                        queue.append((name, [*steps, link]))
                        path = path or ([*steps, link] if name in missing else None)
            if path is None:
                return None
            used += path
            reached |= {name for link in path for name in (link.left, link.right)}
        return used

    def _inferred(
        self, left: Table, right: Table, both_declare: bool
    ) -> list[tuple[tuple[str, str], ...]]:
        found = []
        for a, b in product(left.profile.columns, right.profile.columns):
            if {a.family, b.family} <= {"text", "number"}:
                likeness = max(
                    _refers(a, b, right, both_declare), _refers(b, a, left, both_declare)
                )
                if likeness and self._overlap(left, a, right, b):
                    found.append((likeness, a.name, b.name))
        best = max(found, default=[0])[0]
        return [((a, b),) for likeness, a, b in found if likeness == best]

    def _overlap(self, left: Table, a: ColumnProfile, right: Table, b: ColumnProfile) -> bool:
        ours, theirs = self._values(left, a), self._values(right, b)
        is_enough = len(ours & theirs) >= _LEAST_OVERLAP * min(len(ours), len(theirs)) > 0
        return is_enough or not (left.is_complete and right.is_complete)

    def _values(self, table: Table, column: ColumnProfile) -> set[str]:
        if (key := (table.id, column.name)) not in self._seen:
            values = table.rows.to_arrow()[column.name].drop_null().unique().to_pylist()
            self._seen[key] = {str(value).strip().lower().lstrip("0") for value in values}
        return self._seen[key]


def is_key(name: str) -> bool:
    return squashed(name).endswith(_KEY_ENDINGS)


def _refers(child: ColumnProfile, key: ColumnProfile, parent: Table, strictly: bool) -> int:
    """How strongly its name says that ``child`` holds the values of ``key``, which is unique."""
    if not key.distinct or key.distinct < 0.9 * parent.profile.row_count:
        return 0
    ours, theirs, owner = words(child.name), words(key.name), words(parent.profile.name)
    entity = "".join(owner[-1:])
    if "".join(ours) in (entity + "".join(theirs), "".join(owner + theirs)) or (
        ours[-len(theirs) - 1 :] == [entity, *theirs]
    ):
        return 3  # orders.customer_id and customers.id
    is_first = key.name == parent.columns[0] or key.name in parent.profile.keys.primary
    if ours == theirs and ours not in (["id"], ["name"]):
        return (
            (3 if is_first else 1)
            if is_key(key.name) or (key.family == "text" and not strictly)
            else 0
        )
    if is_first and ours != theirs and not strictly:
        tail = len(theirs) > 1 and ours[-2:] == theirs[-2:]
        return 2 if tail or ours == [entity] or (ours[-1] == entity and key.family == "text") else 0
    return 0
