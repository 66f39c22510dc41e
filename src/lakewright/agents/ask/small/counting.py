"""Questions that rank or test things by how many rows each has, which a small model often
answers with no grouping at all."""

from __future__ import annotations

import re

from sqlglot import exp

from lakewright.agents.queries.evidence import Evidence, spelt_numbers
from lakewright.catalog.words import words
from lakewright.core.pushdown import conjuncts

_BOUNDS = {
    "more than": exp.GT,
    "over": exp.GT,
    "at least": exp.GTE,
    "exactly": exp.EQ,
}  # an upper bound would have to find those with no rows too
_BOUNDED = rf"(?i)\b({'|'.join(_BOUNDS)}) (\w+) (\w+)"
_RANKED = r"(?i)\bthe (?:most|(?:most|largest|highest|greatest) number of) (?!number\b)(\w+)"


def count_the_rows_of_each(tree: exp.Expression, evidence: Evidence) -> None:
    select, question = tree.this, evidence.text.partition("\n")[0]
    if not isinstance(select, exp.Select) or select.args.get("group") or select.is_star:
        return
    if not all(isinstance(item.unalias(), exp.Column) for item in select.selects):
        return
    tables = {word for table in evidence.tables for word in words(table.id)[-1:]}
    columns = {" ".join(words(name)) for name in evidence.columns}
    asks_how_often = re.search(r"(?i)\btimes\b", question)  # "the most time" is a duration
    counted = (tables | ({"time"} if asks_how_often else set())) - columns
    count = exp.Count(this=exp.Star())
    ranked, bounded = re.search(_RANKED, question), re.search(_BOUNDED, question)
    if ranked and counted & set(words(ranked[1])):
        select.order_by(count.desc(), append=False, copy=False)
        select.set("limit", select.args.get("limit") or exp.Limit(expression=exp.convert(1)))
    elif bounded and counted & set(words(bounded[3])) and (n := _number(bounded[2])) is not None:
        select.having(
            _BOUNDS[bounded[1].lower()](this=count, expression=exp.convert(n)), copy=False
        )
    else:
        return
    where = select.args.get("where")
    kept = [c for c in conjuncts(where.this if where else None) if _is_asked(c, evidence, bounded)]
    select.set("where", exp.Where(this=exp.and_(*kept)) if kept else None)
    select.group_by(*(item.unalias().copy() for item in select.selects), copy=False)


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else next(map(int, spelt_numbers(text)), None)


def _is_asked(condition: exp.Expr, evidence: Evidence, bound: re.Match[str] | None) -> bool:
    """One with a value of the question's stays. The others were its way of counting."""
    rest = evidence.text.replace(bound[0], "") if bound else evidence.text
    values = [set(words(value.name)) for value in condition.find_all(exp.Literal)]
    return not condition.find(exp.Select) and any(v and v <= set(words(rest)) for v in values)
