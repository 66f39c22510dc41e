"""``build``: from a conversation to a plan, and on approval to a run."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lakewright.agents.briefing import Briefing
from lakewright.agents.build.agent import Ask, Builder
from lakewright.agents.build.assemble import Assembly
from lakewright.agents.build.discovery import AIDS
from lakewright.agents.build.spec import Spec
from lakewright.agents.build.spec_file import read_spec
from lakewright.agents.build.workspace import Workspace
from lakewright.api.changing import change_plan
from lakewright.api.chats import open_chat
from lakewright.api.conversations import in_memory, named_sources, protect, secrets_to_set, stopped
from lakewright.api.inputs import PathLike, SourceLike, as_location, is_location
from lakewright.api.plans import Running, admit, execute, require_known_verification
from lakewright.api.presenting import require_picture, save_chart
from lakewright.core import secrets
from lakewright.core.errors import LakewrightError, UsageError
from lakewright.core.names import digest, identifier
from lakewright.core.progress import Progress, silent
from lakewright.core.settings import Settings, load_settings
from lakewright.engine.entries import Conversation, Result, Turn
from lakewright.engine.history import recording
from lakewright.engine.record import Record
from lakewright.models.protocol import Model
from lakewright.plan.file import save_plan
from lakewright.plan.plan import Plan
from lakewright.sandbox.tools import Tool

# Shown the plan and its preview: True runs it, False does not, and text is a correction.
Approve = Callable[[Record], bool | str]
_PREVIEW_ROWS = 10


def build(
    request: str = "",
    *,
    sources: Sequence[SourceLike] | Mapping[str, SourceLike] | SourceLike = (),
    spec: PathLike | None = None,
    from_: PathLike | None = None,
    answers: Sequence[str] = (),
    yes: bool = False,
    save: PathLike | None = None,
    chart: PathLike | None = None,
    overwrite: bool = False,
    verify: str = "totals",
    allow_unconfined: bool = False,
    model: str | Model | None = None,
    share: str | None = None,
    aids: Collection[str] = AIDS,
    continue_: str | None = None,
    env: str | None = None,
    max_rows: int | None = None,
    ask: Ask | None = None,
    approve: Approve | None = None,
    progress: Progress = silent,
) -> Record:
    """Build a pipeline from a request in plain language, and run it if approved.

    Questions take their answers from ``answers``, then from ``ask``; with neither, ``NeedsInput``
    is raised, and ``continue_`` with its record's ``run_id`` takes the conversation up again.
    With ``from_``, the request is a change to that saved plan. ``aids`` is for measuring what
    the shipped examples and tools contribute.
    """
    require_known_verification(verify)
    if not (request.strip() or spec or continue_):
        raise UsageError("missing_request", "Say what to build, or give --spec or --continue.")
    require_picture(chart)
    if from_ and (spec or chart or len(named_sources(sources))):
        raise UsageError(
            "usage",
            "--from takes no --source, --spec or --chart. Name a new source in the request.",
        )
    settings = load_settings(Path(from_).parent if from_ else None, env).sharing(share)
    earlier = stopped(settings, continue_, "build") if continue_ else None
    with (
        recording("build", settings) as record,
        tempfile.TemporaryDirectory(dir=record.folder) as scratch,
    ):
        talk = (
            earlier.conversation
            if earlier and earlier.conversation
            else Conversation(folder=Path.cwd())
        )
        record.conversation = talk
        given = {"model": model if isinstance(model, str) else None, "share": share, "env": env}
        given["save"] = os.path.abspath(save) if save else None
        given["from"] = os.path.abspath(from_) if from_ else None
        talk.options |= {name: value for name, value in given.items() if value}
        start = Path(talk.options["from"]).parent if "from" in talk.options else None
        settings = load_settings(start, talk.options.get("env")).sharing(talk.options.get("share"))
        record.env = settings.env_name
        plan_file = Path(talk.options["save"]) if "save" in talk.options else None
        protect(plan_file, overwrite)

        chat = open_chat(model or talk.options.get("model"), settings, record, progress)
        turns = [request] * bool(request.strip() or not earlier) + (
            [answers] if isinstance(answers, str) else list(answers)
        )
        asked = earlier.questions[0] if earlier and earlier.questions else None
        how = Running(overwrite, verify, max_rows, progress, "local", allow_unconfined)

        def judge(record: Record) -> bool | str:
            return yes or (approve(record) if approve else False)

        if start:
            talk.turns += [Turn(text=secrets.lift(text), question=asked) for text in turns[:1]]
            change_plan(talk, turns[1:], record, settings, chat, Path(scratch), how, ask, judge)
            return record
        workspace = Workspace(talk.folder, settings, Path(scratch), progress, allow_unconfined)
        workspace.discovery.aids = aids
        _add_given(talk, spec, sources, workspace, record)
        talk.given |= {"picture": os.fspath(chart), "chart": request or "chart"} if chart else {}
        builder = Builder(
            talk,
            workspace,
            chat,
            Briefing(settings.share),
            overwrite,
            turns[1:],
            ask,
        )
        if turns:
            builder.hear(turns[0], asked)

        while True:
            assembly = _build(builder, record, plan_file)
            plan = _present(assembly, builder, record, settings, plan_file)
            if not isinstance(verdict := judge(record), str):
                break
            builder.hear(verdict)
        for name in plan.tools.keys() & workspace.new_tools.keys():
            path = workspace.discovery.library.save(Tool.parse(plan.tools[name], name))
            record.new_tools.append(os.path.relpath(path))
        if plan_file:
            save_plan(plan, plan_file)
            record.files.append(os.fspath(save or plan_file))
        if verdict:
            record.result = None
            how = replace(how, overwrite=overwrite or bool(assembly.spec.overwrite))
            execute(plan, record, settings, {}, how)
            if not assembly.spec.picture:
                save_chart(record, None)
        else:
            record.status = "planned"
    return record


def _add_given(
    talk: Conversation, spec: PathLike | None, sources: Any, workspace: Workspace, record: Record
) -> None:
    given = read_spec(Path(spec), talk.folder) if spec else Spec.model_validate(talk.given)
    for name, source in named_sources(sources).items():
        for location in workspace.files_in(as_location(source, record.folder, name)):
            given.source(location)
        if not is_location(source):
            record.warn([in_memory(name)])
    talk.given = given.model_dump(exclude_defaults=True)


def _build(builder: Builder, record: Record, plan_file: Path | None) -> Assembly:
    try:
        return builder.build()
    except LakewrightError as error:
        done = builder.assembly
        if done and done.loads and error.status == "failed":  # keep the finished tables
            kept = record.folder / "partial.yaml"
            save_plan(done.plan(_name(done, builder, plan_file)), kept)
            record.files.append(str(kept))
            error.message += f"\nThe finished tables are a plan of their own: {kept}"
        raise


def _present(
    assembly: Assembly, builder: Builder, record: Record, settings: Settings, plan_file: Path | None
) -> Plan:
    """Put the checked plan on the record, with the rows that each load would receive."""
    plan = assembly.plan(_name(assembly, builder, plan_file))
    record.warnings = [w for w in record.warnings if w.code == "source_in_memory"]
    admit(plan, record, settings)
    record.warn(assembly.warnings + builder.workspace.warnings(assembly.table_by_table()))
    record.warn(builder.workspace.discovery.retriever.warnings)
    record.warn(secrets_to_set(record))
    record.previews, record.chart = {}, assembly.chart
    for load, step in assembly.loads.items():
        rows = builder.workspace.rows(step)
        record.previews[load] = Result.of(rows.head(_PREVIEW_ROWS), rows.count)
    record.show(rows, _PREVIEW_ROWS)
    return plan


def _name(assembly: Assembly, builder: Builder, plan_file: Path | None) -> str:
    """A plan's name is what owns its tables, so two different requests must not share one."""
    if plan_file:
        return plan_file.stem
    said = " ".join(turn.text for turn in builder.conversation.turns)
    return f"{identifier(assembly.spec.targets[-1].name or 'plan')}_{digest(said)}"
