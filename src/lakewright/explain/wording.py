"""A piece of SQL in plain words. What has no plain form is left as it is written."""

from __future__ import annotations

import re

from sqlglot import exp

from lakewright.sql.pushdown import ROW_COUNT

_BETWEEN = {
    exp.EQ: "is",
    exp.NullSafeEQ: "is",
    exp.NEQ: "is not",
    exp.NullSafeNEQ: "is not",
    exp.GT: "is above",
    exp.GTE: "is at least",
    exp.LT: "is below",
    exp.LTE: "is at most",
    exp.And: "and",
    exp.Or: "or",
    exp.Add: "plus",
    exp.Sub: "minus",
    exp.Mul: "times",
    exp.Div: "divided by",
}
_OF = {
    exp.Sum: "total",
    exp.Avg: "average",
    exp.Min: "lowest",
    exp.Max: "highest",
    exp.Year: "year of",
    exp.Month: "month of",
}
_UNSAID = (
    exp.Alias,
    exp.Cast,
    exp.Lower,
    exp.Upper,
    exp.Trim,
    exp.Round,
    exp.Subquery,
    exp.Nullif,
    exp.Coalesce,
)


def worded(node: exp.Expr, negated: bool = False) -> str:
    kind, no = type(node), " not" if negated else ""
    if isinstance(node, exp.Not):
        inner = node.this.unnest()
        is_plain = isinstance(
            inner, exp.In | exp.Is | exp.Like | exp.ILike | exp.Between | exp.Exists
        )
        return worded(inner, True) if is_plain else f"it is not so that {worded(node.this)}"
    if isinstance(node, exp.Paren):
        return f"({worded(node.this)})"
    if isinstance(node, _UNSAID):
        return worded(node.this)
    if isinstance(node, exp.Column):
        is_test = isinstance(node.parent, exp.Where | exp.Connector | exp.Not)
        return f"{node.name} is true" if is_test else node.name
    if isinstance(node, exp.EQ) and (name := worded(node.this)) == worded(node.expression):
        return f"{name} is the same"
    if word := _BETWEEN.get(kind):  # type: ignore[arg-type]
        return f"{worded(node.this)} {word} {worded(node.expression)}"
    if isinstance(node, exp.Sum) and node.this.name == ROW_COUNT:
        return "the number of rows"
    if isinstance(node, exp.AggFunc) and (
        part := re.fullmatch(r"_(sum|count|min|max)_(.*)", node.this.name if node.this else "")
    ):
        return f"the {'number of' if part[1] == 'count' else _OF.get(kind)} {part[2]}"  # type: ignore[arg-type]
    if word := _OF.get(kind):  # type: ignore[arg-type]
        return f"the {word} {worded(node.this)}"
    if isinstance(node, exp.Count):
        return (
            "the number of rows"
            if not node.find(exp.Column)
            else f"the number of {worded(node.this)} values"
        )
    if isinstance(node, exp.Distinct):
        return f"different {' and '.join(map(worded, node.expressions))}"
    if isinstance(node, exp.In):
        among = (
            worded(query)
            if (query := node.args.get("query"))
            else ", ".join(map(worded, node.expressions))
        )
        return f"{worded(node.this)} is{no} one of {among}"
    if isinstance(node, exp.Is):
        no = " not" if negated != bool(node.args.get("negate")) else ""
        what = "missing" if isinstance(node.expression, exp.Null) else worded(node.expression)
        return f"{worded(node.this)} is{no} {what}"
    if isinstance(node, exp.Between):
        return f"{worded(node.this)} is{no} from {worded(node.args['low'])} to {worded(node.args['high'])}"
    if isinstance(node, exp.Like | exp.ILike) and (
        form := re.fullmatch(r"(%?)([^%_]+)(%?)", node.expression.name)
    ):
        verb = {"%%": "contain", "%": "end with" if form[1] else "start with", "": "equal"}[
            form[1] + form[3]
        ]
        no = " not" if negated != bool(node.args.get("negate")) else ""
        return f"{worded(node.this)} does{no} {verb} '{form[2]}'"
    if isinstance(node, exp.Exists):
        return f"there is {'no' if negated else 'a'} row{_of(node.this)}"
    if isinstance(node, exp.Select):
        return " and ".join(map(worded, node.selects)) + _of(node)
    text = node.sql("duckdb", normalize_functions="lower")
    return f"not {text}" if negated else text


def _of(select: exp.Expr) -> str:
    tables = " and ".join(dict.fromkeys(table.name for table in select.find_all(exp.Table)))
    where = select.args.get("where")
    text = f" of {tables}" if tables else ""
    return f"{text} (where {worded(where.this)})" if where else text
