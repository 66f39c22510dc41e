"""Arrow types for loosely typed values, such as JSON's and SQLite's, judged on all of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain, repeat
from typing import Any

import pyarrow as pa

from lakewright.connectors.csv_text import from_text
from lakewright.connectors.text.numbers import Numbers
from lakewright.tables.values import as_text

MAX_NESTING = 60  # Arrow's files hold 64 levels
_NUMBERS = {int, float, Decimal}
_MAX_FIELDS = 500  # an object with more keys is a lookup table, and is kept as JSON text


class ObjectIdText(str):
    """Text that was an ObjectId in MongoDB, and is to be one again there."""


class UuidText(str):
    """The same, of a UUID."""


_NATIVE: dict[type, str] = {ObjectIdText: "objectId", UuidText: "uuid"}
_SIMPLE = {
    **dict.fromkeys([str, *_NATIVE], pa.string()),
    bool: pa.bool_(),
    bytes: pa.binary(),
    datetime: pa.timestamp("us", "UTC"),
}


class Shape:
    """What one field has held so far. Values of several kinds make it text: none is dropped."""

    def __init__(self, depth: int = 0) -> None:
        if depth > MAX_NESTING:
            raise RecursionError
        self.kinds: set[type] = set()
        self.fields: dict[str, Shape] = {}
        self.item: Shape | None = None
        self._depth = depth
        self._numbers = Numbers()
        self._numeric = True

    def observe(self, values: Sequence[Any]) -> None:
        kinds = set(map(type, values))
        if type(None) in kinds:
            kinds.remove(type(None))
            values = [value for value in values if value is not None]
        self.kinds |= kinds
        if not values:
            return
        if self.kinds == {dict} and len(self.fields) <= _MAX_FIELDS:
            self.observe_fields(by_field(values))
        elif self.kinds == {list}:
            self.item = self.item or Shape(self._depth + 1)
            self.item.observe(list(chain.from_iterable(values)))
        elif self.kinds <= _NUMBERS and self._numeric and kinds != {float}:
            exact = [v for v in values if type(v) is not float] if float in kinds else values
            if Decimal not in kinds and max(map(abs, ends := [min(exact), max(exact)])) < 2**53:
                exact = ends
            self._numeric = self._numbers.observe(_texts(exact))

    def observe_fields(self, columns: dict[str, list[Any]]) -> None:
        for key, values in columns.items():
            if key not in self.fields:
                self.fields[key] = Shape(self._depth + 1)
            self.fields[key].observe(values)

    @property
    def type(self) -> pa.DataType:
        if self.kinds == {dict} and 0 < len(self.fields) <= _MAX_FIELDS:
            return pa.struct([(key, shape.type) for key, shape in self.fields.items()])
        if self.kinds == {list} and self.item:
            return pa.list_(self.item.type)
        if self.kinds and self.kinds <= _NUMBERS and self._numeric:
            if float not in self.kinds:
                return self._numbers.type
            if self._numbers.fits_float:
                return pa.float64()
        return (
            _SIMPLE.get(next(iter(self.kinds)), pa.string())
            if len(self.kinds) == 1
            else pa.string()
        )

    @property
    def native(self) -> Any:
        """MongoDB's name for its type if that is not text, or the same of each field or item."""
        if self.kinds == {list} and self.item:
            return self.item.native
        if pa.types.is_struct(self.type):
            return {key: shape.native for key, shape in self.fields.items() if shape.native}
        return _NATIVE.get(next(iter(self.kinds))) if len(self.kinds) == 1 else None

    def widened(self, path: str) -> Iterator[str]:
        """The fields that became text because no other type holds all their values."""
        if pa.types.is_string(self.type):
            if self.kinds - {str, *_NATIVE}:
                yield path
        elif self.item:
            yield from self.item.widened(f"{path}[]")
        else:
            for key, shape in self.fields.items():
                yield from shape.widened(f"{path}.{key}")


def by_field(records: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    """The values that each key has, with or without None for the records that lack it."""
    keys = dict.fromkeys(chain.from_iterable(records))
    if len(keys) * len(records) <= 4 * sum(map(len, records)):
        return {key: list(map(dict.get, records, repeat(key))) for key in keys}
    found: dict[str, list[Any]] = {key: [] for key in keys}
    for record in records:
        for key, value in record.items():
            found[key].append(value)
    return found


def build(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """An array of ``kind`` from values that are known to fit it."""
    if pa.types.is_struct(kind) or pa.types.is_list(kind):
        absent = pa.array([value is None for value in values], pa.bool_())
        if pa.types.is_struct(kind):
            named = zip(kind.names, kind, strict=True)
            fields = [build([v.get(n) if v else None for v in values], f.type) for n, f in named]
            return pa.StructArray.from_arrays(fields, fields=list(kind), mask=absent)
        offsets = [0]
        for value in values:
            offsets.append(offsets[-1] + len(value or ()))
        items = build([item for value in values for item in value or ()], kind.value_type)
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, kind, mask=absent)
    kinds = set(map(type, values)) - {type(None)}
    if pa.types.is_floating(kind) and kinds - {float}:
        return pa.array([None if value is None else float(value) for value in values], kind)
    is_plain = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if is_plain or pa.types.is_boolean(kind) or [_SIMPLE.get(k) for k in kinds] in ([], [kind]):
        return pa.array(values, kind)
    return from_text(_texts(values), kind)


def _texts(values: Sequence[Any]) -> pa.Array:
    texts = [v if v is None or type(v) is str else as_text(v) for v in values]
    return pa.array(texts, pa.string())
