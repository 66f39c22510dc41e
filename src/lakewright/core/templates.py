"""Prompts are template files, in a package beside the code that sends them."""

from __future__ import annotations

from functools import cache
from typing import Any

from lakewright.core.late import Late

jinja2: Any = Late("jinja2")


def render(package: str, name: str, /, **values: Any) -> str:
    text: str = _templates(package).get_template(f"{name}.jinja").render(values)
    return text.strip()


@cache
def _templates(package: str) -> Any:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package, ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
