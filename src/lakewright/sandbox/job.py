"""What the sandbox is asked to do. It crosses to the worker as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# In the job's folder.
JOB, RESULT, FAILURE, PRINTED = "job.json", "result.arrows", "failure.json", "printed.txt"
CELL, STATE = "cell.json", "state.pickle"
SOURCE = "<code>"  # the file name in tracebacks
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
    # For a notebook.
    cells: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)  # variables to give as tables
    state: str = ""  # a pickle of the variables to start from
    keeps_state: bool = False
    words: list[str] | None = None  # to profile the variables, with the values that match these

    @classmethod
    def of_cells(cls, cells: list[str], inputs: dict[str, str], **more: Any) -> Job:
        return cls("\n".join(cells), inputs, cells=cells, **more)

    @property
    def reads(self) -> list[str]:
        return [*self.inputs.values(), *filter(None, [self.state])]


def result_file(output: str) -> str:
    return f"{output}.{RESULT}" if output else RESULT


@dataclass(frozen=True)
class Caps:
    seconds: float
    memory_bytes: int
    output_bytes: int
    readable: list[str]
    confined: bool
