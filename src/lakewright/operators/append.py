from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from lakewright.context import Context
from lakewright.operators.step import Step
from lakewright.tables.reshape import stacked
from lakewright.tables.rows import Rows


class Append(Step):
    """Stack the inputs, matching columns by name. A column that an input lacks is NULL there."""

    op: str = "append"

    arity: ClassVar[tuple[int, int | None]] = (1, None)
    needs_columns: ClassVar[bool] = False

    def is_rowwise(self) -> bool:
        return True

    def summary(self) -> str:
        return "rows of " + ", then ".join(self.inputs)

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        return context.keep(stacked(list(inputs.values()), context.warn))
