"""What the commands that turn words into a plan have in common."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lakewright.core import secrets
from lakewright.core.errors import LakewrightError, Notice, UsageError
from lakewright.core.settings import Settings
from lakewright.engine.history import find_record
from lakewright.engine.record import Record
from lakewright.plan.file import load_plan


def stopped(settings: Settings, run_id: str, command: str) -> Record:
    record = find_record(settings, run_id)
    if record.conversation is None or record.command != command:
        message = f"Run {record.run_id} was no `{command}`. Start a new one."
        raise UsageError("not_a_conversation", message)
    return record


def protect(plan_file: Path | None, overwrite: bool) -> None:
    """Saving over an earlier plan is what was asked for; saving over anything else is a slip."""
    if plan_file and plan_file.exists() and not overwrite:
        try:
            load_plan(plan_file)
        except LakewrightError:
            message = (
                f"{plan_file} exists and is not a plan. Choose another name, or pass --overwrite."
            )
            raise UsageError("bad_output", message) from None


def named_sources(sources: Any) -> Mapping[str, Any]:
    """One source, a list of them or a mapping, with the names that tables in memory get."""
    if isinstance(sources, Mapping):
        return sources
    listed = list(sources) if isinstance(sources, list | tuple) else [sources]
    return {f"data_{n}" if n > 1 else "data": source for n, source in enumerate(listed, 1)}


def in_memory(name: str) -> Notice:
    message = f"'{name}' came from memory: the plan reads a copy that is pruned with this run."
    return Notice("source_in_memory", None, message)


def secrets_to_set(record: Record) -> list[Notice]:
    unset = (name for name in secrets.REFERENCE.findall(str(record.plan)) if name not in os.environ)
    text = "The secret you typed is ${{{0}}} in the plan. Set {0} to run it again."
    return [Notice("password_lifted", None, text.format(name)) for name in unset]
