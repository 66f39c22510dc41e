"""`build --from` with a small model: it rewrites one query or filter, or each that has broken."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lakewright.agents import examples, verify
from lakewright.agents.build import changes
from lakewright.agents.build.draft import Draft
from lakewright.agents.conversation import question
from lakewright.agents.loop import ends_the_work
from lakewright.agents.small.decisions import SURE, answer, first_that_works
from lakewright.catalog.links import named_values
from lakewright.catalog.words import mentions, rank, words
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import stem_of
from lakewright.core.yaml import read_yaml
from lakewright.models.chat import Chat, unfenced
from lakewright.models.protocol import Message
from lakewright.operators.filter import Filter
from lakewright.operators.load import Load
from lakewright.operators.sql import Sql
from lakewright.plan.plan import Plan
from lakewright.sql.readonly import parse_query

EXAMPLES = Path(__file__).with_name("changes.yaml")
_SYSTEM = (
    "You edit a DuckDB SQL query. Make the one change that is asked for, and copy everything else."
)
_SHOWN_EXAMPLES = 5
Editable = Sql | Filter


def change_plan(draft: Draft, chat: Chat) -> None:
    saved, workspace, turns = draft.brief.saved, draft.workspace, draft.brief.turns
    assert saved is not None
    steps = {step.id: step for step in saved.steps if isinstance(step, Editable) and step.inputs}
    request = " ".join(
        t.text for t in turns if not (t.question and t.question.code == "which_step")
    )
    known = draft.brief.saved_places
    if not steps or any(not p.is_bare and p.location not in known for p in draft.brief.places):
        reason = "A small model changes only queries and filters. Name a stronger one with --model."
        draft.unmet[turns[0].text] = reason
        return
    failure = changes.failure(workspace, saved)
    if failure is None:
        _rewrite(_chosen(list(steps.values()), draft, chat), request, draft, chat)
        failure = changes.failure(workspace, draft.plan())
    while failure:
        if failure.step not in steps:
            message = f"A small model cannot mend this: {failure.message}"
            raise LakewrightError("change_failed", message, step=failure.step)
        _rewrite(steps.pop(failure.step), request, draft, chat)
        failure = changes.failure(workspace, draft.plan())


def _chosen(steps: list[Editable], draft: Draft, chat: Chat) -> Editable:
    """The step that the user's latest words name, or else the one that the model is sure of."""
    plan, brief = draft.plan(), draft.brief
    names = {step.id: _names(step, plan) for step in steps}
    for turn in reversed(brief.turns):
        said = mentions([name for own in names.values() for name in own], words(turn.text))
        if any(said.keys() & names[step.id] for step in steps):
            steps = [step for step in steps if said.keys() & names[step.id]]
            break
    if len(steps) == 1:
        return steps[0]
    about = "\n".join(f"{step.id}: {_one_line(step.queries()[0])[:300]}" for step in steps[:12])
    asked = f"Request: {brief.text}\nWhich query must change?"
    choice = answer(chat, "choose a step", about, asked, [step.id for step in steps[:12]])
    if choice.certainty < SURE:
        raise question("which_step", f"Which step should change: {', '.join(s.id for s in steps)}?")
    return next(step for step in steps if step.id == choice.answer)


def _names(step: Editable, plan: Plan) -> set[str]:
    """Its id, and the tables that it becomes."""
    names, readers = {step.id}, plan.consumers(step.id)
    for reader in readers:
        if isinstance(reader, Load):
            names.add(reader.table or stem_of(reader.destination))
        elif reader.op == "check":
            readers += plan.consumers(reader.id)
    return names


def _rewrite(step: Editable, request: str, draft: Draft, chat: Chat) -> None:
    workspace, before = draft.workspace, _one_line(step.queries()[0])
    prompt, room = _prompt(step, before, request, draft), 80 + len(before) // 2

    def attempt(reply: str) -> tuple[Editable, str]:
        changed = _with_query(step, unfenced(reply).partition(";")[0].strip())
        if _one_line(changed.queries()[0]) == before:
            raise LakewrightError("bad_reply", "It only repeated the query.")
        return changed, verify.fingerprint(workspace.probe(changed)[0])

    draw = partial(chat.drawn, f"change {step.id}", prompt, room, stop=[";"])
    try:
        draft.put(first_that_works(draw, attempt))
    except LakewrightError as error:
        if ends_the_work(error):
            raise
        message = f"The model wrote no change that works, so the plan is as it was. {error.message}"
        raise LakewrightError("change_failed", message, step=step.id) from None


def _with_query(step: Editable, sql: str) -> Editable:
    if isinstance(step, Sql):
        return step.model_copy(update={"query": sql})
    tree = parse_query(sql)
    condition = tree.args.get("where")
    clauses = {name for name, clause in tree.args.items() if clause}
    keeps_columns = [item.sql() for item in tree.expressions] == ["*"]
    if condition is None or clauses != {"expressions", "from_", "where"} or not keeps_columns:
        raise LakewrightError("bad_step", f"{step.id} is a filter, and can only keep or drop rows.")
    return step.model_copy(update={"where": condition.this.unnest().sql("duckdb")})


def _one_line(sql: str) -> str:
    return parse_query(sql).sql("duckdb", comments=False)


def _prompt(step: Editable, before: str, request: str, draft: Draft) -> list[Message]:
    data, briefing = read_yaml(EXAMPLES), draft.toolbox.briefing
    tables = [draft.workspace.table(name) for name in step.inputs]
    columns = [column for table in tables for column in table.columns]
    own = [part.split()[0] for part in data["table"].partition("(")[2].split(",")]
    documents = [examples.features(one["change"], own, [], []) for one in data["changes"]]
    ranked = rank(examples.features(request, columns, [], []), documents)[:_SHOWN_EXAMPLES]
    history = [Message("system", _SYSTEM)]
    for example in (data["changes"][position] for position, _ in reversed(ranked)):
        table = [f"Table {data['table']}"] if len(history) == 1 else []
        history.append(_asking(table, _one_line(example["before"]), example["change"]))
        history.append(Message("assistant", f"{_one_line(example['after'])};"))
    shown = [briefing.brief(t, t.columns[:30], (), named_values(t, request)) for t in tables]
    return [*history, _asking(shown, before, request)]


def _asking(tables: Sequence[str], query: str, request: str) -> Message:
    return Message("user", "\n".join([*tables, f"Query: {query};", f"Change: {request}"]))
