"""A `tool` step by a small model. It chooses a saved tool and its arguments, or writes a new
function of one column, whose signature code has opened for it."""

from __future__ import annotations

import keyword
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lakewright.agents import verify
from lakewright.agents.build.draft import Draft
from lakewright.agents.build.retrieval import nearest_tools
from lakewright.agents.loop import ends_the_work
from lakewright.agents.small.decisions import SURE, answer, first_that_works, json_reply
from lakewright.agents.small.form import NONE, words_in
from lakewright.catalog.links import Table
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.names import identifier, unused
from lakewright.core.yaml import read_yaml
from lakewright.models.chat import Chat, unfenced
from lakewright.models.protocol import Message
from lakewright.operators.tool import UseTool
from lakewright.sandbox.tools import Tool

EXAMPLES = Path(__file__).with_name("tool_examples.yaml")
_SAME_JOB = 0.45  # the similarity from which a saved tool is offered
_HINTS = {"text": "str", "bytes": "bytes", "boolean": "bool", "number": "float"}
_JSON_TYPES = {"int": "integer", "float": "number", "bool": "boolean", "str": "string"}
_SYSTEM = "You write one short Python function, with its imports inside it. It uses no files."
_CODE_TOKENS = 350


@dataclass
class ToolSteps:
    draft: Draft
    chat: Chat
    table: Table
    request: str
    step_id: str

    def saved(self) -> bool:
        """Put a step of a saved tool, if one does just what is asked."""
        for tool in nearest_tools(self.draft, self.request, _SAME_JOB)[:2]:
            asked = f"A function does this: {tool.description}\nIs that just what is requested?"
            choice = answer(self.chat, "choose a tool", self._about, asked, ["yes", "no"])
            if choice.answer == "yes" and choice.certainty >= SURE:
                wanted = [p.name for p in tool.parameters if p.is_required and tool.by_row]
                columns = {name: self._column(name) for name in wanted}
                self.draft.put(self._step(tool, columns, self._arguments(tool, columns)))
                return True
        return False

    def new(self) -> bool:
        """Put a step of a tool that is written for it, if the model can write one."""
        workspace, column = self.draft.workspace, self._column("value")
        parameter, into = unused(identifier(column), keyword.kwlist), self._new_column()
        taken = [*workspace.library.paths(), *workspace.tools, parameter, *sys.stdlib_module_names]
        name = unused(identifier(into or f"change_{column}"), [*taken, *keyword.kwlist])
        aids = {"opening": f"```python\ndef {name}({parameter}: {self._hint(column)}) ->"}

        def attempt(reply: str) -> tuple[Tool, str]:
            tool = Tool.parse(unfenced(reply), name)
            self.draft.add_tool(tool)
            rows, _ = workspace.probe(self._step(tool, {parameter: column}, {}, into))
            return tool, verify.fingerprint(rows)

        draw = partial(self.chat.drawn, f"write {name}", self._prompt(column), _CODE_TOKENS, **aids)
        try:
            tool = first_that_works(partial(draw, stop=["\n```"]), attempt)
        except LakewrightError as error:
            if ends_the_work(error):
                raise
            return False
        self.draft.add_tool(tool)
        self.draft.put(self._step(tool, {parameter: column}, {}, into))
        message = f"A small model wrote the tool {name}. It runs, but may be wrong: read it."
        self.draft.warnings[self.step_id].append(Notice("doubtful_tool", None, message))
        return True

    @property
    def _about(self) -> str:
        return f"Request: {self.request}"

    def _step(
        self, tool: Tool, columns: dict[str, str], arguments: dict[str, Any], into: str | None = ""
    ) -> UseTool:
        return UseTool(
            id=self.step_id,
            description=self.request,
            inputs=[self.table.id],
            tool=tool.name,
            columns=columns,
            args=arguments,
            into=self._new_column() if into == "" and tool.by_row else into or None,
        )

    def _column(self, parameter: str) -> str:
        columns = self.table.columns
        if parameter in columns or len(columns) == 1:
            return parameter if parameter in columns else columns[0]
        asked = f"The columns are {', '.join(columns)}. Which one is the input?"
        return answer(self.chat, "choose a column", self._about, asked, columns).answer

    def _new_column(self) -> str | None:
        names = [word for word in words_in(self.request) if word not in self.table.columns]
        asked = "If it adds a new column, what is that called? Give just the name, or none."
        name = answer(self.chat, "name a column", self._about, asked, [NONE, *names]).answer
        return None if name == NONE else name

    def _arguments(self, tool: Tool, columns: dict[str, str]) -> dict[str, Any]:
        """The model proposes them. Text and numbers are kept only if the request has them."""
        optional = [p for p in tool.parameters if not p.is_required and p.name not in columns]
        if not optional:
            return {}
        kinds = {
            p.name: {"type": "array", "items": {"enum": self.table.columns}}
            if p.type.startswith("list")
            else {"type": _JSON_TYPES.get(p.type.split()[0], "string")}
            for p in optional
        }
        schema = {"type": "object", "properties": kinds, "additionalProperties": False}
        text = f"A function is {tool}\n\n{self._about}\nGive only the arguments that it states."
        given = json_reply(self.chat, f"call {tool.name}", [Message("user", text)], schema)
        said = {word.lower() for word in words_in(self.request)}

        def is_said(value: Any) -> bool:
            items = value if isinstance(value, list) else [value]
            return bool(items) and all(item is True or str(item).lower() in said for item in items)

        return {name: value for name, value in given.items() if name in kinds and is_said(value)}

    def _hint(self, column: str) -> str:
        profile = self.table.profile.column(column)
        assert profile is not None
        return "int" if "int" in profile.type else _HINTS.get(profile.family, "str")

    def _prompt(self, column: str) -> list[Message]:
        known, overview = read_yaml(EXAMPLES), self.draft.toolbox.overview
        hits = overview.retriever.search(self.request, [one["request"] for one in known], 2)
        history = [Message("system", _SYSTEM)]
        for example in (known[hit.position] for hit in reversed(hits)):
            history.append(Message("user", f"Request: {example['request']}"))
            history.append(Message("assistant", f"```python\n{example['code']}```"))
        values = self.draft.toolbox.briefing.examples(self.table, column)
        shown = f"\n{column} is for example {values}" if values else ""
        return [*history, Message("user", self._about + shown)]
