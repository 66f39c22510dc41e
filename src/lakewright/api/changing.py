"""``build --from``: change a saved plan in words, and on approval save and run it."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lakewright.agents.briefing import Briefing
from lakewright.agents.build.agent import Ask
from lakewright.agents.change.agent import Changer, touched
from lakewright.agents.change.trials import Trial, differences
from lakewright.api.chats import open_chat
from lakewright.api.plans import Running, admit, execute
from lakewright.core import disk, secrets
from lakewright.core.errors import LakewrightError, NeedsInput
from lakewright.core.settings import Settings
from lakewright.engine.entries import Change, Conversation, Turn
from lakewright.engine.job import Run
from lakewright.engine.record import Record
from lakewright.models.chat import Chat
from lakewright.operators.extract import Extract
from lakewright.plan.editing import edited
from lakewright.plan.file import load_plan


def change_plan(
    talk: Conversation,
    answers: list[str],
    record: Record,
    settings: Settings,
    chat: Chat,
    scratch: Path,
    how: Running,
    ask: Ask | None,
    approve: Callable[[Record], bool | str],
) -> None:
    path, named = Path(talk.options["from"]), talk.options.get("save")
    target, plan = Path(named or path), load_plan(path)
    saved = path.read_bytes()
    admit(plan, record, settings)
    run = Run(
        "trial",
        plan.name,
        plan.folder,
        settings,
        overwrite=True,  # a trial only stages
        allow_unconfined=how.allow_unconfined,
        chat=partial(open_chat, plan.model, settings, record, how.progress),
    )
    before = Trial.of(plan, run, scratch / "before")
    if before.error and isinstance(plan.step(str(before.error.step)), Extract):
        before.require_success()
    changer = Changer(before, chat, Briefing(settings.share), scratch)
    while True:
        after = _converse(changer, talk, answers, ask)
        changed, old = after.plan.moved_to(target.parent), disk.read_text(path)
        text = edited(old, plan, changed, is_renamed=target.stem != path.stem)
        record.warnings = []
        admit(changed, record, settings)
        record.warn(changer.warnings)
        steps = touched(plan, after.plan)
        lines = difflib.unified_diff(
            old.splitlines(), text.splitlines(), path.name, target.name, n=2, lineterm=""
        )
        record.change = Change(
            steps=steps,
            diff=secrets.redact("\n".join(lines)),
            tables=differences(
                before, after, {*steps} if plan.params == changed.params else {*after.reports}
            ),
        )
        if not isinstance(verdict := approve(record), str):
            break
        talk.turns.append(Turn(text=secrets.lift(verdict)))
    if verdict or named:
        if target == path and path.read_bytes() != saved:
            raise LakewrightError("plan_changed", f"{path.name} was edited meanwhile. Ask again.")
        target.parent.mkdir(parents=True, exist_ok=True)
        disk.write_text(target, text)
        record.files.append(os.path.relpath(target))
    if verdict:
        execute(changed, record, settings, {}, how)
    else:
        record.status = "planned"


def _converse(changer: Changer, talk: Conversation, answers: list[str], ask: Ask | None) -> Trial:
    while True:
        try:
            after = changer.change(talk.turns)
            if not answers:
                return after
            talk.turns.append(Turn(text=secrets.lift(answers.pop(0))))  # a correction
        except NeedsInput as open_point:
            question = open_point.notice
            if not (answer := answers.pop(0) if answers else ask and ask(question)):
                raise
            talk.turns.append(Turn(text=secrets.lift(answer), question=question))
