"""One step over many tables: which tables a pattern means, and doing each in a folder of its own."""

from __future__ import annotations

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from lakewright.connectors import pick_table
from lakewright.connectors.protocol import Selective, Source
from lakewright.context import Context, Readers
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.locations import Location
from lakewright.tables.rows import Rows


def is_pattern(table: str | None) -> bool:
    return "*" in (table or "")


def matching(
    source: Source, location: Location, wanted: Sequence[str], exclude: Sequence[str]
) -> dict[str, str]:
    """The tables meant, in the source's spelling, by their names without a schema."""
    is_database = isinstance(source, Selective)
    known = (
        source.base_tables() if isinstance(source, Selective) else {t: t for t in source.tables()}
    )

    def fits(pattern: str, table: str) -> bool:
        regex = ".*".join(map(re.escape, pattern.split("*")))
        full = known.get(table, table)
        names = (full, table) if "." in pattern else (full.split(".", is_database)[-1],)
        return any(re.fullmatch(regex, name, re.I | re.S) for name in names)

    tables = []
    for name in wanted:
        if not is_pattern(name):
            tables.append(pick_table(source, location, name))
        elif matches := [table for table in known if fits(name, table)]:
            tables += matches
        else:
            hint = suggest("", known.values(), "tables")
            raise LakewrightError("unknown_table", f"No table of {location} is '{name}'. {hint}")
    named: dict[str, str] = {}
    for table in (t for t in tables if not any(fits(pattern, t) for pattern in exclude)):
        name = known.get(table, table).split(".", is_database)[-1]
        if named.setdefault(name, table) != table:
            message = f"'{named[name]}' and '{table}' would both be called '{name}'."
            raise LakewrightError("repeated_table", f"{message} Give each schema its own extract.")
    if not named:
        raise LakewrightError("unknown_table", "`exclude` leaves no table to read. Narrow it.")
    return named


def require_known(given: Collection[str], names: Collection[str]) -> None:
    for name in given:
        if name not in names:
            message = (
                f"'{name}' is not among the tables that are read. {suggest(name, names, 'tables')}"
            )
            raise LakewrightError("unknown_table", message)


@contextmanager
def for_table(name: str, context: Context) -> Iterator[Context]:
    """A context in which one table is dealt with as if the step had no other."""
    folder = context.folder / "table"
    folder.mkdir()
    try:
        yield replace(
            context,
            folder=folder,
            warn=lambda code, message: context.warn(code, _about(name, message)),
            output_needed=name in context.needed,
            readers={"": context.readers.get(name, Readers())},
            afresh=[""] * bool({"", name} & set(context.afresh)),
            given=(),
            cursors={},
            staged=[],
        )
    except LakewrightError as error:
        raise LakewrightError(error.code, _about(name, error.message)) from None
    finally:
        shutil.rmtree(folder)


def listing(context: Context, how: Sequence[str]) -> Rows:
    """The step's own table: a row for each of its tables."""
    columns = {
        "table": [member.name for member in context.members],
        "rows": [member.row_count for member in context.members],
        "how": how,
    }
    return context.keep(iter([pa.record_batch(columns)]))


def _about(name: str, message: str) -> str:
    return message if f"{name}' in " in message else f"Table '{name}': {message}"
