"""Vega-Lite charts of one table. A specification holds no data, and can reach nothing outside."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

import pyarrow as pa

from lakewright.core.errors import LakewrightError, missing_extra, suggest
from lakewright.tables.types import family
from lakewright.tables.values import json_rows

Spec = dict[str, Any]
KINDS = ("png", "svg", "html")
MOST_ROWS = 20_000
_FETCHING = {"data", "datasets", "url", "href", "usermeta", "$schema"}
_LOOK = {
    "font": "sans-serif",
    "view": {"stroke": None, "continuousWidth": 560, "continuousHeight": 300, "step": 44},
    "mark": {"color": "#0f766e"},
    "axis": {"gridColor": "#e5e7eb", "domainColor": "#9ca3af", "tickColor": "#9ca3af"},
    "title": {"anchor": "start", "fontSize": 15},
}


def require_closed(spec: Mapping[str, Any]) -> None:
    """Raises ``ValueError``, as a validator does."""
    for key, value in _entries(spec):
        is_image = key in ("mark", "type") and value == "image"
        is_address = isinstance(value, str) and re.search(r"(?i)://|url\s*\(|\\[0-9a-f]", value)
        if key in _FETCHING or is_image or (is_address and key != "field"):
            raise ValueError(f"A chart shows only its input, and refers to no URL. Remove `{key}`")


def require_valid(spec: Spec, schema: pa.Schema) -> None:
    import jsonschema

    made = {name for key, value in _entries(spec) if key == "as" for name in _listed(value)}
    known = [*map(field_for, schema.names), *made]
    is_reshaped = any(key in ("fold", "pivot", "density") for key, _ in _entries(spec))
    for key, name in _entries(spec):
        if key == "field" and isinstance(name, str) and name not in known and not is_reshaped:
            hint = suggest(name, known, "columns")
            raise LakewrightError("unknown_column", f"The chart's table has no '{name}'. {hint}")
    if error := jsonschema.exceptions.best_match(
        _validator().iter_errors(spec | {"data": {"values": []}})
    ):
        at = ".".join(map(str, error.absolute_path)) or "the top"
        message = f"The chart is not valid Vega-Lite, at {at}: {error.message[:200]}."
        raise LakewrightError("bad_chart", message)


def require_few(count: int) -> None:
    if count > MOST_ROWS:
        message = (
            f"A chart shows at most {MOST_ROWS:,} rows, not {count:,}. Total or filter them first."
        )
        raise LakewrightError("too_many_rows", message)


def field_for(column: str) -> str:
    """In Vega-Lite a dot or a bracket reaches into a value."""
    return re.sub(r"[.\[\]\\'\"]", r"\\\g<0>", column)


def with_data(spec: Spec, table: pa.Table) -> Spec:
    """The whole chart. Numbers are floats there, and times are shown as they are, in no zone."""
    require_few(table.num_rows)
    kinds = [family(kind) for kind in table.schema.types]
    values = [
        dict(zip(table.column_names, map(_plotted, row, kinds), strict=True))
        for row in json_rows(table)
    ]
    return {"config": _LOOK} | spec | {"data": {"values": values}}


def render(spec: Spec, table: pa.Table, kind: str) -> bytes:
    converter, whole = _library("vl_convert"), with_data(spec, table)
    try:
        if kind == "png":
            return bytes(converter.vegalite_to_png(whole, scale=2, allowed_base_urls=[]))
        svg = str(converter.vegalite_to_svg(whole, allowed_base_urls=[]))
    except ValueError as error:
        cause = " ".join(str(error).splitlines()[:2])
        raise LakewrightError("bad_chart", f"The chart cannot be drawn: {cause}") from None
    if kind == "html":
        title = html.escape(str(spec.get("title", "Chart")))
        svg = f'<!doctype html>\n<meta charset="utf-8">\n<title>{title}</title>\n{svg}\n'
    return svg.encode()


def _plotted(value: Any, kind: str) -> Any:
    if isinstance(value, str) and kind == "number":
        return None if value in ("NaN", "Infinity", "-Infinity") else float(value)
    if isinstance(value, str) and kind in (
        "date",
        "instant",
    ):  # or the viewer's zone would shift it
        return value.removesuffix("+00:00") + "T00:00:00" * (kind == "date")
    return value


def _entries(value: Any) -> Iterator[tuple[str, Any]]:
    for key, item in value.items() if isinstance(value, Mapping) else ():
        for one in _listed(item):
            yield key, one
            yield from _entries(one)


def _listed(value: Any) -> list[Any]:
    if not isinstance(value, list):
        return [value]
    return [one for item in value for one in _listed(item)] or [None]


@cache
def _validator() -> Any:
    import jsonschema

    return jsonschema.Draft7Validator(_library("altair.vegalite.v6.schema.core").load_schema())


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise missing_extra("charts", "A chart") from None
