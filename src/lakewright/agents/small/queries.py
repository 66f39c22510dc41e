"""The one SQL writer for a small model.

It sees one flat view and worked examples. Shown an error it repeats itself, so it is drawn from
again while its query is in doubt, and the results vote. A reply that binds runs as it is written.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from sqlglot import exp
from sqlglot.errors import SqlglotError

from lakewright.agents import examples, placement, verify
from lakewright.agents.loop import ends_the_work
from lakewright.agents.small import repairs
from lakewright.agents.small.decisions import VARIED_REPLIES
from lakewright.agents.small.doubts import (
    SERIOUS,
    Doubt,
    Evidence,
    doubts_about,
    shows_an_arbitrary_row,
)
from lakewright.agents.small.view import View
from lakewright.agents.workspace import Workspace
from lakewright.catalog.joins import Joins, is_key
from lakewright.catalog.links import Table, named_values
from lakewright.catalog.query import Query
from lakewright.catalog.words import words
from lakewright.core.errors import LakewrightError
from lakewright.models.chat import Chat, unfenced
from lakewright.models.protocol import Message
from lakewright.operators.sql import Sql
from lakewright.sql.readonly import parse_query
from lakewright.tables.rows import Rows

_MOST_COLUMNS = 22
_VOTE = 0.3  # how much doubt one more reply with the same result makes up for
_MENDED = 0.3  # how much a query that code has touched counts against it


@dataclass(frozen=True)
class QueryTask:
    text: str
    tables: list[Table]  # the subject first
    workspace: Workspace
    examples: Path
    notes: list[str] = field(default_factory=list)
    keeps_columns: bool = False  # every table is used, and `SELECT *` is all of their columns
    always_vote: bool = False
    reply_tokens: int = 160
    keeps_unmatched: bool = False  # code's joins keep the first table's rows that find no match
    example_count: int = 5


@dataclass(frozen=True)
class Candidate:
    sql: str  # over the workspace's names
    rows: Rows
    votes: int
    doubts: list[str]
    mended: str  # what code changed in the reply, if anything
    reply: str

    @property
    def only_copies(self) -> bool:
        return self.reply.lower().split()[:-1] == ["select", "*", "from"]


class NothingBinds(LakewrightError):
    """``lacking`` holds the words of unknown columns that every reply used."""

    def __init__(self, message: str, lacking: set[str]) -> None:
        super().__init__("transformation_failed", message)
        self.lacking = lacking


@dataclass(frozen=True)
class _Trial:
    candidate: Candidate
    query: Query
    result: str  # the same for the same rows
    doubt: float
    may_improve: bool  # by another reply


def draw_queries(task: QueryTask, chat: Chat) -> list[Candidate]:
    """A candidate for each distinct result, best first."""
    return Writer(task).draw(chat)


class Writer:
    def __init__(self, task: QueryTask) -> None:
        self.task, self.workspace = task, task.workspace
        self.briefing = task.workspace.briefing
        self.views = _views(task)
        evidence = Evidence.of(task.text, self.views, self._values())
        self.evidence = replace(evidence, is_for_a_pipeline=task.keeps_columns)
        self.errors: dict[str, LakewrightError] = {}  # by the reply that did not bind
        self._tried: dict[str, list[_Trial]] = {}

    def draw(self, chat: Chat) -> list[Candidate]:
        trials: list[_Trial] = []
        for samples in (0, VARIED_REPLIES):
            absent = [
                held
                for trial in trials
                for held, value in verify.absent_values(trial.query)
                if self.task.keeps_columns or self.evidence.has(value)  # or it was made up
            ]
            misread = {
                view.shown_as(table.id, name) for table, name in absent for view in self.views
            }
            replies = chat.drawn(
                "write a query",
                self.prompt(set(filter(None, misread))),
                self.task.reply_tokens,
                samples=samples,
                opening="SELECT",
                stop=[";"],
            )
            trials += [trial for reply in replies for trial in self._trials(_query_in(reply))]
            if not self.task.always_vote and any(not trial.may_improve for trial in trials):
                break
        if not trials:
            raise self._failure() if self.errors else chat.cut_off()
        alike: dict[str, list[_Trial]] = {}
        for trial in sorted(trials, key=lambda trial: trial.doubt):
            alike.setdefault(trial.result, []).append(trial)
        ranked = sorted(alike.values(), key=lambda same: same[0].doubt - _VOTE * len(same))
        return [replace(same[0].candidate, votes=len(same)) for same in ranked]

    def prompt(self, misread: Collection[str] = ()) -> list[Message]:
        """Worked examples as earlier turns, the most similar last. A column's values are shown
        only if the request names them or a reply ``misread`` it, or the model filters by them."""
        task, evidence = self.task, self.evidence
        columns = [name for view in self.views for name in view.origins]
        wanted = examples.features(task.text, columns, evidence.values, [t.id for t in task.tables])
        pool = [e for e in examples.examples(task.examples) if len(e.tables) <= len(self.views)]
        history = [Message("system", examples.instruction(task.examples))]
        last: list[str] = []
        for example in reversed(examples.similar(wanted, pool, task.example_count)):
            tables, last = [] if example.tables == last else example.tables, example.tables
            history.append(_request(tables, example.values, [], example.request))
            history.append(Message("assistant", example.query))
        tables, hints = [], []
        for view in self.views:
            likeliest = sorted(
                view.origins,
                key=lambda c: (c not in evidence.named, c not in evidence.hinted, is_key(c)),
            )
            shown = [view.profile(c) for c in view.origins if c in likeliest[:_MOST_COLUMNS]]
            listed = [self.briefing.typed(c) if task.keeps_columns else c.name for c in shown]
            tables.append(f"{view.name}({', '.join(listed)})")
            hints.append(self.briefing.hints(shown, evidence.values, misread))
        return [*history, _request(tables, "; ".join(filter(None, hints)), task.notes, task.text)]

    def _trials(self, reply: str) -> list[_Trial]:
        """The first form of the reply that runs, and a rival if the data suggests one."""
        if reply in self._tried:
            return self._tried[reply]
        found = self._tried[reply] = []
        seen = set()
        for sql, mended in self._forms(reply):
            trial = None if sql in seen else self._try(reply, sql, mended)
            seen.add(sql)
            if trial:
                found.append(trial)
                # SQLite would run it, but over a view, which is code's own, it means nothing.
                if sql == reply or not shows_an_arbitrary_row(trial.query.tree):
                    break
        if found and self.briefing.shows_values and verify.found_nothing(found[-1].candidate.rows):
            rival, change = repairs.respelt(found[-1].query)
            mended = "; ".join(filter(None, [found[-1].candidate.mended, change]))
            if change and (trial := self._try(reply, rival, mended)):
                found.append(trial)
        return found

    def _failure(self) -> NothingBinds:
        known = {word for view in self.views for c in view.origins for word in words(c)}
        known |= {word for table in self.task.tables for word in words(table.id)}
        used = []
        for reply in self.errors:
            with suppress(LakewrightError):
                columns = _parsed(reply).find_all(exp.Column)
                used.append({word for column in columns for word in words(column.name)})
        reply, error = next(iter(self.errors.items()))
        message = f"The model wrote no query that runs. {error.message}\nThe query was:\n{reply}"
        fix = "Use the names of the columns, or try a stronger model with --model."
        return NothingBinds(f"{message}\n{fix}", set.intersection(*used) - known if used else set())

    def _forms(self, reply: str) -> Iterator[tuple[str, str]]:
        """As it stands, then bound to the view, and then with one more mend at a time."""
        yield reply, ""
        dialect = placement.dialect_for([table.id for table in self.task.tables], self.workspace)
        with suppress(LakewrightError, SqlglotError):
            tree = _parsed(reply, dialect)
            yield self._bound(tree, dialect), ""
            done: list[str] = []
            for mend in repairs.MENDS if len(self.views) == 1 else ():
                if said := list(mend(tree, self.views[0], dialect)):
                    done += said
                    yield self._bound(tree, dialect), "; ".join(dict.fromkeys(done))

    def _bound(self, tree: exp.Expression, dialect: str) -> str:
        def over_real_tables(dialect: str) -> exp.Expression:
            bound = tree.copy()
            for view in self.views:
                view.bind(bound, dialect)
            return bound

        bound = over_real_tables(dialect)
        read = {table.name for table in bound.find_all(exp.Table)}
        home = placement.dialect_for(read & {t.id for t in self.task.tables}, self.workspace)
        if home != dialect:  # it needs only some of the tables, and one database has those
            bound = over_real_tables(home)
        return bound.sql(home, pretty=len(bound.sql()) > 90)

    def _try(self, reply: str, sql: str, mended: str) -> _Trial | None:
        try:
            rows, query = self.workspace.probe(Sql(id="query", query=sql))
            assert query is not None
            _require_renamed_columns(query)
        except LakewrightError as error:
            if ends_the_work(error):
                raise
            self.errors[reply] = error
            return None
        own = doubts_about(query, self.evidence)
        noticed = []
        if not any(self.workspace.is_partial(table.id) for table in query.tables.values()):
            noticed = verify.observations(rows, query, self.briefing, self.task.keeps_columns)
        if verify.found_nothing(rows) and noticed:
            own.append(Doubt(1.5, noticed[0]))
        told = [*noticed, *(doubt.reason for doubt in own if doubt.weight >= SERIOUS)]
        candidate = Candidate(sql, rows, 1, list(dict.fromkeys(told)), mended, reply)
        weight = sum(doubt.weight for doubt in own)
        handicap = _MENDED if mended else 0
        result = verify.fingerprint(rows)
        return _Trial(candidate, query, result, weight + handicap, weight >= SERIOUS / 2)

    def _values(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for view in self.views if self.briefing.shows_values else ():
            for table in view.tables:
                if self.workspace.entry(table.id):
                    held = self.workspace.lake.values(table.id, self.task.text)
                else:
                    held = named_values(table, self.task.text)
                for value, columns in held.items():
                    shown = (view.shown_as(table.id, column) for column in columns)
                    found.setdefault(value, []).extend(filter(None, shown))
        return found


def _views(task: QueryTask) -> list[View]:
    """One view of all the tables. If they neither stack nor join, each stands alone."""
    tables, first = task.tables, task.tables[0]
    shapes = {frozenset(map(str.lower, table.columns)) for table in tables}
    if task.keeps_columns and len(tables) > 1 and len(shapes) == 1:
        return [View(task.workspace.new_id("all_rows"), tables, keeps_columns=True)]
    links = Joins(tables).connect([table.id for table in tables], words(task.text))
    if not links or (task.keeps_columns and len(shapes) < len(tables)):
        return [View(table.id, [table]) for table in tables]
    name = task.workspace.new_id(f"{first.id}_joined")
    return [View(name, tables, links, task.keeps_columns, task.keeps_unmatched, task.text)]


def _require_renamed_columns(query: Query) -> None:
    """DuckDB passes over a RENAME of a column that is not there."""
    known = {name.lower() for table in query.tables.values() for name in table.columns}
    known |= {alias.alias.lower() for alias in query.tree.find_all(exp.Alias)}
    for star in query.tree.find_all(exp.Star):
        for name in (renamed.this.name for renamed in star.args.get("rename") or []):
            if name.lower() not in known:
                raise LakewrightError("bad_sql", f"There is no column '{name}' to rename.")


def _request(tables: Sequence[str], values: str, notes: Sequence[str], text: str) -> Message:
    lines = [f"Table {table}" for table in tables]
    lines += [f"Values: {values}"] if values else []
    lines += [f"Note: {note}" for note in notes]
    return Message("user", "\n".join([*lines, text]))


def _query_in(reply: str) -> str:
    """The reply up to where it goes on past its query."""
    text = unfenced(reply)
    with suppress(LakewrightError):
        placement.names_read(text)
        return text.removesuffix(";").strip()
    return text.partition(";")[0].partition("\n\n")[0].strip()


def _parsed(sql: str, dialect: str = "duckdb") -> exp.Expression:
    """In the dialect of its tables, or else in one that has `name`, [name] or TOP."""
    try:
        return parse_query(sql, dialect)
    except LakewrightError as error:
        for other in ("duckdb", "mysql", "tsql") if error.code == "bad_sql" else ():
            with suppress(LakewrightError):
                return parse_query(sql, other)
        raise
