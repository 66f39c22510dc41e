"""What people put under a table: notes, and a row of totals."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.connectors.files.header import is_prose, kind_of
from lakewright.tables.rows import Batches

# What spreadsheets call the row. It counts as one only if its numbers add up, too.
TOTAL = re.compile(
    r"(?:grand )?tot(?:al[est]?|aal|alen)(?: g[eé]n[eé]ral)?|sum(?:me|ma|a)?|gesamt\w*|celkem|razem"
    r"|итого?|всего|合計|合计|总计|総計|합계",
    re.I,
)


def is_note(text: str, column: Sequence[str]) -> bool:
    """Whether a lone cell right under a column is unlike that column's cells. If it is like them,
    it is a row, or what is left of one."""
    if not is_prose(text):
        return False
    if column and all(map(kind_of, column)):
        return not re.match(r"\W*\d", text)
    marks = [mark for mark in (r"^[#*(]", r": ") if re.search(mark, text)]
    if any(not any(re.search(mark, cell) for cell in column) for mark in marks):
        return True
    return len(text.split()) > 2 + max((len(cell.split()) for cell in column), default=1)


def without_totals(cells: Callable[[], Batches], report: Callable[[str], None]) -> Batches:
    batches = cells()
    last = next(batches)
    for batch in filter(len, batches):
        yield last
        last = batch
    row = [(column[-1].as_py() or "").strip() for column in last.columns] if len(last) else []
    if any(TOTAL.fullmatch(cell.rstrip(":")) for cell in row) and _adds_up(row, cells):
        report(" ".join(filter(None, row)))
        last = last.slice(0, len(last) - 1)
    yield last


def _adds_up(row: Sequence[str], cells: Callable[[], Batches]) -> bool:
    """Whether a number in the last row is the sum of those above it, with either decimal mark."""
    sums = {
        (c, point): 0.0 for c, cell in enumerate(row) if re.search(r"\d", cell) for point in ".,"
    }
    count = 0
    for batch in cells():
        count += len(batch)
        for column, point in sums:
            sums[column, point] += _sum(batch.column(column), point)
    for (column, point), with_itself in sums.items():
        total = _sum(pa.array([row[column]]), point)
        is_rounded = re.search(rf"[{point}]\d\d?(?!\d)", row[column])
        slack = 0.005 * count if is_rounded else 0
        if total and math.isclose(with_itself - total, total, abs_tol=slack):
            return True
    return False


def _sum(column: pa.Array, point: str) -> float:
    text = pc.replace_substring_regex(pc.replace_substring(column, "(", "-"), rf"[^\d{point}-]", "")
    text = pc.replace_substring(text, point, ".")
    numbers = text.filter(pc.match_substring_regex(text, r"^-?\d+(?:\.\d+)?$"))
    return pc.sum(numbers.cast(pa.float64())).as_py() or 0.0
