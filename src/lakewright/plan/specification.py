"""What the user gives beside their words: ``--source``, ``--to`` and ``--spec``, which is a
specification written as YAML. dbt's ``schema.yml`` is one."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lakewright.catalog.lake import Origin
from lakewright.core import secrets
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import rebase
from lakewright.core.yaml import read_yaml


class Column(BaseModel):
    name: str
    description: str = ""
    unique: bool = False
    not_null: bool = False


class Target(BaseModel):
    """A table to build."""

    name: str
    instruction: str = ""
    columns: list[Column] = []


class Spec(BaseModel):
    """It is kept in the run record, so that a conversation can go on."""

    sources: list[Origin] = []
    to: list[str] = []
    picture: str | None = None
    destination: str | None = None
    targets: list[Target] = []
    load_sources: bool = False  # whether the sources also land unchanged
    file_notes: str = ""
    described: dict[str, list[Column]] = {}  # source tables' columns, by table

    @property
    def destinations(self) -> list[str]:
        """Those that are beyond doubt."""
        return list(dict.fromkeys(filter(None, [self.destination, *self.to, self.picture])))

    def source(self, location: str) -> Origin:
        for source in self.sources:
            if source.location == location:
                return source
        self.sources.append(Origin(location=location))
        return self.sources[-1]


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
