from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from lakewright.core.rows import Rows
from lakewright.operators.step import Context, Step
from lakewright.sandbox.job import Job


class Python(Step):
    """Run pandas code in the sandbox. The inputs are DataFrames named by their ids, the plan's
    parameters are `params`, and the output is whatever the code puts in `result`."""

    op: str = "python"
    code: str
    rowwise: bool = False  # the author's word that each output row depends on one input row

    arity: ClassVar[tuple[int, int | None]] = (0, None)

    def is_rowwise(self) -> bool:
        return self.rowwise and len(self.inputs) == 1

    def summary(self) -> str:
        return self.code.strip()

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        paths = {name: str(rows.path.resolve()) for name, rows in inputs.items()}
        return context.keep(
            context.sandbox.run(Job(self.code, paths, dict(context.params)), context.folder)
        )
