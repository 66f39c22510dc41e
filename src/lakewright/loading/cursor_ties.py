"""Keeping a cursor small when very many rows share its greatest value, as with a date.

Only the count and the sum of their digests are stored. The next run takes the digests again, from
rows that it has anyway, and the sum proves that they are the same.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa

from lakewright.connectors.state import Cursor, Tied, pack_window
from lakewright.loading import cursor_window
from lakewright.loading.incremental import at_value
from lakewright.tables.reshape import match_names


def folded(cursor: Cursor) -> Cursor:
    """The cursor as it is stored."""
    window = cursor_window.window_of(cursor)
    if len(window) != 1:
        return cursor
    (rows,) = window.values()
    if rows.total() <= cursor_window.REMEMBERED_ROWS:
        return cursor
    changes = {"recent": pack_window({}), "tied": _summary(rows.elements()), "floor": cursor.value}
    return cursor.model_copy(update=changes)


def unfolded(
    cursor: Cursor, batches: Iterable[pa.RecordBatch], is_trusted: bool = False
) -> Cursor | None:
    """The cursor with its digests, if the first rows of its value among these are the ones that it
    stands for. Trusted rows are taken to be."""
    assert cursor.tied
    digests = list(islice(_digests(cursor, batches), None if is_trusted else cursor.tied.count))
    if _summary(digests) != cursor.tied and not is_trusted:
        return None
    return cursor.model_copy(update={"recent": pack_window({cursor.value: digests}), "tied": None})


def _digests(cursor: Cursor, batches: Iterable[pa.RecordBatch]) -> Iterator[str]:
    for batch in batches:
        batch = batch.rename_columns(
            match_names(batch.schema.names, [*dict.fromkeys([*cursor.columns, cursor.column])])
        )
        if len(batch) and cursor.column in batch.schema.names:
            yield from cursor_window.digests(at_value(batch, cursor), cursor.columns)


def _summary(digests: Iterable[str]) -> Tied:
    numbers = [int(digest, 16) for digest in digests]
    return Tied(count=len(numbers), total=sum(numbers) % 2**53)  # which JSON holds exactly
