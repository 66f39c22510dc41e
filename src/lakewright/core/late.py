"""Modules that take long to import, and that many commands never use."""

from __future__ import annotations

from importlib import import_module
from typing import Any


class Late:
    """Stands for a module, which is imported when it is first used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)
