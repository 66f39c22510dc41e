"""Finding the code in a reply, whatever form the model gave it."""

from __future__ import annotations

import ast
import re
import textwrap
from contextlib import suppress
from dataclasses import dataclass

from lakewright.models.chat import find_json, without_thinking

_READING = re.compile(r"^#\s*Reading:\s*(.*)\n", re.I | re.M)
_LONGEST_SEARCH = 80  # lines, of a reply with no fence
_DOES_SOMETHING = (ast.Call, ast.Assign, ast.AugAssign, ast.Subscript, ast.Attribute, ast.Delete)


@dataclass(frozen=True)
class Candidate:
    code: str
    reading: str = ""  # how it takes the intent, if the reply offers several ways


def candidates(reply: str) -> list[Candidate]:
    """One, or one for each reading. Code that does not parse is kept, for its error."""
    text = without_thinking(reply)
    with suppress(ValueError):
        if text.removeprefix("```json").lstrip().startswith("{") and isinstance(
            code := find_json(text).get("code"), str
        ):
            text = code
    fenced = re.findall(r"^[ \t]*```[ \t]*([\w-]*)[ \t]*\n(.*?)(?:```|\Z)", text, re.S | re.M)
    blocks = [
        _tidied(body) for tag, body in fenced if tag.lower() in ("", "python", "py", "python3")
    ]
    if not blocks:
        return [Candidate(_without_prose(_tidied(text.strip("`"))))]
    readings = [
        Candidate(_READING.sub("", b + "\n").strip(), m[1].strip())
        for b in blocks
        if (m := _READING.search(b))
    ]
    if readings:
        return readings[:3]
    return [Candidate("\n".join(filter(_is_code, blocks)) or blocks[0])]


def showing(code: str) -> str:
    """The same code, ending in what it worked out, which a notebook then shows."""
    try:
        last = ast.parse(code).body[-1]
    except (SyntaxError, ValueError, IndexError):
        return code
    subject: ast.expr | None = None
    if isinstance(last, ast.Assign | ast.Delete):
        subject = last.targets[0]
    elif isinstance(last, ast.AugAssign | ast.AnnAssign):
        subject = last.target
    elif isinstance(last, ast.Expr) and isinstance(call := last.value, ast.Call):
        if ast.unparse(call.func) in ("print", "display") and call.args and last.col_offset == 0:
            before = code.splitlines()[: last.lineno - 1]
            return "\n".join([*before, ast.unparse(_printed(call))])
        in_place = any(k.arg == "inplace" and ast.unparse(k.value) == "True" for k in call.keywords)
        subject = call.func if in_place or getattr(call.func, "attr", "") == "insert" else None
    while isinstance(subject, ast.Subscript | ast.Attribute):
        subject = subject.value
    return f"{code}\n{ast.unparse(subject)}" if subject else code


def _printed(call: ast.Call) -> ast.expr:
    """The value in ``print("Total:", n)`` or ``print(f"Total: {n}")``."""
    parts = [
        p for arg in call.args for p in (arg.values if isinstance(arg, ast.JoinedStr) else [arg])
    ]
    values = [
        p.value if isinstance(p, ast.FormattedValue) else p
        for p in parts
        if not isinstance(p, ast.Constant)
    ]
    return values[0] if len(values) == 1 else ast.Tuple(values) if values else call.args[0]


def _tidied(block: str) -> str:
    lines = textwrap.dedent(block).splitlines()
    if any(line.startswith(">>> ") for line in lines):
        lines = [line[4:] for line in lines if line.startswith((">>> ", "... "))]
    return "\n".join(line for line in lines if not re.match(r"[%!][a-z%]", line)).strip()


def _without_prose(text: str) -> str:
    """The longest run of lines that is code."""
    lines = text.splitlines()[:_LONGEST_SEARCH]
    runs = (
        lines[start : start + n]
        for n in range(len(lines), 0, -1)
        for start in range(len(lines) - n + 1)
    )
    found = (code for run in runs if _is_code(code := textwrap.dedent("\n".join(run)).strip()))
    return text if _is_code(text) else next(found, text)


def _is_code(text: str) -> bool:
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):
        return False
    is_prose = any(
        isinstance(node, ast.AnnAssign) and not node.value for node in nodes
    )  # "Note: x"
    return not is_prose and any(
        isinstance(n, (*_DOES_SOMETHING, ast.FunctionDef, ast.Import)) for n in nodes
    )
