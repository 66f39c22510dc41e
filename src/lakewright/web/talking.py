"""What the three conversational pages share: the turns so far, and the place to say the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import streamlit as st

from lakewright.core import secrets
from lakewright.web import state, text
from lakewright.web.work import Work


@dataclass
class Said:
    text: str
    work: dict[str, Work]  # by planner, where there are several

    @property
    def first(self) -> Work:
        return next(iter(self.work.values()))


def turns(page: str, title: str, purpose: str) -> list[Said]:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.header(title, anchor=False)
        if state.kept(f"{page} turns", []) and st.button("Start again", icon=":material/refresh:"):
            st.session_state[f"{page} turns"] = []
    said: list[Said] = state.kept(f"{page} turns", [])
    if not said:
        text.quiet(purpose)
    return said


def next_turn(invitation: str, suggestions: Sequence[str], said: Sequence[Said]) -> str | None:
    """Suggestions fit the example data, and are offered only with it."""
    typed = st.container().chat_input(invitation)  # or the page would keep scrolling to its end
    fresh = [one for one in suggestions if one not in (turn.text for turn in said)]
    if fresh and state.is_example():
        text.quiet("With the example shop's orders and customers, try:")
        with st.container(horizontal=True):
            clicked = [one for one in fresh if st.button(one)]
        typed = typed or next(iter(clicked), None)
    return typed and secrets.lift(typed)


def heard(turn: Said) -> None:
    text.plain(
        turn.text,
        "font-weight: 600; font-size: 1.1rem; border-left: 3px solid #0f766e; padding-left: .7rem; margin-top: 1rem",
    )


def last_run(said: Sequence[Said]) -> str | None:
    """The latest turn that a conversation can go on from."""
    records = (turn.first.record for turn in reversed(said))
    return next(
        (
            r.run_id
            for r in records
            if r and r.conversation and r.status not in ("failed", "refused")
        ),
        None,
    )
