"""A request as a form, which a small model fills in one choice at a time from the user's words alone.

    from conn:lib table loans to conn:mart table stage.loans
    rest: only changed rows by edited
    also: nothing
    incremental: yes
    by column: edited
    ...

Places and names are held to those that the request has. `rest` is the model's own summary, which
makes the settings after it easier. The form so far is the opening of each reply, so a local model
rereads nothing. requests.yaml has the worked forms.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from lakewright.agents import examples
from lakewright.agents.briefing import Briefing
from lakewright.agents.build.roles import Brief
from lakewright.agents.small.decisions import Choice, choose, complete, decided
from lakewright.catalog.words import rank
from lakewright.core.locations import stem_of
from lakewright.core.yaml import read_yaml
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message

NONE, NOWHERE, EVERY_TABLE = "none", "nowhere", "*"
CHART, PYTHON, NOTHING = "draw a chart", "use Python", "nothing"
IMPOSSIBLE = ("delete at the source", "send a message", "change permissions", "alter the source")
POSSIBLE_CHANGE = 0.2  # the chance of a change from which its words are asked for
_MOST_OUTPUTS, _MOST_ITEMS, _MOST_WORDS, _SIMILAR_EXAMPLES = 8, 8, 300, 6
# The certainty needed for an expected choice, for a yes or no, for any other choice, and for one
# database where the request names another that is not used.
_LIKELY, _LEANING, _CLEAR, _UNRIVALLED = 0.45, 0.65, 0.7, 0.9
_EVIDENT = 0.8  # for a second opinion to overrule the form
_TESTS = ("is unique", "is not null", ">=", "<=", ">", "<", "=", "<>", "in", "between", "like")
_PURPOSE = "read the request"


@dataclass(frozen=True)
class Taken:
    place: str
    table: str = ""  # the user's word for it, or EVERY_TABLE


@dataclass
class Output:
    """One table or file to write, or all of a source's tables under their own names."""

    taken: list[Taken] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    into: str = NOWHERE
    name: str = ""  # in a place that holds tables, perhaps after a schema
    is_sure: bool = True  # of where it is written, and under which name
    change: str = ""  # the transformation, in the model's words
    chance_of_change: float = 0


@dataclass
class Form:
    outputs: list[Output] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    unclaimed: list[str] = field(default_factory=list)  # dotted names that no output has
    rivals: list[str] = field(default_factory=list)  # sources that the model hesitated between
    rest: str = NOTHING
    also: str = NOTHING
    only_new: bool = False
    cursors: list[str] = field(default_factory=list)
    mode: str = "replace"
    key: list[str] = field(default_factory=list)
    marks_deleted: bool | None = False  # None if the model could not tell
    checks: list[str] = field(default_factory=list)


def words_in(text: str) -> list[str]:
    """Whatever could be a name, each once."""
    return list(dict.fromkeys(re.findall(r"\w+(?:-\w+)*", text)))[:_MOST_WORDS]


def clauses_in(text: str) -> list[str]:
    """The text, divided at its punctuation."""
    return [part.strip() for part in re.split(r"[.,;!?](?:\s+|$)|\n", text) if part.strip()]


def without_places(brief: Brief) -> str:
    text = brief.text
    for place in sorted(brief.places, key=lambda place: -len(place.spelling)):
        text = text if place.is_bare else text.replace(place.spelling, " ")
    return text


class FormFiller:
    def __init__(
        self, chat: Chat, brief: Brief, places: Sequence[str], given: Sequence[str]
    ) -> None:
        """``places`` may be read or written. ``given`` are destinations beyond doubt."""
        self._chat, self._brief, self._places, self._given = chat, brief, places, given
        connected = [source.location for source in brief.spec.sources]
        readable = [place for place in places if place not in given]
        self._readable = list(dict.fromkeys([*readable, *connected])) or list(places)
        request = brief.text
        if len(brief.turns) > 1:
            request = Briefing().conversation(brief.turns, blind=True)
        request += "".join(f" (there is {place})" for place in connected if place not in request)
        request += "".join(f" (into {place})" for place in given if place not in request)
        self._messages = [*_examples_for(request), Message("user", request)]
        text = without_places(brief)
        self._words = words_in(text)
        self._dotted = list(dict.fromkeys(re.findall(r"\b[^\W\d]\w+\.[^\W\d]\w+", text)))
        self._filled = ""
        self._unsure_sources: list[str] = []

    def fill(self) -> Form:
        form = Form()
        if not self._readable:
            return form
        self._lines(form)
        form.rest = self._line("rest:")
        form.also = self._one("also:", [NOTHING, CHART, PYTHON, *IMPOSSIBLE]).answer
        if form.also == NOTHING and form.outputs:  # deep in a form, it overlooks these
            deed = decided(
                self._chat, "other deed", self._brief.turns[0].text, [NOTHING, *IMPOSSIBLE]
            )
            form.also = deed.answer if deed.certainty >= _EVIDENT else NOTHING
        may_go_on = form.also not in IMPOSSIBLE or len(self._brief.turns) > 1
        if form.outputs and may_go_on:
            self._loading(form)
            self._changes(form)
            self._read_what_is_spoken_of(form)
        return form

    def _lines(self, form: Form) -> None:
        lines: list[Output] = []
        while len(lines) < _MOST_OUTPUTS:
            before, line = self._filled, self._output(lines, self._readable)
            files = [one.into for one in lines if not self._has_tables(one.into)]
            others = [place for place in self._readable if place not in (line.into, *files)]
            if Taken(line.into, line.name) in line.taken and others:  # onto itself: a slip
                self._filled = before
                line = self._output(lines, others)
            if Taken(line.into, line.name) in line.taken:
                line.into = NOWHERE
            if any((line.taken, line.into, line.name) == (o.taken, o.into, o.name) for o in lines):
                self._filled = before
                break
            lines.append(line)
            lacks_one = set(self._given) - {one.into for one in lines}
            if line.into == NOWHERE or (not lacks_one and self._peek(["from", "rest"]) == "rest"):
                break
        form.reads = list(dict.fromkeys(one.place for line in lines for one in line.taken))
        named = {one.table for line in lines for one in line.taken} | {one.name for one in lines}
        # With another such name for its output, a table's own name stands for the dotted one.
        own = {one.table for line in lines if line.name in self._dotted for one in line.taken}
        form.unclaimed = [n for n in self._dotted if n not in named and n.split(".")[1] not in own]
        used = {*form.reads, *(line.into for line in lines)}
        idle = [place for place in self._readable if place not in used and self._has_tables(place)]
        if idle and self._unsure_sources:
            form.rivals = [self._unsure_sources[0], *idle]
        for line in (line for line in lines if line.into != NOWHERE):
            twin = next(
                (o for o in form.outputs if (o.into, o.name) == (line.into, line.name)), None
            )
            if twin and self._brief.holds(line.into) != "files":
                twin.taken += [one for one in line.taken if one not in twin.taken]
            else:
                form.outputs.append(line)

    def _output(self, earlier: Sequence[Output], readable: Sequence[str]) -> Output:
        """One line: what is taken, `with` what else, and `to` where."""
        written = [one.into for one in earlier if not self._has_tables(one.into)]
        output, place, word = Output(), "", "from"
        self._filled += word
        while word != "to":
            ends = ["to", "with"] if len(output.taken) < _MOST_ITEMS else ["to"]
            tables = [f" {name} {end}" for name in (*self._dotted, *self._words) for end in ends]
            if word == "table":
                options = [*tables, f" {EVERY_TABLE} to", f" {EVERY_TABLE} except"]
            else:
                options = tables if place and self._has_tables(place) else []
                for other in (p for p in readable if p not in written):
                    followers = ["table"] if self._has_tables(other) else ends
                    options += [f" {other} {follower}" for follower in followers]
            choice = self._choose("", options)
            name, _, next_word = choice.answer.strip().rpartition(" ")
            if name in readable and word != "table":
                place, name = name, ""
                if next_word == "table" and choice.certainty < _UNRIVALLED:
                    self._unsure_sources.append(place)
            word = next_word
            if word != "table":
                output.taken.append(Taken(place, name))
            if word == "except":
                output.left_out = self._list("", self._words, ending=" to")
                break
        read = {one.place for line in (*earlier, output) for one in line.taken}
        self._destination(output, [p for p in self._places if p not in read or self._has_tables(p)])
        if not output.name:  # so a dotted name can only be the source's
            spelt = {name.partition(".")[2]: name for name in self._dotted}
            output.taken = [
                Taken(one.place, spelt.get(one.table, one.table)) for one in output.taken
            ]
        return output

    def _destination(self, output: Output, writable: Sequence[str]) -> None:
        spelt = [f" {p} table" if self._has_tables(p) else f" {p}\n" for p in writable]
        choice = self._choose("", [*spelt, *([] if self._given else [f" {NOWHERE}\n"])])
        output.into = choice.answer.removesuffix(" table").strip()
        has_rivals = len(set(writable) - {one.place for one in output.taken}) > 1
        output.is_sure = choice.certainty >= (_CLEAR if has_rivals else _LIKELY)
        if choice.answer.endswith(" table"):
            self._name(output)

    def _name(self, output: Output) -> None:
        """A table's name, perhaps after a schema. One that the user gave with its schema is not
        offered without it."""
        taken = [one.table or stem_of(one.place) for one in output.taken]
        own = [name.rpartition(".")[2] for name in taken]
        dotted = [name for name in self._dotted if name not in taken]
        names = [n for n in (*self._words, *own) if not any(d.endswith(f".{n}") for d in dotted)]
        schemas = [name.partition(".")[0] for name in dotted] or self._words
        schemas = schemas if self._brief.has_schemas(output.into) else []
        # Whole, since a model that has to go on from a dot is in the middle of a token.
        whole = dotted if schemas else []
        spelt = [*(f" {name}\n" for name in (*names, *whole)), *(f" {s}." for s in schemas)]
        choices = [self._choose("", spelt)]
        first = choices[0].answer.strip()
        if first.endswith("."):
            tables = [name for name in (*self._words, *own) if f"{name}." != first]
            choices.append(self._choose("", [f"{name}\n" for name in tables]))
        output.name = "".join(choice.answer.strip() for choice in choices)
        for choice in choices:
            is_expected = choice.answer.strip() in own or output.name in dotted
            output.is_sure &= choice.certainty >= (_LIKELY if is_expected else _CLEAR)
        if schemas and "." not in output.name and not self._dotted:
            self._look_for_a_schema(output)

    def _look_for_a_schema(self, output: Output) -> None:
        """A schema that is named in words is easily passed over, so it is asked about by itself."""
        names = [word for word in self._words if word != output.name]
        choice = decided(self._chat, "schema", self._brief.text, [NONE, *names])
        if choice.answer != NONE and choice.certainty >= _CLEAR:
            output.name, output.is_sure = f"{choice.answer}.{output.name}", False
        elif output.name == EVERY_TABLE:  # a slip here would misplace many tables
            output.is_sure &= choice.answer == NONE and choice.certainty >= _UNRIVALLED

    def _loading(self, form: Form) -> None:
        form.only_new = self._one("incremental:", ["no", "yes"]).answer == "yes"
        if form.only_new:
            form.cursors = self._columns("by column:")
        modes = ["append", "upsert"] if form.only_new else ["replace", "append", "upsert"]
        form.mode = self._one("mode:", modes).answer.replace("upsert", "merge")
        if form.mode == "merge":
            form.key = self._columns("key:")
            marks = self._one("mark deleted:", ["yes", "no"])
            form.marks_deleted = marks.answer == "yes" if marks.certainty >= _LEANING else None
        before, checks = self._filled, self._choose("check:", [" no\n", " yes."])
        if checks.answer == " yes." and checks.certainty < _CLEAR:  # it is more likely a filter
            self._filled = f"{before}check: no\n"
        elif checks.answer == " yes.":
            rules = [f" {word} {test}" for word in self._words for test in _TESTS]
            rule = f"{self._choose('', rules).answer} {self._line('')}"
            form.checks = [part.strip() for part in rule.split(";") if part.strip()]

    def _columns(self, label: str) -> list[str]:
        return [word for word in self._list(label, [NONE, *self._words]) if word != NONE]

    def _changes(self, form: Form) -> None:
        """A wrong "no" would pass in silence, so the words of a merely possible change are taken
        down too. The source's columns then settle whether it is one."""
        last: Output | None = None
        for output in form.outputs:
            label = "transform:"
            if len(form.outputs) > 1:
                label = f"transform for {output.name or output.into}:"
            before = self._filled + label
            choice = self._choose(label, [" no\n", " yes.", *([" same\n"] if last else [])])
            if last and choice.answer == " same\n":
                output.change, output.chance_of_change = last.change, last.chance_of_change
                continue
            is_yes = choice.answer == " yes."
            output.chance_of_change = choice.certainty if is_yes else 1 - choice.certainty
            if output.chance_of_change >= POSSIBLE_CHANGE:
                self._filled = f"{before} yes."
                output.change = self._line("") or without_places(self._brief)
                self._filled = self._filled if is_yes else f"{before} no\n"
                last = output if is_yes else last

    def _read_what_is_spoken_of(self, form: Form) -> None:
        """A file that a change names is read for it."""
        used = {*form.reads, *(output.into for output in form.outputs)}
        for place in self._brief.places:
            is_idle = place.exists and not place.is_bare and place.location not in used
            if is_idle and any(place.spelling in output.change for output in form.outputs):
                form.reads.append(place.location)

    def _has_tables(self, place: str) -> bool:
        return self._brief.holds(place) == "tables"

    def _choose(self, label: str, options: Sequence[str]) -> Choice:
        self._filled += label
        choice = Choice(options[0], 1)
        if len(set(options)) > 1:
            choice = choose(self._chat, _PURPOSE, self._messages, options, self._filled)
        self._filled += choice.answer
        return choice

    def _peek(self, labels: Sequence[str]) -> str:
        """Which field comes next."""
        return choose(self._chat, _PURPOSE, self._messages, labels, self._filled).answer

    def _one(self, label: str, options: Sequence[str]) -> Choice:
        """The whole of a line."""
        choice = self._choose(label, [f" {option}\n" for option in options])
        return Choice(choice.answer.strip(), choice.certainty)

    def _list(self, label: str, options: Sequence[str], ending: str = "\n") -> list[str]:
        chosen: list[str] = []
        while True:
            left = [option for option in options if option not in chosen]
            spelt = [f" {option}{ending}" for option in left]
            if left[1:] and len(chosen) < _MOST_ITEMS:
                spelt += [f" {option}," for option in left]
            answer = self._choose("" if chosen else label, spelt or [ending]).answer
            chosen.append(answer.removesuffix(ending).strip(" ,"))
            if answer.endswith(ending):
                return chosen

    def _line(self, label: str) -> str:
        self._filled += label
        line = complete(self._chat, _PURPOSE, self._messages, self._filled)
        self._filled += f" {line}\n" if line else "\n"
        return line


def _examples_for(request: str) -> list[Message]:
    """What never varies comes first, since the runtime caches a prompt's beginning."""
    constant = [one for one in _worked()["examples"] if one.get("always")]
    others = [one for one in _worked()["examples"] if not one.get("always")]
    ranked = rank(_features(request), [_features(one["request"]) for one in others])
    similar = [others[position] for position, _ in ranked[:_SIMILAR_EXAMPLES]]
    messages = [Message("system", _worked()["system"])]
    for one in [*constant, *reversed(similar)]:
        messages += [Message("user", one["request"]), Message("assistant", one["form"].strip())]
    return messages


def _features(request: str) -> list[str]:
    return examples.features(request, [], [], [])


@cache
def _worked() -> Any:
    return read_yaml(Path(__file__).with_name("requests.yaml"))
