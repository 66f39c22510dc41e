"""A notebook that grows one intent at a time, and what it can be saved as."""

from __future__ import annotations

import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa

from lakewright.agents.briefing import Briefing
from lakewright.agents.charts.designing import design
from lakewright.agents.charts.wording import chart_wanted
from lakewright.agents.notebook.cells import Attempt, Cell
from lakewright.agents.notebook.frames import Frame, first_state, read_frames
from lakewright.agents.notebook.kernel import Kernel
from lakewright.agents.notebook.showing import Showing
from lakewright.agents.notebook.splitting import split
from lakewright.agents.notebook.writer import Writer
from lakewright.api import saving
from lakewright.api.chats import ModelLike, open_chat
from lakewright.api.conversations import protect
from lakewright.api.inputs import PathLike, is_location
from lakewright.connectors.protocol import ignore
from lakewright.core import secrets
from lakewright.core.errors import LakewrightError, NeedsInput, Notice, UsageError
from lakewright.core.progress import Progress, silent
from lakewright.core.settings import load_settings
from lakewright.engine.audit import Audit
from lakewright.engine.entries import CellRecord, Drawn, Result
from lakewright.engine.history import recording
from lakewright.engine.job import ROWS, Run
from lakewright.engine.record import DEFAULT_ROWS, Record
from lakewright.models.chat import Chat
from lakewright.sandbox.frames import to_usual_frame
from lakewright.sandbox.sandbox import Sandbox

_SHOWN_LINES = 12


class Session:
    """An interactive notebook over files, databases or DataFrames, which are never changed.

    ``step`` adds a cell, and raises if it cannot; the cells before it stay. Where an intent has
    several readings, ``ask`` chooses; with ``yes`` the likelier is taken; with neither,
    ``NeedsInput`` is raised, and ``choose`` settles it.
    """

    def __init__(
        self,
        sources: Any = (),
        *,
        iterations: int | None = None,
        yes: bool = False,
        allow_unconfined: bool = False,
        model: ModelLike = None,
        share: str | None = None,
        env: str | None = None,
        max_rows: int | None = None,
        ask: Callable[[Notice], str | None] | None = None,
        progress: Progress = silent,
        earlier_code: str = "",
        plain: bool = False,
    ) -> None:
        if iterations is not None and iterations < 1:
            raise UsageError("bad_count", "--iterations is at least 1.")
        self.settings = load_settings(env=env).sharing(share)
        self.sources, self.folder = keyed(sources), Path.cwd()
        self.frames: list[Frame] = []
        self.readings: list[dict[str, str]] = []  # of the intent that waits for a choice
        self._how = iterations, plain, earlier_code
        self._model, self._yes, self._ask, self._progress = model, yes, ask, progress
        self._max_rows = DEFAULT_ROWS if max_rows is None else max_rows
        self._sandbox = Sandbox(self.settings.limits, threading.Event(), ignore, allow_unconfined)
        self._scratch = tempfile.TemporaryDirectory(prefix="lakewright-")
        self._writer: Writer | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def step(self, intent: str) -> Record:
        """Add a cell, or several for a complex request. The record's result is the last one's."""
        with self.recorded(intent) as record:
            chat = self.chat(record)
            for part in self.parts(intent, chat):
                self.add(part, chat)
        return record

    def choose(self, answer: str | int) -> Record:
        """Settle the waiting intent, by a reading's number or in words."""
        with self.recorded("") as record:
            self.settle(str(answer), self.chat(record))
        return record

    def refine(self) -> Record:
        """One more round over the whole notebook."""
        with self.recorded("") as record:
            self.another_round(self.chat(record), record)
        return record

    def export(
        self, path: PathLike, overwrite: bool = False, with_data: bool = False
    ) -> list[Notice]:
        """Write an .ipynb or a .py that runs without Lakewright, and gives any warnings.
        ``with_data`` has it read copies that lie beside it, and not the sources."""
        saving.require_exportable(Path(path), self.settings, overwrite)
        frames = [replace(frame, location=None) if with_data else frame for frame in self.frames]
        return saving.export(Path(path), frames, self.writer.cells, self.settings)

    def save(self, path: PathLike, overwrite: bool = False) -> list[Notice]:
        """Write a plan."""
        protect(Path(path), overwrite)
        return saving.save(Path(path), self.frames, self.writer.cells, self.folder)

    @property
    def writer(self) -> Writer:
        if self._writer is None:
            raise UsageError(
                "empty_notebook", "The notebook has no cells yet. Add one with step()."
            )
        return self._writer

    @property
    def _scratch_path(self) -> Path:
        return Path(self._scratch.name).resolve()

    @contextmanager
    def recorded(self, text: str) -> Iterator[Record]:
        """A run whose record holds every cell so far, however it ends."""
        with recording("notebook", self.settings) as record:
            self._writer = self._writer or self._start(text, record)
            try:
                yield record
            finally:
                self.report(record)

    def chat(self, record: Record) -> Chat:
        return open_chat(self._model, self.settings, record, self._progress)

    def parts(self, request: str, chat: Chat) -> list[str]:
        writer, request = self.writer, secrets.lift(request.strip())
        if not request:
            raise UsageError("missing_intent", "Say what the cell should do.")
        showing = Showing(writer.briefing, writer.source_columns)
        lines = (showing.line(v, request) for v in writer.variables(request)[:10] if v.columns)
        return split(request, list(lines), chat)

    def add(self, intent: str, chat: Chat) -> None:
        try:
            self.writer.add(secrets.lift(intent), chat, self._choose)
        except NeedsInput as stop:
            if not (answer := self._ask(stop.notice) if self._ask else None):
                raise
            self.settle(answer, chat)

    def settle(self, answer: str, chat: Chat) -> None:
        if not self.readings:
            raise UsageError("nothing_to_choose", "No intent is waiting for a choice.")
        number = re.fullmatch(r"\W*(\d)\W*", answer)
        if number and not 0 < int(number[1]) <= len(self.readings):
            raise UsageError("bad_answer", f"Answer with 1 to {len(self.readings)}, or in words.")
        if number:
            self.writer.add_code(**self.readings[int(number[1]) - 1])
        else:
            self.writer.add(
                self.readings[0]["intent"], chat, lambda _, found: (found[0], True), answer
            )
        self.readings = []

    def another_round(self, chat: Chat, record: Record) -> None:
        if not self.writer.another_round(chat):
            message = "A round of refinement could not be finished, so the round before it stands."
            record.warn([Notice("round_dropped", None, message)])

    def _choose(self, intent: str, readings: Sequence[Attempt]) -> tuple[Attempt, bool]:
        if self._yes:
            return readings[0], True
        self.readings = [{"intent": intent, "code": r.code, "reading": r.reading} for r in readings]
        lines = [
            f'"{intent}" can be read in {len(readings)} ways. Which do you mean? Give its number, or say.'
        ]
        for number, reading in enumerate(readings, 1):
            shown = reading.ran.report.text.splitlines()[:_SHOWN_LINES] if reading.ran else []
            lines += [f"{number}. {reading.reading}", *(f"     {line}" for line in shown)]
        raise NeedsInput(
            Notice("ambiguous_intent", f"cell {len(self.writer.cells) + 1}", "\n".join(lines))
        )

    def _start(self, text: str, record: Record) -> Writer:
        if not self.sources:
            raise UsageError(
                "missing_source", "There is no data to work on. Give some with --source."
            )
        scratch, (iterations, plain, earlier_code) = self._scratch_path, self._how
        reads = [
            secrets.redact(source) for source in self.sources.values() if isinstance(source, str)
        ]
        Audit(self.settings).note("notebook", record.run_id, reads=reads)
        run = Run(
            str(record.run_id), "notebook", self.folder, self.settings, progress=self._progress
        )
        self.frames = read_frames(self.sources, text, run, scratch, record.warnings)
        loaded = f"# DataFrames: {', '.join(frame.name for frame in self.frames)}"
        # A caller's own code may spell out values.
        setup = "\n".join(
            [saving.IMPORTS, earlier_code * (self.settings.share == "samples"), loaded]
        )
        columns = " ".join(f"'{name}'" for frame in self.frames for name in frame.columns)
        kernel, briefing = Kernel(self._sandbox, scratch), Briefing(self.settings.share)
        return Writer(
            kernel, first_state(self.frames, scratch), setup, briefing, columns, iterations, plain
        )

    def _with_chart(self, cell: Cell, record: Record) -> Cell:
        if cell.chart is None and chart_wanted(cell.intent):
            try:
                return replace(cell, chart=design(cell.intent, cell.ran.rows, self.chat(record)))
            except LakewrightError as error:
                record.warn([Notice("no_chart", None, error.message)])
        return cell

    def report(self, record: Record, name: str | None = None) -> None:
        record.cells = []
        self.writer.cells = [self._with_chart(cell, record) for cell in self.writer.cells]
        steps = [frame.step for frame in self.frames if frame.step]
        if self.writer.cells and len(steps) == len(self.frames):
            name = name or record.plan_name or "notebook"
            plan = saving.as_plan(name, steps, self.writer.cells, self.folder)
            record.plan, record.plan_folder = plan.redacted(), plan.folder
        for number, cell in enumerate(self.writer.cells, 1):
            label, rows, report = f"cell {number}", cell.ran.rows, cell.ran.report
            (folder := record.steps_folder / f"cell_{number}").mkdir(parents=True, exist_ok=True)
            kept = rows.at(folder / ROWS)
            facts = report.model_dump(
                include={"seconds", "cpu_seconds", "peak_megabytes", "index_columns"}
            )
            result = Result.of(rows.head(self._max_rows), rows.count)
            record.cells.append(
                CellRecord(
                    intent=cell.intent,
                    code=cell.ran.code,
                    reading=cell.reading or None,
                    result=result,
                    chart=Drawn(step=folder.name, spec=cell.chart) if cell.chart else None,
                    **facts,
                )
            )
            record.warn(
                [Notice("doubtful_cell", label, f"Check this: {doubt}.") for doubt in cell.doubts]
            )
            if cell.is_assumed:
                record.warn(
                    [
                        Notice(
                            "assumed_reading",
                            label,
                            f"Of several readings, it takes: {cell.reading}",
                        )
                    ]
                )
            record.chart = record.cells[-1].chart or record.chart
            if number == len(self.writer.cells):
                record.show(kept, self._max_rows)


def keyed(sources: Any) -> dict[str | int, Any]:
    """Locations as text and tables as pandas, each under its name or, with none, its position."""
    listed = list(sources) if isinstance(sources, list | tuple) else [sources]
    found: dict[str | int, Any] = {}
    for key, source in sources.items() if isinstance(sources, Mapping) else enumerate(listed):
        if is_location(source):
            named = re.fullmatch(r"([A-Za-z_]\w*)=(.+)", source := os.fspath(source), re.S)
            if named and isinstance(key, int) and not os.path.exists(source):
                key, source = named[1], named[2]
            source = secrets.lift_url(source)
        elif not isinstance(source, pd.DataFrame | pd.Series):
            try:
                source = to_usual_frame(pa.table(source))
            except (pa.ArrowException, TypeError, ValueError):
                raise UsageError(
                    "bad_source",
                    f"This {type(source).__name__} is no source. Pass a location or a DataFrame.",
                ) from None
        if key in found:
            raise UsageError("bad_source", f"Two sources are called '{key}'. Rename one.")
        found[key] = source
    return found
