"""Calls to the API, on a thread of their own, so that they outlive a click and show their progress."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import streamlit as st

from lakewright.core.progress import Event
from lakewright.engine.history import note_failure
from lakewright.engine.job import as_failure
from lakewright.engine.record import Record
from lakewright.web import text


@dataclass
class Work:
    """A failure is a record too, so pages have one thing to show."""

    call: Callable[..., Record]  # takes `progress`
    record: Record | None = None
    events: dict[str, Event] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)
    after: Work | None = None  # what it waits for, so that the two are timed alike

    def __post_init__(self) -> None:
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def wait(self) -> Record:
        """If it is not finished, the page ends here with its progress, and is drawn again once it is."""
        self._thread.join(0.4)
        if self.record is None:
            _show_progress(self)
            st.stop()
        return self.record

    def _run(self) -> None:
        if self.after:
            self.after._thread.join()
        try:
            self.record = self.call(progress=lambda event: self.events.update({event.task: event}))
        except Exception as error:
            if (failure := as_failure(error)).record is None:
                note_failure(Record(command="ui"), failure)
            self.record = failure.record


@st.fragment(run_every=0.5)
def _show_progress(work: Work) -> None:
    if work.record is not None:
        st.rerun()
    with st.container(border=True):
        text.strong(f"Working… {time.monotonic() - work.started:.0f} s")
        text.quiet("\n".join(map(_line, list(work.events.values())[-8:])))


def _line(event: Event) -> str:
    mark = "✗" if event.failed else "✓" if event.finished else "…"
    share = f" {(event.done or 0) / event.total:.0%}" if event.total else ""
    return f"{mark} {event.task}: {event.text}{share}"
