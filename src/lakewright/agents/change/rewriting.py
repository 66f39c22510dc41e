"""A change by a small model: it rewrites one query, and code doubts whatever else was altered."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dateutil import parser
from sqlglot import exp

from lakewright.agents.briefing import Briefing
from lakewright.agents.change.choosing import Query
from lakewright.agents.change.prompts import render
from lakewright.agents.change.trials import Trial
from lakewright.agents.queries import library, mend
from lakewright.agents.queries.doubts import SERIOUS, Doubt, fingerprint
from lakewright.agents.queries.evidence import Evidence, alike, gather, spelt_numbers
from lakewright.catalog.words import STOP_WORDS, rank, words
from lakewright.core.errors import LakewrightError
from lakewright.core.readonly import parse_query, tables_read
from lakewright.core.rows import Rows
from lakewright.core.yaml import read_yaml
from lakewright.models.chat import Chat, unfenced
from lakewright.models.protocol import Message
from lakewright.operators.filter import Filter

_ROUNDS, _EXAMPLES, _MOST_COLUMNS, _VOTE = (0, 4, 4), 5, 20, 0.15
_OF_COLUMNS = r"add\w*|also|show|includ\w+|columns?|fields?|renam\w+"
_OF_COLUMNS += r"|call\w*|nam\w+|drop|remov\w+|instead|group\w*|break|split|by|per"
_REPLACES = r"instead|rather|chang\w+|replac\w+|switch|swap|drop|remov\w+|stop"
_REPLACES += r"|no longer|too|as well|also|all|raise|lower|not"
_EXCLUDES = (
    r"exclud\w+|leave out|ignor\w+|omit\w*|skip|without|except|don'?t|do not|filter out|drop|remove"
)


@dataclass(frozen=True)
class Draft:
    step: Query
    doubts: list[Doubt]
    result: str

    @property
    def doubt(self) -> float:
        return sum(doubt.weight for doubt in self.doubts)


def rewrite(
    step: Query, before: Trial, request: str, chat: Chat, briefing: Briefing, scratch: Path
) -> Draft:
    evidence = _evidence(step, before, request)
    old = (
        f"select * from {step.inputs[0]} where {step.where}"
        if isinstance(step, Filter)
        else step.query.strip()
    )
    history, opening = _prompt(old, evidence, briefing), old.split()[0]
    drafts: list[Draft] = []
    failure = "Its replies were cut off."
    for samples in _ROUNDS:
        room = 60 + len(old) // 2
        for reply in chat.drawn(
            f"change {step.id}", history, room, samples=samples, opening=opening, stop=[";"]
        ):
            try:
                sql = _mended(re.split(r";|\n\n", unfenced(reply))[0].strip(), evidence)
                if parse_query(sql) == parse_query(old):
                    raise LakewrightError("bad_reply", "It repeated the query.")
                changed = _as_step(step, sql)
                rows = before.attempt(changed, scratch)
            except LakewrightError as error:
                failure = error.message
                continue
            found = _doubts(
                parse_query(old), parse_query(sql), before.rows(step.id), rows, evidence
            )
            drafts.append(Draft(changed, found, fingerprint(rows)))
        if any(draft.doubt < (SERIOUS if samples else 0.1) for draft in drafts):
            break
    if not drafts:
        message = f"The model wrote no change that works, so the plan is as it was. {failure}"
        raise LakewrightError(
            "change_failed",
            f"{message} Reword it, or try a stronger model with --model.",
            step=step.id,
        )
    votes = Counter(draft.result for draft in drafts)
    return min(drafts, key=lambda draft: draft.doubt - _VOTE * votes[draft.result])


def _evidence(step: Query, before: Trial, request: str) -> Evidence:
    """With the values that the request names in another form, as "refunds" does 'refunded'."""
    tables = [before.table(name) for name in step.inputs]
    subjects = [s.id for s in before.plan.steps]
    request = _with_iso_dates(request)
    evidence = gather(request, tables, subjects, set())
    known = {word for name in (*subjects, *evidence.columns) for word in words(name)}
    said = set(words(request)) - STOP_WORDS - known
    for column in (c for table in tables for c in table.profile.columns if c.family == "text"):
        for value in (str(value) for value, _ in column.frequent):
            if words(value) and all(any(alike(a, b) for b in said) for a in words(value)):
                evidence.values.setdefault(value, [column.name])
    return evidence


def _with_iso_dates(request: str) -> str:
    month = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    day = r"\d\d?(?:st|nd|rd|th)?"

    def respelt(date: re.Match[str]) -> str:
        with suppress(ValueError):
            return f"{parser.parse(date[0]):%Y-%m-%d}"
        return date[0]

    return re.sub(rf"(?i)\b(?:{day} {month}|{month} {day}),? \d{{4}}\b", respelt, request)


def _mended(sql: str, evidence: Evidence) -> str:
    """Its own text, unless a name or a value had to be respelt."""
    tree = mend.parse(sql)
    _drop_invented_joins(tree, evidence)
    mend.spell_columns_as_they_are(tree, evidence)
    mend.spell_values_as_they_are(tree, evidence)
    return sql if tree == parse_query(sql) else tree.sql("duckdb", pretty="\n" in sql)


def _drop_invented_joins(tree: exp.Expression, evidence: Evidence) -> None:
    """Asked for one more column, it may look for it in a table of that name."""
    real = {table.id.lower() for table in evidence.tables}
    unknown = {name for name in tables_read(tree) if name.lower() not in real}
    for join in [join for join in tree.find_all(exp.Join) if join.this.name in unknown]:
        alias = join.pop().this.alias_or_name
        for column in (column for column in tree.find_all(exp.Column) if column.table == alias):
            column.set("table", None)


def _as_step(step: Query, sql: str) -> Query:
    if not isinstance(step, Filter):
        return step.model_copy(update={"query": sql + "\n" * step.query.endswith("\n")})
    if not (found := re.fullmatch(r"(?is)select \* from \S+\s+where\s+(.+)", sql)):
        raise LakewrightError("bad_reply", "A filter can change only its condition.")
    return step.model_copy(update={"where": found[1]})


def _doubts(
    old: exp.Expression, new: exp.Expression, was: Rows | None, rows: Rows, evidence: Evidence
) -> list[Doubt]:
    def parts(tree: exp.Expression, *kinds: type[exp.Expr]) -> set[str]:
        return {node.name.lower() for node in tree.find_all(*kinds)}

    def clause(tree: exp.Expression, name: str) -> str:
        return str(tree.args.get(name) or "").lower()

    text, literals = evidence.text.lower(), parts(new, exp.Literal)
    added, lost = literals - parts(old, exp.Literal), parts(old, exp.Literal) - literals
    said = {str(n) for forms in evidence.numbers for n in forms} | {*map(str, spelt_numbers(text))}
    values = set(map(str.lower, evidence.values))
    unasked = {a for a in added - said - values if not any(w in text for w in words(a))}
    dropped = parts(old, exp.Column) - parts(new, exp.Column)
    reasons = [
        f"it does not use {name}"
        for name in (*evidence.new_names, *evidence.values, *evidence.named)
        if name.lower() not in f"{new.sql()} {old.sql()}".lower()
    ]
    if said and not any(number in a for number in said for a in added):
        reasons.append("it uses no number of the request")
    if (
        dropped
        and not evidence.says(_REPLACES)
        and not dropped <= set(map(str.lower, evidence.hinted))
    ):
        reasons.append(f"it no longer uses {min(dropped)}")
    if lost - said - values and not (added or evidence.says(_REPLACES)):
        reasons.append(f"it no longer uses {min(lost)}")
    if was and was.schema.names != rows.schema.names and not evidence.says(_OF_COLUMNS):
        reasons.append("it changes the columns")
    equal = {
        e.expression.name.lower() for e in new.find_all(exp.EQ) if not e.find_ancestor(exp.Not)
    }
    if evidence.says(_EXCLUDES) and equal & added & values:
        reasons.append("it keeps what was to be left out")
    reasons += [
        f"it does not use {day}"
        for day in re.findall(r"\d{4}-\d\d-\d\d", text)
        if not any(day in one for one in literals)
    ]
    if not rows.count and (not was or was.count):
        reasons.append("its result is empty")
    doubts = [Doubt(SERIOUS, reason) for reason in reasons]
    doubts += [Doubt(SERIOUS / 2, f"it brings in {value}") for value in sorted(unasked)]
    if was and was.count and was.head(1000) == rows.head(1000):
        doubts.append(Doubt(SERIOUS / 2, "its result is the same"))
    for name in ("limit", "order", "having", "where"):
        if clause(old, name) and not clause(new, name):
            doubts.append(Doubt(SERIOUS / 2, f"it drops the {name.upper()} clause"))
    return doubts


@cache
def _examples() -> tuple[str, list[dict[str, str]]]:
    data = read_yaml(Path(__file__).with_name("examples.yaml"))
    return data["table"], data["changes"]


def _prompt(old: str, evidence: Evidence, briefing: Briefing) -> list[Message]:
    """Worked changes as earlier turns, the most similar last."""
    table, examples = _examples()
    columns = re.findall(r"(\w+) \w+[,)]", table)
    forms = [
        library.features(e["change"], columns, re.findall(r"'([^']+)'", e["after"]), ["report"])
        for e in examples
    ]
    wanted = library.features(evidence.text, evidence.columns, evidence.values, [])
    history = [Message("system", render("small"))]
    for number, (position, _) in enumerate(reversed(rank(wanted, forms)[:_EXAMPLES])):
        example = examples[position]
        asked = (
            f"Table {table}\n" * (not number)
            + f"Query: {example['before']};\nChange: {example['change']}"
        )
        history += [Message("user", asked), Message("assistant", f"{example['after']};")]
    tables = []
    for one in evidence.tables:
        likeliest = sorted(one.columns, key=lambda c: c not in old and c not in evidence.hinted)
        shown = [name for name in one.columns if name in likeliest[:_MOST_COLUMNS]]
        tables.append(briefing.brief(one, shown, (), evidence.values))
    return [
        *history,
        Message("user", "\n".join([*tables, f"Query: {old};", f"Change: {evidence.text}"])),
    ]
