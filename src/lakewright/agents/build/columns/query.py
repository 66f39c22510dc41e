"""One query from the columns' expressions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from lakewright.agents.briefing import sql_name
from lakewright.agents.build.columns.matching import Field
from lakewright.agents.build.columns.star import Member, joined, totals_alias
from lakewright.agents.build.spec import Column
from lakewright.catalog.references import is_key, is_time
from lakewright.core.readonly import parse_query

_AN_AVERAGE = r"(?i)(?:^|_)(?:avg|average|mean|rate|ratio)(?:_|$)"
_A_PERIOD = r"(?i)(?<!per)(?:^|_)(?:year|quarter|month|week|day|hour)$"
ZERO_FOR_NONE = (
    r"(?i)\b(?:set to|defaults? to|use) (?:0|zero)\b|\b(?:0|zero) (?:if|when|where|for)\b"
)


@dataclass(frozen=True)
class Part:
    """A column of the result, or a condition on its rows."""

    wanted: Column
    tree: exp.Expression  # over the fields' names
    fields: list[Field]
    is_guess: bool = False

    @property
    def totalled(self) -> Member | None:
        return next((f.member for f in self.fields if f.member.is_totalled), None)

    @property
    def is_aggregate(self) -> bool:
        return bool(self.tree.find(exp.AggFunc))

    @property
    def is_measure(self) -> bool:
        """A number that may be added up: one from a table that is looked up would count many times."""
        ours = [f for f in self.fields if f.member.is_totalled or not f.member.near]
        numbers = all(f.column.family == "number" and not is_key(f.column.name) for f in ours)
        return (
            bool(ours)
            and numbers
            and not (is_key(self.wanted.name) or re.search(_A_PERIOD, self.wanted.name))
        )

    def sql(self) -> str:
        by_name = {field.name: field for field in self.fields}

        def qualified(node: exp.Expression) -> exp.Expression:
            if not isinstance(node, exp.Column):
                return node
            field = by_name[node.name]
            return exp.maybe_parse(_typed(field), dialect="duckdb")

        return self.tree.transform(qualified).sql("duckdb")


def query(grain: Member, parts: Sequence[Part], filters: Sequence[Part], is_summary: bool) -> str:
    selected: list[str] = []
    totals: dict[Member, list[str]] = {}
    for part in parts:
        name, sql = sql_name(part.wanted.name), part.sql()
        if member := part.totalled:
            totals.setdefault(member, []).append(f"{_reduced(part, sql)} as {name}")
            sql = f"{totals_alias(member)}.{name}"
            again = part.tree.key if isinstance(part.tree, exp.Min | exp.Max) else "sum"
            sql = f"{again}({sql})" if is_summary else sql
        elif is_summary and part.is_measure:
            sql = _reduced(part, sql)
        if re.search(ZERO_FOR_NONE, part.wanted.description) and not sql.startswith("COALESCE"):
            sql = f"coalesce({sql}, 0)"
        selected.append(f"{sql} as {name}")
    used = [grain, *(field.member for part in (*parts, *filters) for field in part.fields)]
    text = f"select {', '.join(selected)} from {joined(used, totals)}"
    text += f" where {' and '.join(f'({part.sql()})' for part in filters)}" if filters else ""
    return parse_query(text + " group by all" * is_summary).sql("duckdb", pretty=True)


def _reduced(part: Part, sql: str) -> str:
    if part.is_aggregate:
        return sql
    if not part.is_measure:
        return f"max({sql})"
    return f"{'avg' if re.search(_AN_AVERAGE, part.wanted.name) else 'sum'}({sql})"


def _typed(field: Field) -> str:
    """Times that are held as text become times."""
    column, sql = field.column, f"{field.member.table.id}.{sql_name(field.column.name)}"
    if column.family != "text" or not is_time(column):
        return sql
    texts = [str(value) for value, _ in column.frequent]
    zone = re.search(r":\d\d[\d.]*(?: ?Z| UTC|( ?)([+-])\d\d:?\d*)$", texts[0])
    if zone and zone[1]:  # DuckDB takes what follows a space for a zone's name
        sql = f"replace({sql}, ' {zone[2]}', '{zone[2]}')"
    kind = "timestamptz" if zone else "timestamp"
    return f"cast({sql} as {'date' if all(len(text) == 10 for text in texts) else kind})"
