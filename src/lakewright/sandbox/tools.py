"""Tools: typed Python functions, kept as source. Here they are only read, never run."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lakewright.core import disk
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.settings import Settings

TOOL_VERSION = 1
_HEADER = re.compile(r"# Lakewright tool, format (\d+)\n")
_SHIPPED = Path(__file__).with_name("shipped")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    is_required: bool


@dataclass(frozen=True)
class Tool:
    name: str
    source: str
    signature: str
    description: str
    parameters: tuple[Parameter, ...]

    @classmethod
    def parse(cls, source: str, name: str | None = None) -> Tool:
        """The function of this name, or else the last one."""
        if (header := _HEADER.match(source)) and int(header[1]) > TOOL_VERSION:
            raise LakewrightError(
                "newer_format", f"The tool '{name}' is from a newer Lakewright. Upgrade to use it."
            )
        source = source[header.end() if header else 0 :]
        body = parse_python(source).body
        functions = [node for node in body if isinstance(node, ast.FunctionDef)]
        function = next((f for f in reversed(functions) if name in (None, f.name)), None)
        if function is None:
            raise LakewrightError(
                "bad_tool", f"The tool defines no function {name or ''}(). Define one."
            )
        given = function.args
        listed = [*given.args, *given.kwonlyargs]
        if (
            not (function.returns and listed and all(a.annotation for a in listed))
            or given.posonlyargs
        ):
            message = f"Give {function.name}() at least one parameter, and a type for each and for its result."
            raise LakewrightError("bad_tool", message)
        defaults = [
            *[None] * (len(given.args) - len(given.defaults)),
            *given.defaults,
            *given.kw_defaults,
        ]
        parameters = (
            Parameter(a.arg, ast.unparse(a.annotation or a), default is None)
            for a, default in zip(listed, defaults, strict=True)
        )
        signature = f"{function.name}({ast.unparse(given)}) -> {ast.unparse(function.returns)}"
        for kind in body:
            if isinstance(kind, ast.ClassDef) and kind.name == ast.unparse(function.returns):
                fields = (ast.unparse(f) for f in kind.body if isinstance(f, ast.AnnAssign))
                signature += f" {{{', '.join(fields)}}}"
        description = " ".join((ast.get_docstring(function) or "").split())
        return cls(function.name, source, signature, description, tuple(parameters))

    @property
    def by_row(self) -> bool:
        return "DataFrame" not in self.parameters[0].type

    def __str__(self) -> str:
        return f"{self.signature}: {self.description}"


def parse_python(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = f" on line {error.lineno}: {error.msg}" if isinstance(error, SyntaxError) else ""
        raise LakewrightError(
            "bad_python", f"The Python has a syntax error{where}. Correct it."
        ) from None


class Library:
    """The tools that ship with Lakewright, and the project's own, which go first."""

    def __init__(self, settings: Settings) -> None:
        self.folder = settings.home_path / "tools"
        self._settings = settings

    def paths(self) -> dict[str, Path]:
        files = (
            path for folder in (_SHIPPED, self.folder) for path in sorted(folder.glob("[!_.]*.py"))
        )
        return {path.stem: path for path in files}

    def is_own(self, name: str) -> bool:
        return (self.folder / f"{name}.py").is_file()

    def get(self, name: str, carried: Mapping[str, str] | None = None) -> Tool:
        """``carried`` are a plan's own copies, which go before all others."""
        if carried and name in carried:
            return Tool.parse(carried[name], name)
        if name not in (paths := self.paths()):
            hint = suggest(name, [*(carried or ()), *paths], "tools")
            raise LakewrightError("unknown_tool", f"There is no tool '{name}'. {hint}")
        return Tool.parse(paths[name].read_text(encoding="utf-8-sig", errors="replace"), name)

    def all(self) -> list[Tool]:
        """Without any that cannot be read, such as one that is being edited."""
        found = []
        for name in self.paths():
            try:
                found.append(self.get(name))
            except LakewrightError:
                continue
        return found

    def save(self, tool: Tool) -> Path:
        path = self._settings.home("tools", ignored=False) / f"{tool.name}.py"
        disk.write_text(path, f"# Lakewright tool, format {TOOL_VERSION}\n{tool.source}")
        return path

    def remove(self, name: str) -> Path:
        if name not in self.paths():
            self.get(name)
        if not self.is_own(name):
            raise LakewrightError(
                "shipped_tool",
                f"'{name}' ships with Lakewright. Only the project's own can be removed.",
            )
        (path := self.paths()[name]).unlink()
        return path
