"""XML documents that hold a list of records. The document is held in memory while it is read."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from lxml import etree

from lakewright.connectors.files.cell_table import CellTable, Skipped, TypeOptions
from lakewright.connectors.files.source_file import SourceFile
from lakewright.connectors.protocol import Warn
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.locations import Location
from lakewright.core.names import unused
from lakewright.tables.rows import Batches, nothing

Element = Any
_SCHEMA_INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"


class Options(TypeOptions):
    records: str | None = None  # the name of the element that is a row


class Xml(SourceFile):
    def __init__(self, location: Location, warn: Warn) -> None:
        super().__init__(location, warn)
        self.options = location.parse_options(Options)

    def parse(self, path: Path, schema: pa.Schema | None) -> Batches:
        parser = etree.XMLParser(
            resolve_entities="internal", no_network=True, remove_comments=True, remove_pis=True
        )
        try:
            root = etree.parse(path, parser).getroot()
        except etree.XMLSyntaxError as error:
            message = f"{self.location} is not valid XML: {error.msg}. Correct it."
            raise LakewrightError("unreadable_file", message) from None
        records = self._records(root)
        rows = [_cells(record) for record in records]
        if not (names := list(dict.fromkeys(name for row in rows for name in row))):
            self.warn("empty_source", f"{self.location} holds no records.")
            return nothing()
        if sum(1 for record in records for _ in record.iter()) < _count_below(root, records[0]):
            only = f"Only the elements '{_name(records[0].tag)}' in {self.location} were read."
            self.warn("rows_skipped", only)
        columns = [pa.array([row.get(name) for row in rows], pa.string()) for name in names]
        cells = pa.record_batch(columns, names)
        table = CellTable(str(self.location), names, lambda: iter([cells]), Skipped())
        return table.typed(self.options, self.location.expected(), self.warn)

    def _records(self, root: Element) -> list[Element]:
        """The elements that repeat, nearest to the root."""
        if wanted := self.options.records:
            if found := [e for e in root.iter() if _name(e.tag) == wanted]:
                return found
            hint = suggest(wanted, dict.fromkeys(_name(e.tag) for e in root.iter()), "elements")
            raise LakewrightError("bad_option", f"{self.location} has no '{wanted}'. {hint}")
        level, only = list(root), root
        while level:
            if len(level) == 1 and _has_fields(level[0]):
                only = level[0]
            counts = Counter(e.tag for e in level if _has_fields(e) or len(set(_tags(level))) == 1)
            repeated = [tag for tag, count in counts.items() if count > 1]
            if len(repeated) > 1:
                listed = " and ".join(map(_name, repeated))
                message = f"{self.location} has {listed}. Choose with the option `records`."
                raise LakewrightError("ambiguous_records", message)
            if repeated:
                return [element for element in level if element.tag == repeated[0]]
            level = [child for element in level for child in element]
        return [only] if _has_fields(only) else []


def _tags(elements: list[Element]) -> Iterator[str]:
    return (element.tag for element in elements)


def _count_below(root: Element, record: Element) -> int:
    """All elements but those that only lead down to the records."""
    return sum(1 for _ in root.iter()) - sum(1 for _ in record.iterancestors())


def _has_fields(element: Element) -> bool:
    return bool(len(element) or _attributes(element))


def _attributes(element: Element) -> dict[str, str]:
    own = (item for item in element.attrib.items() if not item[0].startswith(_SCHEMA_INSTANCE))
    return {_name(key): value for key, value in own}


def _name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _value(element: Element) -> Any:
    """Text, or a mapping in which children of one name make a list."""
    if not _has_fields(element):
        return element.text
    fields: dict[str, Any] = _attributes(element)
    children: dict[str, list[Any]] = {}
    for child in element:
        children.setdefault(_name(child.tag), []).append(_value(child))
    for name, values in children.items():
        fields[unused(name, fields)] = values if len(values) > 1 else values[0]
    if any((text or "").strip() for text in (element.text, *(child.tail for child in element))):
        fields[""] = "".join(element.itertext())
    return fields


def _cells(record: Element) -> dict[str, str | None]:
    """Nested names are joined with _, and a list becomes JSON."""
    cells: dict[str, str | None] = {}

    def add(name: str, value: Any) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                add("_".join(filter(None, [name, key])), item)
        else:
            text = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value
            cells[unused(name or _name(record.tag), cells)] = text or None

    add("", _value(record))
    return cells
