"""Plain pandas that reads a source just as the notebook's cells saw it.

Each way of reading is run, and kept only if it gives the same values and types. Where none does, as
for a server or a file that needed cleaning, the notebook reads a copy that is saved beside it.
"""

from __future__ import annotations

import os
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa

from lakewright.connectors.files.csv_layout import CsvOptions, find_layout
from lakewright.connectors.files.encoding import as_utf8
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location
from lakewright.core.names import quote


def reading(
    frame: pd.DataFrame, location: Location | None, table: str | None, folder: Path
) -> str | None:
    """An expression that gives ``frame`` when it is run in ``folder``."""
    if location and location.is_local and location.path.is_file():
        for way in _ways(frame, location, table):
            with (
                suppress(Exception),
                warnings.catch_warnings(action="error"),
            ):  # any way may not suit
                found = eval(
                    way.replace("PATH", "path", 1),
                    {"pd": pd, "sqlite3": sqlite3, "path": location.url},
                )
                if found.equals(frame) and list(found.columns) == list(frame.columns):
                    relative = Path(os.path.relpath(location.path, folder.resolve())).as_posix()
                    return way.replace("PATH", repr(relative), 1)
    return None


def reading_a_copy(frame: pd.DataFrame, path: Path, folder: Path) -> str:
    """``path`` has no suffix yet. A pickle holds the few frames that Parquet would change."""
    path.parent.mkdir(parents=True, exist_ok=True)
    relative = Path(os.path.relpath(path, folder)).as_posix()
    with suppress(pa.ArrowException, ValueError, TypeError):
        frame.to_parquet(f"{path}.parquet")
        if pd.read_parquet(f"{path}.parquet").equals(frame):
            return f"pd.read_parquet({f'{relative}.parquet'!r})"
    Path(f"{path}.parquet").unlink(missing_ok=True)
    frame.to_pickle(f"{path}.pickle")
    return f"pd.read_pickle({f'{relative}.pickle'!r})"


def _ways(frame: pd.DataFrame, location: Location, table: str | None) -> Iterator[str]:
    """The plainest first."""
    types = {name: str(kind) for name, kind in frame.dtypes.items()}
    stated = {
        name: kind for name, kind in types.items() if kind not in ("int64", "float64", "bool")
    }
    exact = {name: kind for name, kind in stated.items() if kind in ("str", "Int64")}
    typed = f", dtype={exact!r}, keep_default_na=False, na_values=['']"
    if location.kind in ("csv", "tsv"):
        start = f"pd.read_csv(PATH{_layout(location)}"
        exactly = ("", ", float_precision='round_trip'", ", decimal=','")
        calls = [f"{start})", *(f"{start}{typed}{more})" for more in exactly)]
    elif location.kind in ("json", "jsonl", "ndjson"):
        lines = ", lines=True" * (location.kind != "json")
        exactly = ("", ", precise_float=True", ", precise_float=True, convert_dates=False")
        calls = [f"pd.read_json(PATH{lines}, dtype=False{more})" for more in exactly]
    elif location.kind in ("xlsx", "xlsm"):
        calls = [f"pd.read_excel(PATH, sheet_name={table or 0!r}{more})" for more in ("", typed)]
    elif location.kind in ("sqlite", "sqlite3") and "PATH" not in str(table):
        calls = [f"pd.read_sql({f'select * from {quote(str(table))}'!r}, sqlite3.connect(PATH))"]
    else:
        calls = ["pd.read_parquet(PATH)"] * (location.kind == "parquet")
    dates = {name: kind for name, kind in stated.items() if name not in exact}
    for call in calls:
        yield from dict.fromkeys(
            [call, *(f"{call}.astype({kinds!r})" for kinds in (dates, stated, types) if kinds)]
        )


def _layout(location: Location) -> str:
    try:
        with as_utf8(location.path, str(location), None) as text:
            layout = find_layout(text.path, str(location), CsvOptions())
    except (LakewrightError, UnicodeError):
        return ""
    options = {
        "sep": layout.separator,
        "encoding": text.saved_in,
        "skiprows": layout.data_start - 1,
    }
    usual = (",", "utf-8", "utf-8-sig", 0)
    return "".join(f", {name}={value!r}" for name, value in options.items() if value not in usual)
