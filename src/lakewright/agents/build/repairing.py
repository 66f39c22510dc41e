"""Writing a query with a strong model: it sees whole profiles, and then its own errors."""

from __future__ import annotations

import re
from itertools import islice

from lakewright.agents.build.blocks import try_reply
from lakewright.agents.build.drafts import Draft, Writing
from lakewright.agents.build.inspecting import second_look
from lakewright.agents.build.prompts import render
from lakewright.catalog.references import overlaps
from lakewright.core.errors import LakewrightError, NeedsInput
from lakewright.models.chat import unfenced
from lakewright.models.protocol import Message
from lakewright.operators.sql import Sql

REPAIRS = 3
_MOST_JOINS, _MOST_TOOLS = 40, 3


def write_by_repairing(writing: Writing) -> Draft:
    history = _prompt(writing)
    workspace = writing.workspace
    kept: tuple[Draft, str] | None = None
    start = workspace.snapshot()
    earlier, purpose = _sent_back(writing), f"write {writing.step_id}"
    if earlier and _is_blamed(writing):
        asked = f"{writing.spec.objection}\nReply in the same form."
        history, earlier = [*history, Message("assistant", earlier), Message("user", asked)], None
    for _ in range(1 + REPAIRS):
        reply, is_settled = earlier or writing.chat.texts(purpose, history)[0], bool(earlier)
        earlier = None
        workspace.restore(start)
        try:
            draft, rows = try_reply(reply, writing)
        except NeedsInput:
            raise
        except LakewrightError as error:
            if error.code == "no_sandbox":
                raise
            failure, fault = error, writing.briefing.error(error)
        else:
            second_look(draft, rows, workspace, bool(writing.target.columns))
            if is_settled or not draft.doubts or (kept and kept[0].doubts == draft.doubts):
                return draft
            kept, found = (draft, reply), " and ".join(doubt.reason for doubt in draft.doubts)
            fault = f"The query ran, but {found}. Correct that, or repeat the query if it is meant."
        history += [
            Message("assistant", reply),
            Message("user", f"{fault}\nReply in the same form."),
        ]
    if kept:
        workspace.restore(start)
        try_reply(kept[1], writing)  # for the steps before its query
        return kept[0]
    raise writing.gave_up(unfenced(reply), failure)


def _sent_back(writing: Writing) -> str | None:
    """This table's reply in the attempt that a review objected to."""
    exchanges = reversed(writing.chat.exchanges) if writing.spec.objection else ()
    ours = (
        e.replies[0] for e in exchanges if e.purpose == f"write {writing.step_id}" and e.replies
    )
    return next(ours, None)


def _is_blamed(writing: Writing) -> bool:
    """An objection that names no table is held against all of them."""
    said = set(re.findall(r"\w+", writing.spec.objection.lower()))
    names = {str(target.name).lower() for target in writing.spec.targets if not target.copy_of}
    own = {writing.step_id.lower(), str(writing.target.name).lower()}
    return bool(own & said) or not names & said


def _prompt(writing: Writing) -> list[Message]:
    """As much about as many tables as fits, the most relevant first."""
    target, spec, budget = writing.target, writing.spec, writing.chat.prompt_characters
    described = {name.lower(): columns for name, columns in spec.described.items()}
    conversation = writing.conversation[-budget // 3 :]
    room = budget - len(conversation) - len(target.model_dump_json())
    shown: dict[str, str] = {}
    for table in writing.most_relevant():
        columns = {c.name: c.description for c in described.get(table.profile.name.lower(), [])}
        texts = (writing.briefing.full(table, columns, detail) for detail in (5, 1, 0))
        if text := next((t for t in texts if len(t) <= room // 2), None):
            if (
                isinstance(step := writing.workspace.steps[table.id], Sql)
                and len(step.query) < room // 4
            ):
                text += f"\nIt is an earlier target, which you may read. {step.description or ''}\n{step.query}"
            shown[table.id] = text + "\n"
            room -= len(text)
    tables = [
        table for table in writing.tables if table.id in shown
    ]  # in one order, for every target
    about = " ".join([target.instruction, *(f"{c.name} {c.description}" for c in target.columns)])
    discovery = writing.workspace.discovery
    system = render(
        "system",
        small=False,
        examples=discovery.pipelines(about, 2),
        tools=[tool for tool, _ in discovery.tools(about, _MOST_TOOLS)],
        operators=discovery.operators(about, 2),
        tool_example=discovery.tool_examples(about, 1)[0],
    )
    request = render(
        "request",
        tables=[shown[table.id] for table in tables],
        joins=list(islice(overlaps(tables), _MOST_JOINS)),
        conversation=conversation,
        notes=spec.file_notes,
        name=target.name,
        later=[t.name for t in spec.targets[spec.targets.index(target) + 1 :] if t.columns][:20],
        instruction=target.instruction,
        columns=target.columns,
    )
    return [
        Message("system", system),
        Message("user", request),
    ]
