"""Using and writing a tool with a small model. Code chooses the columns and opens the signature,
and the model writes the rest, or fills in a known tool's arguments."""

from __future__ import annotations

import keyword
import re
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lakewright.agents.build.beyond_sql import does_other_work
from lakewright.agents.build.drafts import Writing
from lakewright.agents.build.mend_tool import mended
from lakewright.agents.build.prompts import render
from lakewright.agents.queries.evidence import Evidence, spelt_numbers
from lakewright.catalog.links import Table
from lakewright.catalog.words import STOP_WORDS, words
from lakewright.core.errors import LakewrightError
from lakewright.core.names import identifier, unused
from lakewright.core.rows import Rows
from lakewright.core.totals import totals
from lakewright.core.types import family
from lakewright.models.chat import find_json, unfenced
from lakewright.models.protocol import Message
from lakewright.operators.tool import UseTool
from lakewright.sandbox.tools import Parameter, Tool

ASKS_FOR_CODE = r"python|tool|function|script"
_SAME_JOB = 0.35  # the similarity from which a known tool may be meant
_HINTS = {
    "text": "str",
    "bytes": "bytes",
    "boolean": "bool",
    "date": "datetime.date",
    "timestamp": "datetime.datetime",
}
_JSON_TYPES = {"int": "integer", "float": "number", "bool": "boolean", "str": "string"}
_SYSTEM = "You write one short Python function. It uses no files and no network."
_COMMON = set(
    words(
        "add column new each row value named called table data make create compute write tool python function"
    )
)


@dataclass
class Tooling:
    writing: Writing
    table: Table
    evidence: Evidence

    @property
    def _request(self) -> str:
        return self.evidence.text

    def known(self) -> Table | None:
        """Use a tool from the library, if one is for just this job."""
        workspace = self.writing.workspace
        for tool, similarity in workspace.discovery.tools(self._request, 3):
            is_named = "_" in tool.name and tool.name in self._request
            if (
                (is_named or similarity >= _SAME_JOB)
                and self._is_meant(tool)
                and (columns := self._bound(tool)) is not None
            ):
                return workspace.add(self._step(tool, columns, self._arguments(tool, columns)))
        return None

    def _is_meant(self, tool: Tool) -> bool:
        """Likeness of meaning is not enough: "to Celsius" is much like "to Kelvin"."""
        subjects = {
            w
            for name in (*self.table.columns, self.table.id, *self.evidence.new_names)
            for w in words(name)
        }
        said = set(words(self._request)) - STOP_WORDS - _COMMON - subjects
        if not self.writing.workspace.discovery.library.is_own(tool.name):
            verbs = {words(tool.name)[0], *re.findall(r"^\w+ or (\w+)", tool.description)}
            return bool(verbs & said) and not does_other_work(self.evidence)
        described = set(words(f"{tool.name} {tool.description}"))
        numbers = {word for word in described if word.isdigit()}
        is_same_column = all(set(words(name)) <= described for name in self.evidence.new_names)
        return (
            (bool(said) or is_same_column)
            and len(said - described) <= len(said) // 3
            and numbers == {word for word in said if word.isdigit()}
        )

    def _bound(self, tool: Tool) -> dict[str, str] | None:
        """A column for each parameter that needs one: of its own name, or else the likeliest."""
        columns: dict[str, str] = {}
        for parameter in (p for p in tool.parameters if p.is_required and tool.by_row):
            fitting = [
                c
                for c in self._likeliest()
                if c not in columns.values() and self._fits(c, parameter)
            ]
            own = [c for c in self.table.columns if identifier(c) == parameter.name]
            if not (
                chosen := [
                    c for c in own if c in fitting or not fitting or parameter.name == "path"
                ]
                or fitting
            ):
                return None
            columns[parameter.name] = chosen[0]
        return columns

    def _arguments(self, tool: Tool, columns: dict[str, str]) -> dict[str, Any]:
        """The model proposes them, and only those that stand in the request are kept."""
        optional = [p for p in tool.parameters if not p.is_required and p.name not in columns]
        if not optional:
            return {}
        schema = {
            "type": "object",
            "properties": {p.name: _schema(p) for p in optional},
            "additionalProperties": False,
        }
        prompt = [Message("user", render("call", tool=tool, request=self._request))]
        given: dict[str, Any] = {}
        with suppress(ValueError):
            given = find_json(
                self.writing.chat.texts(f"call {tool.name}", prompt, 100, json_schema=schema)[0]
            )
        numbers = {
            *map(int, re.findall(r"\d+", self._request)),
            *map(int, spelt_numbers(self._request)),
        }
        kept: dict[str, Any] = {}
        for parameter in optional:
            value, said = given.get(parameter.name), self._request.lower()
            if "bool" in parameter.type:
                value = (
                    True
                    if " ".join(words(parameter.name))
                    in said.replace("-", " ").replace("grey", "gray")
                    else None
                )
            elif isinstance(value, list):
                value = [name for name in value if name in self.evidence.named] or None
            elif not (
                value in numbers
                or (
                    isinstance(value, str)
                    and re.search(rf"(?<!\w){re.escape(value.lower())}(?!\w)", said)
                    and value
                )
            ):
                value = None
            kept |= {} if value is None else {parameter.name: value}
        return kept

    def written(self) -> Table | None:
        """Write a tool: the likeliest reply if it works, and else the commonest result of several."""
        workspace, columns = self.writing.workspace, self._inputs()
        if not columns:
            return None
        stem = identifier(
            next(iter(self.evidence.new_names), f"{words(self._request)[0]}_{next(iter(columns))}")
        )
        name = unused(
            stem,
            [
                *workspace.discovery.library.paths(),
                *workspace.new_tools,
                *columns,
                *keyword.kwlist,
                *sys.stdlib_module_names,
            ],
        )
        opening = f"```python\ndef {name}({', '.join(f'{p}: {self._hint(c)}' for p, c in columns.items())}) ->"
        start, working = workspace.snapshot(), []
        for samples in (0, 4):
            for reply in self._draw(name, columns, opening, samples):
                workspace.restore(start)
                try:
                    workspace.add_tool(
                        tool := Tool.parse(mended(unfenced(reply), name, self._request), name)
                    )
                    rows = workspace.attempt(step := self._step(tool, columns, {}))
                except LakewrightError as error:
                    if error.code == "no_sandbox":
                        raise
                    continue
                if self._does_something(step, rows):
                    working.append((tool, str(sorted(totals(rows.batches()).items()))))
            if working:
                votes = Counter(result for _, result in working)
                workspace.restore(start)
                workspace.add_tool(tool := max(working, key=lambda entry: votes[entry[1]])[0])
                return workspace.add(self._step(tool, columns, {}))
        workspace.restore(start)
        return None

    def _draw(self, name: str, columns: dict[str, str], opening: str, samples: int) -> list[str]:
        history = [Message("system", _SYSTEM)]
        for example in reversed(self.writing.workspace.discovery.tool_examples(self._request, 2)):
            history.append(Message("user", render("tool", request=example.request, examples={})))
            history.append(Message("assistant", f"```python\n{example.code}```"))
        values = {p: self.writing.briefing.examples(self.table, c) for p, c in columns.items()}
        history.append(Message("user", render("tool", request=self._request, examples=values)))
        return self.writing.draw(f"the tool {name}", history, 350, samples, opening, stop="\n```")

    def _does_something(self, step: UseTool, rows: Rows) -> bool:
        source = next(iter(step.columns.values()))
        before, after = self.table.rows.head(200)[source], rows.head(200)[step.into or source]
        return after.null_count < len(after) and list(map(str, before)) != list(map(str, after))

    def _step(self, tool: Tool, columns: dict[str, str], arguments: dict[str, Any]) -> UseTool:
        library = self.writing.workspace.discovery.library
        is_shipped = tool.name in library.paths() and not library.is_own(tool.name)
        new_names = [
            name for name in self.evidence.new_names if not (is_shipped and name == tool.name)
        ]
        if self.evidence.says(r"add|new column"):  # which must not take an old column's place
            new_names.append(unused(tool.name, self.table.columns))
        skips = self.evidence.says(r"set aside|skip\w*|ignor\w+") and tool.by_row
        return UseTool(
            id=self.writing.step_id,
            description=self.writing.target.instruction,
            inputs=[self.table.id],
            tool=tool.name,
            columns=columns,
            args=arguments,
            into=new_names[0] if new_names and tool.by_row else None,
            on_error="set_aside" if skips else "stop",
        )

    def _likeliest(self) -> list[str]:
        evidence = self.evidence
        named = sorted(evidence.named, key=lambda column: evidence.named[column][0].start)
        files = [column for column in self.table.columns if self._hint(column) == "bytes"]
        return list(
            dict.fromkeys(
                [*named, *files, *(c for c in self.table.columns if c in evidence.hinted)]
            )
        )

    def _inputs(self) -> dict[str, str]:
        chosen = (
            self._likeliest()[: max(min(len(self.evidence.named), 3), 1)]
            or self.table.columns[: len(self.table.columns) == 1]
        )
        return {unused(identifier(column), keyword.kwlist): column for column in chosen}

    def _hint(self, column: str) -> str:
        kind = self.table.rows.schema.types[self.table.columns.index(column)]
        if family(kind) == "number":
            return "int" if "int" in str(kind) else "float"
        return _HINTS.get(family(kind), "str")

    def _fits(self, column: str, parameter: Parameter) -> bool:
        return self._hint(column).rpartition(".")[2] in re.findall(
            r"\w+", parameter.type.replace("float", "float int")
        )


def _schema(parameter: Parameter) -> dict[str, Any]:
    if parameter.type.startswith("list"):
        return {"type": "array", "items": {"type": "string"}}
    return {"type": _JSON_TYPES.get(parameter.type.split()[0], "string")}
