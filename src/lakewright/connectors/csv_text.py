"""CSV as an exact wire format, shared by CSV files and PostgreSQL's COPY."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv


def csv_lines(batch: pa.RecordBatch, separator: str = ",") -> pa.Buffer:
    """Rows with no header. Text is always quoted, so an empty cell can only mean NULL."""
    sink = pa.BufferOutputStream()
    options = arrow_csv.WriteOptions(include_header=False, delimiter=separator)
    arrow_csv.write_csv(batch, sink, options)
    return sink.getvalue()


def text_cells(names: list[str], quoted_empty_is_null: bool = False) -> arrow_csv.ConvertOptions:
    return arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=quoted_empty_is_null,
    )


def from_text(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cells of text as the type that they are known to have been written from."""
    if not pa.types.is_time(kind):
        return column.cast(kind)
    stamps = pc.binary_join_element_wise("1970-01-01 ", column, "")
    return stamps.cast(pa.timestamp(kind.unit)).cast(pa.int64()).cast(kind)
