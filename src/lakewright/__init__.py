"""Lakewright turns plain language into data work that people can read, check and run again."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lakewright.api import build, check, compile, copy, peek, run, runs
    from lakewright.core.errors import (
        LakewrightError,
        ModelError,
        NeedsInput,
        PlanRefused,
        UsageError,
    )
    from lakewright.engine.record import Record
    from lakewright.plan.plan import Plan

__all__ = [
    "LakewrightError",
    "ModelError",
    "NeedsInput",
    "Plan",
    "PlanRefused",
    "Record",
    "UsageError",
    "build",
    "check",
    "compile",
    "copy",
    "peek",
    "run",
    "runs",
]
_MODULES = {"Plan": "plan.plan", "Record": "engine.record"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that ``lakewright --help`` does not wait for Arrow and DuckDB."""
    if name not in __all__:
        raise AttributeError(f"module 'lakewright' has no attribute '{name}'")
    module = _MODULES.get(name, "api" if name.islower() else "core.errors")
    return getattr(import_module(f"lakewright.{module}"), name)
