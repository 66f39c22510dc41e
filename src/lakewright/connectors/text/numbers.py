"""Numbers as people write them."""

from __future__ import annotations

import re
from copy import copy
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.connectors.text.reading import LastCast, Reading, all_match, any_match
from lakewright.tables.types import MAX_DIGITS

_SYMBOL = r"%|[A-Z]{0,2}\$|[€£¥₹₽₩₺₪]|kr\.?|zł|Kč|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN"
_LONGEST_EXACT_FRACTION = 9  # more places than this were printed from floating point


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
    _cast: LastCast = field(default_factory=LastCast)

    def observe(self, values: pa.Array) -> bool:
        if self.fits_integer and self._are_short_integers(values):
            return True
        point = re.escape(self.point)
        whole = r"0|[1-9]\d*"
        if self.thousands:
            whole += rf"|[1-9]\d{{0,2}}(?:[{self.thousands}]\d{{3}})+"
        plain = rf"-?(?:(?:{whole})(?:{point}\d+)?|{point}\d+)"
        if self.needs_float or not all_match(values, plain):
            # "12E5" is as likely a product code, so an exponent needs a sign or a fraction.
            exponent = rf"-?\d(?:{point}\d+e[-+]?|e[-+])\d{{1,3}}|{plain}e[-+]\d{{1,3}}"
            if not all_match(values, rf"{plain}|{exponent}|nan|[-+]?inf(?:inity)?"):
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
        if not all_match(values, signed.replace(r"\u2212", "\u2212")):
            return False
        found = pc.extract_regex(values, f"(?P<symbol>{_SYMBOL})").flatten()[0]
        symbols = {*pc.unique(found.drop_null()).to_pylist(), self.symbol} - {""}
        self.has_bare |= found.null_count > values.null_count
        if len(symbols) > 1 or ("%" in symbols and self.has_bare):
            return False
        self.symbol = next(iter(symbols), "")
        fraction = rf"{re.escape(self.numbers.point)}\d"
        if not self.symbol and any_match(values, r"^\+[^.,]*$|^\+\d+\.\d{7}"):
            return False
        self.is_evident |= bool(self.symbol) or any_match(values, rf"{fraction}|^[^(]*\d$")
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


def _survives_float(text: str) -> bool:
    written = Decimal(text)
    if written == Decimal(repr(float(text))):
        return True
    # A float printed with more digits than it needs, as "%.17g" does.
    places = len(written.as_tuple().digits) - 1
    return "." in text and places >= 15 and written == Decimal(f"{float(text):.{places}e}")
