"""Whether a result is the gold one. Column names and their order do not count."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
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


def wrong_columns(
    names: Sequence[str],
    rows: Sequence[Sequence[Any]],
    gold_names: Sequence[str],
    gold: Sequence[Sequence[Any]],
) -> list[str]:
    """ELT-Bench's rule: each gold column is there by name, and equal once the rows are sorted, with
    numbers within 1%. If each is right alone and they are paired wrongly, all are wrong."""
    at = {name.lower(): position for position, name in enumerate(names)}
    if len(rows) != len(gold):
        return list(gold_names)

    def differ(wanted: Sequence[str]) -> bool:
        ours = ([_loose(row[at[name.lower()]]) for name in wanted] for row in rows)
        theirs = ([_loose(row[gold_names.index(name)]) for name in wanted] for row in gold)
        pairs = zip(sorted(ours, key=_place), sorted(theirs, key=_place), strict=True)
        return not all(
            _is_near(a, b) for one, other in pairs for a, b in zip(one, other, strict=True)
        )

    alone = [name for name in gold_names if name.lower() not in at or differ([name])]
    return alone or list(gold_names) * differ(gold_names)


def _loose(value: Any) -> Any:
    """A CSV cannot tell NULL from empty text, or say how a time or a truth was spelt."""
    if not isinstance(value, str):
        return _cell(value)
    if re.match(r"\d{4}-\d\d-\d\d", value):
        with suppress(ValueError):
            moment = datetime.fromisoformat(re.sub(r" (?=[+-]\d)| UTC$", "", value))
            return (
                (moment.astimezone(UTC) if moment.tzinfo else moment)
                .replace(tzinfo=None)
                .isoformat()
            )
    return _cell({"": None, "true": 1, "false": 0}.get(value.lower(), value))


def _place(row: list[Any]) -> tuple[list[str], list[float]]:
    """By what must be equal first, and only then by the numbers, which may be a little off."""
    numbers = [float(f"{cell:.9g}") for cell in row if isinstance(cell, float)]
    return ["" if isinstance(cell, float) else repr(cell) for cell in row], numbers


def _is_near(a: Any, b: Any) -> bool:
    are_numbers = isinstance(a, float) and isinstance(b, float)
    return math.isclose(a, b, rel_tol=0.01, abs_tol=1e-9) if are_numbers else bool(a == b)
