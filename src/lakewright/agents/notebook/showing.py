"""What a model is told of a notebook's variables and outputs, as far as the briefing allows."""

from __future__ import annotations

from dataclasses import dataclass

from lakewright.agents.briefing import Briefing
from lakewright.agents.notebook.cells import Attempt
from lakewright.agents.notebook.kernel import Ran
from lakewright.catalog.words import words
from lakewright.sandbox.reports import Column, Variable

_BRIEF_COLUMNS = 25


@dataclass(frozen=True)
class Showing:
    briefing: Briefing
    written: str  # the sources' column names, and all the code so far

    def profile(self, variable: Variable, detail: int) -> str:
        """A line for each whole column. ``detail`` is how many values to show."""
        variable = self.briefing.variable(variable, self.written)
        lines = [_heading(variable)]
        for mark, columns in (("index ", variable.index), ("", variable.columns)):
            lines += [
                f"- {mark}{'; '.join(_facts(c, variable.rows or 0, detail))}" for c in columns
            ]
        return "\n".join([*lines, *(f"  {row}" for row in variable.sample[: detail // 2])])

    def sample(self, variable: Variable, rows: int) -> str:
        variable = self.briefing.variable(variable, self.written)
        columns = f"columns {', '.join(column.label for column in variable.columns)}"
        return f"{_heading(variable)}: {', '.join(variable.sample[:rows]) or columns}"

    def line(self, variable: Variable, intent: str) -> str:
        """In short, with only the values and the warnings that bear on the intent."""
        variable, said = self.briefing.variable(variable, self.written), set(words(intent))
        meant = [c for c in variable.columns if c.matching or said & set(words(c.name))]
        shown = [
            c
            for c in variable.columns
            if c in [*meant, *(o for o in variable.columns if o not in meant)][:_BRIEF_COLUMNS]
        ]
        lines = [
            f"{variable.kind} {variable.name}({', '.join(c.name if c.name.isidentifier() else c.label for c in shown)})"
        ]
        for column in variable.index:
            if "int" not in column.type.lower() or column.name != "None":
                name = "" if column.name == "None" else f" {column.label}"
                lines.append(f"Its index{name} is {column.type}: {', '.join(column.frequent[:2])}")
        for column in meant:
            is_few = not column.range and (column.distinct or 99) <= 4
            facts = [
                f"has {', '.join(v)}" for v in [column.matching or column.frequent * is_few] if v
            ]
            facts += [f"is text, such as {column.not_numbers[0]}"] if column.not_numbers else []
            facts += ["holds dates"] * ("datetime" in column.type)
            lines += [f"{column.label} {' and '.join(facts)}"] if facts else []
        return "\n".join(lines)

    def output(self, ran: Ran, room: int) -> str:
        return self.briefing.output(ran.report.printed + ran.report.text, ran.rows, room)

    def outcome(self, attempt: Attempt, room: int) -> str:
        if attempt.error:
            return f"It failed, and changed nothing. {self.briefing.error(attempt.error)[:room]}"
        assert attempt.ran is not None
        doubts = "".join(f"\nDoubt: {doubt}." for doubt in attempt.doubts)
        return f"Output:\n{self.output(attempt.ran, room)}{doubts}"


def _heading(variable: Variable) -> str:
    size = "" if variable.rows is None else f", {variable.rows:,} rows"
    return f"{variable.name}: {variable.kind}{size}"


def _facts(column: Column, rows: int, detail: int) -> list[str]:
    facts = [f"{column.label} {column.type}"]
    if len(column.mixed) > 1:
        facts.append(
            "mixes " + ", ".join(f"{count:,} {kind}" for kind, count in column.mixed.items())
        )
    facts += [f"{column.nulls:,} missing"] * bool(column.nulls)
    facts += [f"mostly numbers, but also {', '.join(column.not_numbers)}"] * bool(
        column.not_numbers
    )
    facts += [f"the intent may mean {', '.join(column.matching)}"] * bool(column.matching)
    if detail and column.distinct is not None:
        facts.append("unique" if column.distinct == rows else f"{column.distinct:,} distinct")
        if column.distinct <= 2 * detail:
            facts += [f"commonest first {', '.join(column.frequent)}"] * bool(column.frequent)
        elif column.range or column.frequent:
            facts.append(" to ".join(column.range) or f"e.g. {', '.join(column.frequent[:detail])}")
    return facts
