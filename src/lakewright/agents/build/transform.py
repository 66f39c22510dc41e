"""Act: write one target's query, try it on the data, and repair what fails."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from lakewright.agents.build import library
from lakewright.agents.build.briefing import Briefing
from lakewright.agents.build.doubts import SERIOUS, Doubt, Trial, doubts
from lakewright.agents.build.evidence import Evidence, gather
from lakewright.agents.build.mend import mend
from lakewright.agents.build.prompts import render
from lakewright.agents.build.spec import Spec, Target
from lakewright.agents.build.views import View, flatten
from lakewright.agents.build.workspace import Workspace
from lakewright.catalog.links import Table
from lakewright.catalog.words import rank, words
from lakewright.core.errors import LakewrightError, ModelError, NeedsInput, Notice
from lakewright.core.readonly import parse_query, tables_read
from lakewright.core.rows import Rows
from lakewright.core.totals import totals
from lakewright.models.chat import Chat, unfenced
from lakewright.models.protocol import Message
from lakewright.operators.check import Check
from lakewright.operators.sql import Sql

REPAIRS = 3  # for a model that can read its errors
DRAWS = (0, 4, 4)  # for a small one: its likeliest reply, then rounds of varied ones
_SMALL_TABLES, _SMALL_COLUMNS = 3, 20


@dataclass
class Draft:
    step: Sql
    key: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    outcome: str = ""  # equal for drafts that give the same table

    @property
    def doubt(self) -> float:
        return sum(doubt.weight for doubt in self.doubts)


@dataclass
class Writer:
    spec: Spec
    conversation: str
    workspace: Workspace
    chat: Chat
    briefing: Briefing

    def write(self, target: Target, tables: Sequence[Table], step_id: str) -> Draft:
        """The target's query, which has run on the data, or an error that shows the last try."""
        if self.chat.is_small:
            return self._by_drawing(target, tables, step_id)
        return self._by_repairing(target, tables, step_id)

    def _by_repairing(self, target: Target, tables: Sequence[Table], step_id: str) -> Draft:
        history = self._long_prompt(target, tables)
        kept: Draft | None = None
        for _ in range(1 + REPAIRS):
            reply = self.chat.texts(f"write {step_id}", history)[0]
            sql, notes = _split_comments(unfenced(reply))
            if notes.get("ask") and not sql:
                raise NeedsInput(Notice("unclear_transformation", target.name, notes["ask"][0]))
            try:
                draft, rows = self._try(sql, target, tables, step_id)
                draft.step.description = (
                    " ".join(f"Assumed: {n}" for n in notes.get("assume", [])) or None
                )
                draft.key = [
                    name.strip(' "`')
                    for line in notes.get("key", [])[:1]
                    for name in line.split(",")
                ]
                fault = self._second_look(draft, rows)
                if not fault or (kept and kept.doubts == draft.doubts):
                    return draft
                kept = draft
            except LakewrightError as error:
                failure, fault = error, self.briefing.error(error)
            history += [
                Message("assistant", reply),
                Message("user", f"{fault}\nReply in the same form."),
            ]
        if kept:
            return kept
        raise _gave_up(step_id, sql, failure)

    def _second_look(self, draft: Draft, rows: Rows) -> str | None:
        """What is odd about a query that ran. The model may stand by it, and the user is told."""
        if draft.key:
            try:
                self.workspace.attempt(Check(id="_key", inputs=[draft.step.id], unique=draft.key))
            except LakewrightError:
                draft.doubts.append(
                    Doubt(SERIOUS, f"({', '.join(draft.key)}) is not a unique key of the result")
                )
                draft.key = []
        if not rows.count and not any(map(self.workspace.is_partial, draft.step.inputs)):
            draft.doubts.append(Doubt(SERIOUS, "the result is empty"))
        found = " and ".join(doubt.reason for doubt in draft.doubts)
        return (
            f"The query ran, but {found}. Check the joins and filters; repeat it if it is right."
            if found
            else None
        )

    def _by_drawing(self, target: Target, tables: Sequence[Table], step_id: str) -> Draft:
        text = " ".join(
            [target.instruction, self.spec.notes if len(self.spec.targets) == 1 else ""]
        ).strip()
        if target.columns:
            view = View(_most_relevant(target, tables)[:_SMALL_TABLES], text)
        else:
            view = flatten(tables, self.spec.sources, text, self.workspace)
        subjects = [name for table in tables for name in (table.id, table.profile.name)]
        about = " ".join([view.text, *(f"{c.name} {c.description}" for c in target.columns)])
        evidence = gather(about, view.tables, subjects, view.keys)
        history = self._short_prompt(target, view, evidence, subjects)
        room = 60 + 6 * min(len(evidence.columns), _SMALL_COLUMNS) + 30 * len(target.columns)
        drafts: list[Draft] = []
        for samples in DRAWS:
            sql, failure = "", None
            try:
                replies = self.chat.texts(
                    f"write {step_id}", history, room, samples=samples, opening="SELECT", stop=[";"]
                )
            except ModelError as error:
                if error.code != "reply_cut_off":
                    raise
                replies, failure = [], error
            for reply in replies:
                try:
                    sql = re.split(r";|\n\n", unfenced(reply))[0]
                    sql = mend(sql, evidence)
                    draft, rows = self._try(sql, target, view.tables, step_id)
                except LakewrightError as error:
                    failure = error
                    continue
                draft.doubts = (
                    [] if target.columns else doubts(Trial(parse_query(sql), rows, evidence))
                )
                draft.outcome = str(sorted(map(str, totals(rows.batches()).values())))
                drafts.append(draft)
            if drafts and min(draft.doubt for draft in drafts) < (SERIOUS if samples else 0.1):
                break
        if not drafts:
            raise _gave_up(step_id, sql, failure or LakewrightError("bad_sql", ""))
        votes = Counter(draft.outcome for draft in drafts)
        return min(drafts, key=lambda draft: draft.doubt - 0.15 * votes[draft.outcome])

    def _try(
        self, sql: str, target: Target, tables: Sequence[Table], step_id: str
    ) -> tuple[Draft, Rows]:
        ids = {table.id.lower(): table.id for table in tables}
        read = sorted(name.lower() for name in tables_read(parse_query(sql)))
        if unknown := [name for name in read if name not in ids] or ([] if read else ["(none)"]):
            message = (
                f"The query reads {unknown[0]}, but the tables are: {', '.join(ids.values())}."
            )
            raise LakewrightError("unknown_input", message)
        step = Sql(id=step_id, inputs=[ids[name] for name in ids if name in read], query=sql)
        rows = self.workspace.attempt(step)
        present = {name.lower() for name in rows.schema.names}
        if absent := [
            column.name for column in target.columns if column.name.lower() not in present
        ]:
            raise LakewrightError("missing_column", f"The result lacks: {', '.join(absent)}.")
        return Draft(step), rows

    def _long_prompt(self, target: Target, tables: Sequence[Table]) -> list[Message]:
        """As much about as many tables as fits, the most relevant first."""
        described = {name.lower(): columns for name, columns in self.spec.described.items()}
        conversation = self.conversation[-self.chat.prompt_characters // 3 :]
        room = self.chat.prompt_characters - len(conversation) - len(target.model_dump_json())
        shown = []
        for table in _most_relevant(target, tables):
            columns = described.get(table.profile.name.lower(), [])
            texts = (self.briefing.full(table, columns, detail) for detail in (5, 1, 0))
            if text := next((t for t in texts if len(t) <= room // 2), None):
                shown.append(text + "\n")
                room -= len(text)
        wanted = library.features(
            target.instruction, [c for t in tables for c in t.columns], [], []
        )
        examples = library.similar(wanted, 2, several_tables=len(tables) > 1)
        request = render(
            "request",
            tables=shown,
            conversation=conversation,
            notes=self.spec.notes if self.spec.notes not in conversation else "",
            name=target.name,
            instruction=target.instruction,
            columns=target.columns,
        )
        return [
            Message("system", render("system", small=False, examples=examples)),
            Message("user", request),
        ]

    def _short_prompt(
        self, target: Target, view: View, evidence: Evidence, subjects: list[str]
    ) -> list[Message]:
        """Worked examples as earlier turns, the most similar last."""
        wanted = library.features(view.text, evidence.columns, evidence.values, subjects)
        history = [Message("system", render("system", small=True))]
        for example in reversed(library.similar(wanted, 7, several_tables=len(view.tables) > 1)):
            tables = [f"Table {table}" for table in example.tables]
            tables += [f"Values: {example.values}"] if example.values else []
            history += [_asking(tables, example.request), Message("assistant", example.query)]
        briefs = []
        for table in view.tables:
            by_relevance = sorted(
                table.columns, key=lambda c: (c not in evidence.named, c not in evidence.hinted)
            )
            shown = [c for c in table.columns if c in by_relevance[:_SMALL_COLUMNS]]
            relevant = [c for c in shown if c in evidence.named]
            briefs.append(self.briefing.brief(table, shown, relevant, evidence.values))
        columns = [c.model_copy(update={"description": c.description[:80]}) for c in target.columns]
        return [*history, _asking(briefs, view.text, columns)]


def _asking(tables: list[str], instruction: str, columns: Sequence[object] = ()) -> Message:
    values = {"conversation": "", "notes": "", "name": None}
    return Message(
        "user", render("request", tables=tables, instruction=instruction, columns=columns, **values)
    )


def _most_relevant(target: Target, tables: Sequence[Table]) -> list[Table]:
    about = " ".join([target.name or "", target.instruction, *(c.name for c in target.columns)])
    documents = [words(" ".join([table.id, table.id, *table.columns])) for table in tables]
    return [tables[position] for position, _ in rank(words(about), documents)]


def _split_comments(block: str) -> tuple[str, dict[str, list[str]]]:
    notes: dict[str, list[str]] = {}
    pattern = re.compile(r"^[ \t]*--\s*(key|assume|ask)\w*:[ \t]*(.*)\n?", re.I | re.M)
    for kind, text in pattern.findall(block):
        notes.setdefault(kind.lower(), []).append(text.strip())
    return pattern.sub("", block).strip().rstrip(";"), notes


def _gave_up(step_id: str, sql: str, failure: LakewrightError) -> LakewrightError:
    if failure.code == "reply_cut_off":
        return failure
    message = (
        f"The model wrote no query that works. Its last was:\n{sql}\n{failure.message}\n"
        "Name the columns in the request, or try a stronger model with --model."
    )
    return LakewrightError("transformation_failed", message, step=step_id)


def is_plain_copy(step: Sql) -> bool:
    tree = parse_query(step.query)
    return len(step.inputs) == 1 and tree == exp.select("*").from_(exp.table_(step.inputs[0]))
