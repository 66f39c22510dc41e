"""A record's plan: its graph, each step's own text and rows, and editing a step."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

import lakewright
from lakewright.core.names import digest
from lakewright.core.yaml import to_yaml
from lakewright.engine.record import Record
from lakewright.export.graph import graph_svg
from lakewright.web import results, state, text
from lakewright.web.work import Work

_GRAPH = """export default function ({data, parentElement, setTriggerValue}) {
  const holder = parentElement.querySelector("div");
  holder.innerHTML = data;
  for (const node of holder.querySelectorAll("[data-step]"))
    node.onclick = () => setTriggerValue("clicked", node.dataset.step);
}"""
_CODE = {"query": "sql", "where": "sql", "code": "python", "instruction": None, "question": None}
_graph = st.components.v2.component(
    "graph",
    html="<div></div>",
    css="div {overflow-x: auto}\n[data-step] {cursor: pointer}",
    js=_GRAPH,
)


def inspect(record: Record, key: str) -> None:
    """An edit gives a new record, which is shown under this one and can be edited in its turn."""
    if record.plan and not record.steps and record.status != "refused":  # a notebook's
        record = record.model_copy()
        record.set_plan(record.as_plan())
    names = ["Plan", "Steps"] * bool(record.steps) + ["Prompts"] * bool(record.exchanges) + ["JSON"]
    place = st.container() if record.steps else st.expander("Details")
    tabs = dict(zip(names, place.tabs(names), strict=True))
    if record.steps:
        with tabs["Plan"]:
            _plan(record, key)
        with tabs["Steps"]:
            fields = {
                "id": "step",
                "op": "op",
                "status": "status",
                "row_count": "rows",
                "seconds": "seconds",
                "summary": "does",
            }
            results.grid(
                **{
                    title: [getattr(s, name) for s in record.steps]
                    for name, title in fields.items()
                }
            )
    if record.exchanges:
        with tabs["Prompts"]:
            _prompts(record, key)
    with tabs["JSON"]:
        st.json(record.model_copy(update={"exchanges": []}).to_json(), expanded=1)
    if revised := st.session_state.get(f"{key} revised"):
        st.subheader("With your edit", anchor=False)
        outcome(revised.wait(), f"{key} {id(revised)}")


def outcome(record: Record, key: str) -> None:
    results.notices(record)
    if record.result and record.status in ("succeeded", "planned") and not record.previews:
        results.answer(record, key)
    if record.status == "planned" and record.writes:
        record = approval(record, key)
    if record.plan:
        inspect(record, key)


def approval(record: Record, key: str) -> Record:
    """What runs is the plan that is shown, from its sources as they are then. Gives the latest record."""
    text.plain(
        "\n".join([*(f"Reads {r}" for r in record.reads), *(f"Will {w}" for w in record.writes)])
    )
    ran = st.session_state.get(f"{key} ran")
    with st.container(horizontal=True, vertical_alignment="center"):
        is_done = bool(ran and not (ran.record and ran.record.error))
        is_approved = st.button(
            "Approve and run", type="primary", key=f"{key} approve", disabled=is_done
        )
        overwrite = st.checkbox(
            "Allow changing tables that another plan made", key=f"{key} overwrite"
        )
    if is_approved:
        options: dict[str, Any] = state.options() | {
            "env": record.env,
            "overwrite": overwrite,
            "params": record.params,
        }
        options["model"] = None if record.as_plan().model else options["model"]
        st.session_state[f"{key} ran"] = Work(partial(lakewright.run, record.as_plan(), **options))
        st.rerun()
    if not ran:
        return record
    done: Record = ran.wait()
    results.notices(done)
    if done.chart and not done.error:
        results.chart(done, done.chart, f"{key} ran")
    return done.model_copy(update={"exchanges": record.exchanges})


def _plan(record: Record, key: str) -> None:
    steps, choice = {step.id: step for step in record.steps}, f"{key} step"
    failed = record.error.step if record.error else None
    written = [name for name, step in steps.items() if step.op not in ("load", "check", "chart")]
    if st.session_state.get(choice) not in steps:
        st.session_state[choice] = failed if failed in steps else [*steps, *written][-1]

    def clicked() -> None:
        st.session_state[choice] = st.session_state[mounted]["clicked"] or st.session_state[choice]

    mounted = f"graph{digest(key, 12)}"
    _graph(
        data=graph_svg(record.steps, st.session_state[choice]),
        key=mounted,
        on_clicked_change=clicked,
    )
    left, right = st.columns(2, gap="large")
    name = left.selectbox("Step", list(steps), key=choice)
    step, given = steps[name], next(s for s in (record.plan or {})["steps"] if s["id"] == name)
    with left:
        took = "" if step.seconds is None else f"{step.seconds:.2f} s"
        text.quiet(
            " · ".join(filter(None, [step.op, step.status, "kept" * step.reused, took, step.runs]))
        )
        for part in (part for part in _CODE if part in given):
            st.code(given[part], language=_CODE[part], wrap_lines=True)
        with st.form(f"{key} edit {name}", border=False):
            lines = to_yaml(given)
            edited = st.text_area("Its parameters, which you can edit", lines, height="content")
            if st.form_submit_button("Rerun from here"):
                options = {k: v for k, v in state.options().items() if k != "env"}
                revise = partial(lakewright.revise, str(record.run_id), name, edited, **options)
                st.session_state[f"{key} revised"] = Work(revise)
    with right:
        if step.status == "succeeded":
            results.table(record, name, f"{key} {name}")
        else:
            text.quiet(
                "This step has no rows: it "
                + ("failed." if step.status == "failed" else "has not run.")
            )
    with st.container(horizontal=True):
        results.download(
            "Plan",
            lambda: to_yaml(record.as_plan().moved_to(Path.cwd()).to_dict()),
            "plan.yaml",
            key,
        )
        results.download("Kubeflow YAML", partial(_compiled, record), "pipeline.yaml", key)


def _compiled(record: Record) -> str:
    with tempfile.TemporaryDirectory(prefix="lakewright-") as folder:
        lakewright.compile(record.as_plan(), out := Path(folder) / "pipeline.yaml", env=record.env)
        return out.read_text(encoding="utf-8")


def _prompts(record: Record, key: str) -> None:
    calls = record.exchanges
    number = st.selectbox(
        "Model call",
        range(len(calls)),
        format_func=lambda n: f"{n + 1}. {calls[n].purpose}",
        key=f"{key} call",
    )
    left, right = st.columns([3, 2])
    prompt = "\n\n".join(f"[{message.role}]\n{message.text}" for message in calls[number].messages)
    left.code(prompt, language=None, wrap_lines=True, height=420)
    right.code(
        "\n\n".join(calls[number].replies) or calls[number].error, language=None, wrap_lines=True
    )
