"""Mending the routine slips in a small model's Python."""

from __future__ import annotations

import ast
import sys

from lakewright.sandbox.tools import parse_python

_IMPORTS = {
    "Image": "from PIL import Image",
    "ImageOps": "from PIL import ImageOps",
    "np": "import numpy as np",
    "urllib": "import urllib.parse",
    "urlparse": "from urllib.parse import urlparse",
    "Counter": "from collections import Counter",
    "List": "from typing import List",
    "Optional": "from typing import Optional",
}


def mended(code: str, name: str, request: str) -> str:
    """Without the examples of use that follow it, with the imports that it forgot, and described by
    the request, so that the same request finds it again."""
    kinds = (ast.FunctionDef, ast.Import, ast.ImportFrom)
    body: list[ast.stmt] = [
        n
        for n in parse_python(code).body
        if isinstance(n, kinds) or (isinstance(n, ast.Assign) and name not in ast.unparse(n))
    ]
    for function in (
        node for node in body if isinstance(node, ast.FunctionDef) and node.name == name
    ):
        function.body[: ast.get_docstring(function) is not None] = [ast.Expr(ast.Constant(request))]
    module = ast.Module(body, [])
    bound = {
        node.id
        for node in ast.walk(module)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    bound |= {node.arg for node in ast.walk(module) if isinstance(node, ast.arg)}
    bound |= {node.asname or node.name for node in ast.walk(module) if isinstance(node, ast.alias)}
    used = {
        n.value.id
        if isinstance(n, ast.Attribute) and isinstance(n.value, ast.Name)
        else getattr(n, "id", "")
        for n in ast.walk(module)
    }
    imports = [
        _IMPORTS.get(word) or f"import {word}"
        for word in sorted(used - bound)
        if word in _IMPORTS or word in sys.stdlib_module_names
    ]
    return "\n".join([*imports, *[""] * 2 * bool(imports), ast.unparse(module), ""])
