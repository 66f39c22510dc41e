"""The prompts, as templates."""

from __future__ import annotations

from typing import Any

import jinja2

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__, ""),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(name: str, /, **values: Any) -> str:
    return _templates.get_template(f"{name}.jinja").render(values).strip()
