"""What runs inside the sandbox. It reads Arrow files, and leaves Arrow and JSON in its folder."""

from __future__ import annotations

import datetime as dt
import inspect
import json
import linecache
import sys
import traceback
import types
import typing
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lakewright.sandbox.cells import run_cells
from lakewright.sandbox.frames import to_frame, to_table, to_usual_frame
from lakewright.sandbox.job import ERROR_COLUMN, FAILURE, SOURCE, Job, result_file
from lakewright.tables.values import as_text, json_text

_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.binary(),
    dt.date: pa.date32(),
    dt.datetime: pa.timestamp("us"),
    Decimal: pa.decimal128(38, 10),
}


def perform(job: Job) -> None:
    try:
        _run(job)
    except BaseException as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == SOURCE
        ]
        kind = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
        with open(FAILURE, "w", encoding="utf-8") as file:
            json.dump(
                {"kind": kind, "text": str(error)[:1000], "line": lines[-1] if lines else None},
                file,
            )
    sys.stdout.flush()


def _write(batches: Iterator[pa.RecordBatch], output: str = "") -> None:
    first = next(batches)
    with pa.ipc.new_stream(result_file(output), first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)


def _run(job: Job) -> None:
    module = sys.modules["step"] = types.ModuleType("step")
    names = vars(module)
    readers = {name: pa.ipc.open_file(pa.OSFile(path)) for name, path in job.inputs.items()}
    if not job.function:
        names |= {"pd": pd, "np": np, "params": job.arguments}
        for name, reader in readers.items():
            _bind(names, name, (to_usual_frame if job.cells else to_frame)(reader.read_all()))
    linecache.cache[SOURCE] = (0, None, job.code.splitlines(True), SOURCE)
    if job.cells:
        for output, table in run_cells(job, names).items():
            _write(_batches(table), output)
        return
    exec(compile(job.code, SOURCE, "exec", dont_inherit=True), names)
    if job.by_row:
        _write(_by_row(names[job.function], next(iter(readers.values())), job))
        return
    if job.function:
        names["result"] = names[job.function](
            *(to_frame(r.read_all()) for r in readers.values()), **job.arguments
        )
    if names.get("result") is None:
        raise NameError(
            "the code must set `result`" if not job.function else "the tool returned nothing"
        )
    _write(_batches(to_table(names["result"])))


def _bind(names: dict[str, Any], name: str, frame: pd.DataFrame) -> None:
    """A notebook's named output is `step.name` here too."""
    step, _, output = name.partition(".")
    if output:
        vars(names.setdefault(step, types.SimpleNamespace()))[output] = frame
    else:
        names[name] = frame


def _batches(table: pa.Table) -> Iterator[pa.RecordBatch]:
    return iter(table.to_batches(65_536) or [pa.RecordBatch.from_pylist([], table.schema)])


def _by_row(function: Callable[..., Any], reader: Any, job: Job) -> Iterator[pa.RecordBatch]:
    """One row out for each row in: what the function returned, or why it could not."""
    hints = typing.get_type_hints(function)
    returns, _ = _without_none(hints.get("return"))
    kind, wanted = (
        _arrow_type(returns),
        {name: _without_none(hints.get(name)) for name in reader.schema.names},
    )
    schema = pa.schema([("value", kind), (ERROR_COLUMN, pa.string())])
    yield pa.RecordBatch.from_pylist([], schema)
    for batch in map(reader.get_batch, range(reader.num_record_batches)):
        for part in (batch.slice(start, 1024) for start in range(0, len(batch), 1024)):
            values, errors = [], []
            for row in part.to_pylist():
                try:
                    is_unknown = any(
                        cell is None and not wanted[name][1] for name, cell in row.items()
                    )
                    given = {name: _as(cell, wanted[name][0]) for name, cell in row.items()}
                    value, error = (
                        None
                        if is_unknown
                        else _checked(function(**given, **job.arguments), returns),
                        None,
                    )
                except MemoryError:
                    raise
                except Exception as failure:
                    value, error = None, f"{type(failure).__name__}: {str(failure)[:300]}"
                values.append(value)
                errors.append(error)
            yield pa.record_batch([pa.array(values, kind), pa.array(errors, pa.string())], schema)
            if job.stop_at_error and any(errors):
                return


def _without_none(hint: Any) -> tuple[Any, bool]:
    """A type, and whether it may be None."""
    options = (
        typing.get_args(hint)
        if typing.get_origin(hint) in (typing.Union, types.UnionType)
        else [hint]
    )
    others = [option for option in options if option is not type(None)]
    return others[0] if len(others) == 1 else None, len(others) < len(options)


def _arrow_type(hint: Any) -> pa.DataType:
    hint, _ = _without_none(hint)
    if typing.is_typeddict(hint):
        return pa.struct(
            [(name, _arrow_type(field)) for name, field in typing.get_type_hints(hint).items()]
        )
    if typing.get_origin(hint) is list:
        return pa.list_(_arrow_type(typing.get_args(hint)[0]))
    if hint in (dict, list) or typing.get_origin(hint) is dict:
        return pa.string()  # as JSON, since nothing says what it holds
    if hint not in _TYPES:
        known = ", ".join(kind.__name__ for kind in _TYPES)
        raise TypeError(
            f"a tool returns one of {known}, a list or a TypedDict; not {inspect.formatannotation(hint)}"
        )
    return _TYPES[hint]


def _as(cell: Any, hint: Any) -> Any:
    """A cell as the type that the parameter asks for, where that loses nothing that matters."""
    if cell is None or type(cell) is hint:
        return cell
    if hint is str:
        return cell.decode() if isinstance(cell, bytes) else as_text(cell)
    if hint is int and not isinstance(cell, str) and cell != int(cell):
        raise ValueError(f"{cell} is not a whole number")
    return hint(str(cell) if hint is Decimal else cell) if hint in (int, float, Decimal) else cell


def _checked(value: Any, hint: Any) -> Any:
    """Arrow would cut 2.5 to 2, or a datetime to its date, without a word."""
    hint, _ = _without_none(hint)
    value = value.item() if isinstance(value, np.generic) else value
    if value is None:
        return None
    if typing.is_typeddict(hint):
        fields = typing.get_type_hints(hint)
        return {name: _checked(item, fields[name]) for name, item in value.items()}
    if typing.get_origin(hint) is list and isinstance(value, list | tuple):
        return [_checked(item, typing.get_args(hint)[0]) for item in value]
    if hint not in _TYPES and isinstance(value, dict | list):
        return json_text(value)
    if type(value) is not hint and not (type(value) is int and hint in (float, Decimal)):
        raise TypeError(
            f"it returned a {type(value).__name__}, not the {inspect.formatannotation(hint)} that it declares"
        )
    if hint is dt.datetime and value.tzinfo:
        return value.astimezone(dt.UTC).replace(tzinfo=None)
    return value if hint in (str, bytes) else pa.scalar(value, _TYPES[hint]).as_py()
