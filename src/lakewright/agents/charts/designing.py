"""A chart for a table. Code drafts it from the columns' types, and a large model refines that."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from lakewright.agents.charts.prompts import render
from lakewright.core import charts
from lakewright.core.errors import LakewrightError, ModelError
from lakewright.core.rows import Rows
from lakewright.core.types import family, type_name
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message

_MARKS = {
    "pie|donut": "arc",
    "scatter": "point",
    "heat ?map": "rect",
    "box ?plot": "boxplot",
    "histogram": "histogram",
    "area (?:chart|graph|plot)": "area",
    "line (?:chart|graph|plot)": "line",
    "(?:bar|column) (?:chart|graph|plot)": "bar",
}
_MOST_SERIES, _UPRIGHT_BARS = 12, 12


class Design(BaseModel):
    spec: dict[str, Any]


def design(request: str, rows: Rows, chat: Chat | None) -> charts.Spec:
    """The model sees names and types, and no values."""
    charts.require_few(rows.count)
    drafted = draft(request, rows.to_arrow())
    if chat is None or chat.is_small:
        return drafted

    def accept(reply: Design) -> None:
        charts.require_closed(reply.spec)
        try:
            charts.require_valid(reply.spec, rows.schema)
        except LakewrightError as error:
            raise ValueError(error.message) from None

    columns = {charts.field_for(field.name): type_name(field.type) for field in rows.schema}
    prompt = render(
        "chart", request=request, columns=columns, count=rows.count, draft=json.dumps(drafted)
    )
    with suppress(ModelError):
        return chat.typed("chart", [Message("user", prompt)], Design, accept).spec
    return drafted


def draft(request: str, table: pa.Table) -> charts.Spec:
    kinds = {name: _kind(name, table) for name in table.column_names}
    numbers = [name for name, kind in kinds.items() if kind == "quantitative"]
    others = [name for name, kind in kinds.items() if kind not in ("quantitative", "")]
    # What varies most goes along the axis, and what does not vary is left out.
    variety = {name: pc.count_distinct(table[name]).as_py() for name in others}
    others.sort(key=lambda name: (variety[name] < 2, kinds[name] == "nominal", -variety[name]))
    others[1:] = [name for name in others[1:] if variety[name] > 1]
    mark = next((m for said, m in _MARKS.items() if re.search(rf"(?i)\b(?:{said})", request)), None)
    if not (numbers or others):
        raise LakewrightError("bad_chart", "The table has no column that a chart can show.")

    def channel(name: str, **more: Any) -> dict[str, Any]:
        return {"field": charts.field_for(name), "type": kinds[name], "title": name, **more}

    count = {"aggregate": "count", "title": "rows"}
    if numbers and (mark == "histogram" or (len(numbers) == 1 and not others)):
        return _chart("bar", x=channel(numbers[-1], bin={"maxbins": 20}), y=count)
    if len(numbers) > 1 and (mark == "point" or not others):
        x, y, *_ = numbers
        color = (
            {"color": channel(others[0])} if others and variety[others[0]] <= _MOST_SERIES else {}
        )
        return _chart(
            mark if mark in ("line", "bar", "area") else "point",
            x=channel(x),
            y=channel(y),
            **color,
        )
    across, *series = others
    amount = channel(numbers[-1]) if numbers else count
    if mark == "arc":
        return _chart(mark, theta=amount, color=channel(across, type="nominal"))
    if mark == "rect" and series:
        return _chart(mark, x=channel(across, type="ordinal"), y=channel(series[0]), color=amount)
    is_ordered = kinds[across] != "nominal"
    mark = mark if mark in ("line", "bar", "area", "boxplot") else "line" if is_ordered else "bar"
    color = (
        {"color": channel(series[0], type="nominal")}
        if series and variety[series[0]] <= _MOST_SERIES
        else {}
    )
    if mark == "bar" and not is_ordered and table.num_rows > _UPRIGHT_BARS and not color:
        return _chart(mark, y=channel(across, sort=None), x=amount)
    order = {"axis": {"labelAngle": 0}} | ({} if is_ordered else {"sort": None})
    return _chart(mark, x=channel(across, **order), y=amount, **color)


def _chart(mark: str, **encoding: Any) -> charts.Spec:
    size = {} if mark == "arc" else {"width": 560}
    points = {"point": True} if mark == "line" else {}
    return {"mark": {"type": mark, "tooltip": True, **points}, **size, "encoding": encoding}


def _kind(name: str, table: pa.Table) -> str:
    kind = family(table[name].type)
    if kind == "number":
        is_period = re.search(r"(?i)(?:^|_)(?:year|quarter|month|week|day|hour)$", name)
        is_label = re.search(r"(?i)(?:^|_)id$", name)
        is_whole = pa.types.is_integer(table[name].type) and table.num_columns > 1
        return (
            "ordinal"
            if is_whole and is_period
            else "nominal"
            if is_whole and is_label
            else "quantitative"
        )
    if kind == "text" and pc.all(pc.match_substring_regex(table[name], r"^\d{4}-\d\d")).as_py():
        return "ordinal"
    return {"text": "nominal", "boolean": "nominal", "time": "ordinal"}.get(kind) or "temporal" * (
        kind in ("date", "timestamp", "instant")
    )
