from __future__ import annotations

import os
from functools import partial
from pathlib import Path, PurePath
from secrets import token_hex

import streamlit as st

import lakewright
from lakewright.catalog.catalog import TableProfile
from lakewright.catalog.folders import files_in
from lakewright.core import secrets
from lakewright.engine.record import Record
from lakewright.tables.values import as_text
from lakewright.web import results, state, text
from lakewright.web.launch import started
from lakewright.web.work import Work


def show() -> None:
    st.header("Sources", anchor=False)
    text.quiet(
        "What Ask, Build and Notebook work on. A source of your own takes the place of the example."
    )
    left, right = st.columns(2, gap="large")
    with left.form("connect", clear_on_submit=True, border=False):
        typed = st.text_input(
            "A path, a URL or a connection", placeholder="postgresql://user:password@host/database"
        )
        wants_to_connect = st.form_submit_button("Connect")
    uploaded = right.file_uploader("Or a file", key=f"upload {state.kept('uploads', 0)}")
    if uploaded:
        path = state.settings().home("uploads") / token_hex(4) / PurePath(uploaded.name).name
        path.parent.mkdir()
        path.write_bytes(uploaded.getvalue())
        st.session_state["uploads"] += 1
        _try(os.path.relpath(path))
    elif wants_to_connect and typed.strip():
        _try(secrets.lift_url(typed.strip()))
    if found := st.session_state.get("connecting"):
        _add(found)
    if sources := state.sources():
        _browse(sources)
    else:
        text.question("There is no source yet. Connect one, or upload a file.")


def _try(source: str) -> None:
    """It is kept in the state, since the page is drawn again if the first look takes a while."""
    st.session_state["connecting"] = found = files_in(source, Path.cwd(), state.settings())
    state.kept("looks", dict[object, Work]()).pop((found[0], None), None)


def _add(found: list[str]) -> None:
    record = _peek(found[0], None)
    del st.session_state["connecting"]
    if record.error:
        results.notices(record)
        return
    kept = [] if state.is_example() else state.sources()
    st.session_state["sources"], st.session_state["browsed"] = (
        list(dict.fromkeys([*kept, *found])),
        found[0],
    )
    st.rerun()


def _browse(sources: list[str]) -> None:
    st.divider()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        source = st.selectbox("Source", sources, format_func=state.label, key="browsed")
        chooser = st.container()
        if st.button("Disconnect"):
            sources.remove(source)
            st.rerun()
    record = _peek(source, None)
    if record.result and not record.tables:
        table = chooser.selectbox("Table", record.to_arrow()["table"].to_pylist())
        record = _peek(source, table) if table else record
    results.notices(record)
    for profile in record.tables:
        _profile(profile)
    if record.result:
        results.preview(record.result)


def _peek(source: str, table: str | None) -> Record:
    looks: dict[tuple[str, str | None], Work] = state.kept("looks", {})
    if (source, table) not in looks:
        looks[source, table] = Work(
            partial(lakewright.peek, source, table=table, env=started.env, max_rows=100)
        )
    return looks[source, table].wait()


def _profile(profile: TableProfile) -> None:
    columns = profile.columns
    text.strong(f"{profile.name}: {profile.extent}")
    results.grid(
        column=[c.name for c in columns],
        type=[c.type for c in columns],
        nulls=[c.nulls for c in columns],
        distinct=[c.distinct for c in columns],
        range=[
            "" if c.min is None else f"{as_text(c.min)[:24]} to {as_text(c.max)[:24]}"
            for c in columns
        ],
        commonest=[
            ", ".join(f"{as_text(v)[:24]} ({n:,})" for v, n in c.frequent[:3] if n > 1)
            for c in columns
        ],
    )
