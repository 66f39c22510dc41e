"""nl2sql with a small model. It sees one flat view and worked examples, and is drawn from again
while its query is in doubt."""

from __future__ import annotations

import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlglot import exp
from sqlglot.errors import SqlglotError

from lakewright.agents.ask import nl2sql
from lakewright.agents.ask.asking import Asking
from lakewright.agents.ask.calls import Call
from lakewright.agents.ask.joins import Joins, is_key
from lakewright.agents.ask.performing import perform
from lakewright.agents.ask.prompts import render
from lakewright.agents.ask.small import declining
from lakewright.agents.ask.small.choosing import choose
from lakewright.agents.ask.small.mending import mend
from lakewright.agents.ask.small.misgivings import misgivings
from lakewright.agents.ask.small.view import View
from lakewright.agents.queries import library
from lakewright.agents.queries import mend as shared
from lakewright.agents.queries.doubts import SERIOUS, Doubt, Trial, fingerprint
from lakewright.agents.queries.evidence import Evidence, gather
from lakewright.catalog.links import Table
from lakewright.catalog.words import rank, words
from lakewright.core.errors import LakewrightError
from lakewright.engine.entries import Turn
from lakewright.models.chat import unfenced
from lakewright.models.protocol import Message

DRAWS = (0, 4)  # the likeliest reply, and then this many varied ones
_EXAMPLES, _MOST_COLUMNS, _REPLY_TOKENS = 5, 22, 110
_VOTE = 0.3  # how much doubt one more query with the same result makes up for
_QUESTIONS = Path(__file__).with_name("questions.yaml")


@dataclass
class Draft:
    sql: str
    doubts: list[Doubt]
    result: str

    @property
    def doubt(self) -> float:
        return sum(doubt.weight for doubt in self.doubts)


def write(asking: Asking, call: Call, tables: Sequence[Table]) -> Call:
    """The call with the query that is least in doubt or, if none runs, with the first one."""
    with tempfile.TemporaryDirectory(dir=asking.graph.lake.scratch) as scratch:
        view, evidence = _view(asking, call.intent, tables, Path(scratch))
        unknown = declining.unknown_words(asking, _in_full(asking, call.intent), tables)
        prompt = _prompt(asking, view, evidence, call.intent)
        drafts: list[Draft] = []
        broken: dict[str, str] = {}  # as written, and as tried
        for samples in DRAWS:
            replies = asking.chat.drawn(
                f"write {call.id}",
                prompt,
                _REPLY_TOKENS,
                samples=samples,
                opening="SELECT",
                stop=[";"],
            )
            for reply in replies:
                sql = re.split(r";|\n\n", unfenced(reply))[0]
                tried = _try(asking, call.id, sql, view, evidence)
                if isinstance(tried, Draft):
                    drafts.append(tried)
                else:
                    broken[sql] = tried
            if any(draft.doubt < SERIOUS / 2 for draft in drafts):
                break
        if not drafts:
            if not broken:
                raise asking.chat.cut_off()
            declining.require_columns(list(broken), evidence)
            return call.model_copy(update={"args": {"query": next(iter(broken.values()))}})
    votes = Counter(draft.result for draft in drafts)
    best = min(drafts, key=lambda draft: draft.doubt - _VOTE * votes[draft.result])
    asking.misgivings[best.sql] = [d.reason for d in best.doubts if d.weight >= SERIOUS]
    if unknown:
        asking.misgivings[best.sql].append(f"nothing in the data matches: {', '.join(unknown)}")
    return call.model_copy(update={"args": {"query": best.sql}})


def _view(
    asking: Asking, text: str, tables: Sequence[Table], scratch: Path
) -> tuple[View, Evidence]:
    grounding, graph = asking.grounding, asking.graph
    tables = [table for table in tables if table.columns]
    text = _in_full(asking, text)
    about = " ".join([text, *grounding.terms_used()])
    entries = {table.id: graph.entry(table.id) for table in tables}
    values = {
        name: grounding.values(name, text) if entry else {} for name, entry in entries.items()
    }
    described = {name: entry.described if entry else {} for name, entry in entries.items()}
    joins = grounding.joins if all(entries.values()) else Joins(tables)
    chosen = choose(about, tables, values, described, joins)
    results = [name for name, entry in entries.items() if not entry]
    if results and joins.connect([results[-1], *chosen], set()) is None:
        chosen = []
    chosen = list(dict.fromkeys([*results[-1:], *chosen]))
    if not results:
        chosen = declining.subject(asking, text, chosen, tables)
    links = joins.connect(chosen, set(words(text))) or []
    names = dict.fromkeys([*chosen, *(name for link in links for name in (link.left, link.right))])
    view = View.of(
        [next(t for t in tables if t.id == name) for name in names], links, text, scratch
    )

    evidence = gather(text, view.tables, list(names), set())
    spelling = {origin: name for name, origins in view.origins.items() for origin in origins}
    found = {v: c for v, c in evidence.values.items() if graph.may_show_values}
    for name in names:
        if tables[list(entries).index(name)].profile.is_sample:
            found |= {
                v: [spelling[name, c] for c in columns] for v, columns in values[name].items()
            }
    declining.require_a_measure(asking, evidence)
    # Mending copies values into the query, which another model may be shown.
    allowed = list(map(grounding.briefing.table, evidence.tables))
    return view, replace(evidence, values=found, tables=allowed)


def _in_full(asking: Asking, text: str) -> str:
    return " ".join([*(turn.text for turn in _followed(asking, text)), text])


def _followed(asking: Asking, text: str) -> list[Turn]:
    """The earlier question, if this one cannot stand without it."""
    leans = r"(?i)^\W*(?:and|now|only|just|what about|how about|same)\b|\b(?:those|these|them|that one|instead)\b"
    return list(asking.earlier[-2:]) if re.search(leans, text) else []


def _try(asking: Asking, step_id: str, sql: str, view: View, evidence: Evidence) -> Draft | str:
    """A query that does not run comes back as far as it was mended."""
    try:
        flat = mend(sql, evidence)
        tree = view.joined(flat)
        database = nl2sql.home({table.name for table in tree.find_all(exp.Table)}, asking.graph)
        sql = _written(
            tree, view, evidence, database.dialect if database and database.dialect else "duckdb"
        )
    except (LakewrightError, SqlglotError):
        return sql
    trial = Call(id=step_id, tool="nl2sql", args={"query": sql})
    outcome = perform(trial, asking.graph, ["nl2sql"], is_trial=True)
    if not outcome.step:
        return sql
    rows = asking.graph.rows(outcome.step)
    doubts = misgivings(Trial(flat, rows, evidence), outcome.doubts)
    return Draft(sql, doubts, fingerprint(rows))


def _written(tree: exp.Expression, view: View, evidence: Evidence, dialect: str) -> str:
    if dialect == "sqlite":  # which computes with text as it is, and has no year()
        for part in list(tree.find_all(exp.Year, exp.Month, exp.Day, exp.Extract)):
            unit, of = (
                (part.name, part.expression)
                if isinstance(part, exp.Extract)
                else (part.key, part.this)
            )
            if form := {"year": "%Y", "month": "%m", "day": "%d"}.get(unit.lower()):
                part.replace(
                    exp.cast(
                        exp.Anonymous(this="STRFTIME", expressions=[exp.Literal.string(form), of]),
                        "int",
                    )
                )
    else:
        shared.cast_text_that_is_computed_with(tree, replace(evidence, tables=view.originals))
    return tree.sql(dialect, pretty=len(tree.sql()) > 90)


def _prompt(asking: Asking, view: View, evidence: Evidence, text: str) -> list[Message]:
    """Worked examples as earlier turns, the most similar last."""
    wanted = library.features(text, evidence.columns, evidence.values, [t.id for t in view.tables])
    examples = library.examples(_QUESTIONS)
    ranked = rank(wanted, [example.features for example in examples])[:_EXAMPLES]
    history, last = [Message("system", render("small_system"))], None
    for example in (examples[position] for position, _ in reversed(ranked)):
        table = "" if example.tables == last else f"Table {example.tables[0]}"
        last = example.tables
        history += [
            _asking(table, example.values, [], example.request),
            Message("assistant", example.query),
        ]

    columns = {
        c.name: c for table in view.tables for c in table.profile.columns if c.name in view.origins
    }
    likeliest = sorted(
        columns, key=lambda c: (c not in evidence.named, c not in evidence.hinted, is_key(c))
    )
    shown = [column for name, column in columns.items() if name in likeliest[:_MOST_COLUMNS]]
    briefing = asking.grounding.briefing
    table = f"Table {view.name}({', '.join(column.name for column in shown)})"
    values = briefing.hints(shown, evidence.values, ())
    notes = asking.grounding.terms_used()[:3]
    notes += [
        f"{saved.question} is {saved.sql}"
        for saved in asking.grounding.examples[:1]
        if len(saved.sql) < 400
    ]
    for turn in _followed(asking, text):
        notes.append(f"It follows the question: {turn.text}")
    return [*history, _asking(table, values, notes, text)]


def _asking(table: str, values: str, notes: list[str], question: str) -> Message:
    return Message(
        "user", render("small_query", table=table, values=values, notes=notes, question=question)
    )
