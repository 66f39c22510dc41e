"""One table from others, by a small model: as a query, or else with a tool."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa
from sqlglot import exp

from lakewright.agents.build.draft import Draft
from lakewright.agents.conversation import question
from lakewright.agents.examples import PIPELINES
from lakewright.agents.placement import names_read
from lakewright.agents.small.decisions import decided
from lakewright.agents.small.form import NONE, clauses_in, without_places, words_in
from lakewright.agents.small.queries import Candidate, NothingBinds, QueryTask, draw_queries
from lakewright.agents.small.replies import Replies
from lakewright.agents.small.tool_steps import ToolSteps
from lakewright.agents.tools import require_one_reading
from lakewright.catalog.words import mentions, rank, words
from lakewright.core.errors import LakewrightError, Notice
from lakewright.models.chat import Chat
from lakewright.operators.sql import Sql
from lakewright.plan.specification import Target
from lakewright.sql.readonly import parse_query

_MOST_TABLES = 3
_MOST = 3  # of five replies
_LIKELY, _SURE = 0.5, 0.7
_TOKENS_A_COLUMN = 30
_COMPARED_ROWS = 200_000


@dataclass
class Change:
    text: str  # empty for tables that are only put together
    signs: list[str] = field(default_factory=list)  # the columns and values that the user named
    wants_code: bool = False
    is_doubtful: bool = False  # the request may well ask for a plain copy
    is_one_of_several: bool = False  # the request is about other tables too


@dataclass
class Transformer:
    draft: Draft
    chat: Chat
    aids: Sequence[str]

    def changed(self, label: str, names: list[str], change: Change) -> str:
        """Put the step that makes this change to these tables, and give its id."""
        workspace, replies = self.draft.workspace, Replies(self.chat, self.draft.brief)
        step_id, tables = self._new_id(label), [workspace.table(name) for name in names]
        text = self._complete_text(change)
        chosen = replies.chosen_query()
        if chosen and set(map(str.lower, names_read(chosen))) & set(map(str.lower, names)):
            self.draft.put(Sql(id=step_id, description=text, query=chosen))
            return step_id
        if len(tables) == 1:
            tools = ToolSteps(self.draft, self.chat, tables[0], text, step_id)
            if ("tools" in self.aids and tools.saved()) or (change.wants_code and tools.new()):
                return step_id
        task = QueryTask(
            text,
            tables,
            workspace,
            PIPELINES,
            keeps_columns=True,
            always_vote=True,
            keeps_unmatched=True,  # so that a join loses no row
            example_count=5 if "examples" in self.aids else 0,
        )
        if change.is_doubtful:
            self._require_no_change(task)
            return names[0]
        best, *others = draw_queries(task, self.chat)
        lost_name = self._lost_name(best, task)
        if lost_name:
            text = f"{text.rstrip('.')} as {lost_name}"
            best, *others = draw_queries(replace(task, text=text), self.chat)
            if lost_name not in best.rows.schema.names:
                best.doubts.append(f"it has no column called {lost_name}")
        if best.only_copies and change.signs:
            message = f"The model's query does nothing with {', '.join(change.signs)}."
            raise LakewrightError("transformation_failed", message)
        if best.only_copies and len(tables) == 1:
            return names[0]
        best.doubts.extend(self._doubts_about_a_filter(best, task))
        best.doubts.extend(_doubts_about_columns(best, task, change))
        if best.doubts:
            opening = "Is this what you mean? If not, say it another way."
            doubts = f"It is in doubt, because {'; and '.join(best.doubts)}."
            raise question("which_reading", f"{opening}\n1. {_one_line(best)}\n\n{doubts}")
        rivals = [other for other in others if other.votes >= best.votes - 1 and not other.doubts]
        rivals = rivals[:2] or self._from_own_words(best, task, change)
        require_one_reading({_one_line(c): c.rows for c in (best, *rivals)}, workspace)
        return self._keep(step_id, text, best)

    def _from_own_words(self, best: Candidate, task: QueryTask, change: Change) -> list[Candidate]:
        """The model's summary may have lost a step. If the request itself gives a sound query with
        another number of rows, that is a second reading."""
        if change.is_one_of_several or len(self.draft.brief.turns) > 1:
            return []
        own_words = replace(task, text=without_places(self.draft.brief), always_vote=False)
        with suppress(NothingBinds):
            other, *_ = draw_queries(own_words, self.chat)
            if not (other.doubts or other.only_copies) and other.rows.count != best.rows.count:
                return [other]
        return []

    def _doubts_about_a_filter(self, best: Candidate, task: QueryTask) -> list[str]:
        """A query that only filters may keep every row, or just those that were to go."""
        tree, table = parse_query(best.sql), task.tables[0]
        where = tree.args.get("where")
        if not where or len(task.tables) > 1 or best.rows.schema != table.rows.schema:
            return []
        if table.is_complete and best.rows.count == table.rows.count:
            return ["it keeps every row"]
        if not isinstance(where.this, exp.EQ | exp.In):
            return []
        about = f"{task.text}\nRows with {where.this.sql()}"
        choice = decided(self.chat, "rows", about, ["stay", "go"])
        is_inverted = choice.answer == "go" and choice.certainty >= _SURE
        return ["it keeps the rows that you may want left out"] if is_inverted else []

    def _lost_name(self, best: Candidate, task: QueryTask) -> str | None:
        """The user's name for a new column, if the query has made up another."""
        known = {name.lower() for table in task.tables for name in (table.id, *table.columns)}
        text, made = without_places(self.draft.brief), best.rows.schema.names
        if all(name.lower() in known or name in text for name in made):
            return None
        known |= {
            p.lower() for w in self.draft.roles.writes for t in w.tables for p in t.split(".")
        }
        names = [word for word in words_in(text) if word.lower() not in known]
        choice = decided(self.chat, "new column", self.draft.brief.text, [NONE, *names])
        return choice.answer if choice.answer != NONE and choice.certainty >= _LIKELY else None

    def _require_no_change(self, task: QueryTask) -> None:
        """Nothing else speaks for a change, so it counts only if most replies agree on one."""
        with suppress(NothingBinds):
            best, *_ = draw_queries(task, self.chat)
            if best.votes >= _MOST and not best.doubts:
                table = task.tables[0]
                readings = {f"SELECT * FROM {table.id}": task.workspace.rows(table.id)}
                require_one_reading(readings | {_one_line(best): best.rows}, task.workspace)

    def _complete_text(self, change: Change) -> str:
        """The model's words, or the user's own if those leave out a column or a value."""
        brief = self.draft.brief
        if len(mentions(change.signs, words(change.text))) == len(change.signs):
            return change.text or "Keep all rows and columns."
        clauses = clauses_in(without_places(brief))
        return ", ".join(one for one in clauses if mentions(change.signs, words(one)))

    def specified(self, target: Target) -> str:
        """A table that a specification describes, from the few tables that its words are about."""
        workspace = self.draft.workspace
        entries = list(workspace.lake.entries.values())
        about = words(
            " ".join([target.name, target.instruction, *(c.name for c in target.columns)])
        )
        ranked = rank(about, [words(" ".join([e.id, e.id, *e.columns])) for e in entries])
        chosen = [entries[position] for position, score in ranked[:_MOST_TABLES] if score > 0]
        listed = "".join(f"\n- {c.name}: {c.description[:80]}".rstrip(": ") for c in target.columns)
        task = QueryTask(
            target.instruction + (f" Its columns:{listed}" if listed else ""),
            [workspace.table(entry.id) for entry in chosen or entries[:1]],
            workspace,
            PIPELINES,
            notes=[self.draft.brief.spec.file_notes] if self.draft.brief.spec.file_notes else [],
            keeps_columns=True,
            keeps_unmatched=True,
            reply_tokens=160 + _TOKENS_A_COLUMN * len(target.columns),
            example_count=5 if "examples" in self.aids else 0,
        )
        candidates, wanted = draw_queries(task, self.chat), {c.name.lower() for c in target.columns}
        whole = [c for c in candidates if wanted <= set(map(str.lower, c.rows.schema.names))]
        return self._keep(self._new_id(target.name), target.instruction, (whole or candidates)[0])

    def _new_id(self, label: str) -> str:
        workspace = self.draft.workspace
        is_free = workspace.new_id(label) == label.lower()
        return workspace.new_id(label if is_free else f"{label}_result")

    def _keep(self, step_id: str, change: str, chosen: Candidate) -> str:
        self.draft.put(Sql(id=step_id, description=change or None, query=chosen.sql))
        warnings = self.draft.warnings[step_id]
        warnings += [Notice("doubtful_query", step_id, f"Check this: {d}.") for d in chosen.doubts]
        warnings += [Notice("repaired", step_id, chosen.mended)] if chosen.mended else []
        return step_id


def _doubts_about_columns(best: Candidate, task: QueryTask, change: Change) -> Iterator[str]:
    given = [name for table in task.tables for name in table.columns]
    made, named = best.rows.schema.names, set(change.signs) & set(given)
    if named and set(made) < set(given) - named and not parse_query(best.sql).args.get("where"):
        yield f"it also leaves out {', '.join(name for name in given if name not in (*made, *named))}"
    first = best.rows.head(_COMPARED_ROWS)
    for name in made if set(given) < set(made) and first.num_rows > 2 else ():
        if name not in given and first[name].type == pa.bool_() and len(first[name].unique()) == 1:
            yield f"{name} is the same in every row"


def _one_line(candidate: Candidate) -> str:
    return " ".join(line.strip() for line in candidate.sql.splitlines())
