"""What the sandbox is asked to do. It crosses to the worker as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# In the job's folder.
JOB, RESULT, FAILURE, PRINTED = "job.json", "result.arrows", "failure.json", "printed.txt"
ERROR_COLUMN = "_error"
CANNOT_CONFINE = 97  # the exit status


@dataclass(frozen=True)
class Job:
    code: str
    inputs: dict[str, str]  # name -> Arrow file
    arguments: dict[str, Any] = field(default_factory=dict)
    function: str = ""  # the one to call; with none, the code sets `result`
    by_row: bool = False  # whether it is called for each row, with the columns as its arguments
    stop_at_error: bool = True


@dataclass(frozen=True)
class Caps:
    seconds: float
    memory_bytes: int
    output_bytes: int
    readable: list[str]
    confined: bool
