"""What a folder stands for when it is named as a source."""

from __future__ import annotations

import os
import re
from pathlib import Path

from lakewright.connectors import DOCUMENT_KINDS, file_kinds
from lakewright.connectors.filesets.lakehouse import logs_in
from lakewright.core.locations import format_of, locate
from lakewright.core.settings import Settings


def files_in(location: str, folder: Path, settings: Settings) -> list[str]:
    """A folder of different tables stands for each of them. One that holds documents, or the
    numbered parts of one table, is a source as it is."""
    path = folder / os.path.expanduser(location)
    if not os.path.isdir(path) or locate(location, folder, settings).kind != "folder":
        return [location]
    inside = (file.relative_to(path) for file in sorted(path.rglob("*.*")))
    visible = [file for file in inside if not any(part.startswith(".") for part in file.parts)]
    visible = [file for file in visible if not file.stem.endswith(".docs")]  # notes on a source
    managed = [
        folder for folder in {p for file in visible for p in file.parents} if logs_in(path / folder)
    ]
    if Path() in managed:
        return [location]
    visible = [file for file in visible if not set(managed) & set(file.parents)]
    formats = {*file_kinds(), "db"} - set(DOCUMENT_KINDS)
    tables = [file for file in visible if format_of(file.name) in formats]
    are_parts = len(tables) > 1 and len({re.split(r"\d", file.name)[0] for file in tables}) == 1
    if not managed and (not tables or are_parts or len(tables) * 2 < len(visible)):
        return [location]
    return [(Path(location) / file).as_posix() for file in sorted([*tables, *managed])]
