"""Further candidates for a cell, made by code from a small model's reply.

The reply itself always runs first. Each variant comes with words for the user, in case it wins.
"""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import dataclass

from lakewright.agents.notebook import trial
from lakewright.agents.notebook.cells import Attempt, Task
from lakewright.core.names import unused
from lakewright.sandbox.reports import Variable
from lakewright.sandbox.syntax import all_assigned, assigned, names_in, parsed

_STAND_INS = ("df", "data", "books")  # the last is the frame of the worked examples
_REDUCTIONS = ("mean", "median", "sum", "std", "var", "min", "max", "corr", "quantile")
_PLOTS = ("plot", "hist", "boxplot")
_PLOT_LIBRARIES = ("plt", "matplotlib", "sns", "seaborn")


@dataclass(frozen=True)
class Variant:
    code: str
    change: str


def variant_of(tried: Attempt, task: Task) -> Variant | None:
    """A mended copy of code that failed, or of code that gave no value."""
    error = tried.error.message if tried.error else ""
    tree = parsed(tried.code)
    changes = [_table_for_the_plot(tree)] if tried.error or tried.doubts else []
    if tried.error:
        changes += [_use_the_loaded_frame(tree, task), _match_case(tree, task, error)]
    if "TypeError" in error and not any(changes):
        changes.append(_numbers_only(tree))
    if trial.AFTER_1970 in tried.doubts:
        changes.append(_numbers_as_years(tree))
    if tried.ran and not tried.ran.report.text:
        changes.append(_show_what_is_printed(tree))
    made = [change for change in changes if change]
    return Variant(ast.unparse(tree), ", and ".join(made)) if made else None


def plots(code: str) -> bool:
    return any(
        getattr(node, "attr", "") in _PLOTS or getattr(node, "id", "") in _PLOT_LIBRARIES
        for node in ast.walk(parsed(code))
    )


def only_adds_columns(code: str, frame: Variable) -> bool:
    """Whether the code keeps all that the frame held, so that there is nothing to protect."""
    labels = {column.label for column in frame.columns}
    for statement in ast.walk(parsed(code)):
        if assigned(statement) == frame.name:
            key = getattr(getattr(statement, "targets", [None])[0], "slice", None)
            if not isinstance(key, ast.Constant) or repr(key.value) in labels:
                return False
    return True


def last_column_set(code: str) -> str | None:
    """For a cell that sets one column and then shows its frame: the code for that column."""
    *_, setting, shown = [ast.Pass(), ast.Pass(), *parsed(code).body]
    target = setting.targets[0] if isinstance(setting, ast.Assign) else None
    if not (isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Constant)):
        return None
    return ast.unparse(target) if ast.unparse(shown) == ast.unparse(target.value) else None


def on_a_copy(code: str, frame: str, taken: Collection[str]) -> str:
    """The same code, leaving the frame as it is."""
    tree = parsed(code)
    first, *rest = tree.body
    is_one_assignment = [ast.unparse(statement) for statement in rest] == [frame]
    if is_one_assignment and ast.unparse(first).startswith(f"{frame} = "):
        return ast.unparse(first).removeprefix(f"{frame} = ")
    copy = unused(f"{frame}_copy", list(taken))
    for name in names_in(tree):
        if name.id == frame:
            name.id = copy
    return f"{copy} = {frame}.copy()\n{ast.unparse(tree)}"


def _use_the_loaded_frame(tree: ast.Module, task: Task) -> str:
    """It reads a file, which the sandbox forbids, or calls the frame what its examples do."""
    before = ast.unparse(tree)
    tree.body = [line for line in tree.body if " = pd.read_" not in ast.unparse(line)]
    known = {variable.name for variable in task.variables}
    unknown = {name.id for name in names_in(tree) if name.id in _STAND_INS} - known
    if task.frames and len(unknown) == 1:
        frame = next(iter(task.frames))
        is_its_own = frame in {name.id for name in names_in(tree)} and unknown <= all_assigned(
            before
        )
        for name in names_in(tree):
            if name.id in unknown and not is_its_own:
                name.id = frame
    return "uses the frame that is already loaded" if ast.unparse(tree) != before else ""


def _match_case(tree: ast.Module, task: Task, error: str) -> str:
    """Only for a column that the error names, and that differs from a real one in case alone."""
    columns = {column.name for frame in task.frames.values() for column in frame.columns}
    missing = error.partition("KeyError")[2]
    changes = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = node.value
            same = [name for name in columns if name.casefold() == text.casefold()]
            if text in missing and text not in columns and len(same) == 1:
                node.value = same[0]
                changes.append(f"spells {text!r} as {same[0]!r}")
    return ", ".join(dict.fromkeys(changes))


def _numbers_only(tree: ast.Module) -> str:
    """Older pandas left text columns out of a mean by itself, and most code was written for it."""
    change = ""
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
            is_one_column = isinstance(getattr(call.func.value, "slice", None), ast.Constant)
            if call.func.attr in _REDUCTIONS and not (call.keywords or is_one_column):
                call.keywords.append(ast.keyword("numeric_only", ast.Constant(True)))
                change = "leaves out the columns that are not numbers"
    return change


def _numbers_as_years(tree: ast.Module) -> str:
    """It fails, and so is dropped, unless every number has four digits."""
    change = ""
    for call in ast.walk(tree):
        if (
            isinstance(call, ast.Call)
            and ast.unparse(call.func) == "pd.to_datetime"
            and not call.keywords
        ):
            call.keywords.append(ast.keyword("format", ast.Constant("%Y")))
            change = "reads the numbers as years"
    return change


def _show_what_is_printed(tree: ast.Module) -> str:
    last = tree.body[-1] if tree.body else None
    if not (isinstance(last, ast.Expr) and ast.unparse(last).startswith("print(")):
        return ""
    parts = [
        part.value if isinstance(part, ast.FormattedValue) else part
        for argument in getattr(last.value, "args", [])
        for part in (argument.values if isinstance(argument, ast.JoinedStr) else [argument])
        if not isinstance(part, ast.Constant)
    ]
    if not parts:
        return ""
    last.value = parts[0] if len(parts) == 1 else ast.Tuple(parts, ast.Load())
    return "shows the value that was printed"


def _table_for_the_plot(tree: ast.Module) -> str:
    """End the code at its first pandas plot, with the table that this would have drawn."""
    for position, statement in enumerate(tree.body):
        for call in ast.walk(statement):
            table = _plotted(call) if isinstance(call, ast.Call) else None
            if table:
                before = [s for s in tree.body[:position] if not _uses_plot_library(s)]
                tree.body = [*before, ast.Expr(table)]
                return "gives the table for the chart, since the sandbox cannot draw"
    return ""


def _plotted(call: ast.Call) -> ast.expr | None:
    method = call.func
    if isinstance(method, ast.Attribute) and getattr(method.value, "attr", "") == "plot":
        method = method.value  # as in .plot.bar()
    if not (isinstance(method, ast.Attribute) and method.attr in _PLOTS):
        return None
    if _uses_plot_library(method.value):
        return None
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    picked = [given[key] for key in ("by", "x", "y", "column") if key in given]
    columns = [name for value in picked for name in getattr(value, "elts", [value])]
    if "y" in given or "column" in given:
        return ast.Subscript(method.value, ast.List(columns, ast.Load()), ast.Load())
    return method.value


def _uses_plot_library(node: ast.AST) -> bool:
    names = {name.id for name in names_in(node)}
    names |= {one.asname or one.name for one in ast.walk(node) if isinstance(one, ast.alias)}
    return bool(names & set(_PLOT_LIBRARIES))
