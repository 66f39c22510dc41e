"""A query on trial: it is run on the data before it may enter a plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from lakewright.agents.briefing import Briefing
from lakewright.agents.build.spec import Spec, Target
from lakewright.agents.build.workspace import Workspace
from lakewright.agents.queries.doubts import Doubt
from lakewright.catalog.links import Table
from lakewright.catalog.words import rank, words
from lakewright.core.errors import LakewrightError
from lakewright.core.readonly import parse_query, tables_read
from lakewright.core.rows import Rows
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message
from lakewright.operators.sql import Sql


@dataclass
class Draft:
    step: Sql
    key: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)

    @property
    def doubt(self) -> float:
        return sum(doubt.weight for doubt in self.doubts)


@dataclass
class Writing:
    """One target's query, and all that is needed to write it."""

    target: Target
    tables: Sequence[Table]
    step_id: str
    spec: Spec
    conversation: str
    workspace: Workspace
    chat: Chat
    briefing: Briefing

    def most_relevant(self) -> list[Table]:
        target = self.target
        about = " ".join([target.name or "", target.instruction, *(c.name for c in target.columns)])
        documents = [words(" ".join([t.id, t.id, *t.columns])) for t in self.tables]
        return [self.tables[position] for position, _ in rank(words(about), documents)]

    def draw(
        self, what: str, history: list[Message], room: int, samples: int, opening: str, stop: str
    ) -> list[str]:
        """A small model's replies, or none if it ran on past its room."""
        return self.chat.drawn(
            f"write {what}", history, room, samples=samples, opening=opening, stop=[stop]
        )

    def attempt(self, sql: str, tables: Sequence[Table]) -> tuple[Draft, Rows]:
        """Run a query over these tables, and see that it has the columns that were described."""
        ids = {table.id.lower(): table.id for table in tables}
        read = sorted(name.lower() for name in tables_read(parse_query(sql)))
        if unknown := [name for name in read if name not in ids] if read else ["no table"]:
            message = (
                f"The query reads {unknown[0]}, but the tables are: {', '.join(ids.values())}."
            )
            raise LakewrightError("unknown_input", message)
        step = Sql(id=self.step_id, inputs=[ids[name] for name in ids if name in read], query=sql)
        rows = self.workspace.attempt(step)
        present = {name.lower() for name in rows.schema.names}
        if absent := [c.name for c in self.target.columns if c.name.lower() not in present]:
            raise LakewrightError("missing_column", f"The result lacks: {', '.join(absent)}.")
        return Draft(step), rows

    def gave_up(self, sql: str, failure: LakewrightError) -> LakewrightError:
        message = (
            f"The model wrote no query that works. Its last was:\n{sql}\n{failure.message}\n"
            "Name the columns in the request, or try a stronger model with --model."
        )
        return LakewrightError("transformation_failed", message, step=self.step_id)


def is_plain_copy(step: Sql) -> bool:
    tree = parse_query(step.query)
    whole = (exp.table_(name, quoted=quoted) for name in step.inputs for quoted in (None, True))
    return any(tree == exp.select("*").from_(table) for table in whole)
