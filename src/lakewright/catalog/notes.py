"""What people have written down about the data: descriptions, a glossary and saved queries."""

from __future__ import annotations

import json
from pathlib import Path

from pydantic import ValidationError, field_validator

from lakewright.core.errors import LakewrightError
from lakewright.core.settings import Strict, explain
from lakewright.core.yaml import read_yaml


class Saved(Strict):
    question: str
    sql: str


class Notes(Strict):
    tables: dict[str, str | None] = {}
    columns: dict[str, dict[str, str | None]] = {}
    glossary: list[str] = []
    examples: list[Saved] = []

    @field_validator("glossary", mode="before")
    @classmethod
    def _as_lines(cls, given: object) -> object:
        if isinstance(given, dict):
            return [f"{term}: {meaning}" for term, meaning in given.items()]
        if isinstance(given, str):
            return [line.strip().removeprefix("- ") for line in given.splitlines() if line.strip()]
        return given or []

    def about(self, table: str) -> dict[str, str]:
        """By column in lower case, with the table's own description under ""."""
        found = {"": {name.lower(): text for name, text in self.tables.items()}.get(table.lower())}
        for name, columns in self.columns.items():
            if name.lower() == table.lower():
                found |= {column.lower(): text for column, text in columns.items()}
        return {name: text for name, text in found.items() if text}


def notes_beside(path: Path) -> Notes:
    """Those in ``NAME.docs.yaml`` or ``NAME.docs.json``, for a file called ``NAME.anything``."""
    for suffix in (".docs.yaml", ".docs.yml", ".docs.json"):
        if path.name and (file := path.with_suffix(suffix)).is_file():
            try:
                data = json.loads(file.read_bytes()) if suffix.endswith("json") else read_yaml(file)
                return Notes.model_validate(data or {})
            except ValueError as error:
                why = explain(error, Notes) if isinstance(error, ValidationError) else f"{error}."
                raise LakewrightError("bad_notes", f"{file}: {why}") from None
    return Notes()
