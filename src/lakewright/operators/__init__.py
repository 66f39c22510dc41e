"""The things a step can do, one module each."""

from __future__ import annotations

from lakewright.core import plugins
from lakewright.operators.step import Step


def operator_names() -> list[str]:
    return list(plugins.registered("operators"))


def operator(name: str) -> type[Step]:
    found: type[Step] = plugins.load("operators", name)
    return found


def specification(name: str) -> str:
    """An operator's keys and its docstring, for a model."""
    kind = operator(name)
    own = {key: field for key, field in kind.model_fields.items() if key not in Step.model_fields}
    keys = ", ".join(field.alias or key for key, field in own.items())
    return f"op: {name} (keys: {keys}): {' '.join((kind.__doc__ or '').split())}"
