from __future__ import annotations

from functools import partial

import streamlit as st

import lakewright
from lakewright.engine.record import Record
from lakewright.web import example, inspector, results, state, talking, text
from lakewright.web.work import Work


def show() -> None:
    said = talking.turns(
        "build",
        "Build",
        "Say what to read, how to transform it and where it goes. Nothing is written until you approve the plan.",
    )
    invitation = "Reply, or say what to change" if said else "Describe a pipeline"
    if request := talking.next_turn(invitation, () if said else example.REQUESTS, said):
        earlier = talking.last_run(said)
        sources = [] if earlier else [*state.sources()]
        building = partial(
            lakewright.build, request, sources=sources, continue_=earlier, **state.options()
        )
        said.append(talking.Said(request, {"": Work(building)}))
        st.rerun()
    for turn in reversed(said):
        talking.heard(turn)
        record = turn.first.wait()
        if turn is said[-1]:
            _proposal(record)
        elif record.status == "planned":
            text.quiet("A plan was proposed.")
        else:
            results.notices(record)


def _proposal(record: Record) -> None:
    results.notices(record)
    if record.status != "planned":
        return
    for load, rows in list(record.previews.items())[-5:]:
        text.quiet(f"Preview of {load}")
        results.preview(rows)
    inspector.inspect(inspector.approval(record, key := str(record.run_id)), key)
