"""``build``: from a conversation to a plan, and on approval to a run."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from lakewright.agents.build.agent import Ask, Builder
from lakewright.agents.build.assemble import Assembly
from lakewright.agents.build.briefing import Briefing, Share
from lakewright.agents.build.spec import Spec
from lakewright.agents.build.spec_file import read_spec
from lakewright.agents.build.workspace import Workspace
from lakewright.api.inputs import PathLike, SourceLike, as_location, is_location
from lakewright.api.plans import Running, admit, execute, require_known_verification
from lakewright.core import secrets
from lakewright.core.errors import LakewrightError, Notice, UsageError
from lakewright.core.names import digest, identifier
from lakewright.core.progress import Progress, silent
from lakewright.core.settings import Settings, load_settings
from lakewright.engine.audit import Audit, sha256
from lakewright.engine.history import find_record, recording
from lakewright.engine.record import Conversation, Record, Result
from lakewright.models import choose_model
from lakewright.models.chat import Chat
from lakewright.models.protocol import Exchange, Model
from lakewright.plan.file import load_plan, save_plan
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
    answers: Sequence[str] = (),
    yes: bool = False,
    save: PathLike | None = None,
    overwrite: bool = False,
    verify: str = "totals",
    allow_unconfined: bool = False,
    model: str | Model | None = None,
    share: str | None = None,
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
    """
    require_known_verification(verify)
    if share not in (None, "samples", "schema"):
        raise UsageError("bad_share", f"--share is samples or schema, not '{share}'.")
    if not (request.strip() or spec or continue_):
        raise UsageError("missing_request", "Say what to build, or give --spec or --continue.")
    settings = load_settings(env=env)
    earlier = _stopped(settings, continue_) if continue_ else None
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
        talk.options |= {name: value for name, value in given.items() if value}
        settings = load_settings(env=talk.options.get("env"))
        plan_file = Path(talk.options["save"]) if "save" in talk.options else None
        _protect(plan_file, overwrite)

        workspace = Workspace(talk.folder, settings, Path(scratch), progress, allow_unconfined)
        _add_given(talk, spec, sources, workspace, record)
        if model is None or isinstance(model, str):
            model = choose_model(talk.options.get("model"), settings, progress)
        shared: Share = (
            "schema" if "schema" in (settings.share, talk.options.get("share")) else "samples"
        )
        noting = partial(_note_exchange, Audit(settings), record, shared)
        chat = Chat(model, settings.limits, record.usage, record.exchanges, progress, noting)
        turns = [request] * bool(request.strip() or not earlier) + (
            [answers] if isinstance(answers, str) else list(answers)
        )
        builder = Builder(
            talk,
            workspace,
            chat,
            Briefing(shared),
            overwrite,
            turns[1:],
            ask,
        )
        if turns:
            builder.hear(turns[0], earlier.questions[0] if earlier and earlier.questions else None)

        while True:
            assembly = _build(builder, record, plan_file)
            plan = _present(assembly, builder, record, settings, plan_file)
            verdict = yes or (approve(record) if approve else False)
            if not isinstance(verdict, str):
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
            how = Running(
                overwrite or bool(assembly.spec.overwrite),
                verify,
                max_rows,
                progress,
                "local",
                allow_unconfined,
            )
            execute(plan, record, settings, {}, how)
        else:
            record.status = "planned"
    return record


def _note_exchange(audit: Audit, record: Record, share: Share, exchange: Exchange) -> None:
    prompt = "\n".join(message.text for message in exchange.messages)
    facts = {"model": exchange.model, "purpose": exchange.purpose, "share": share}
    audit.note(
        "model",
        record.run_id,
        **facts,
        characters=len(prompt),
        prompt_sha256=sha256(prompt.encode()),
    )


def _stopped(settings: Settings, run_id: str) -> Record:
    record = find_record(settings, run_id)
    if record.conversation is None:
        raise UsageError(
            "not_a_conversation", f"Run {record.run_id} was not a build. Start a new one."
        )
    return record


def _protect(plan_file: Path | None, overwrite: bool) -> None:
    """Saving over an earlier plan is what was asked for; saving over anything else is a slip."""
    if plan_file and plan_file.exists() and not overwrite:
        try:
            load_plan(plan_file)
        except LakewrightError:
            message = (
                f"{plan_file} exists and is not a plan. Choose another name, or pass --overwrite."
            )
            raise UsageError("bad_output", message) from None


def _add_given(
    talk: Conversation, spec: PathLike | None, sources: Any, workspace: Workspace, record: Record
) -> None:
    given = read_spec(Path(spec), talk.folder) if spec else Spec.model_validate(talk.given)
    if not isinstance(sources, Mapping):
        listed = list(sources) if isinstance(sources, list | tuple) else [sources]
        sources = {f"data_{n}" if n > 1 else "data": source for n, source in enumerate(listed, 1)}
    for name, source in sources.items():
        for location in workspace.files_in(as_location(source, record.folder, name)):
            given.source(location)
        if not is_location(source):
            message = (
                f"'{name}' came from memory: the plan reads a copy that is pruned with this run."
            )
            record.warn([Notice("source_in_memory", None, message)])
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
            error.message += f"\nThe tables finished so far are a plan of their own: {kept}"
        raise


def _present(
    assembly: Assembly, builder: Builder, record: Record, settings: Settings, plan_file: Path | None
) -> Plan:
    """Put the checked plan on the record, with the rows that each load would receive."""
    plan = assembly.plan(_name(assembly, builder, plan_file))
    record.warnings = [w for w in record.warnings if w.code == "source_in_memory"]
    admit(plan, record, settings)
    record.warn(assembly.warnings + builder.workspace.warnings(plan))
    record.warn(builder.workspace.discovery.retriever.warnings)
    for name in secrets.REFERENCE.findall(str(record.plan)):
        if name not in os.environ:
            message = (
                f"The secret you typed is ${{{name}}} in the plan. Set {name} to run it again."
            )
            record.warn([Notice("password_lifted", None, message)])
    record.previews = {}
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
