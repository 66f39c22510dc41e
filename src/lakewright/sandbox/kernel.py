"""Running cells on a state. A state never changes, so every attempt starts from the same one."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from lakewright.sandbox.job import STATE, Job
from lakewright.sandbox.reports import CellReport, Variable
from lakewright.sandbox.sandbox import Sandbox
from lakewright.tables.rows import Rows


@dataclass(frozen=True)
class State:
    inputs: dict[str, str] = field(default_factory=dict)  # Arrow files, until there is a snapshot
    snapshot: str = ""
    since: tuple[str, ...] = ()  # cells after the snapshot, whose variables could not be saved


@dataclass(frozen=True)
class Ran:
    code: str
    rows: Rows
    report: CellReport
    after: State


@dataclass
class Kernel:
    sandbox: Sandbox
    scratch: Path

    def run(self, code: str, state: State) -> Ran:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        report, tables = self.sandbox.run_cells(self._job(state, code, keeps_state=True), folder)
        saved = folder / STATE
        after = (
            State(snapshot=str(saved))
            if saved.exists()
            else replace(state, since=(*state.since, code))
        )
        return Ran(code, tables[""], report, after)

    def variables(self, state: State, intent: str) -> list[Variable]:
        job = replace(self._job(state, ""), words=re.findall(r"\w+", intent.lower()))
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            return self.sandbox.run_cells(job, Path(folder))[0].variables

    def keep_only(self, *states: State) -> None:
        """Each snapshot is as large as the data."""
        for path in self.scratch.glob(f"*/{STATE}"):
            if str(path) not in {state.snapshot for state in states}:
                path.unlink()

    def _job(self, state: State, code: str, keeps_state: bool = False) -> Job:
        return Job.of_cells(
            [*state.since, code], state.inputs, state=state.snapshot, keeps_state=keeps_state
        )
