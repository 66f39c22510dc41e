"""Roles from a small model's form. A write that could be a slip is marked for the user to confirm."""

from __future__ import annotations

from lakewright.agents.build.roles import Brief, Read, Roles, Write, location_of, not_honoured
from lakewright.agents.conversation import question
from lakewright.agents.places import PICTURES
from lakewright.agents.small.decisions import answer, decided
from lakewright.agents.small.form import (
    CHART,
    IMPOSSIBLE,
    NOTHING,
    Form,
    FormFiller,
    Output,
    clauses_in,
)
from lakewright.agents.small.replies import Replies
from lakewright.agents.small.source_options import options_for
from lakewright.core.locations import format_of
from lakewright.models.chat import Chat

_MOST_CLAUSES = 9


def read_roles(chat: Chat, brief: Brief) -> tuple[Roles, Form]:
    replies = Replies(chat, brief)
    was_asked_where = bool(replies.to("missing_destination"))
    new = replies.new_place() if was_asked_where else None
    named = [place.location for place in brief.places if replies.leave_standing(place.location)]
    pictures = [p for p in (*named, *brief.spec.destinations) if format_of(p) in PICTURES]

    def filled(new: Write | None) -> Form:
        given = [*brief.spec.destinations, *([location_of(new)] if new else [])]
        places = [place for place in dict.fromkeys([*named, *given]) if place not in pictures]
        return FormFiller(chat, brief, places, [p for p in given if p in places]).fill()

    form = filled(new)
    if not (form.outputs or pictures or was_asked_where or form.also in IMPOSSIBLE):
        new = replies.new_place()
        form = filled(new) if new else form

    if form.rivals and not replies.to("missing_source"):
        raise question("missing_source", f"Which should I read: {' or '.join(form.rivals)}?")

    roles = Roles(reads=[Read(place=p, options=options_for(p, replies)) for p in form.reads])
    agreed_mode = replies.mode_for_existing()
    form.mode = agreed_mode or form.mode
    for place in dict.fromkeys(output.into for output in form.outputs):
        write = new if new and location_of(new) == place else Write(place=place)
        outputs = [output for output in form.outputs if output.into == place]
        spelling = next((p.spelling for p in brief.places if p.location == place), write.place)
        write.because = clause_with(spelling, brief)
        write.sure = bool(replies.to("confirm_destination", place)) or _is_sure(outputs, form)
        write.tables = _tables(place, outputs, brief)
        if form.mode == "append" or agreed_mode:
            write.if_it_exists = "append" if form.mode == "append" else "overwrite"
        roles.writes.append(write)

    if brief.spec.picture:
        form.also = CHART
    if form.also == CHART:
        roles.writes += [Write(place=one, because=clause_with(one, brief)) for one in pictures]
    if form.also in IMPOSSIBLE:
        roles.impossible = [] if replies.go_on_without() else [_clause_for(form.also, chat, brief)]
        form.also = NOTHING
    if roles.writes and not roles.impossible and len(brief.turns) == 1:
        _require_all_used(roles, chat, brief)
    return roles, form


def _require_all_used(roles: Roles, chat: Chat, brief: Brief) -> None:
    """A place that the form leaves out has to be one that the request wants left out."""
    used = {*(read.place for read in roles.reads), *map(location_of, roles.writes)}
    for place in brief.places:
        if place.is_bare or place.location in used:
            continue
        if is_wanted(place.spelling, chat, brief):
            reason = f"The plan neither reads nor writes {place.spelling}."
            raise not_honoured({clause_with(place.spelling, brief) or place.spelling: reason})


def is_wanted(name: str, chat: Chat, brief: Brief) -> bool:
    """Whether the request names a place or a table to be used, and not to be left alone."""
    choice = decided(chat, "idle place", f"{brief.text}\nPlace: {name}", ["ignore", "use"])
    return choice.answer == "use"


def clause_with(word: str | None, brief: Brief) -> str:
    """The user's words around this one."""
    return next((clause for clause in clauses_in(brief.text) if word and word in clause), "")


def _is_sure(outputs: list[Output], form: Form) -> bool:
    return not form.unclaimed and all(output.is_sure for output in outputs)


def _tables(place: str, outputs: list[Output], brief: Brief) -> list[str]:
    """Into a folder, files go as they are, and a table as a file of the kind that is named."""
    holds = brief.holds(place)
    if holds == "one table" or brief.spec.targets or brief.spec.load_sources:
        return []
    if holds == "tables":
        return [output.name for output in outputs]
    for source in (taken.place for output in outputs for taken in output.taken):
        if brief.holds(source) != "tables" and not format_of(source):
            return []
    said = brief.text.lower().split()
    kinds = [kind for kind in ("csv", "jsonl", "json", "xlsx") if kind in said]
    return [f"*.{next(iter(kinds), 'parquet')}"]


def _clause_for(deed: str, chat: Chat, brief: Brief) -> str:
    clauses = clauses_in(brief.turns[0].text)
    if not 1 < len(clauses) <= _MOST_CLAUSES:
        return brief.turns[0].text
    about = "\n".join(f"{number}. {clause}" for number, clause in enumerate(clauses, 1))
    numbers = [str(number) for number in range(1, len(clauses) + 1)]
    choice = answer(chat, "find the words", about, f"Which line asks to {deed}?", numbers)
    return clauses[int(choice.answer) - 1]
