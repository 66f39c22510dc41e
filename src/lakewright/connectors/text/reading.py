"""A reading is one way of taking a column of text as a type."""

from __future__ import annotations

import re
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc


class Reading(Protocol):
    @property
    def option(self) -> str:
        """What to set to choose this reading over its rival, if it has one."""

    def observe(self, values: pa.Array) -> bool:
        """Take in more values, not all of them NULL, and say whether all still fit."""

    def convert(self, values: pa.Array) -> pa.Array: ...

    def follow(self, other: Reading) -> bool:
        """Learn what a stricter reading has learnt, if whatever fits that means the same in this."""

    @property
    def type(self) -> pa.DataType: ...


def all_match(values: pa.Array, pattern: str) -> bool:
    whole = f"(?i)^(?:{pattern})$"
    if values[0].is_valid and not re.match(whole, values[0].as_py()):  # most readings fail at once
        return False
    return bool(pc.all(pc.match_substring_regex(values, whole)).as_py())


class LastCast:
    """Values are cast to see whether they fit, and then wanted as just that type."""

    def __init__(self) -> None:
        self._last: tuple[pa.Array, pa.Array] | None = None

    def __call__(self, values: pa.Array, kind: pa.DataType) -> pa.Array:
        if not (self._last and self._last[0] is values and self._last[1].type == kind):
            self._last = values, values.cast(kind)
        return self._last[1]

    def succeeds(self, values: pa.Array, kind: pa.DataType) -> bool:
        try:
            self(values, kind)
        except pa.ArrowInvalid:
            return False
        return True


def any_match(values: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(values, pattern).true_count)
