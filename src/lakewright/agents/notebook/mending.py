"""Rules that mend a small model's routine slips in pandas, so that no call is spent on them."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from lakewright.catalog.words import mentions, near, words
from lakewright.core.names import unused
from lakewright.sandbox.reports import Variable

# An intent with none of these only looks at the data.
CHANGES = (
    r"(?i)\b(?:add|create|set|change|replace|drop|delete|remove|rename|convert|fill|assign|append|update"
    r"|make|keep|clean|map|merge|join|concat\w*|insert|fix|store|save|call it|overwrite|transform|turn|parse)\b"
)
_STAND_INS = ("df", "data", "books")  # the last is the frame of the worked examples
_SUMMARISES = (
    r"pivot_table\(|crosstab\(|\.value_counts\(|\.describe\(|\.groupby\(.*\.(?:agg|sum|mean|size)\("
)
_DATES_AS_DIGITS = {
    "%Y": r"[12]\d{3}",
    "%Y%m": r"[12]\d{3}[01]\d",
    "%Y%m%d": r"[12]\d{3}[01]\d[0-3]\d",
}
_REDUCTIONS = {"mean", "median", "sum", "std", "var", "min", "max", "corr", "quantile"}


def mend(code: str, intent: str, variables: Sequence[Variable], earlier: Sequence[str]) -> str:
    """``earlier`` is the code of the cells before. It is shown some of it, and may start by copying that."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return code
    done = {line for cell in earlier for line in cell.splitlines() if " = " in line}
    asks_again = re.search(r"(?i)\b(?:again|once more|repeat)\b", intent)
    while not asks_again and len(tree.body) > 1 and ast.unparse(tree.body[0]) in done:
        tree.body.pop(0)
    for rule in RULES:
        rule(tree, intent, variables)
    return ast.unparse(tree)


def use_the_data_that_is_loaded(
    tree: ast.Module, intent: str, variables: Sequence[Variable]
) -> None:
    """It may import pandas, read the file again, or type in rows that it was shown."""
    frames = [variable.name for variable in variables if variable.columns]

    def is_idle(statement: ast.stmt) -> bool:
        text = ast.unparse(statement)
        loads = re.match(r"(\w+) = pd\.(?:read_\w+\(|DataFrame\((?:\{|\[|data\b))", text)
        return text in ("import pandas as pd", "import numpy as np") or bool(
            loads and (loads[1] in frames or "read_" in loads[0])
        )

    tree.body = [statement for statement in tree.body if not is_idle(statement)]
    known = {v.name for v in variables} | {
        n.id for n in _names(tree) if isinstance(n.ctx, ast.Store)
    }
    for node in _names(tree):
        if node.id not in known and frames:
            node.id = near(node.id, frames) or (frames[0] if node.id in _STAND_INS else node.id)


def spell_names_as_they_are(tree: ast.Module, intent: str, variables: Sequence[Variable]) -> None:
    columns = [column for variable in variables for column in (*variable.index, *variable.columns)]
    values = [
        ast.literal_eval(v)
        for c in columns
        for v in (*c.matching, *c.frequent)
        if v[-1] in "'\"" and v[0] == v[-1]
    ]
    made = {
        id(n.slice)
        for n in ast.walk(tree)
        if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)
    }
    made |= {id(value) for n in ast.walk(tree) if isinstance(n, ast.Dict) for value in n.values}
    made |= {
        id(n.value)
        for n in ast.walk(tree)
        if isinstance(n, ast.keyword) and str(n.arg).endswith("name")
    }
    texts = [n for n in ast.walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    new = {node.value for node in texts if id(node) in made}
    compared = {id(n) for c in ast.walk(tree) if isinstance(c, ast.Compare) for n in c.comparators}
    for node in texts:
        text = str(node.value)
        if id(node) in compared:
            node.value = next(
                (v for v in (*[text] * (text in values), *values) if words(v) == words(text) != []),
                text,
            )
        elif (
            text not in new
            and text not in values
            and text not in _REDUCTIONS | {"count", "columns", "index"}
        ):
            node.value = near(text, [c.name for c in columns if c.label[0] in "'\""]) or text


def look_without_changing(tree: ast.Module, intent: str, variables: Sequence[Variable]) -> None:
    """ "Select the cats" must not leave only cats for the steps after it, nor a summary take the
    place of the rows that it sums up."""
    frames = {variable.name for variable in variables if variable.columns}
    renamed: dict[str, str] = {}
    for statement in tree.body:
        for node in _names(statement):
            if isinstance(node.ctx, ast.Load):
                node.id = renamed.get(node.id, node.id)
        target = statement.targets[0] if isinstance(statement, ast.Assign) else None
        if (
            isinstance(target, ast.Name)
            and target.id in frames
            and target.id not in re.findall(r"`(\w+)`", intent)
            and (not re.search(CHANGES, intent) or _is_summary(statement, target.id, intent))
        ):
            target.id = renamed[target.id] = unused("selected", frames)


def _is_summary(statement: ast.stmt, name: str, intent: str) -> bool:
    is_named = re.search(rf"\b{name}\b", intent)
    text = ast.unparse(statement)
    return not is_named and bool(re.search(_SUMMARISES, text)) and ".merge(" not in text


def add_no_column_unasked(tree: ast.Module, intent: str, variables: Sequence[Variable]) -> None:
    """A cell that was asked for a figure shows it, and leaves the frame as it was."""
    frames = {variable.name for variable in variables if variable.columns}
    if re.search(CHANGES, intent) or re.search(r"(?i)\bcolumn\b", intent) or not tree.body:
        return
    first, *rest = tree.body
    target = first.targets[0] if isinstance(first, ast.Assign) else None
    if isinstance(first, ast.Assign) and isinstance(target, ast.Subscript):
        shown = {ast.unparse(target), ast.unparse(target.value)}
        is_named = isinstance(target.slice, ast.Constant) and str(target.slice.value) in intent
        if shown & frames and not is_named and {ast.unparse(s) for s in rest} <= shown:
            tree.body = [ast.Expr(first.value)]


def take_every_column(tree: ast.Module, intent: str, variables: Sequence[Variable]) -> None:
    """Asked for a figure of every column, it picks the one whose name the intent echoes."""
    names = [column.name for variable in variables[:1] for column in variable.columns]
    if not re.search(r"(?i)\b(?:every|each|all(?: the)?) (?:numeric\w* )?columns?\b", intent):
        return
    for method in (node for node in ast.walk(tree) if isinstance(node, ast.Attribute)):
        picked = method.value
        if method.attr in _REDUCTIONS and isinstance(picked, ast.Subscript):
            name = picked.slice.value if isinstance(picked.slice, ast.Constant) else None
            if name in names and not mentions([str(name)], words(intent)):
                method.value = picked.value


def read_digits_as_dates(tree: ast.Module, intent: str, variables: Sequence[Variable]) -> None:
    """With no format, pandas takes the number 2019 for that many nanoseconds after 1970."""
    columns = {(v.name, column.label): column for v in variables for column in v.columns}
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if ast.unparse(call.func) != "pd.to_datetime" or len(call.args) != 1 or call.keywords:
            continue
        if isinstance(read := call.args[0], ast.Subscript):
            column = columns.get((ast.unparse(read.value), ast.unparse(read.slice)))
            values = [v.strip("'") for v in (*column.range, *column.frequent)] if column else []
            for form, digits in _DATES_AS_DIGITS.items():
                if values and all(re.fullmatch(digits, value) for value in values):
                    call.keywords.append(ast.keyword("format", ast.Constant(form)))


def show_the_column_if_asked(tree: ast.Module, intent: str, variables: Sequence[Variable]) -> None:
    """And not the whole frame, which is what a cell that sets a column otherwise shows."""
    targets = [s.targets[0] for s in tree.body if isinstance(s, ast.Assign)]
    columns = [
        t for t in targets if isinstance(t, ast.Subscript) and isinstance(t.slice, ast.Constant)
    ]
    if columns and re.search(
        r"(?i)\b(?:return|show|give|print|display)(?: \w+){1,3} column\b", intent
    ):
        tree.body = [s for s in tree.body if not isinstance(s, ast.Expr) or s is not tree.body[-1]]
        tree.body.append(ast.Expr(columns[-1]))


RULES = (
    use_the_data_that_is_loaded,
    spell_names_as_they_are,
    look_without_changing,
    add_no_column_unasked,
    take_every_column,
    read_digits_as_dates,
    show_the_column_if_asked,
)


def asks_how_many(intent: str) -> bool:
    asks = re.search(r"(?i)\bhow many\b|\bnumber of (?:rows|records)\b", intent)
    return bool(
        asks and not re.search(r"(?i)\b(?:each|per|every|by|columns?)\b", intent[asks.start() :])
    )


def counted(code: str) -> str:
    """The number of the rows that the code ends by showing."""
    *before, last = ast.parse(code).body
    return "\n".join([*map(ast.unparse, before), f"len({ast.unparse(last)})"])


def with_numbers_only(code: str) -> str:
    """Older pandas left text columns out of a mean by itself, and most code was written for it."""
    tree = ast.parse(code)
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if (
            isinstance(method := call.func, ast.Attribute)
            and method.attr in _REDUCTIONS
            and not call.keywords
        ):
            is_one_column = isinstance(method.value, ast.Subscript) and isinstance(
                method.value.slice, ast.Constant
            )
            if not is_one_column:
                call.keywords.append(ast.keyword("numeric_only", ast.Constant(True)))
    return ast.unparse(tree)


def _names(tree: ast.AST) -> list[ast.Name]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
