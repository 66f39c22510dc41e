"""A change by a strong model: it sees the whole plan and its tables, and then its own errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ValidationError

from lakewright.agents.briefing import Briefing
from lakewright.agents.build.mentions import destinations, find_mentions
from lakewright.agents.change.prompts import render
from lakewright.agents.change.trials import Trial
from lakewright.catalog.words import rank, words
from lakewright.core.errors import LakewrightError, NeedsInput, Notice, PlanRefused
from lakewright.core.settings import Strict, explain
from lakewright.core.yaml import parse_yaml, to_yaml
from lakewright.models.chat import Chat, unfenced
from lakewright.models.protocol import Message
from lakewright.operators.extract import Extract
from lakewright.operators.load import Load
from lakewright.plan.plan import Plan, Value, dump_step

REPAIRS = 3


class Edit(Strict):
    change: list[dict[str, Any]] = []
    add: list[dict[str, Any]] = []
    remove: list[str] = []
    params: dict[str, Value] = {}
    ask: str | None = None


def propose(
    before: Trial, said: str, chat: Chat, briefing: Briefing, attempt: Callable[[Plan], Trial]
) -> Trial:
    history = _prompt(before, said, chat, briefing)
    for _ in range(1 + REPAIRS):
        reply = chat.texts("change", history)[0]
        try:
            edit = _parse(reply)
            if edit.ask:
                raise NeedsInput(Notice("unclear_change", None, edit.ask))
            plan = _applied(edit, before.plan)
            _require_named_places(plan, before, said)
            (after := attempt(plan)).require_success()
            return after
        except NeedsInput:
            raise
        except LakewrightError as error:
            failure, at = error, f"Step '{error.step}': " if error.step else ""
            fault = error.message if isinstance(error, PlanRefused) else briefing.error(error)
        history += [
            Message("assistant", reply),
            Message("user", f"{at}{fault}\nReply with the whole edit again, in the same form."),
        ]
    message = f"The model wrote no change that works, so the plan is as it was. {failure.message}"
    raise LakewrightError("change_failed", message, step=failure.step)


def _parse(reply: str) -> Edit:
    try:
        return Edit.model_validate(parse_yaml(unfenced(reply), "The reply"))
    except ValidationError as error:
        raise LakewrightError("bad_reply", explain(error, Edit)) from None
    except LakewrightError as error:
        raise LakewrightError("bad_reply", error.message) from None


def _applied(edit: Edit, plan: Plan) -> Plan:
    steps = {step.id: dump_step(step) for step in plan.steps}
    for name in (*edit.remove, *(str(change.get("id")) for change in edit.change)):
        if name not in steps:
            raise LakewrightError("unknown_step", f"The plan has no step '{name}'.")
    for change in edit.change:
        merged = steps[change["id"]] | change
        steps[change["id"]] = {key: value for key, value in merged.items() if value is not None}
    listed = [step for name, step in steps.items() if name not in edit.remove]
    for new in edit.add:  # before the first step that reads it
        readers = (n for n, s in enumerate(listed) if new.get("id") in (s.get("inputs") or []))
        listed.insert(next(readers, len(listed)), new)
    data = plan.to_dict() | {"steps": listed, "params": plan.params | edit.params}
    changed = Plan.from_dict(data, plan.folder)
    if changed.to_dict() == plan.to_dict():
        raise LakewrightError(
            "bad_reply", "The edit changes nothing. If nothing should, use `ask`."
        )
    return changed


def _require_named_places(plan: Plan, before: Trial, said: str) -> None:
    """The model chooses among the places that the plan or the user named, and composes none."""
    old, found = before.plan, find_mentions(said, before.plan.folder, before.run.settings)

    def key(location: str, options: Mapping[str, Any]) -> str:
        return repr((location, options))

    writable = {key(load.destination, load.options) for load in old.loads}
    writable |= {key(m.location, {}) for m in destinations(found, has_source=True)}
    readable = {key(p.location, p.options) for step in old.steps for p in step.reads()}
    readable |= writable | {key(m.location, {}) for m in found}
    for step in plan.steps:
        places = [(p, readable) for p in step.reads()]
        for place, known in places + ([(step.place, writable)] if isinstance(step, Load) else []):
            if key(place.location, place.options) not in known:
                message = "Use a location, with its options, just as the plan or the user has it."
                raise LakewrightError("bad_step", message, step=step.id)
    cursors = {s.id for s in plan.steps if isinstance(s, Extract) and s.has_cursor}
    had = {s.id for s in old.steps if isinstance(s, Extract) and s.has_cursor}
    if (lost := had - {step.id for step in plan.steps}) and cursors - had:
        message = f"A cursor is kept under its step's id. Change '{min(lost)}', and keep its id."
        raise LakewrightError("bad_step", message)


def _prompt(before: Trial, said: str, chat: Chat, briefing: Briefing) -> list[Message]:
    data = before.plan.redacted()
    data.pop("tools", None)
    plan = to_yaml(data).strip()
    room = chat.prompt_characters - len(plan) - len(said)
    # These only repeat their input.
    passing = {
        s.id
        for s in before.plan.steps
        if s.op == "check" or (isinstance(s, Load) and s.mode == "replace")
    }
    names = [name for name in before.references() if name not in passing]
    read = {name for step in before.plan.steps for name in step.inputs}
    documents = [
        words(" ".join([n, n, *(r.schema.names if (r := before.rows(n)) else [])])) for n in names
    ]
    ranked = [names[position] for position, _ in rank(words(said), documents)]
    tables = []
    for name in sorted(ranked, key=lambda name: name not in read)[:60]:
        table = before.table(name)
        texts = (briefing.full(table, {}, detail) for detail in (5, 0))
        if text := next((text for text in texts if len(text) <= room // 2), None):
            tables.append(text)
            room -= len(text)
    error = before.error
    failure = (
        error and f"'{error.step}': {briefing.error(LakewrightError(error.code, error.message))}"
    )
    request = render("request", plan=plan, tables=tables, failure=failure, said=said)
    return [Message("system", render("system")), Message("user", request)]
