"""The outside world's data, one module per system."""

from __future__ import annotations

from typing import Any

from lakewright.connectors.protocol import Database, Destination, Source, Warn, ignore
from lakewright.core import plugins
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.locations import Location


def kinds() -> list[str]:
    return list(plugins.registered("connectors"))


def connect(location: Location, warn: Warn = ignore) -> Any:
    if location.kind not in kinds():
        hint = " Rename the file, or name its kind with the option `format`." * location.is_local
        message = f"No connector handles {location}. The kinds are: {', '.join(kinds())}.{hint}"
        raise LakewrightError("unknown_connector", message)
    return plugins.load("connectors", location.kind)(location, warn)


def open_source(location: Location, warn: Warn = ignore) -> Source:
    if location.is_local and not location.path.exists():
        folder = location.path.parent
        beside = [p.name for p in folder.glob(f"*{location.path.suffix}")]
        hint = (
            suggest(location.path.name, beside, "files like it") if beside else "Correct the path."
        )
        message = f"{location} does not exist (looked in {folder}). {hint}"
        raise LakewrightError("missing_file", message)
    connector = connect(location, warn)
    if not isinstance(connector, Source):
        raise LakewrightError("not_a_source", f"{location} can be written but not read.")
    return connector


def open_destination(location: Location, warn: Warn = ignore) -> Destination:
    connector = connect(location, warn)
    if location.is_local and location.path.is_dir():
        raise LakewrightError("not_a_destination", f"{location} is a folder. Name a file in it.")
    if not isinstance(connector, Destination):
        raise LakewrightError("not_a_destination", f"{location} can be read but not written.")
    return connector


def pick_table(source: Source, location: Location, table: str | None) -> str:
    """The table that ``table`` means, in the source's own spelling."""
    tables = source.tables()
    if len(tables) == 1 and (table is None or not isinstance(source, Database)):
        return tables[0]
    if table is None:
        hint = suggest("", tables, "tables")
        raise LakewrightError("missing_table", f"Say which table of {location} to read. {hint}")
    for spelling in (table, table.removeprefix("public.").removeprefix("main.")):
        if spelling in tables:
            return spelling
        if len(close := [name for name in tables if name.lower() == spelling.lower()]) == 1:
            return close[0]
    hint = suggest(table, tables, "tables")
    raise LakewrightError("unknown_table", f"{location} has no table '{table}'. {hint}")
