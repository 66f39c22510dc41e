"""Operators and connectors, ours and other packages', are all found through entry points."""

from __future__ import annotations

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from lakewright.core.errors import LakewrightError


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    points = entry_points(group=f"lakewright.{group}")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


def load(group: str, name: str) -> Any:
    point = registered(group)[name]
    try:
        return point.load()
    except (ImportError, AttributeError) as error:
        message = f"'{name}' ({point.value}) could not be loaded: {error}. Reinstall its package."
        raise LakewrightError("broken_plugin", message) from error
