"""What can be told from a cell's text, without running it."""

from __future__ import annotations

import ast


def parsed(code: str) -> ast.Module:
    """Code that does not parse gives an empty module. Running it reports the error."""
    try:
        return ast.parse(code)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def names_in(tree: ast.AST) -> list[ast.Name]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name)]


def assigned(statement: ast.AST) -> str | None:
    """The variable that a statement sets, or changes in place."""
    subject: ast.expr | None = None
    if isinstance(statement, ast.Assign | ast.Delete):
        subject = statement.targets[0]
    elif isinstance(statement, ast.AugAssign | ast.AnnAssign):
        subject = statement.target
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        call = statement.value
        is_in_place = "inplace=True" in map(ast.unparse, call.keywords)
        if is_in_place or getattr(call.func, "attr", "") in ("insert", "update"):
            subject = call.func
    while isinstance(subject, ast.Subscript | ast.Attribute):
        subject = subject.value
    return subject.id if isinstance(subject, ast.Name) else None


def all_assigned(code: str) -> set[str]:
    return set(filter(None, map(assigned, ast.walk(parsed(code)))))


def with_result(code: str) -> str:
    """If the code ends by assigning a variable, append a line that shows it."""
    body = parsed(code).body
    name = assigned(body[-1]) if body else None
    is_deleted = bool(body) and ast.unparse(body[-1]).split(",")[0] == f"del {name}"
    return f"{code.rstrip()}\n{name}" if name and not is_deleted else code
