"""The type of a column of text, judged on all of its values.

Every way of reading the column starts as a candidate, and one value that does not fit rules it
out. Text is what remains when none is left, so no value is ever forced into a type.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.connectors.text.dates import MONTH_NAME, Moments
from lakewright.connectors.text.numbers import Amounts, Numbers
from lakewright.connectors.text.reading import Reading, all_match, any_match
from lakewright.core.errors import LakewrightError

DateOrder = Literal["dmy", "mdy"]
MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N"]
MISSING += ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
_FIRST_LOOK = 256


@dataclass
class Booleans:
    option: str = ""
    type = pa.bool_()

    def observe(self, values: pa.Array) -> bool:
        usual = pc.is_in(values, pa.array(["true", "false", None]))
        return not usual.false_count or all_match(values, "true|false")

    def convert(self, values: pa.Array) -> pa.Array:
        return values.cast(pa.bool_())

    def follow(self, other: Reading) -> bool:
        return False


def _readings(decimal: str | None, date_order: DateOrder | None) -> list[Reading]:
    day, month, year = r"(?P<d>\d\d?)", r"(?P<m>\d\d?)", r"(?P<y>\d{4})"
    named, nth = rf"(?P<m>{MONTH_NAME})\.?", "(?:st|nd|rd|th)?"
    spaces = " \u00a0\u202f'\u2019"
    readings: list[Reading] = [Booleans(), Moments("")]
    if decimal != ",":
        readings += [Numbers(".", "", 'decimal: "."'), Numbers(".", "," + spaces, 'decimal: "."')]
    if decimal != ".":
        readings.append(Numbers(",", "." + spaces, 'decimal: ","'))
    readings += [Amounts(copy(r)) for r in readings if isinstance(r, Numbers) and r.thousands]
    if date_order != "mdy":
        readings.append(Moments(f"{day}[-/.]{month}[-/.]{year}", "date_order: dmy"))
        # With a short year, only whole pairs of digits: 1.2.10 is more likely a version.
        readings.append(Moments(r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)", "date_order: dmy"))
    if date_order:  # 10/11/12 has three readings, so it is a date only if the order is stated
        first, second = (day, month) if date_order == "dmy" else (month, day)
        short = rf"{first}[-/]{second}[-/](?P<y>\d\d)"
        readings.append(Moments(short, f"date_order: {date_order}"))
    if date_order != "dmy":  # nobody writes the month first with dots
        between = "[-/.]" if date_order else "[-/]"
        readings.append(Moments(f"{month}{between}{day}{between}{year}", "date_order: mdy"))
    return [
        *readings,
        Moments(f"{year}[-/.]{month}[-/.]{day}"),
        Moments(f"{day}{nth}[- ]{named},?[- ]{year}"),
        Moments(f"{named} {day}{nth},? {year}"),
    ]


def _tidied(column: pa.Array) -> pa.Array:
    """Without padding, and with the full-width digits of East Asian keyboards as plain ones."""
    is_wide = pc.string_is_ascii(column).false_count and any_match(column, r"[\x{ff10}-\x{ff19}]")
    return pc.utf8_trim_whitespace(pc.utf8_normalize(column, "NFKC") if is_wide else column)


def _among_numbers(values: pa.Array, seen: int) -> str | None:
    words = values.filter(pc.invert(pc.match_substring_regex(values, r"^[-+]?[\d.,]+$")))
    return str(words[0]) if 0 < len(words) <= min(3, seen // 5) else None


class TextColumn:
    def __init__(self, name: str, decimal: str | None, date_order: DateOrder | None) -> None:
        self.name = name
        self.readings = _readings(decimal, date_order)
        self.is_key = False
        self.markers = 0  # cells such as "N/A", which are NULL unless the column is text
        self.filled = 0
        self.odd_one: str | None = None  # a word such as "Total" that made text of numbers
        self._disputed: dict[tuple[str, str], str] = {}  # two options -> a value they differ on
        self._chosen: Reading | None = None

    def observe(self, column: pa.Array) -> pa.Array | None:
        """Take in more cells. Where it comes cheaply, gives them as the likeliest reading has them."""
        if self.readings and len(column) > _FIRST_LOOK and not self.filled:
            before = self.filled, self.markers
            self._observe_all(column[:_FIRST_LOOK])  # which rules out most readings
            self.filled, self.markers = before
        if not self.readings:
            return column
        if column.null_count == len(column):
            return None
        first, *others = self.readings
        if all(r.follow(first) for r in others) and (trial := copy(first)).observe(column):
            followers = list(map(copy, others))
            if all(reading.follow(trial) for reading in followers):
                self.readings = [trial, *followers]
                self.filled += len(column) - column.null_count
                return trial.convert(column)
        self._observe_all(column)
        return None

    def _observe_all(self, column: pa.Array) -> None:
        values = _tidied(column.drop_null())
        values = values.filter(pc.not_equal(values, ""))
        present = values.filter(pc.invert(pc.is_in(values, pa.array(MISSING))))
        self.markers += len(values) - len(present)
        self.filled += len(present)
        if not len(present):
            return
        fitting: list[Reading] = []
        for reading in self.readings:
            leads = fitting and isinstance(fitting[0], Numbers)
            if (leads and reading.follow(fitting[0])) or reading.observe(present):
                fitting.append(reading)
        self.readings = fitting
        if not self.readings:
            self.odd_one = _among_numbers(present, self.filled)
        rivals = {reading.option: reading for reading in reversed(self.readings) if reading.option}
        if len(rivals) == 2 and (pair := (min(rivals), max(rivals))) not in self._disputed:
            a, b = (reading.convert(present) for reading in rivals.values())
            if not a.equals(b):
                both = zip(present.to_pylist(), a.to_pylist(), b.to_pylist(), strict=True)
                if value := next((text for text, x, y in both if x != y), None):
                    self._disputed[pair] = value

    def rivalry(self) -> tuple[str, str, str] | None:
        """Two options that both fit the whole column, and a value on which they disagree."""
        options = {reading.option for reading in self.readings}
        return next(((*p, v) for p, v in self._disputed.items() if options.issuperset(p)), None)

    def settle(self, preferred: set[str], file: str) -> None:
        """Choose the reading. ``preferred`` holds what the file's other columns have settled."""
        candidates = self.readings if self.filled else []
        if rivalry := self.rivalry():
            first, second, value = rivalry
            if len(backed := preferred & {first, second}) != 1:
                raise LakewrightError(
                    "ambiguous_value",
                    f"In {file}, column '{self.name}' holds {value}, and no value settles how to "
                    f"read it. Set the option `{first}` or `{second}`, or list the column under "
                    "`text` to keep it as written.",
                )
            candidates = [reading for reading in candidates if reading.option in backed]
        chosen = candidates[0] if candidates else None
        is_doubtful = isinstance(chosen, Amounts) and not chosen.is_evident
        is_label = (
            isinstance(chosen, Numbers | Amounts) and self.is_key and chosen.type != pa.int64()
        )
        self._chosen = None if is_doubtful or is_label else chosen

    @property
    def symbol(self) -> str:
        """The currency or percent sign that the numbers were written with."""
        return self._chosen.symbol if isinstance(self._chosen, Amounts) else ""

    def settled_option(self) -> str | None:
        options = {reading.option for reading in self.readings}
        return options.pop() if self.filled and len(options) == 1 else None

    def is_final(self, early: pa.DataType) -> bool:
        """Whether what ``observe`` gave as this type is what ``convert`` would give now."""
        return bool(early == (self._chosen.type if self._chosen else pa.string()))

    @property
    def is_text(self) -> bool:
        return self._chosen is None

    def convert(self, column: pa.Array) -> pa.Array:
        if self._chosen is None:
            return column
        values = _tidied(column)
        absent = pc.is_in(values, pa.array(["", *MISSING]))
        return self._chosen.convert(pc.if_else(absent, pa.scalar(None, pa.string()), values))
