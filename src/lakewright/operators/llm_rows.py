from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import pyarrow as pa
from pydantic import PositiveInt

from lakewright.catalog.retrieval import Retriever
from lakewright.context import Context
from lakewright.core.credentials import is_credential_column
from lakewright.core.errors import LakewrightError
from lakewright.core.names import unused
from lakewright.judging import answers
from lakewright.judging.judge import Judge, Remembered
from lakewright.operators.step import Names, Step
from lakewright.tables.columns import find_columns
from lakewright.tables.rows import Rows
from lakewright.tables.values import json_rows


class LlmRows(Step):
    """Ask the model about each row, and add its answers as new columns. It sees the columns in
    `using`. `columns` maps each new name to text, integer, number, boolean, date, or a list of
    labels."""

    op: str = "llm_rows"
    instruction: str
    using: Names = []  # by default, all but those of credentials
    columns: answers.Columns
    budget: PositiveInt | None = None  # the most distinct rows to send
    allow_unanswered: bool = False  # whether a row with no usable answer gets NULL

    uses_model: ClassVar[bool] = True

    def is_rowwise(self) -> bool:
        return True

    def summary(self) -> str:
        return f"{self.instruction} -> {', '.join(self.columns)}"

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        ((name, rows),) = inputs.items()
        shown = find_columns(self.using, rows, name) or [
            column
            for column in rows.schema.names
            if not is_credential_column(column) or column in context.settings.shared_columns
        ]
        if taken := [c for c in self.columns if unused(c, rows.schema.names) != c]:
            message = f"{name} already has a column '{taken[0]}'. Give the new one another name."
            raise LakewrightError("column_exists", message)
        judge = Judge(
            self.id, self.instruction, self.columns, context.chat(), Retriever(context.settings)
        )
        with Remembered(context.settings, judge) as remembered:
            known, wanted = self._sort_out(rows, shown, remembered, context)
            for judged in judge.all(wanted, context.deadline.cancelled, context.warn):
                remembered.add(judged)
                known |= judged
        unanswered = 0

        def extended() -> Iterator[pa.RecordBatch]:
            nonlocal unanswered
            for batch in rows.batches():
                texts = _texts(batch, shown)
                unanswered += sum(bool(text) and text not in known for text in texts)
                added = answers.arrays([known.get(text) for text in texts], self.columns)
                yield pa.record_batch([*batch.columns, *added], [*rows.schema.names, *self.columns])

        result = context.keep(extended())
        if unanswered:
            message = (
                f"For {unanswered:,} of {rows.count:,} rows the model gave no usable answer in two "
                "tries. Running again asks about only those."
            )
            if not self.allow_unanswered:
                fix = "To give them NULL, set allow_unanswered: true."
                raise LakewrightError("unanswered_rows", f"{message} {fix}")
            context.warn("unanswered_rows", message)
        return result

    def _sort_out(
        self, rows: Rows, shown: list[str], remembered: Remembered, context: Context
    ) -> tuple[dict[str, list[Any]], list[str]]:
        """The answers known already, and the distinct rows to ask about. Over budget, none is sent."""
        known: dict[str, list[Any]] = {}
        wanted: dict[str, None] = {}
        limit = context.settings.limits.judged_rows
        budget = min(self.budget or limit, limit)
        for batch in rows.batches():
            for text in filter(None, _texts(batch, shown)):
                if text not in known and text not in wanted:
                    if (answer := remembered.get(text)) is not None:
                        known[text] = answer
                    else:
                        wanted[text] = None
            if len(wanted) > budget:
                which = (
                    "the step's `budget`"
                    if budget < limit
                    else "judged_rows under [limits] in lakewright.toml"
                )
                raise LakewrightError(
                    "over_budget",
                    f"More than {budget:,} distinct rows would go to the model, so none did. "
                    f"Filter them first, name fewer columns in `using`, or raise {which}.",
                )
        return known, list(wanted)


def _texts(batch: pa.RecordBatch, shown: list[str]) -> list[str]:
    """Each row as the model sees it. One with nothing in it is not asked about."""
    return [
        "; ".join(
            f"{name}: {json.dumps(value, ensure_ascii=False)}"
            for name, value in zip(shown, row, strict=True)
            if value not in (None, "")
        )
        for row in json_rows(pa.Table.from_batches([batch.select(shown)]))
    ]
