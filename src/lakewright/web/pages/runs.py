from __future__ import annotations

from functools import partial

import streamlit as st

import lakewright
from lakewright.engine.record import Record
from lakewright.export.report import as_report
from lakewright.web import inspector, results, text

_LISTED = 100


def show() -> None:
    st.header("Runs", anchor=False)
    if not (records := lakewright.runs(limit=_LISTED)):
        text.quiet(
            "Every question, build and notebook is recorded here, with each step's table. There is none yet."
        )
        return
    table = {
        "started (UTC)": [f"{record.started:%Y-%m-%d %H:%M:%S}" for record in records],
        "command": [record.command for record in records],
        "status": [record.status.replace("_", " ") for record in records],
        "about": list(map(_about, records)),
        "seconds": [record.seconds for record in records],
    }
    st.dataframe(table, hide_index=True, height=min(38 + 33 * len(records), 230))
    labels = {str(r.run_id): f"{r.run_id} · {r.command} · {_about(r)[:70]}" for r in records}
    # Not the widget's own state, which would jump to the newest whenever a rerun adds one.
    chosen = st.session_state.get("shown run")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        at = list(labels).index(chosen) if chosen in labels else 0
        st.session_state["shown run"] = chosen = st.selectbox(
            "Run", list(labels), at, labels.__getitem__
        )
        record = lakewright.runs(chosen)
        results.download("Audit report", partial(as_report, record), "report.html", "runs")
    text.quiet(results.cost(record))
    if record.submission:
        text.plain(f"On Kubeflow: {record.submission.url}")
    for cell in record.cells:
        text.strong(cell.intent)
        st.code(cell.code, language="python", wrap_lines=True)
    inspector.outcome(record, f"runs {chosen}")


def _about(record: Record) -> str:
    turns = record.conversation.turns if record.conversation else []
    said = [record.answer.question] if record.answer else [turn.text for turn in turns]
    return next(
        filter(None, [*said, *(cell.intent for cell in record.cells[-1:]), record.plan_name]), ""
    )
