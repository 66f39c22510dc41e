"""The type of a column of text, judged on all of its values.

Every way of reading the column starts as a candidate, and one value that does not fit rules it
out. Text is what remains when none is left, so no value is ever forced into a type.
"""

from __future__ import annotations

import re
from copy import copy
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.core.errors import LakewrightError
from lakewright.core.types import MAX_DIGITS

DateOrder = Literal["dmy", "mdy"]
MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N"]
MISSING += ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
_SYMBOL = r"%|[A-Z]{0,2}\$|[€£¥₹₽₩₺₪]|kr\.?|zł|Kč|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_NAME = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_FIRST_LOOK = 256
_LONGEST_EXACT_FRACTION = 9  # more places than this were printed from floating point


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


def _all_match(values: pa.Array, pattern: str) -> bool:
    whole = f"(?i)^(?:{pattern})$"
    if values[0].is_valid and not re.match(whole, values[0].as_py()):  # most readings fail at once
        return False
    return bool(pc.all(pc.match_substring_regex(values, whole)).as_py())


class _LastCast:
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


@dataclass
class Booleans:
    option: str = ""
    type = pa.bool_()

    def observe(self, values: pa.Array) -> bool:
        usual = pc.is_in(values, pa.array(["true", "false", None]))
        return not usual.false_count or _all_match(values, "true|false")

    def convert(self, values: pa.Array) -> pa.Array:
        return values.cast(pa.bool_())

    def follow(self, other: Reading) -> bool:
        return False


@dataclass
class Numbers:
    """Integers, exact decimals or floats. A leading zero or plus sign marks a code, not a number."""

    point: str = "."
    thousands: str = ""  # the characters that may group digits
    option: str = ""
    digits: int = 0
    scale: int = 0
    fits_integer: bool = True
    needs_float: bool = False
    fits_float: bool = True
    _cast: _LastCast = field(default_factory=_LastCast)

    def observe(self, values: pa.Array) -> bool:
        if self.fits_integer and self._are_short_integers(values):
            return True
        point = re.escape(self.point)
        whole = r"0|[1-9]\d*"
        if self.thousands:
            whole += rf"|[1-9]\d{{0,2}}(?:[{self.thousands}]\d{{3}})+"
        plain = rf"-?(?:(?:{whole})(?:{point}\d+)?|{point}\d+)"
        if self.needs_float or not _all_match(values, plain):
            # "12E5" is as likely a product code, so an exponent needs a sign or a fraction.
            exponent = rf"-?\d(?:{point}\d+e[-+]?|e[-+])\d{{1,3}}|{plain}e[-+]\d{{1,3}}"
            if not _all_match(values, rf"{plain}|{exponent}|nan|[-+]?inf(?:inity)?"):
                return False
            self.needs_float = True
        text = self.standard(values)
        length, dot = pc.binary_length(text), pc.find_substring(text, ".")
        has_dot = pc.greater_equal(dot, 0)
        self.digits = max(self.digits, pc.max(pc.if_else(has_dot, dot, length)).as_py())
        places = pc.if_else(has_dot, pc.subtract(pc.subtract(length, dot), 1), 0)
        self.scale = max(self.scale, pc.max(places).as_py())
        self.fits_integer = (
            self.fits_integer and not self.scale and self._cast.succeeds(text, pa.int64())
        )
        if self.fits_float:
            self.fits_float = self._survive_float(text, length)
        return self.type is not None

    def follow(self, other: Reading) -> bool:
        if (
            not isinstance(other, Numbers)
            or other.thousands
            or not (other.point == self.point or other.fits_integer)
        ):
            return False
        self.digits, self.scale, self.fits_integer = other.digits, other.scale, other.fits_integer
        self.needs_float, self.fits_float = other.needs_float, other.fits_float
        return True

    def _are_short_integers(self, values: pa.Array) -> bool:
        """The commonest case, without a regular expression: they print back as they were written."""
        longest = pc.max(pc.binary_length(values)).as_py()
        if longest > 15 or not (
            self._cast.succeeds(values[:8], pa.int64()) and self._cast.succeeds(values, pa.int64())
        ):
            return False
        if is_same := self._cast(values, pa.int64()).cast(pa.string()).equals(values):
            self.digits = max(self.digits, longest)
        return bool(is_same)

    def _survive_float(self, text: pa.Array, length: pa.Array) -> bool:
        doubtful = pc.greater(length, 15)
        if self.needs_float:
            doubtful = pc.or_(doubtful, pc.match_substring_regex(text, r"[eE].?\d{3}"))
        if doubtful.true_count > 100 and self._cast.succeeds(text, pa.float64()):
            shortest = self._cast(text, pa.float64()).cast(pa.string())
            doubtful = pc.and_(doubtful, pc.not_equal(shortest, text))
        return all(map(_survives_float, text.filter(doubtful).to_pylist()))

    @property
    def type(self) -> pa.DataType | None:
        if self.fits_integer:
            return pa.int64()
        if self.fits_float and (self.needs_float or self.scale > _LONGEST_EXACT_FRACTION):
            return pa.float64()
        if self.needs_float or self.digits + self.scale > MAX_DIGITS:
            return None
        return pa.decimal128(18 if self.digits + self.scale <= 12 else MAX_DIGITS, self.scale)

    def convert(self, values: pa.Array) -> pa.Array:
        return self._cast(self.standard(values), self.type)

    def standard(self, values: pa.Array) -> pa.Array:
        if self.thousands:
            values = pc.replace_substring_regex(values, f"[{self.thousands}]", "")
        return pc.replace_substring(values, self.point, ".") if self.point != "." else values


@dataclass
class Amounts:
    """Numbers as ledgers write them: $1,200.50, (310.25), 310.25-, +50,00 and 12.5%.

    A column has one symbol, so mixed currencies stay text. Percentages become fractions.
    """

    numbers: Numbers
    symbol: str = ""
    has_bare: bool = False  # whether some cell has no symbol
    is_evident: bool = False  # "(1)" and "+47" alone are more likely a footnote and a phone code

    @property
    def option(self) -> str:
        return self.numbers.option

    def observe(self, values: pa.Array) -> bool:
        symbol, gap, digits = (
            f"(?:{_SYMBOL})",
            "[ \u00a0\u202f]?",
            "[0-9.,' \u00a0\u202f\u2019]*[0-9]",
        )
        body = rf"(?:{symbol}{gap})?{digits}|{digits}{gap}{symbol}"
        signed = rf"[-+\u2212]?(?:{body})|(?:{body})-|\((?:{body})\)"
        signed += rf"|{symbol}{gap}(?:-{digits}|\({digits}\))"
        if not _all_match(values, signed.replace(r"\u2212", "\u2212")):
            return False
        found = pc.extract_regex(values, f"(?P<symbol>{_SYMBOL})").flatten()[0]
        symbols = {*pc.unique(found.drop_null()).to_pylist(), self.symbol} - {""}
        self.has_bare |= found.null_count > values.null_count
        if len(symbols) > 1 or ("%" in symbols and self.has_bare):
            return False
        self.symbol = next(iter(symbols), "")
        fraction = rf"{re.escape(self.numbers.point)}\d"
        if not self.symbol and _any_match(values, r"^\+[^.,]*$|^\+\d+\.\d{7}"):
            return False
        self.is_evident |= bool(self.symbol) or _any_match(values, rf"{fraction}|^[^(]*\d$")
        return self.numbers.observe(self._plain(values)) and self.type is not None

    def follow(self, other: Reading) -> bool:
        if not (isinstance(other, Numbers) and (numbers := copy(self.numbers)).follow(other)):
            return False
        self.numbers = numbers
        self.has_bare = self.is_evident = bool(numbers.digits)
        return True

    @property
    def type(self) -> pa.DataType | None:
        kind = self.numbers.type
        if self.symbol != "%" or kind is None:
            return kind
        is_short = not self.numbers.needs_float and self.numbers.digits + self.numbers.scale < 16
        return pa.decimal128(18, self.numbers.scale + 2) if is_short else None

    def convert(self, values: pa.Array) -> pa.Array:
        plain = self._plain(values)
        if self.symbol != "%":
            return self.numbers.convert(plain)
        return pc.binary_join_element_wise(self.numbers.standard(plain), "e-2", "").cast(self.type)

    def _plain(self, values: pa.Array) -> pa.Array:
        digits = pc.replace_substring_regex(values, rf"{_SYMBOL}|[-+()\x{{2212}}]", "")
        sign = pc.if_else(pc.match_substring_regex(values, r"[-(\x{2212}]"), "-", "")
        return pc.binary_join_element_wise(sign, pc.utf8_trim(digits, " \u00a0\u202f"), "")


def _any_match(values: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(values, pattern).true_count)


def _survives_float(text: str) -> bool:
    written = Decimal(text)
    if written == Decimal(repr(float(text))):
        return True
    # A float printed with more digits than it needs, as "%.17g" does.
    places = len(written.as_tuple().digits) - 1
    return "." in text and places >= 15 and written == Decimal(f"{float(text):.{places}e}")


@dataclass
class Moments:
    """Dates, or dates with times, in one spelling."""

    pattern: str  # with groups y, m and d; empty for ISO 8601
    option: str = ""
    timed: bool = False
    zoned: bool | None = None
    nanoseconds: bool = False
    _cast: _LastCast = field(default_factory=_LastCast)

    def observe(self, values: pa.Array) -> bool:
        if (
            self.zoned is False and not self.pattern
        ):  # Arrow's own parser is strict enough for these
            lengths = set(pc.min_max(pc.binary_length(values)).as_py().values())
            if lengths == {19 if self.timed else 10} and self._cast.succeeds(values, self.type):
                return True
        date = self.pattern or r"\d{4}-\d\d-\d\d"
        clock = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[-+]\d\d(?::?\d\d)?)?"
        if not _all_match(values, f"{date}(?:{_CLOCK if self.pattern else clock})?"):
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


def _readings(decimal: str | None, date_order: DateOrder | None) -> list[Reading]:
    day, month, year = r"(?P<d>\d\d?)", r"(?P<m>\d\d?)", r"(?P<y>\d{4})"
    named, nth = rf"(?P<m>{_MONTH_NAME})\.?", "(?:st|nd|rd|th)?"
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
    is_wide = pc.string_is_ascii(column).false_count and _any_match(column, r"[\x{ff10}-\x{ff19}]")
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
        self.readings = [reading for reading in self.readings if reading.observe(present)]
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
