from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import field_validator

from lakewright.context import Context
from lakewright.operators.step import Step
from lakewright.tables import charts
from lakewright.tables.rows import Rows


class Chart(Step):
    """Draw the input, which passes through unchanged. `spec` is Vega-Lite with no data.
    A load of this step into a .png, .svg or .html file saves the picture."""

    op: str = "chart"
    spec: dict[str, Any]

    @field_validator("spec")
    @classmethod
    def _reaches_nothing(cls, spec: charts.Spec) -> charts.Spec:
        charts.require_closed(spec)
        return spec

    def summary(self) -> str:
        mark = self.spec.get("mark", "layered")
        return f"{mark.get('type') if isinstance(mark, dict) else mark} chart"

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        (rows,) = inputs.values()
        charts.require_few(rows.count)
        charts.require_valid(self.spec, rows.schema)
        context.chart = self.spec
        return rows
