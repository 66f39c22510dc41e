"""Dates and times as people write them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.connectors.text.reading import LastCast, Reading, all_match

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH_NAME = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)


@dataclass
class Moments:
    """Dates, or dates with times, in one spelling."""

    pattern: str  # with groups y, m and d; empty for ISO 8601
    option: str = ""
    timed: bool = False
    zoned: bool | None = None
    nanoseconds: bool = False
    _cast: LastCast = field(default_factory=LastCast)

    def observe(self, values: pa.Array) -> bool:
        if (
            self.zoned is False and not self.pattern
        ):  # Arrow's own parser is strict enough for these
            lengths = set(pc.min_max(pc.binary_length(values)).as_py().values())
            if lengths == {19 if self.timed else 10} and self._cast.succeeds(values, self.type):
                return True
        date = self.pattern or r"\d{4}-\d\d-\d\d"
        clock = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[-+]\d\d(?::?\d\d)?)?"
        if not all_match(values, f"{date}(?:{_CLOCK if self.pattern else clock})?"):
            return False
        text = self._iso(values)
        zoned = bool(re.search(r":\d\d(?:\.\d+)?(?:Z|[-+].*)$", text.drop_null()[0].as_py()))
        self.zoned = zoned if self.zoned is None else self.zoned
        self.timed |= pc.max(pc.binary_length(text)).as_py() > 10
        self.nanoseconds |= pc.any(pc.match_substring_regex(text, r"\.\d{7}")).as_py()
        return self._cast.succeeds(text, self.type)

    def follow(self, other: Reading) -> bool:
        """ISO 8601 is one way of writing the year first, but the only one here with time zones."""
        if not isinstance(other, Moments) or other.pattern or other.zoned:
            return False
        self.timed, self.zoned, self.nanoseconds = other.timed, other.zoned, other.nanoseconds
        return True

    @property
    def type(self) -> pa.DataType:
        unit = "ns" if self.nanoseconds else "us"
        return pa.timestamp(unit, "UTC" if self.zoned else None) if self.timed else pa.date32()

    def convert(self, values: pa.Array) -> pa.Array:
        return self._cast(self._iso(values), self.type)

    def _iso(self, values: pa.Array) -> pa.Array:
        if not self.pattern:
            return values
        encoded = values.dictionary_encode()
        pattern = re.compile(f"{self.pattern}(?:{_CLOCK})?", re.I)
        matches = (pattern.fullmatch(text) for text in encoded.dictionary.to_pylist())
        return pa.array([m and _as_iso(m) for m in matches], pa.string()).take(encoded.indices)


_CLOCK = r",?[T ](?P<H>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d{1,9})?)?) ?(?P<half>[ap]m)?"


def _as_iso(match: re.Match[str]) -> str:
    month = int(match["m"]) if match["m"].isdigit() else _MONTHS.index(match["m"][:3].lower()) + 1
    year = int(match["y"])
    if len(match["y"]) == 2:  # as POSIX has it
        year += 1900 if year >= 69 else 2000
    date = f"{year:04}-{month:02}-{int(match['d']):02}"
    if not match["H"]:
        return date
    hour = int(match["H"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    return f"{date} {hour:02}{match['rest']}"
