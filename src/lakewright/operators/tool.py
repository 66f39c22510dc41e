from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import pyarrow as pa

from lakewright.context import Context
from lakewright.core.errors import LakewrightError, suggest
from lakewright.operators.step import Splittable
from lakewright.sandbox.job import ERROR_COLUMN, Job
from lakewright.sandbox.tools import Tool
from lakewright.tables.columns import find_columns
from lakewright.tables.rows import Batches, Rows

SET_ASIDE = "set_aside"


class UseTool(Splittable):
    """Run a saved tool in the sandbox. One that takes a DataFrame gets the whole input. Any other is
    called for each row: `columns` maps its parameters to columns, and its result goes `into` one."""

    op: str = "tool"
    tool: str
    columns: dict[str, str] = {}
    args: dict[str, Any] = {}
    into: str | None = None  # by default the first of `columns`; a TypedDict's own field names
    on_error: Literal["stop", "set_aside"] = "stop"

    def is_rowwise(self) -> bool:
        return bool(self.columns)

    def summary(self) -> str:
        given = [
            *(f"{p}={c}" for p, c in self.columns.items()),
            *(f"{p}={v!r}" for p, v in self.args.items()),
        ]
        return f"{self.tool}({', '.join(given)})" + (f" into {self.into}" if self.into else "")

    def require_fit(self, tool: Tool) -> None:
        parameters = tool.parameters[not tool.by_row :]
        names, given = [p.name for p in parameters], [*self.columns, *self.args]
        faults = [
            f"It has no parameter '{n}'. {suggest(n, names, 'parameters')}"
            for n in given
            if n not in names
        ]
        faults += [
            f"Give '{p.name}' under `columns` or `args`."
            for p in parameters
            if p.is_required and p.name not in given
        ]
        faults += [
            f"'{name}' is under both `columns` and `args`."
            for name in self.columns
            if name in self.args
        ]
        if tool.by_row and not self.columns:
            faults.append("It works row by row: map a parameter to a column under `columns`.")
        if not tool.by_row and (self.columns or self.into or self.on_error != "stop"):
            faults.append("It takes the whole table: remove `columns`, `into` and `on_error`.")
        if faults:
            raise LakewrightError("bad_tool_call", f"The tool is {tool.signature}. {faults[0]}")

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        ((name, rows),), tool = inputs.items(), Tool.parse(context.tools[self.tool], self.tool)
        self.require_fit(tool)
        if not tool.by_row:
            job = Job(tool.source, {name: str(rows.path.resolve())}, self.args, tool.name)
            return context.keep(context.sandbox.run(job, context.folder))

        # The tool sees only its own columns, and cannot touch the others.
        columns = find_columns(list(self.columns.values()), rows, name)
        seen = (
            pa.record_batch([batch[c] for c in columns], list(self.columns))
            for batch in rows.batches()
        )
        given = context.keep(seen, "arguments")
        job = Job(
            tool.source,
            {name: str(given.path.resolve())},
            self.args,
            tool.name,
            True,
            self.on_error == "stop",
        )
        answers = context.keep(context.sandbox.run(job, context.folder), "answers")
        try:
            self._account_for(rows, answers, context)
            return context.keep(self._answered(rows, answers, columns[0]))
        finally:
            given.path.unlink()
            answers.path.unlink()

    def _account_for(self, rows: Rows, answers: Rows, context: Context) -> None:
        has_form = answers.schema.names == ["value", ERROR_COLUMN]
        position = 0
        for batch in answers.batches() if has_form and self.on_error == "stop" else ():
            if (first := batch[ERROR_COLUMN].is_valid().index(True).as_py()) >= 0:
                raise LakewrightError(
                    "tool_failed",
                    f"{self.tool} could not process row {position + first + 1:,}. "
                    f"{batch[ERROR_COLUMN][first]}. "
                    "Correct the row or the tool, or set on_error: set_aside.",
                )
            position += len(batch)
        if not has_form or answers.count != rows.count:
            raise LakewrightError(
                "tool_failed", f"{self.tool} did not give one answer for each row. Read its code."
            )
        if any(batch[ERROR_COLUMN].null_count < len(batch) for batch in answers.batches()):
            pairs = (
                (batch, answer[ERROR_COLUMN]) for batch, answer in _side_by_side(rows, answers)
            )
            aside = context.keep(
                (b.append_column(ERROR_COLUMN, e).filter(e.is_valid()) for b, e in pairs), SET_ASIDE
            )
            context.set_aside = aside.count
            example = aside.head(1).columns[-1][0]
            context.warn(
                "rows_set_aside",
                f"{aside.count:,} of {rows.count:,} rows were set aside, the first for {example}.",
            )

    def _answered(self, rows: Rows, answers: Rows, first: str) -> Batches:
        for batch, answer in _side_by_side(rows, answers):
            value = answer["value"]
            spreads = pa.types.is_struct(value.type) and not self.into
            new = (
                zip(value.type.names, value.flatten(), strict=True)
                if spreads
                else [(self.into or first, value)]
            )
            columns = dict(zip(batch.schema.names, batch.columns, strict=True)) | dict(new)
            yield pa.record_batch(columns).filter(answer[ERROR_COLUMN].is_null())


def _side_by_side(rows: Rows, answers: Rows) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]:
    parts = answers.batches()
    held = next(parts)
    for batch in rows.batches():
        pieces = [held]
        while sum(map(len, pieces)) < len(batch):
            pieces.append(next(parts))
        joined = pa.concat_batches(pieces)
        yield batch, joined[: len(batch)]
        held = joined[len(batch) :]
