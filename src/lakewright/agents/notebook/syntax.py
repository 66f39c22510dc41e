"""What can be told from a cell's text, without running it."""

from __future__ import annotations

import ast
import re
import textwrap
from contextlib import suppress

from lakewright.models.chat import find_json, without_thinking

_FENCED = re.compile(r"^[ \t]*```[ \t]*([\w-]*)[ \t]*\n(.*?)(?:```|\Z)", re.S | re.M)
_LONGEST_SEARCH = 80  # lines, of a reply with no fence
_DOES_SOMETHING = (ast.Call, ast.Assign, ast.AugAssign, ast.Subscript, ast.Attribute, ast.Delete)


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


def code_in(reply: str) -> str:
    """The code in a reply of text, without fences, prose or a console's prompts."""
    text = without_thinking(reply)
    if text.removeprefix("```json").lstrip().startswith("{"):
        with suppress(ValueError, KeyError):
            text = str(find_json(text)["code"])
    tags = ("", "python", "py", "python3")
    blocks = [_tidied(body) for tag, body in _FENCED.findall(text) if tag.lower() in tags]
    if not blocks:
        return _without_prose(_tidied(text.strip("`")))
    return "\n".join(filter(_is_code, blocks)) or blocks[0]


def _tidied(block: str) -> str:
    text = textwrap.dedent(block).strip()
    if parsed(text).body:
        return text
    lines = text.splitlines()
    if any(line.startswith(">>> ") for line in lines):
        lines = [line[4:] for line in lines if line.startswith((">>> ", "... "))]
    return "\n".join(line for line in lines if not line.startswith(("%", "!")))


def _without_prose(text: str) -> str:
    """The longest run of lines that is code."""
    if _is_code(text):
        return text
    lines = text.splitlines()[:_LONGEST_SEARCH]
    for length in range(len(lines), 0, -1):
        for start in range(len(lines) - length + 1):
            code = textwrap.dedent("\n".join(lines[start : start + length])).strip()
            if _is_code(code):
                return code
    return text


def _is_code(text: str) -> bool:
    nodes = list(ast.walk(parsed(text)))
    if any(isinstance(node, ast.AnnAssign) and not node.value for node in nodes):
        return False  # such as "Note: simple"
    return any(isinstance(node, (*_DOES_SOMETHING, ast.FunctionDef, ast.Import)) for node in nodes)
