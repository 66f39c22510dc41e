from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Self

from pydantic import model_validator

from lakewright.context import Context
from lakewright.core.settings import Strict
from lakewright.operators.step import Names, Step
from lakewright.sandbox.job import Job
from lakewright.tables.rows import Rows


class CodeCell(Strict):
    intent: str | None = None
    code: str


class Python(Step):
    """Run pandas code in the sandbox. The inputs are DataFrames named by their ids, the plan's
    parameters are `params`, and the output is whatever the code puts in `result`."""

    op: str = "python"
    code: str = ""
    rowwise: bool = False  # the author's word that each output row depends on one input row
    cells: list[CodeCell] = []  # in place of `code`: a notebook, whose output is its last value
    outputs: Names = []  # variables of the cells, which other steps read as `id.name`

    arity: ClassVar[tuple[int, int | None]] = (0, None)

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if bool(self.cells) == ("code" in self.model_fields_set):
            raise ValueError("A python step has `code`, or a notebook's `cells`. Give one of them")
        if self.outputs and not (self.cells and all(map(str.isidentifier, self.outputs))):
            raise ValueError("`outputs` names variables that `cells` set. Correct or remove it")
        return self

    @property
    def sources(self) -> list[str]:
        return [cell.code for cell in self.cells] or [self.code]

    def named_outputs(self) -> list[str]:
        return self.outputs

    def is_rowwise(self) -> bool:
        return self.rowwise and len(self.inputs) == 1

    def follows_partitions(self) -> bool:
        return self.is_rowwise() and not self.outputs

    def summary(self) -> str:
        return "\n".join(code.strip() for code in self.sources)

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        paths, params = (
            {name: str(rows.path.resolve()) for name, rows in inputs.items()},
            dict(context.params),
        )
        if not self.cells:
            return context.keep(context.sandbox.run(Job(self.code, paths, params), context.folder))
        job = Job.of_cells(self.sources, paths, arguments=params, outputs=self.outputs)
        return context.sandbox.run_cells(job, context.folder)[1][""]
