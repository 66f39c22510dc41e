"""What a destination remembers about a table. It is stored there, and commits with the rows."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING

import pyarrow as pa
from pydantic import BaseModel

from lakewright.core.errors import LakewrightError

if TYPE_CHECKING:
    from lakewright.connectors.protocol import Change

STATE_VERSION = 1
_RUNS_REMEMBERED = 50


class Cursor(BaseModel):
    """How far an incremental extract has read."""

    column: str
    value: str
    type: str  # number, text, date, timestamp or instant
    columns: list[str]  # those that the digests below cover
    rows_at_value: dict[str, int]  # digest -> count, since more rows may come with this value


class TableState(BaseModel):
    version: int = STATE_VERSION
    owner: str | None  # the plan that may replace the table
    created: bool  # whether Lakewright, and not a person, chose its column types
    runs: list[str] = []  # the latest runs to publish it, newest first
    cursors: dict[str, Cursor] = {}  # by "plan/step"

    def after(self, run_id: str) -> TableState:
        return self.model_copy(update={"runs": [run_id, *self.runs][:_RUNS_REMEMBERED]})


def latest_run(state: TableState | None) -> str | None:
    return state.runs[0] if state and state.runs else None


def require_known_version(version: int, target: str) -> None:
    if version > STATE_VERSION:
        message = f"{target} was written by a newer Lakewright. Upgrade to load into it."
        raise LakewrightError("newer_format", message)


def still_to_publish(change: Change, exists: bool, now: TableState | None, target: str) -> bool:
    """The compare of compare-and-swap, made under the destination's lock."""
    if now and change.state.runs[0] in now.runs:
        return False
    if exists != change.existed or latest_run(now) != change.seen:
        raise conflict(target)
    return True


def conflict(target: str) -> LakewrightError:
    return LakewrightError(
        "concurrent_load",
        f"{target} was changed by another run while this one was working, so this one published "
        "nothing there. Run it again.",
    )


def repeated_key(change: Change, target: str) -> LakewrightError:
    message = f"The key ({', '.join(change.key)}) repeats in {target}. Choose a unique key."
    return LakewrightError("repeated_key", message)


def pack_schema(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def unpack_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
