"""A set's files in runs, each of which is read in one go."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lakewright.connectors.files.csv_runs import SMALL_BYTES, Form
from lakewright.connectors.filesets.file import File

_RUN_BYTES = 16 << 20


@dataclass
class Run:
    files: list[File]
    kind: object = None
    form: Form | None = None
    content: bytearray = field(default_factory=bytearray)

    def as_file(self, path: Path) -> File:
        """One file with the rows of them all, under the name of the first."""
        path.write_bytes(self.content)
        return replace(self.files[0], local=path)


def runs_of(
    files: Sequence[File], kind: Callable[[File], object], separator: str | None
) -> Iterator[Run]:
    """``kind`` gives what files must share to be in one run, or None for one that is to stand alone."""
    run = Run([])
    for file in files:
        own = kind(file)
        local = file.local if own and (file.size or 0) < SMALL_BYTES else None
        data = local.read_bytes() if local else b""
        may_join = run.form and len(run.content) < _RUN_BYTES and own == run.kind
        if may_join and run.form and (rows := run.form.rows_of(data)) is not None:
            run.files.append(file)
            run.content += rows
            continue
        if run.files:
            yield run
        run = Run([file], own)
        form = Form.of(local, separator) if local else None
        if form and (rows := form.rows_of(data)) is not None:
            run.form, run.content = form, bytearray(form.header + rows)
    if run.files:
        yield run
