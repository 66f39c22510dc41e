"""One table from others, by a small model: as a query, or else with a tool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lakewright.agents.build.draft import Draft
from lakewright.agents.build.spec import Target
from lakewright.agents.small.decisions import answer
from lakewright.agents.small.examples import PIPELINES
from lakewright.agents.small.queries import Candidate, QueryTask, draw_queries
from lakewright.agents.small.tool_steps import ToolSteps
from lakewright.agents.tools import require_one_reading
from lakewright.catalog.words import rank, words
from lakewright.core.errors import LakewrightError, Notice
from lakewright.models.chat import Chat
from lakewright.operators.sql import Sql

_MOST_TABLES = 3
_TOKENS_A_COLUMN = 30


@dataclass
class Transformer:
    draft: Draft
    chat: Chat
    aids: Sequence[str]

    def changed(self, label: str, names: list[str], change: str, wants_code: bool = False) -> str:
        """Put the step that makes this change to these tables, and give its id."""
        workspace, turns = self.draft.workspace, self.draft.brief.turns
        step_id, tables = self._new_id(label), [workspace.table(name) for name in names]
        change = change or "Keep all rows and columns."
        readings = [
            turn for turn in turns if turn.question and turn.question.code == "which_reading"
        ]
        for turn in readings[-1:]:
            assert turn.question is not None
            for line in turn.question.message.partition("\n\n")[0].splitlines():
                number, _, sql = line.partition(". ")
                if number == turn.text.strip(" .)"):
                    self.draft.put(Sql(id=step_id, description=change, query=sql))
                    return step_id
        tools = ToolSteps(self.draft, self.chat, tables[0], change, step_id)
        if len(tables) == 1 and (
            (("tools" in self.aids) and tools.saved()) or (wants_code and tools.new())
        ):
            return step_id
        task = QueryTask(
            change,
            tables,
            workspace,
            PIPELINES,
            keeps_columns=True,
            always_vote=True,
            keeps_unmatched=len(tables) > 1 and self._keeps_unmatched(names),
            example_count=5 if "examples" in self.aids else 0,
        )
        best, *others = draw_queries(task, self.chat)
        if best.doubts:
            message = f"The best query was `{best.sql}`, but {'; and '.join(best.doubts)}."
            raise LakewrightError("transformation_failed", message)
        rivals = [other for other in others if other.votes >= best.votes - 1 and not other.doubts]
        if rivals and not readings:
            results = {" ".join(c.sql.splitlines()): c.rows for c in (best, *rivals[:2])}
            require_one_reading(results, workspace)
        return self._keep(step_id, change, best)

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

    def _keeps_unmatched(self, names: Sequence[str]) -> bool:
        asked = f"Should a row of {names[0]} be kept when it has no match in {names[1]}?"
        about = f"Request: {self.draft.brief.text}"
        return answer(self.chat, "choose a join", about, asked, ["yes", "no"]).answer == "yes"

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
