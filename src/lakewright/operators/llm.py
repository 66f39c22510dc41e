from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import pyarrow as pa
from pydantic import BaseModel, PositiveInt

from lakewright.context import Context
from lakewright.judging import answers
from lakewright.judging.prompts import render
from lakewright.models.protocol import Message
from lakewright.operators.step import Step
from lakewright.tables.rows import Rows

_JSON_TYPES = {"integer": "integer", "number": "number", "boolean": "boolean"}


class Llm(Step):
    """A table from the model's general knowledge, for facts that no source holds. `columns` maps
    each name to text, integer, number, boolean, date, or a list of labels."""

    op: str = "llm"
    question: str
    columns: answers.Columns = {"answer": "text"}
    limit: PositiveInt = 200

    arity: ClassVar[tuple[int, int | None]] = (0, 0)
    uses_model: ClassVar[bool] = True

    def summary(self) -> str:
        return f"{self.question} -> {', '.join(self.columns)}"

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        chat = context.chat()
        rows: list[list[Any]] = []
        most = chat.rows_per_reply(self.limit)

        def accept(reply: Any) -> None:
            try:
                rows[:] = [answers.read_row(row, self.columns) for row in reply.rows]
            except ValueError as error:
                raise ValueError(
                    f"A row does not have the columns and types asked for: {error}."
                ) from None

        prompt = render("knowledge", question=self.question, columns=self.columns, most=most)
        chat.typed(f"{self.id}: recall", [Message("user", prompt)], self._shape(most), accept)
        if len(rows) >= most > 1:
            context.warn(
                "list_cut", f"The model's list stops at {most} rows, and may be incomplete."
            )
        distinct = list(dict.fromkeys(map(tuple, rows)))[:most]
        batch = pa.record_batch(answers.arrays(distinct, self.columns), list(self.columns))
        return context.keep(iter([batch]))

    def _shape(self, most: int) -> type[BaseModel]:
        cells = {
            name: {"enum": kind}
            if isinstance(kind, list)
            else {"type": _JSON_TYPES.get(kind, "string")}
            for name, kind in self.columns.items()
        }
        row = {"type": "object", "properties": cells, "required": list(cells)}
        listed: Any = {"rows": {"type": "array", "items": row, "maxItems": most}}

        class Table(BaseModel, json_schema_extra={"properties": listed}):
            rows: list[Any]

        return Table
