"""Column by column: code takes what a source already holds, and the model writes the rest."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path

from sqlglot import exp

from lakewright.agents.build.columns.matching import Field, fields_for, likeliest
from lakewright.agents.build.columns.query import ZERO_FOR_NONE, Part, query
from lakewright.agents.build.columns.replies import of_its_category, read_part
from lakewright.agents.build.columns.star import Member, assumptions
from lakewright.agents.build.drafts import Draft, Writing
from lakewright.agents.build.prompts import render
from lakewright.agents.build.spec import Column
from lakewright.agents.queries.doubts import SERIOUS, Doubt
from lakewright.catalog.links import named_values
from lakewright.catalog.references import is_key, is_unique, own_key, subject
from lakewright.catalog.words import words
from lakewright.core.errors import LakewrightError
from lakewright.core.yaml import read_yaml
from lakewright.models.protocol import Message

_SHOWN, _DRAWS, _ROOM, _LONGEST = 6, (0, 3), 60, 240
_CALCULATES = r"(?i)\b(?:convert|divid|multipl|round|truncat|upper ?case|lower ?case|exclud)"
_RESTRICTS = r"(?i)\b(?:only|exclud\w+|except|ignor\w+|leave out)\b"
_SUMMARY = r"(?i)\b(?:hourly|daily|weekly|monthly|quarterly|yearly|aggregat|summar|roll.?up)"


def write_by_columns(writing: Writing) -> Draft:
    target = writing.target
    about = " ".join([target.instruction, *(c.description for c in target.columns)])
    sources = [  # an earlier target is read only if this one says so
        table
        for table in writing.tables
        if not writing.workspace.steps[table.id].inputs or re.search(rf"\b{table.id}\b", about)
    ]
    fields = fields_for(target, sources, writing.spec.described)
    writer = _Writer(writing, fields, _is_summary(writing, fields))
    filters = list(writer.filters())
    parts = [writer.column(column) for column in target.columns]
    sql = query(fields[0].member, parts, filters, writer.is_summary)
    try:
        draft, _ = writing.attempt(sql, sources)
    except LakewrightError as error:
        raise writing.gave_up(sql, error) from None

    _explain(draft, fields[0].member, parts, filters, writer.is_summary)
    return draft


def _explain(
    draft: Draft, grain: Member, parts: list[Part], filters: list[Part], is_summary: bool
) -> None:
    """Its key becomes a check. Nothing here has understood the description, so there is always a doubt."""
    reduced = [p for p in parts if p.totalled or (is_summary and (p.is_measure or p.is_aggregate))]
    by = ", ".join(part.wanted.name for part in parts if part not in reduced)
    rows = f"totalled by {by}" if is_summary else "kept one for one"
    used = [grain, *(field.member for part in (*parts, *filters) for field in part.fields)]
    assumed = [f"the rows of {grain.table.id} are {rows}", *assumptions(used)]
    draft.step.description = " ".join(f"Assumed: {text}." for text in assumed)
    key = own_key(grain.table)
    if key and not is_summary and (grain.versions or is_unique(grain.table, key)):
        kept = (p.wanted.name for p in parts if not p.is_guess and p.fields[0].column is key)
        draft.key = list(kept)[:1]
    reason = "its columns were matched by name, and a part of its description may have been missed"
    for doer, done in (
        ("a small model wrote", [part for part in (*filters, *parts) if part.is_guess]),
        ("code chose how to total", [part for part in reduced if not part.is_guess]),
    ):
        reason += f"; {doer} {', '.join(part.wanted.name for part in done)}" * bool(done)
    draft.doubts.append(Doubt(SERIOUS, reason))


def _is_summary(writing: Writing, fields: list[Field]) -> bool:
    """Rows are merged only if the description says so, and the grain's own key is not kept."""
    target, grain = writing.target, fields[0].member.table
    key = next((field for field in fields if field.column is own_key(grain)), None)
    if key and any(key.is_just(column) for column in target.columns):
        return False
    each = set(
        words(" ".join(re.findall(r"(?i)\b(?:per|each|every|by) (\w+)", target.instruction)))
    )
    named = {word for column in target.columns for word in words(column.name)}
    says_so = re.search(_SUMMARY, f"{target.instruction} {' '.join(words(target.name or ''))}")
    return bool(says_so or each & named - set(subject(grain)))


@dataclass
class _Writer:
    writing: Writing
    fields: list[Field]
    is_summary: bool

    def column(self, wanted: Column) -> Part:
        ranked = likeliest(wanted, self.fields)
        notes = _about(ranked[0], self._notes()) if ranked else []
        calculates = (
            ranked
            and ranked[0].meaning != wanted.description
            and re.search(_CALCULATES, wanted.description)
        )
        if ranked and ranked[0].is_just(wanted) and not (notes or calculates):
            return Part(wanted, exp.column(ranked[0].name), ranked[:1])
        first, *rest = _sentences(wanted.description) or [""]
        rest = [sentence for sentence in rest if not re.search(ZERO_FOR_NONE, sentence)]
        rest = [sentence for sentence in rest if re.search(_CALCULATES, sentence)] or rest
        text = " ".join([first[:_LONGEST], " ".join(rest)[:_LONGEST], *notes]).strip()
        return self._drawn(wanted, f"{wanted.name}: {text}", ranked[:_SHOWN])

    def filters(self) -> Iterator[Part]:
        for sentence in (*_sentences(self.writing.target.instruction), *self._notes()):
            if re.search(_RESTRICTS, sentence):
                wanted = Column(name="the filter", description=sentence)
                ranked = [f for f in likeliest(wanted, self.fields) if not f.member.is_totalled]
                yield self._drawn(wanted, f"Rows to keep: {sentence}", ranked[:_SHOWN], True)

    def _notes(self) -> list[str]:
        return _sentences(f"{self.writing.spec.file_notes} {self.writing.spec.notes}")

    def _drawn(
        self, wanted: Column, request: str, shown: list[Field], is_filter: bool = False
    ) -> Part:
        quoted = re.findall(r"""['"`][^'"`]+['"`]""", wanted.description)
        naming = request if is_filter else " ".join([wanted.name.replace("_", " "), *quoted])
        holders = self._holders(naming, shown)
        history, fault = self._prompt(request, shown, holders), "No source column is like it."
        may_quote = self.writing.briefing.share == "samples" and not is_filter
        for samples in _DRAWS if shown or is_filter else ():
            for reply in self._replies(wanted, history, samples):
                try:
                    part = read_part(reply, wanted, self.fields, shown, self.is_summary)
                    part = of_its_category(part, holders, self.is_summary) if may_quote else part
                    self._try(part, is_filter)
                    return part
                except LakewrightError as error:
                    fault = f"Its last try was: {reply}\n{error.message}"
        message = (
            f"The model wrote nothing that works for {wanted.name}. {fault}\nName the source "
            "columns in its description, or try a stronger model with --model."
        )
        raise LakewrightError("transformation_failed", message, step=self.writing.step_id)

    def _replies(self, wanted: Column, history: list[Message], samples: int) -> list[str]:
        """Tables of one specification share many columns, and the answer would be the same."""
        earlier = [e for e in self.writing.chat.exchanges if e.messages == history]
        if earlier := earlier[_DRAWS.index(samples) :]:
            return earlier[0].replies
        what = f"{self.writing.step_id}.{wanted.name}"
        return self.writing.draw(what, history, _ROOM, samples, opening="SELECT", stop="FROM t")

    def _holders(self, text: str, shown: list[Field]) -> dict[str, list[Field]]:
        """The values that stand in the text, and the columns that hold each."""
        values: dict[str, list[Field]] = {}
        for member in dict.fromkeys(field.member for field in (self.fields[0], *shown)):
            ours = {f.column.name: f for f in self.fields if f.member is member}
            for value, names in named_values(member.table, text).items():
                if holding := [ours[name] for name in names if name in ours and not is_key(name)]:
                    values.setdefault(value, []).extend(holding)
        return values

    def _prompt(
        self, request: str, shown: list[Field], holders: dict[str, list[Field]]
    ) -> list[Message]:
        values = {value: [field.name for field in fields] for value, fields in holders.items()}
        shown = list({f.name: f for f in chain(shown, *holders.values())}.values())
        briefing = self.writing.briefing
        columns = [field.column.model_copy(update={"name": field.name}) for field in shown]
        asked = {
            "columns": ", ".join(map(briefing.typed, columns)),
            "values": briefing.hints(columns, values, ()),
            "request": request,
        }
        history = [Message("system", render("system", small=True))]
        for example in _examples() * ("examples" in self.writing.workspace.discovery.aids):
            history.append(Message("user", render("column", **{"values": ""} | example)))
            history.append(Message("assistant", f"SELECT {example['sql']} FROM t"))
        return [*history, Message("user", render("column", **asked))]

    def _try(self, part: Part, is_filter: bool) -> None:
        target = self.writing.target.model_copy(update={"columns": []})
        first = Part(Column(name="first"), exp.column(self.fields[0].name), self.fields[:1])
        parts, filters = ([first], [part]) if is_filter else ([part], [])
        sql = query(self.fields[0].member, parts, filters, self.is_summary)
        replace(self.writing, target=target).attempt(sql, self.writing.tables)


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in re.split(r"(?<=[.!?])\s+", text.strip()) if sentence]


def _about(field: Field, notes: list[str]) -> list[str]:
    """The notes that name it as table.column, with the name that the model is shown."""
    spelt = rf"(?i)\b{re.escape(f'{field.member.table.profile.name}.{field.column.name}')}\b"
    return [re.sub(spelt, field.name, note) for note in notes if re.search(spelt, note)]


@cache
def _examples() -> list[dict[str, str]]:
    return list(read_yaml(Path(__file__).with_name("examples.yaml"))["columns"])
