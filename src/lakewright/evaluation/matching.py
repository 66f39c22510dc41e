"""Whether a result is the gold one. Column names and their order do not count."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

Column = list[Any]


def same_table(
    result: Sequence[Sequence[Any]],
    gold: Sequence[Sequence[Any]],
    ordered: bool,
    checked: Sequence[int] | None = None,
    digits: int = 6,  # significant ones, of a number that is not whole
) -> bool:
    """With ``checked``, only those gold columns must be found, and the result may have more."""
    if len(result) != len(gold) or not gold:
        return len(result) == len(gold)
    ours, theirs = (
        [[_cell(value, digits) for value in column] for column in zip(*rows, strict=True)]
        for rows in (result, gold)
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


def _cell(value: Any, digits: int) -> Any:
    """A number is the same whether it is held as text, an integer or a float."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return value if value is None else str(value)
    if not math.isfinite(number):
        return str(number)
    return number if number.is_integer() else float(f"{number:.{digits}g}")
