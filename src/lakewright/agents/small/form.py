"""A request as a form, which a small model fills in one field at a time from the user's words alone.

Nearly every field is held to the places and the words that the request has, so the model only
chooses. The fields so far are the opening of its reply, so a local model rereads nothing.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from lakewright.agents.briefing import Briefing
from lakewright.agents.build.roles import Brief
from lakewright.agents.small.decisions import Choice, choose, complete
from lakewright.core.yaml import read_yaml
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message

NONE, SAME, EVERYTHING = "none", "same", "everything"
CHART, PYTHON, NOTHING = "draw a chart", "use Python", "nothing"
IMPOSSIBLE = ("delete at the source", "send a message", "change permissions", "alter the source")
_MOST_OUTPUTS, _MOST_ITEMS, _MOST_WORDS = 8, 8, 300
_SURELY = 0.6
_PURPOSE = "read the request"


@dataclass
class Output:
    """One table or file to write, or several tables that keep their names."""

    taken: list[str]  # places, or the user's words for tables
    into: str
    left_out: list[str] = field(default_factory=list)
    schema: str | None = None
    name: str | None = None  # None keeps each source table's own
    change: str = ""  # the user's words for the transformation


@dataclass
class Form:
    reads: list[str] = field(default_factory=list)
    writes: dict[str, float] = field(default_factory=dict)  # with how certain each is
    outputs: list[Output] = field(default_factory=list)
    only_new: bool = False
    cursors: list[str] = field(default_factory=list)
    mode: str = "replace"
    key: list[str] = field(default_factory=list)
    marks_deleted: bool = False
    checks: list[str] = field(default_factory=list)
    also: str = NOTHING


def words_in(text: str) -> list[str]:
    """Whatever could be a name, each once."""
    return list(dict.fromkeys(re.findall(r"[\w*]+(?:-\w+)*", text)))[:_MOST_WORDS]


def clauses_in(text: str) -> list[str]:
    """The text, divided at its punctuation."""
    return [part.strip() for part in re.split(r"[.,;!?](?:\s+|$)|\n", text) if part.strip()]


class FormFiller:
    def __init__(
        self, chat: Chat, brief: Brief, places: Sequence[str], given: Sequence[str]
    ) -> None:
        """``places`` may be read or written. ``given`` are destinations beyond doubt."""
        self._chat, self._brief, self._places, self._given = chat, brief, places, given
        request, text = brief.text, brief.text
        if len(brief.turns) > 1:
            request = Briefing().conversation(brief.turns, blind=True)
        request += "".join(f" (into {place})" for place in given if place not in request)
        self._messages = [*_examples(), Message("user", request)]
        for place in sorted(brief.places, key=lambda place: -len(place.spelling)):
            text = text if place.is_bare else text.replace(place.spelling, " ")
        self._words = words_in(text)
        self._dotted = re.findall(r"\w+\.[\w*]+", text)
        self._filled = ""

    def fill(self) -> Form:
        form = Form()
        readable = [place for place in self._places if place not in self._given] or self._places
        form.reads = [one.answer for one in self._list("read:", readable)]
        writable = [p for p in self._places if p not in form.reads or self._has_tables(p)]
        form.writes = {one.answer: one.certainty for one in self._list("write:", writable)}
        form.writes |= dict.fromkeys(self._given, 1.0)
        if form.writes:
            self._loading(form)
        form.also = self._one("also:", [NOTHING, CHART, PYTHON, *IMPOSSIBLE]).answer
        if form.writes and (form.also not in IMPOSSIBLE or len(self._brief.turns) > 1):
            self._outputs(form)
        return form

    def _outputs(self, form: Form) -> None:
        sources = [*form.reads, *(source.location for source in self._brief.spec.sources)]
        names = [*self._dotted, *self._words, EVERYTHING]
        has_many = any(self._brief.holds(place) != "one table" for place in sources)
        takeable = [*sources, *(names if has_many or not form.reads else [])]
        while len(form.outputs) < _MOST_OUTPUTS:
            taken = [one.answer for one in self._list("take:", takeable, may_be_empty=False)]
            output = Output(taken, into=next(iter(form.writes)))
            if EVERYTHING in taken:
                output.left_out = [one.answer for one in self._list("except:", self._words)]
            output.change = self._change(form)
            if len(form.writes) > 1:
                output.into = self._one("into:", list(form.writes)).answer
            if self._has_tables(output.into):
                self._name(output)
            if output in form.outputs:
                return
            form.outputs.append(output)
            lacks_one = form.writes.keys() - {output.into for output in form.outputs}
            if not lacks_one and self._peek(["take", "end"]) == "end":
                return

    def _change(self, form: Form) -> str:
        options = [" no\n", " yes.", *([f" {SAME}\n"] if form.outputs else [])]
        choice = self._unless_surely_no("change:", options, " yes.")
        if choice == SAME:
            return form.outputs[-1].change
        if choice == "no":
            return ""
        words = self._line()
        return words if self._brief.quotes(words) else self._brief.text

    def _name(self, output: Output) -> None:
        name = self._one("name:", [SAME, *self._dotted, *self._words]).answer
        schema, _, name = name.rpartition(".")
        if not schema and self._brief.has_schemas(output.into):
            schema = self._one("schema:", [NONE, *self._words]).answer
        output.schema = None if schema in ("", NONE) else schema
        output.name = None if name in (SAME, "*") else name

    def _loading(self, form: Form) -> None:
        incremental = self._pick("incremental:", [" no\n", " yes, by", " yes\n"])
        form.only_new = incremental != "no"
        if incremental == "yes, by":
            form.cursors = [one.answer for one in self._list("", self._words, may_be_empty=False)]
        modes = ["append", "upsert"] if form.only_new else ["replace", "append", "upsert"]
        form.mode = self._one("mode:", modes).answer.replace("upsert", "merge")
        if form.mode == "merge":
            form.key = [one.answer for one in self._list("key:", self._words)]
            form.marks_deleted = self._one("mark deleted:", ["yes", "no"]).answer == "yes"
        if self._pick("check:", [" no\n", " yes."]) != "no":
            form.checks = [rule.strip() for rule in self._line().split(";") if rule.strip()]

    def _unless_surely_no(self, label: str, options: Sequence[str], otherwise: str) -> str:
        """A wrong "no" would pass in silence. A wrong "yes" leads to a query, which is tried."""
        choice = self._choose(label, options)
        if choice.answer.strip() == "no" and choice.certainty < _SURELY:
            self._filled = self._filled.removesuffix(choice.answer) + otherwise
            return otherwise.strip()
        return choice.answer.strip()

    def _has_tables(self, place: str) -> bool:
        return self._brief.holds(place) == "tables"

    def _choose(self, label: str, options: Sequence[str]) -> Choice:
        self._filled += label
        choice = choose(self._chat, _PURPOSE, self._messages, options, self._filled)
        self._filled += choice.answer
        return choice

    def _pick(self, label: str, options: Sequence[str]) -> str:
        return self._choose(label, options).answer.strip()

    def _peek(self, labels: Sequence[str]) -> str:
        """Which field comes next."""
        return choose(self._chat, _PURPOSE, self._messages, labels, self._filled).answer

    def _one(self, label: str, options: Sequence[str]) -> Choice:
        choice = self._choose(label, [f" {option}\n" for option in options])
        return Choice(choice.answer.strip(), choice.certainty)

    def _list(self, label: str, options: Sequence[str], may_be_empty: bool = True) -> list[Choice]:
        chosen: list[Choice] = []
        while len(chosen) < _MOST_ITEMS:
            left = [option for option in options if option not in (c.answer for c in chosen)]
            spelt = [f" {option}\n" for option in left]
            spelt += [f" {option}," for option in left] if len(left) > 1 else []
            spelt += [f" {NONE}\n"] if (may_be_empty and not chosen) or not left else []
            choice = self._choose("" if chosen else label, spelt)
            if choice.answer == f" {NONE}\n":
                break
            chosen.append(Choice(choice.answer[1:-1], choice.certainty))
            if choice.answer.endswith("\n"):
                break
        return chosen

    def _line(self) -> str:
        line = complete(self._chat, _PURPOSE, self._messages, self._filled)
        self._filled += f" {line}\n"
        return line


@cache
def _examples() -> list[Message]:
    data = read_yaml(Path(__file__).with_name("requests.yaml"))
    messages = [Message("system", data["system"])]
    for example in data["examples"]:
        messages += [
            Message("user", example["request"]),
            Message("assistant", example["form"].strip()),
        ]
    return messages
