"""The things a step can do, one module each."""

from __future__ import annotations

from lakewright.core import plugins
from lakewright.operators.step import Step


def operator_names() -> list[str]:
    return list(plugins.registered("operators"))


def operator(name: str) -> type[Step]:
    found: type[Step] = plugins.load("operators", name)
    return found
