"""``ask``: from a question to its answer, and to the plan that gives it."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lakewright.agents.ask.account import account
from lakewright.agents.ask.asking import Asking
from lakewright.agents.ask.auto import answer
from lakewright.agents.ask.calls import usable_tools
from lakewright.agents.ask.graph import Graph
from lakewright.agents.ask.grounding import Grounding
from lakewright.agents.ask.lake import Lake
from lakewright.agents.ask.lineage import model_columns
from lakewright.agents.ask.performing import Outcome
from lakewright.agents.ask.planners import PLANNERS
from lakewright.agents.briefing import Briefing
from lakewright.agents.charts.designing import design
from lakewright.agents.charts.wording import Wanted, chart_wanted, for_the_table
from lakewright.api.chats import ModelLike, open_chat
from lakewright.api.conversations import in_memory, named_sources, protect, secrets_to_set, stopped
from lakewright.api.inputs import PathLike, SourceLike, as_location, is_location
from lakewright.api.plans import Running, admit, note_run
from lakewright.api.presenting import require_picture, save_chart
from lakewright.catalog.folders import files_in
from lakewright.catalog.retrieval import Retriever
from lakewright.core import secrets
from lakewright.core.errors import LakewrightError, NeedsInput, Notice, UsageError, suggest
from lakewright.core.names import digest
from lakewright.core.progress import Progress, silent
from lakewright.core.settings import Settings, load_settings
from lakewright.engine.audit import Audit
from lakewright.engine.entries import Answer, Conversation, Turn
from lakewright.engine.history import recording
from lakewright.engine.job import Run
from lakewright.engine.record import Record
from lakewright.models.chat import Chat
from lakewright.operators.chart import Chart
from lakewright.operators.step import Step
from lakewright.plan.file import save_plan
from lakewright.plan.plan import Plan

_MOST_QUESTIONS = 3


def ask(
    question: str = "",
    *,
    sources: Sequence[SourceLike] | Mapping[str, SourceLike] | SourceLike = (),
    planner: str | None = None,
    tools: str | Sequence[str] | None = None,
    answers: Sequence[str] = (),
    plan_only: bool = False,
    save: PathLike | None = None,
    chart: PathLike | None = None,
    overwrite: bool = False,
    model: ModelLike = None,
    stronger_model: ModelLike = None,
    linker_model: ModelLike = None,
    share: str | None = None,
    continue_: str | None = None,
    env: str | None = None,
    max_rows: int | None = None,
    ask: Callable[[Notice], str | None] | None = None,
    progress: Progress = silent,
) -> Record:
    """Answer a question from the sources. Nothing is written to any of them.

    A clarifying question takes its answer from ``answers``, then from ``ask``; with neither,
    ``NeedsInput`` is raised. ``continue_`` with a record's ``run_id`` answers it, or follows up.
    """
    said = [
        text
        for text in (question, *([answers] if isinstance(answers, str) else answers))
        if text.strip()
    ]
    if not (question.strip() or (continue_ and said)):
        raise UsageError("missing_question", "Ask a question, or give --continue with --answer.")
    require_picture(chart)
    settings = load_settings(env=env).sharing(share)
    earlier = stopped(settings, continue_, "ask") if continue_ else None
    with (
        recording("ask", settings) as record,
        tempfile.TemporaryDirectory(dir=record.folder) as scratch,
    ):
        record.conversation = talk = (earlier and earlier.conversation) or Conversation(
            folder=Path.cwd()
        )
        chosen = (
            [name for name in tools.split(",") if name.strip()] if isinstance(tools, str) else tools
        )
        models = {"model": model, "stronger_model": stronger_model, "linker_model": linker_model}
        given = {"planner": planner, "tools": chosen and list(chosen), "share": share, "env": env}
        given |= {key: name for key, name in models.items() if isinstance(name, str)}
        talk.options |= {key: value for key, value in given.items() if value}
        settings = load_settings(env=talk.options.get("env")).sharing(talk.options.get("share"))
        models = {key: one or talk.options.get(key) for key, one in models.items()}
        protect(Path(save) if save else None, overwrite)
        _add_sources(talk, sources, settings, record)
        waiting = earlier.questions[0] if earlier and earlier.questions else None
        text = secrets.lift(said.pop(0))
        if not waiting:
            talk.spec["chart"] = text if chart_wanted(text) else None
        talk.turns.append(Turn(text=for_the_table(text), question=waiting))
        wanted = chart_wanted(talk.spec.get("chart") or "")

        asking = _prepare(talk, models, settings, record, Path(scratch), plan_only, progress)
        stronger = models["stronger_model"] or settings.stronger_model
        escalate = partial(open_chat, stronger, settings, record, progress) if stronger else None
        record.answer = Answer(question=asking.question)
        try:
            outcome = _converse(asking, talk, escalate, said, ask, record.answer)
        finally:
            record.warn(asking.graph.lake.warnings + asking.grounding.retriever.warnings)
        plan = _present(outcome, asking, record, Path(save).stem if save else None, wanted)
        if save:
            save_plan(plan, Path(save))
            record.files.append(os.fspath(save))
            record.warn(secrets_to_set(record))
        if plan_only:
            record.status = "planned"
        else:
            note_run(record, settings, Running(False, "totals", max_rows, progress))
            record.show_output(max_rows)
            named = wanted.file if wanted else None
            save_chart(
                record, chart or (named if overwrite or not os.path.exists(named or "") else None)
            )
    return record


def _add_sources(talk: Conversation, sources: Any, settings: Settings, record: Record) -> None:
    known = talk.given.setdefault("sources", [])
    for name, source in named_sources(sources).items():
        known += [
            s
            for s in files_in(as_location(source, record.folder, name), talk.folder, settings)
            if s not in known
        ]
        record.warn([] if is_location(source) else [in_memory(name)])
    if not known and not {"llm", "web_search"} & set(
        usable_tools(talk.options.get("tools", ["nl2sql"]), settings)
    ):
        known += [f"conn:{name}" for name in settings.connections]
        if not known:
            fix = "Give one with --source, or use the model's own knowledge with --tools llm."
            raise UsageError("missing_source", f"There is no source to ask. {fix}")


def _prepare(
    talk: Conversation,
    models: Mapping[str, ModelLike],
    settings: Settings,
    record: Record,
    scratch: Path,
    for_review: bool,
    progress: Progress,
) -> Asking:
    if (planner := talk.options.setdefault("planner", "auto")) not in (
        names := ["auto", *PLANNERS]
    ):
        raise UsageError(
            "unknown_planner",
            f"There is no planner '{planner}'. {suggest(planner, names, 'planners')}",
        )
    tools = usable_tools(talk.options.get("tools"), settings)
    chat = open_chat(models["model"], settings, record, progress)
    linker = models["linker_model"] or settings.linker_model
    Audit(settings).note(
        "ask", record.run_id, reads=list(map(secrets.redact, talk.given["sources"]))
    )
    lake = Lake(talk.given["sources"], talk.folder, settings, scratch, progress)
    shared = Run(
        str(record.run_id), "ask", talk.folder, settings, progress=progress, chat=lambda: chat
    )
    return Asking(
        talk.turns,
        Grounding(_topic(talk), lake, Briefing(settings.share), Retriever(settings, progress)),
        Graph(lake, shared, record.steps_folder, for_review),
        tools,
        chat,
        open_chat(linker, settings, record, progress) if linker else chat,
    )


def _chart(wanted: Wanted, answer: str, asking: Asking, record: Record) -> list[Step]:
    graph = asking.graph
    try:
        spec = design(wanted.said, graph.rows(answer), asking.chat)
        return [
            graph.steps[graph.run(Chart(id=graph.reserve("chart"), inputs=[answer], spec=spec))]
        ]
    except LakewrightError as error:
        record.warn([Notice("no_chart", None, error.message)])
        return []


def _topic(talk: Conversation) -> str:
    return " ".join(turn.text for turn in talk.turns[-4:])


def _converse(
    asking: Asking,
    talk: Conversation,
    escalate: Callable[[], Chat] | None,
    replies: list[str],
    ask: Callable[[Notice], str | None] | None,
    told: Answer,
) -> Outcome:
    asked = 0
    while True:
        try:
            return answer(asking, talk.options["planner"], escalate, told.route)
        except NeedsInput as stop:
            asked += 1
            reply = (
                replies.pop(0)
                if replies
                else ask(stop.notice)
                if ask and asked <= _MOST_QUESTIONS
                else None
            )
            if not reply:
                raise
            talk.turns.append(Turn(text=secrets.lift(reply), question=stop.notice))
            asking.grounding = replace(asking.grounding, text=_topic(talk))
            told.question = asking.question


def _present(
    outcome: Outcome, asking: Asking, record: Record, name: str | None, wanted: Wanted | None
) -> Plan:
    """Put the steps that the answer stands on, and only those, on the record."""
    graph, told = asking.graph, record.answer
    assert told is not None
    needed = {step.id for step in graph.needed(str(outcome.step))}
    asking.turns[-1].answer = " ".join(str(o.call) for o in asking.outcomes if o.step in needed)
    steps = graph.concluded(str(outcome.step), outcome.call.id)
    told.account, told.model_columns = account(steps, graph), model_columns(steps, graph)
    steps += _chart(wanted, steps[-1].id, asking, record) if wanted else []
    model = asking.chat.model.name if any(step.uses_model for step in steps) else None
    plan = Plan(
        name=name or f"ask_{digest(asking.question)}",
        description=asking.question,
        model=model,
        steps=steps,
        folder=graph.shared.folder,
    )
    admit(plan, record, graph.shared.settings)
    for step in steps:
        record.warn(graph.remarks.get(step.id, []))
        if not graph.for_review:
            record.add_report(graph.reports[step.id])
    record.warn(
        [
            Notice("doubtful_answer", steps[-1].id, f"Check this: {doubt}.")
            for doubt in outcome.doubts
        ]
    )
    told.assumptions = list(dict.fromkeys(asking.assumptions))
    for folder in record.steps_folder.iterdir():
        if graph.for_review or folder.name not in {step.id for step in steps}:
            shutil.rmtree(folder)
    return plan
