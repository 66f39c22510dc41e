"""What a notebook becomes: a Jupyter file, a script or a plan."""

from __future__ import annotations

import ast
import os
from collections.abc import Sequence
from pathlib import Path

from lakewright.agents.notebook.cells import Cell
from lakewright.agents.notebook.notebook import IMPORTS
from lakewright.api.inputs import as_location
from lakewright.core import disk
from lakewright.core.errors import Notice, UsageError
from lakewright.core.settings import Settings
from lakewright.engine.audit import sha256
from lakewright.engine.frames import Frame, flattened
from lakewright.export.jupyter import Written, as_notebook, as_script
from lakewright.export.reading import reading, reading_a_copy
from lakewright.operators.chart import Chart
from lakewright.operators.extract import Extract
from lakewright.operators.python import CodeCell, Python
from lakewright.operators.step import Step
from lakewright.plan.file import save_plan
from lakewright.plan.plan import Plan
from lakewright.tables import charts

_FORMS = {".ipynb": as_notebook, ".py": as_script}


def require_exportable(path: Path, settings: Settings, overwrite: bool) -> None:
    """An earlier export may be replaced, unless someone has worked on it since."""
    if path.suffix not in _FORMS:
        raise UsageError("bad_output", f"--out writes an .ipynb or a .py file, not {path}.")
    if path.exists() and not (overwrite or _receipt(path, settings).exists()):
        message = f"{path} exists, and is not as it was exported. Choose another name, or pass --overwrite."
        raise UsageError("bad_output", message)


def export(
    path: Path, frames: Sequence[Frame], cells: Sequence[Cell], settings: Settings
) -> list[Notice]:
    folder, lines, warnings = path.absolute().parent, [], []
    folder.mkdir(parents=True, exist_ok=True)
    for frame in frames:
        data = frame.load()
        code = reading(data, frame.location, frame.step.table if frame.step else None, folder)
        if not code:
            code = reading_a_copy(data, _data_folder(path) / frame.name, folder)
            warnings.append(_copied(frame, path))
        lines.append(f"{frame.name} = {code}")
    needs_sqlite = any("sqlite3.connect" in line for line in lines)
    imports = f"import sqlite3\n\n{IMPORTS}" if needs_sqlite else IMPORTS
    written = [
        Written(cell.asked, cell.ran.code, cell.ran.report, _picture(cell)) for cell in cells
    ]
    disk.write_text(path, _FORMS[path.suffix]("\n".join([imports, "", *lines]), written))
    _receipt(path, settings).touch()
    return warnings


def save(path: Path, frames: Sequence[Frame], cells: Sequence[Cell], folder: Path) -> list[Notice]:
    steps, restoring = [], []
    for frame in frames:
        if frame.step:
            steps.append(frame.step)
            continue
        flat, code = flattened(frame)
        _data_folder(path).mkdir(parents=True, exist_ok=True)
        copy = as_location(flat, _data_folder(path), frame.name)
        steps.append(Extract(id=frame.name, source=os.path.relpath(copy, folder)))
        if code:
            restoring.append(code)
    setup = []
    if restoring:
        setup.append(CodeCell(intent="Restore indexes and types.", code="\n".join(restoring)))
    save_plan(as_plan(path.stem, steps, cells, folder, setup), path)
    return [_copied(frame, path) for frame in frames if not frame.step]


def as_plan(
    name: str,
    extracts: Sequence[Step],
    cells: Sequence[Cell],
    folder: Path,
    setup: Sequence[CodeCell] = (),
) -> Plan:
    """Its outputs are the variables that cells end by showing."""
    lasts = (ast.parse(cell.ran.code).body[-1] for cell in cells if cell.ran.report.html)
    shown = [
        last.value.id
        for last in lasts
        if isinstance(last, ast.Expr) and isinstance(last.value, ast.Name)
    ]
    step = Python(
        id="notebook",
        inputs=[extract.id for extract in extracts],
        cells=[*setup, *(CodeCell(intent=cell.asked, code=cell.ran.code) for cell in cells)],
        outputs=list(dict.fromkeys(shown)),
    )
    drawn = [Chart(id="chart", inputs=[step.id], spec=c.chart) for c in cells[-1:] if c.chart]
    return Plan(name=name, steps=[*extracts, step, *drawn], folder=folder)


def _picture(cell: Cell) -> bytes | None:
    return charts.render(cell.chart, cell.ran.rows.to_arrow(), "png") if cell.chart else None


def _receipt(path: Path, settings: Settings) -> Path:
    return settings.home("cache") / f"exported-{sha256(path.read_bytes())}"


def _data_folder(path: Path) -> Path:
    return path.absolute().with_name(f"{path.stem}_data")


def _copied(frame: Frame, path: Path) -> Notice:
    why = (
        "plain pandas would not read its source the same way"
        if frame.step
        else "it came from memory"
    )
    message = f"{path} reads a copy of '{frame.name}' in {_data_folder(path).name}, since {why}."
    return Notice("data_copied", None, message)
