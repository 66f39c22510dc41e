"""Writing a query with a small model: it sees one flat table and worked examples, and is drawn
from again while its replies are in doubt."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from lakewright.agents.build.beyond_sql import computes, is_beyond
from lakewright.agents.build.columns.writing import write_by_columns
from lakewright.agents.build.drafts import Draft, Writing
from lakewright.agents.build.prompts import render
from lakewright.agents.build.tooling import ASKS_FOR_CODE, Tooling
from lakewright.agents.build.views import View, flatten
from lakewright.agents.queries import library
from lakewright.agents.queries.doubts import (
    SERIOUS,
    Doubt,
    Trial,
    absent_values,
    doubts,
    fingerprint,
)
from lakewright.agents.queries.evidence import Evidence, gather
from lakewright.agents.queries.mend import mend
from lakewright.catalog.links import Table
from lakewright.core.errors import LakewrightError
from lakewright.core.readonly import parse_query
from lakewright.models.chat import unfenced
from lakewright.models.protocol import Message
from lakewright.operators.sql import Sql

# Each round: how many varied replies (0 for the likeliest), and which of the similar examples.
ROUNDS = ((0, slice(0, 7)), (4, slice(0, 7)), (4, slice(0, 3)))
_MOST_TABLES, _MOST_COLUMNS = 3, 20
_AT_ONCE = 4  # described columns that it can write as one query
_VOTE = 0.15  # how much doubt one more query with the same result makes up for


def write_by_drawing(writing: Writing) -> Draft:
    target, spec = writing.target, writing.spec
    if len(target.columns) > _AT_ONCE:
        return write_by_columns(writing)
    text = " ".join(
        [target.instruction, spec.file_notes, spec.notes * (len(spec.targets) == 1)]
    ).strip()
    if target.columns:
        view = View(writing.most_relevant()[:_MOST_TABLES], text)
    else:
        view = flatten(writing.tables, spec.sources, text, writing.workspace)
    subjects = [name for table in writing.tables for name in (table.id, table.profile.name)]
    about = " ".join([view.text, *(f"{c.name} {c.description}" for c in target.columns)])
    evidence = gather(about, view.tables, subjects, view.keys)
    if target.columns or len(view.tables) > 1:
        return _query(writing, view, evidence, subjects)

    tooling = Tooling(writing, view.tables[0], evidence)
    asks_for_code = evidence.says(ASKS_FOR_CODE) and not evidence.hinted & set(
        ASKS_FOR_CODE.split("|")
    )
    if made := tooling.known() or (tooling.written() if asks_for_code else None):
        return _as_it_is(made)
    try:
        draft = _query(writing, view, evidence, subjects)
    except LakewrightError as error:  # SQL may have no way of doing it
        if (
            error.code == "transformation_failed"
            and computes(evidence)
            and (made := tooling.written())
        ):
            return _as_it_is(made)
        raise
    if (
        draft.doubt >= SERIOUS
        and computes(evidence)
        and not asks_for_code
        and (made := tooling.written())
    ):
        return _as_it_is(made)
    return draft


def _as_it_is(table: Table) -> Draft:
    return Draft(Sql(id=table.id, inputs=[table.id], query=f"select * from {table.id}"))


def _query(writing: Writing, view: View, evidence: Evidence, subjects: list[str]) -> Draft:
    target = writing.target
    wanted = library.features(view.text, evidence.columns, evidence.values, subjects)
    count = 7 * ("examples" in writing.workspace.discovery.aids)
    examples = library.similar(wanted, count, several_tables=len(view.tables) > 1)

    drafts: list[tuple[Draft, str]] = []
    misread: set[str] = set()  # shown a column's values unasked, the model filters by them
    sql, failure, beyond = "", None, 0
    for samples, shown in ROUNDS:
        for reply in _draw(
            writing, _prompt(writing, view, evidence, examples[shown], misread), samples
        ):
            try:
                sql = re.split(r";|\n\n", unfenced(reply))[0]
                sql = mend(sql, evidence)
                draft, rows = writing.attempt(sql, view.tables)
            except LakewrightError as error:
                failure = error
                continue
            trial = Trial(parse_query(sql), rows, evidence)
            draft.doubts = [] if target.columns else doubts(trial)
            if not target.columns and is_beyond(trial.tree, evidence):
                draft.doubts.append(
                    Doubt(SERIOUS, "it may not do the calculation that was asked for")
                )
                beyond += 1
            misread |= {column for column, _ in absent_values(trial)}
            drafts.append((draft, fingerprint(rows)))
        if drafts and beyond == len(drafts):  # further draws would be no better
            break
        if any(draft.doubt < (SERIOUS if samples else 0.1) for draft, _ in drafts):
            break
    if not drafts:
        raise writing.gave_up(sql, failure) if failure else writing.chat.cut_off()
    votes = Counter(result for _, result in drafts)
    return min(drafts, key=lambda entry: entry[0].doubt - _VOTE * votes[entry[1]])[0]


def _draw(writing: Writing, history: list[Message], samples: int) -> list[str]:
    room = 160 + 30 * len(writing.target.columns)
    return writing.draw(writing.step_id, history, room, samples, opening="SELECT", stop=";")


def _prompt(
    writing: Writing,
    view: View,
    evidence: Evidence,
    examples: list[library.Example],
    misread: set[str],
) -> list[Message]:
    """Worked examples as earlier turns, the most similar last."""
    history = [Message("system", render("system", small=True))]
    for example in reversed(examples):
        tables = [f"Table {table}" for table in example.tables]
        tables += [f"Values: {example.values}"] if example.values else []
        history += [_asking(tables, example.request), Message("assistant", example.query)]
    briefs = []
    for table in view.tables:
        likeliest = sorted(
            table.columns, key=lambda c: (c not in evidence.named, c not in evidence.hinted)
        )
        shown = [name for name in table.columns if name in likeliest[:_MOST_COLUMNS]]
        briefs.append(writing.briefing.brief(table, shown, misread, evidence.values))
    columns = [
        c.model_copy(update={"description": c.description[:80]}) for c in writing.target.columns
    ]
    return [*history, _asking(briefs, view.text, columns)]


def _asking(tables: list[str], instruction: str, columns: Sequence[object] = ()) -> Message:
    values = {"conversation": "", "notes": "", "name": None, "joins": None}
    return Message(
        "user", render("request", tables=tables, instruction=instruction, columns=columns, **values)
    )
