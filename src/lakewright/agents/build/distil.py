"""Reason: a model with room for the whole conversation reviews what code read from it.

It chooses among the locations that the user named, by number, and any name it gives must stand in
the user's own words. So it can correct a reading, but cannot send data anywhere new: a destination
is only ever a location that code found the user's words sending something to.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from pydantic import BaseModel, Field

from lakewright.agents.briefing import asked
from lakewright.agents.build.mentions import find_mentions
from lakewright.agents.build.prompts import render
from lakewright.agents.build.spec import Column, Source, Spec, Target
from lakewright.agents.build.workspace import Workspace
from lakewright.catalog.words import rank, words
from lakewright.connectors.protocol import Mode
from lakewright.core.errors import LakewrightError
from lakewright.engine.entries import Turn
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message

_TABLES_LISTED = 150


class Chosen(BaseModel):
    location: int
    tables: list[str] = Field([], description="of a database: those needed; empty if unclear")


class Wanted(BaseModel):
    name: str | None = Field(None, description="the table name that the user gave, if any")
    destination: int | None = Field(None, description="null unless the user named one")
    instruction: str = Field(
        "", description="all that the user asked of it; empty for a plain copy"
    )
    columns: list[str] = Field([], description="all its columns, if the user listed them all")


class Distilled(BaseModel):
    sources: list[Chosen]
    targets: list[Wanted]
    load_sources: bool = False
    mode: Mode = "replace"
    key: list[str] = Field([], description="for a merge: the columns that identify a row")
    question: str | None = None


def distil(
    spec: Spec, turns: Sequence[Turn], workspace: Workspace, chat: Chat
) -> tuple[Spec, str | None]:
    """The reviewed specification, and what the model would ask about the transformation."""
    said = "\n".join(turn.text for turn in turns)
    mentioned = find_mentions(said, workspace.folder, workspace.settings)
    known = [source.location for source in spec.sources]
    written = [at for at in (spec.destination, *(t.destination for t in spec.targets)) if at]
    others = [file for m in mentioned for file in workspace.files_in(m.location)]
    locations = list(dict.fromkeys([*known, *written, *others]))
    sources = {at: spec.source(at) if at in known else Source(location=at) for at in locations}
    only_written = {at for at in written if at not in known and not workspace.is_database(at)}
    tables = {
        at: None if at in only_written else _tables(s, said, workspace) for at, s in sources.items()
    }
    described = {target.name: target for target in spec.targets if target.columns}

    def accept(reply: Distilled) -> None:
        numbers = [s.location for s in reply.sources] + [t.destination for t in reply.targets]
        if wrong := [n for n in numbers if n is not None and not 1 <= n <= len(locations)]:
            raise ValueError(f"There is no location {wrong[0]}.")
        for number in (target.destination for target in reply.targets if target.destination):
            if locations[number - 1] not in written:
                raise ValueError(f"The user did not say to write to location {number}. Use null.")
        allowed = {*described, *(name for names in tables.values() for name in names or [])}
        for name in (target.name for target in reply.targets if target.name):
            if name not in allowed and not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", said):
                raise ValueError(f"The user never wrote the name '{name}'. Use theirs, or null.")
        if not reply.targets:
            raise ValueError("Give at least one target, with a null destination if none is named.")

    prompt = render(
        "distil",
        turns=turns,
        asked=asked,
        spec=spec,
        locations=locations,
        tables=tables,
        described=described,
        written=written,
    )
    reply = chat.typed("understand", [Message("user", prompt)], Distilled, accept)

    reviewed = spec.model_copy(
        update={"mode": reply.mode, "key": reply.key, "targets": [], "reviewed": True}
    )
    reviewed.load_sources, reviewed.as_is = reply.load_sources, not reply.question
    reviewed.sources, reviewed.mode_is_said = [], reply.mode == spec.mode
    for chosen in reply.sources:
        source = sources[locations[chosen.location - 1]]
        reviewed.sources.append(
            source.model_copy(
                update={"tables": source.tables or ([] if source.pattern else chosen.tables)}
            )
        )
    for wanted in reply.targets:
        columns = [Column(name=name) for name in wanted.columns]
        target = described.get(wanted.name) or Target(
            instruction=wanted.instruction, columns=columns
        )
        at = locations[wanted.destination - 1] if wanted.destination else None
        reviewed.targets.append(target.model_copy(update={"name": wanted.name, "destination": at}))
    reviewed.destination = next((t.destination for t in reviewed.targets if t.destination), None)
    return reviewed, reply.question


def _tables(source: Source, said: str, workspace: Workspace) -> list[str] | None:
    """A location's tables, the likeliest first if there are many. None if it cannot be read."""
    try:
        outline = workspace.catalog.outline(workspace.locate(source))
    except LakewrightError:
        return None
    names = list(outline)
    if len(names) <= _TABLES_LISTED:
        return names
    documents = [words(" ".join([name, name, *columns])) for name, columns in outline.items()]
    return [names[position] for position, _ in rank(words(said), documents)[:_TABLES_LISTED]]
