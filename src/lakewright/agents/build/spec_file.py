"""``--spec``: a specification written as YAML. dbt's ``schema.yml`` is one."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any

from lakewright.agents.build.spec import Column, Spec, Target
from lakewright.core import secrets
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import rebase
from lakewright.core.yaml import read_yaml


def read_spec(path: Path, folder: Path) -> Spec:
    """Paths in the file start at its own folder; in the result they start at ``folder``."""
    data = read_yaml(path)
    try:
        spec = _parse(data, path.absolute().parent, folder)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        what = f"an entry has no {error}" if isinstance(error, KeyError) else "a part is misshapen"
        raise _fault(path, what) from None
    if not (spec.targets or spec.sources):
        raise _fault(path, "it lists no models and no sources")
    return spec


def _fault(path: Path, what: str) -> LakewrightError:
    form = "`models` is a list, each with a `name`, a `description` and `columns` of the same form."
    return LakewrightError("bad_spec", f"{path} is not a specification: {what}. {form}")


def _parse(data: dict[str, Any], home: Path, folder: Path) -> Spec:
    def place(text: str) -> str:
        return rebase(secrets.lift(text), home, folder)

    spec = Spec(file_notes=_text(data.get("notes") or data.get("note")))
    spec.load_sources = bool(data.get("load_sources"))
    spec.destination = place(data["destination"]) if data.get("destination") else None
    for model in data.get("models") or data.get("targets") or []:
        instruction = _text(model.get("description"))
        spec.targets.append(
            Target(name=model["name"], instruction=instruction, columns=_columns(model))
        )
    for entry in data.get("sources") or []:
        entry = {"location": entry} if isinstance(entry, str) else entry
        tables = [{"name": t} if isinstance(t, str) else t for t in entry.get("tables") or []]
        tables += [{**entry, "name": entry["table"]}] if entry.get("table") else []
        for table in tables:
            spec.described[table["name"]] = _columns(table) or _column_file(table, home)
        if location := entry.get("location") or entry.get("file"):
            source = spec.source(place(location))
            source.tables += [table["name"] for table in tables]
            source.options |= entry.get("options") or {}
    return spec


def _columns(table: dict[str, Any]) -> list[Column]:
    listed = table.get("columns") or []
    if isinstance(listed, dict):
        listed = [{"name": name, "description": text} for name, text in listed.items()]
    columns = []
    for column in ({"name": entry} if isinstance(entry, str) else entry for entry in listed):
        tests = column.get("data_tests") or column.get("tests") or []
        columns.append(
            Column(
                name=str(column["name"]),
                description=_text(column.get("description")),
                unique="unique" in tests,
                not_null="not_null" in tests,
            )
        )
    return columns


def _column_file(table: dict[str, Any], home: Path) -> list[Column]:
    """``schema`` may name a CSV file of column names and descriptions."""
    if not str(table.get("schema")).endswith(".csv"):
        return []
    with (home / table["schema"]).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = list(csv.reader(file))[1:]
    return [Column(name=row[0], description=_text(row[1])) for row in rows if len(row) > 1]


def _text(value: Any) -> str:
    text = "" if value is None else " ".join(str(value).split())
    return "" if text.startswith("{{") else secrets.lift(text)  # dbt's {{ doc(...) }}
