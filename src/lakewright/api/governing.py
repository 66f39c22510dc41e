"""The project's tool library, and its audit log."""

from __future__ import annotations

import pyarrow as pa

from lakewright.core.errors import LakewrightError, UsageError
from lakewright.core.settings import load_settings
from lakewright.engine.audit import Audit
from lakewright.engine.history import recording
from lakewright.engine.record import DEFAULT_ROWS, Record
from lakewright.sandbox.tools import Library

_COMMON = ("time", "user", "event", "run_id")


def tools(action: str = "list", name: str | None = None) -> Record:
    """``list`` the tools, ``show`` one's source, or ``remove`` one of the project's own."""
    if action not in ("list", "show", "remove") or (action == "list") != (name is None):
        raise UsageError("usage", "Write `tools`, `tools show NAME` or `tools remove NAME`.")
    with recording("tools") as record:
        library = Library(settings := load_settings())
        if name is None:
            found = library.all()
            listing = {
                "name": [tool.name for tool in found],
                "from": ["project" if library.is_own(tool.name) else "shipped" for tool in found],
                "description": [tool.description for tool in found],
            }
            record.show(pa.table(listing), len(found))
        elif action == "show":
            record.text = library.get(name).source
        else:
            record.text = f"Removed {library.remove(name)}. Saved plans keep their own copies."
            Audit(settings).note("tool_removed", None, tool=name)
    return record


def audit(*, max_rows: int | None = None) -> Record:
    """The audit log, newest first. It is an error if a line has been changed or taken out."""
    with recording("audit") as record:
        log = Audit(load_settings())
        entries = list(log.entries())
        columns = {
            name: [str(entry.get(name) or "") for entry, _ in reversed(entries)] for name in _COMMON
        }
        columns["what"] = [_what(entry) for entry, _ in reversed(entries)]
        table = pa.table({name: pa.array(cells, pa.string()) for name, cells in columns.items()})
        record.show(table, DEFAULT_ROWS if max_rows is None else max_rows)
        if broken := [number for number, (_, follows) in enumerate(entries, 1) if not follows]:
            message = (
                f"Line {broken[0]} of {log.path} does not follow from the one before: the log "
                "was altered or cut short there."
            )
            raise LakewrightError("audit_altered", message)
    return record


def _what(entry: dict[str, object]) -> str:
    hidden = (*_COMMON, "version", "host", "previous")
    return "; ".join(
        f"{key}: {value}"
        for key, value in entry.items()
        if value and key not in hidden and "sha256" not in key
    )
