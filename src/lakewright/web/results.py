"""A record's notices, tables and charts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import streamlit as st

from lakewright.api.presenting import as_file, chart_of
from lakewright.core.errors import LakewrightError
from lakewright.engine.entries import Drawn, Result
from lakewright.engine.record import Record
from lakewright.tables import charts
from lakewright.tables.types import convert, family
from lakewright.tables.values import as_text, counted
from lakewright.web import text
from lakewright.web.state import PAGE_ROWS

_CHARTED_UNASKED = 500
_EXACT_DIGITS = 15


def notices(record: Record) -> None:
    for problem in record.problems or filter(None, [record.error]):
        if record.status == "unanswerable":
            text.warning(f"Not answerable from these sources. {problem}")
        else:
            text.error(problem)
    for question in record.questions:
        text.question(question.message)
    for warning in record.warnings:
        text.warning(warning)
    if record.published:
        text.success(
            "\n".join(
                f"Published {load.row_count:,} rows to "
                + f"table '{load.table}' in " * bool(load.table)
                + load.destination
                for load in record.published
            )
        )


def cost(record: Record) -> str:
    usage = record.usage
    tokens = usage.input_tokens + usage.output_tokens
    return f"{record.seconds or 0:.1f} s · model calls: {usage.model_calls} · tokens: {tokens:,}"


def table(record: Record, step: str | None, key: str) -> None:
    """One page of a step's rows, however many it has."""
    try:
        rows = record.rows(step, PAGE_ROWS).mapped()
        is_start = rows.num_rows == PAGE_ROWS and not record.kept(step)
    except LakewrightError as error:
        text.quiet(error.message)
        return
    grid, pages, page = st.container(), -(-rows.num_rows // PAGE_ROWS), 1
    with st.container(horizontal=True, vertical_alignment="center"):
        text.quiet(f"The first {counted(PAGE_ROWS)}" if is_start else counted(rows.num_rows))
        if pages > 1:
            page = st.number_input(f"Page, of {pages:,}", 1, pages, key=f"{key} page", width=160)
        for label, kind in (("CSV", "csv"), ("Excel", "xlsx")):
            is_too_long = kind == "xlsx" and rows.num_rows >= 2**20
            download(
                label, partial(as_file, record, step, kind), f"result.{kind}", key, is_too_long
            )
    shown = _exact(rows.slice((page - 1) * PAGE_ROWS, PAGE_ROWS))
    unrounded = {
        field.name: st.column_config.NumberColumn(
            format=f"%.{kind.scale}f" if pa.types.is_decimal(kind) else "plain"
        )
        for field, kind in zip(shown.schema, rows.schema.types, strict=True)
        if family(field.type) == "number"
    }
    grid.dataframe(shown, hide_index=True, column_config=unrounded)


def preview(result: Result) -> None:
    cells = {name: [_shown(row[n]) for row in result.rows] for n, name in enumerate(result.columns)}
    st.dataframe(pa.table(cells), hide_index=True)
    text.quiet(f"{len(result.rows):,} of {result.size}")


def answer(record: Record, key: str) -> None:
    """The result, beside its chart if it has one that says anything."""
    drawn, result = record.chart, record.result
    if (
        not drawn
        and result
        and 1 < result.row_count <= _CHARTED_UNASKED
        and 1 < len(result.columns) < 4
    ):
        with suppress(LakewrightError):
            drawn = chart_of(record)
    left, right = st.columns([2, 3], gap="large") if drawn else (st.container(), None)
    with left:
        table(record, f"cell_{len(record.cells)}" if record.cells else None, key)
    if drawn and right:
        with right:
            chart(record, drawn, key)


def chart(record: Record, drawn: Drawn, key: str) -> None:
    try:
        rows = record.to_arrow(drawn.step)
    except LakewrightError:  # it has not run, or was pruned
        return
    spec = charts.with_data(drawn.spec, rows)
    spec.pop("width", None)
    st.vega_lite_chart(spec, theme=None, key=f"{key} chart", height=340)
    with st.container(horizontal=True, horizontal_alignment="right"):
        for kind in charts.KINDS:
            download(
                kind.upper(), partial(charts.render, drawn.spec, rows, kind), f"chart.{kind}", key
            )


def download(
    label: str, make: Callable[[], bytes | str], name: str, key: str, disabled: bool = False
) -> None:
    """The file is made only on the click."""
    st.download_button(
        label,
        make,
        name,
        key=f"{key} {name}",
        on_click="ignore",
        icon=":material/download:",
        type="tertiary",
        disabled=disabled,
    )


def grid(**columns: Sequence[object]) -> None:
    st.dataframe(pa.table(columns), hide_index=True)


def _shown(value: object) -> str | None:
    return None if value is None else as_text(value)


def _exact(rows: pa.Table) -> pa.Table:
    """As text, whatever a browser's numbers would round or cannot show."""

    def shown(column: pa.Array) -> pa.Array:
        if pa.types.is_floating(column.type) or family(column.type) in ("text", "boolean"):
            return column
        texts = convert(column, pa.string())
        is_short = (pc.max(pc.utf8_length(texts)).as_py() or 0) <= _EXACT_DIGITS
        return texts.cast(pa.float64()) if is_short and family(column.type) == "number" else texts

    return pa.table([shown(column.combine_chunks()) for column in rows.columns], rows.column_names)
