from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import pyarrow as pa

from lakewright.core.rows import Rows
from lakewright.core.types import type_name
from lakewright.operators.reshape import common_type, match_names, reshaped
from lakewright.operators.step import Context, Step


class Append(Step):
    """Stack the inputs, matching columns by name. A column that an input lacks is NULL there."""

    op: str = "append"

    arity: ClassVar[tuple[int, int | None]] = (1, None)

    def is_rowwise(self) -> bool:
        return True

    def summary(self) -> str:
        return "rows of " + ", then ".join(self.inputs)

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        parts: dict[str, list[tuple[Rows, str]]] = {}
        spellings = []
        for rows in inputs.values():
            spellings.append(match_names(rows.schema.names, list(parts)))
            for own, name in zip(rows.schema.names, spellings[-1], strict=True):
                parts.setdefault(name, []).append((rows, own))
        schema = pa.schema([(name, common_type(columns)) for name, columns in parts.items()])
        for field in schema:
            if len({rows.schema.field(own).type for rows, own in parts[field.name]}) > 1:
                message = f"'{field.name}' differs in type, and became {type_name(field.type)}."
                context.warn("type_widened", message)
        named = zip(inputs.values(), spellings, strict=True)
        return context.keep(
            batch for rows, names in named for batch in reshaped(rows, names, schema)
        )
