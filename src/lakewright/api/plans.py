"""Commands on a plan, none of which needs a model."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lakewright.api.chats import ModelLike, open_chat
from lakewright.api.inputs import (
    PathLike,
    PlanLike,
    SourceLike,
    as_location,
    as_plan,
    is_location,
    plan_folder,
)
from lakewright.connectors import holds_tables, open_destination, open_source, pick_table
from lakewright.connectors.filesets import FILE_SETS, travels_as_files
from lakewright.core import disk, secrets
from lakewright.core.errors import LakewrightError, PlanRefused, UsageError, missing_extra
from lakewright.core.locations import locate
from lakewright.core.names import digest, identifier
from lakewright.core.progress import Progress, silent
from lakewright.core.settings import Settings, load_settings
from lakewright.engine.audit import Audit, sha256
from lakewright.engine.history import recording
from lakewright.engine.job import Run
from lakewright.engine.record import Record
from lakewright.engine.schedule import run_locally
from lakewright.operators.python import Python
from lakewright.operators.tool import UseTool
from lakewright.plan.checker import check_plan, promises
from lakewright.plan.plan import Plan, Value, bind_params
from lakewright.sandbox.launch import obstacle
from lakewright.sandbox.sandbox import no_sandbox
from lakewright.sandbox.tools import Library

ENGINES = ("local", "kubeflow-local")


@dataclass(frozen=True)
class Running:
    """What the caller chose for one run of a plan."""

    overwrite: bool
    verify: str
    max_rows: int | None
    progress: Progress
    on: str = "local"
    allow_unconfined: bool = False
    model: ModelLike = None


def run(
    plan: PlanLike,
    *,
    on: str = "local",
    env: str | None = None,
    params: Mapping[str, Value] | None = None,
    overwrite: bool = False,
    verify: str = "totals",
    allow_unconfined: bool = False,
    model: ModelLike = None,
    share: str | None = None,
    max_rows: int | None = None,
    progress: Progress = silent,
) -> Record:
    """Check a plan, run it, and publish its loads. ``model`` stands in for the plan's own."""
    if on not in ENGINES:
        raise UsageError("unknown_engine", f"A plan runs on {' or '.join(ENGINES)}, not '{on}'.")
    require_known_verification(verify)
    settings = load_settings(plan_folder(plan), env).sharing(share)
    with recording("run", settings) as record:
        how = Running(overwrite, verify, max_rows, progress, on, allow_unconfined, model)
        execute(as_plan(plan), record, settings, params or {}, how)
    return record


def check(plan: PlanLike, *, env: str | None = None) -> Record:
    """Check a plan, and say what it would read and write. Nothing runs."""
    with recording("check") as record:
        admit(as_plan(plan), record, load_settings(plan_folder(plan), env))
    return record


def compile(
    plan: PlanLike,
    out: PathLike,
    *,
    image: str | None = None,
    env: str | None = None,
    verify: str = "totals",
    allow_unconfined: bool = False,
) -> Record:
    """Write a plan as a Kubeflow Pipelines v2 YAML."""
    require_known_verification(verify)
    with recording("compile") as record:
        settings, parsed = load_settings(plan_folder(plan), env), as_plan(plan)
        admit(parsed, record, settings, runs_here=False)
        if not isinstance(plan, Plan | Mapping) and Path(plan).resolve() == Path(out).resolve():
            raise UsageError("bad_output", f"{out} is the plan itself. Choose another name.")
        kubeflow = _kubeflow()
        text = kubeflow.compile_plan(
            parsed.with_tools(Library(settings)), settings, image, verify, allow_unconfined
        )
        record.warn(kubeflow.cluster_warnings(parsed, settings, image))
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        disk.write_text(Path(out), text)
        record.files.append(str(out))
    return record


def copy(
    source: SourceLike,
    destination: PathLike,
    *,
    table: str | None = None,
    as_: str | None = None,
    mode: str = "replace",
    key: str | Sequence[str] = (),
    cursor: str | None = None,
    lookback: str | int | None = None,
    options: Mapping[str, Any] | None = None,
    to_options: Mapping[str, Any] | None = None,
    env: str | None = None,
    overwrite: bool = False,
    verify: str = "totals",
    max_rows: int | None = None,
    progress: Progress = silent,
) -> Record:
    """Copy one table: an extract and a load. ``as_`` names the new table. ``options`` are
    for the source, and ``to_options`` for the destination."""
    require_known_verification(verify)
    reading, writing = secrets.lift_options(options or {}), secrets.lift_options(to_options or {})
    settings, here = load_settings(env=env), Path.cwd()
    with recording("copy", settings) as record:
        origin, target = as_location(source, record.folder), as_location(destination, record.folder)
        try:
            location = locate(origin, here, settings, reading)
            if travels_as_files(location, table, locate(target, here, settings, writing)):
                writing["format"] = "files"
                reading |= {"format": "files"} if location.kind in FILE_SETS and not table else {}
                location = locate(origin, here, settings, reading)
            opened = open_source(location)
            in_database = holds_tables(open_destination(locate(target, here, settings, writing)))
        except LakewrightError as error:
            raise PlanRefused([error.notice]) from None
        name = pick_table(opened, location, table)
        # The same source is the same owner, from any folder and with any password.
        identity = location.url.rsplit("@", 1)[-1] if is_location(source) else "memory"
        extract = {
            "source": origin,
            "table": table and name,
            "options": reading,
            "cursor": cursor,
            "lookback": lookback,
        }
        load = {
            "destination": target,
            "table": (as_ or name.rsplit(".", 1)[-1]) if in_database else None,
            "mode": mode,
            "options": writing,
            "key": [key] if isinstance(key, str) else list(key),
        }
        steps = [
            {"id": "extract", "op": "extract", **extract},
            {"id": "load", "op": "load", "inputs": ["extract"], **load},
        ]
        data = {"version": 1, "name": f"copy_{identifier(name)}_{digest(identity)}", "steps": steps}
        how = Running(overwrite, verify, max_rows, progress)
        execute(Plan.from_dict(data, here), record, settings, {}, how)
    return record


def admit(plan: Plan, record: Record, settings: Settings, runs_here: bool = True) -> None:
    record.set_plan(plan)
    record.warn(check_plan(plan, settings, runs_here=runs_here))
    record.promises = promises(plan, settings)


def require_known_verification(verify: str) -> None:
    if verify not in ("totals", "full"):
        raise UsageError("bad_verify", f"--verify is totals or full, not '{verify}'.")


def execute(
    plan: Plan, record: Record, settings: Settings, params: Mapping[str, Value], how: Running
) -> None:
    if isinstance(how.model, str):
        plan = plan.model_copy(update={"model": how.model})
    admit(plan, record, settings)
    runs_code = any(isinstance(step, Python | UseTool) for step in plan.steps)
    if runs_code and not how.allow_unconfined and (reason := obstacle()):
        raise PlanRefused([no_sandbox(reason).notice])
    plan = plan.with_tools(Library(settings))
    record.plan, record.params = plan.redacted(), bind_params(plan.params, params)
    record.save()
    note_run(record, settings, how)
    shared = Run(
        str(record.run_id),
        plan.name,
        plan.folder,
        settings,
        record.params,
        how.overwrite,
        how.progress,
        verify=how.verify,
        tools=plan.tools,
        allow_unconfined=how.allow_unconfined,
        chat=partial(open_chat, how.model or plan.model, settings, record, how.progress),
    )
    if how.on == "local":
        run_locally(plan, shared, record)
    else:
        _kubeflow()
        from lakewright.export.kubeflow_local import run_compiled

        run_compiled(plan, shared, record)
    record.show_output(how.max_rows)


def note_run(record: Record, settings: Settings, how: Running) -> None:
    Audit(settings).note(
        "run",
        record.run_id,
        plan=(record.plan or {}).get("name"),
        plan_sha256=sha256(json.dumps(record.plan, sort_keys=True).encode()),
        params=record.params,
        reads=record.reads,
        writes=record.writes,
        engine=how.on,
        overwrite=how.overwrite,
        allow_unconfined=how.allow_unconfined,
    )


def _kubeflow() -> Any:
    try:
        from lakewright.export import kubeflow
    except ImportError:
        raise missing_extra("kubeflow", "Kubeflow") from None
    return kubeflow
