"""A chart for a table, drafted from its columns' types."""

from __future__ import annotations

from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.catalog.words import words
from lakewright.core.errors import LakewrightError
from lakewright.tables import charts
from lakewright.tables.rows import Rows
from lakewright.tables.types import family

Form = Literal["any", "bar", "line", "area", "pie", "scatter", "histogram", "heatmap", "boxplot"]
_MARKS = {"pie": "arc", "scatter": "point", "heatmap": "rect"}
_PERIODS = ("year", "quarter", "month", "week", "day", "hour")  # last words of column names
_MOST_SERIES, _UPRIGHT_BARS = 12, 12


def draft(rows: Rows, form: Form = "any") -> charts.Spec:
    charts.require_few(rows.count)
    table = rows.to_arrow()
    kinds = {name: _kind(name, table) for name in table.column_names}
    numbers = [name for name, kind in kinds.items() if kind == "quantitative"]
    others = [name for name, kind in kinds.items() if kind not in ("quantitative", "")]
    # What varies most goes along the axis, and what does not vary is left out.
    variety = {name: pc.count_distinct(table[name]).as_py() for name in others}
    others.sort(key=lambda name: (variety[name] < 2, kinds[name] == "nominal", -variety[name]))
    others[1:] = [name for name in others[1:] if variety[name] > 1]
    mark = _MARKS.get(form, form)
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
        is_whole = pa.types.is_integer(table[name].type) and table.num_columns > 1
        last_word = "".join(words(name)[-1:])
        if is_whole and last_word in _PERIODS:
            return "ordinal"
        return "nominal" if is_whole and last_word == "id" else "quantitative"
    if kind == "text" and pc.all(pc.match_substring_regex(table[name], r"^\d{4}-\d\d")).as_py():
        return "ordinal"
    if kind in ("date", "timestamp", "instant"):
        return "temporal"
    return {"text": "nominal", "boolean": "nominal", "time": "ordinal"}.get(kind, "")
