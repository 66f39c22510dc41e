"""Whether a result is the gold one. Column names and their order do not count."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

Column = list[Any]
_TOLERANCE = 1e-6


def same_table(
    result: Sequence[Sequence[Any]],
    gold: Sequence[Sequence[Any]],
    ordered: bool,
    checked: Sequence[int] | None = None,
) -> bool:
    """With ``checked``, only those gold columns must be found, and the result may have more."""
    if len(result) != len(gold) or not gold:
        return len(result) == len(gold)
    tables = [
        [list(map(_cell, column)) for column in zip(*rows, strict=True)] for rows in (result, gold)
    ]
    same = _alike(
        {cell for table in tables for column in table for cell in column if isinstance(cell, float)}
    )
    ours, theirs = (
        [[same.get(cell, cell) for cell in column] for column in table] for table in tables
    )
    if checked:
        theirs = [theirs[position] for position in checked]
    elif len(ours) != len(theirs):
        return False
    return any(True for _ in _pairings(ours, theirs, [], list if ordered else Counter))


def _pairings(
    ours: list[Column], theirs: list[Column], used: list[int], form: Any
) -> Iterator[list[int]]:
    """Each way of choosing our columns so that the rows, as far as chosen, are the gold's."""
    if form(zip(*(ours[n] for n in used), strict=True)) == form(
        zip(*theirs[: len(used)], strict=True)
    ):
        if len(used) == len(theirs):
            yield used
        for position in range(len(ours)) if len(used) < len(theirs) else ():
            if position not in used:
                yield from _pairings(ours, theirs, [*used, position], form)


def _alike(numbers: set[float]) -> dict[float, float]:
    """Numbers that differ only as floats do, each mapped to the least. Rounding would part some."""
    same: dict[float, float] = {}
    for low, high in pairwise(sorted(numbers)):
        are_whole = low.is_integer() and high.is_integer()
        if not are_whole and math.isclose(low, high, rel_tol=_TOLERANCE, abs_tol=1e-12):
            same[high] = same.get(low, low)
    return same


def _cell(value: Any) -> Any:
    """A number is the same whether it is held as text, an integer or a float."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return value if value is None else str(value)
    return number if math.isfinite(number) else str(number)
