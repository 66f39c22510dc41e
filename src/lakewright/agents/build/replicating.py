"""Copies of many tables: the words that ask for them, and one extract and one load for them all."""

from __future__ import annotations

import re
from collections.abc import Sequence

from lakewright.agents.briefing import sql_name
from lakewright.agents.build import phrases
from lakewright.agents.build.spec import Source, Spec
from lakewright.agents.build.workspace import Workspace
from lakewright.catalog.words import STOP_WORDS
from lakewright.connectors import open_source
from lakewright.connectors.protocol import Selective
from lakewright.core.locations import connection_name, stem_of
from lakewright.core.names import identifier, unused
from lakewright.operators.deletions import DEFAULT_MARK
from lakewright.operators.extract import Extract
from lakewright.operators.load import Load
from lakewright.operators.sql import Sql
from lakewright.operators.step import Step
from lakewright.plan.plan import Plan

_PATTERN = r"(?<![\w.(])[\"'`]?(\w+(?:\.\w*|_)\*\w*)[\"'`]?"
_SCHEMA = (
    r"\b(?P<way>into|to|under|in|of|from)?\s*(?:(?:the|a)\s+)?(?:schema\s+(?:called\s+|named\s+)?"
    r"[\"'`]?(?P<after>\w+)[\"'`]?|[\"'`]?(?P<before>\w+)[\"'`]?\s+schema\b)"
)
_CURSOR = (
    r"\b(?:incremental(?:ly)?|(?:only )?(?:the )?(?:new|changed|updated)(?: (?:and|or) \w+)? rows(?: only)?)"
    r",?\s+(?:by|on|using|based on|with(?: the)?(?: cursor)?)\s+(?:the\s+)?(\w+)(?: column| as (?:the|a) cursor)?"
    r"|\b(?:with |using )?(?:(?:the|a) )?cursor(?: on| is|:)? (\w+)|\b(?:with|using) (\w+) as (?:the|a) cursor"
)
_MARKS = (
    r"\b(?:mark|flag)(?:ing)? (?:the )?"
    r"(?:deleted rows|deletes|deletions|rows (?:that (?:are|were) )?deleted(?: at the source)?)"
)
_BY_KEY = r"\b(?:(?:merg|upsert)\w*(?: them)? )?(?:on|by|using) (?:the(?:ir)? )?primary keys?"


def read_replication(spec: Spec, text: str, workspace: Workspace) -> str:
    """Take in a pattern, a schema, a cursor and marks. ``text`` has \\1 for the destination."""
    source = next((s for s in spec.sources if workspace.is_database(s.location)), None)
    if source is None:
        return text

    def taken(pattern: str) -> re.Match[str] | None:
        nonlocal text
        if match := re.search(pattern, text, re.I):
            text = phrases.without(text, phrases.Phrase("", *match.span()))
        return match

    for match in reversed(list(re.finditer(_SCHEMA, text, re.I))):
        names = (match["after"], match["before"])
        if name := next((n for n in names if n and n.lower() not in (*STOP_WORDS, "same")), None):
            if match["way"] in ("into", "to", "under") or "\x01" in text[: match.start()]:
                spec.schema_name = name
            elif match["way"]:
                source.pattern = f"{name}.*"
            else:
                continue
            text = phrases.without(text, phrases.Phrase("", *match.span()))
    if found := taken(_PATTERN):
        source.pattern = found[1]
    if found := taken(_CURSOR):
        spec.cursor = next(filter(None, found.groups()))
    spec.mark_deleted |= bool(taken(_MARKS))
    spec.by_primary_key |= bool(taken(_BY_KEY))
    return text


def grouped(plan: Plan, spec: Spec, workspace: Workspace) -> Plan:
    """The plan with each database's plain copies as two steps, which read one snapshot."""
    groups: dict[tuple[str, str], list[tuple[Extract, Load]]] = {}
    for load in plan.loads:
        read = plan.step(load.inputs[0])
        if isinstance(read, Extract) and read.table and load.table and not read.options:
            groups.setdefault((read.source, load.destination), []).append((read, load))
    for (location, _), copies in groups.items():
        names = {str(read.table).rsplit(".", 1)[-1] for read, _ in copies}
        is_own = all(s in plan.steps for pair in copies for s in pair) and len(names) == len(copies)
        is_database = isinstance(open_source(workspace.locate(location)), Selective)
        if is_own and (spec.replicates or (len(copies) > 1 and is_database)):
            plan = _together(plan, copies, spec, spec.source(location), workspace)
    return plan


def _together(
    plan: Plan,
    copies: Sequence[tuple[Extract, Load]],
    spec: Spec,
    source: Source,
    workspace: Workspace,
) -> Plan:
    ids, first = [step.id for step in plan.steps], copies[0][1]
    names = {read.id: str(read.table).rsplit(".", 1)[-1] for read, _ in copies}
    wanted = _chosen([str(read.table) for read, _ in copies], source, workspace)
    label = (
        connection_name(source.location)
        if source.location.startswith("conn:")
        else stem_of(source.location)
    )
    extract = Extract(
        id=unused(f"{identifier(label.split('?')[0])[:40]}_source", ids),
        source=source.location,
        tables=wanted,
        cursor=spec.cursor,
    )
    prefix = f"{spec.schema_name}." if spec.schema_name else ""
    renamed = {
        names[read.id]: {"table": table}
        for read, load in copies
        if (table := str(load.table).removeprefix(prefix)) != names[read.id]
    }
    load = Load.model_validate(
        {
            "id": unused(workspace.new_id(spec.schema_name or "raw"), [*ids, extract.id]),
            "inputs": [extract.id],
            "destination": first.destination,
            "schema": spec.schema_name,
            "mode": first.mode,
            "key": first.key,
            "mark_deleted": spec.mark_deleted,
            "overrides": renamed,
        }
    )
    gone = {step.id for pair in copies for step in pair}
    rest = [step for step in plan.steps if step.id not in gone]
    holder = load.id if spec.is_incremental else extract.id  # the load has the whole history
    mark = f" exclude ({DEFAULT_MARK})" * spec.mark_deleted
    alive = f" where not {DEFAULT_MARK}" * spec.mark_deleted
    views: list[Step] = [
        Sql(
            id=old,
            inputs=[f"{holder}.{name}"],
            query=f"select *{mark} from {holder}.{sql_name(name)}{alive}",
        )
        for old, name in names.items()
        if any(old in step.inputs for step in rest)
    ]
    return plan.model_copy(update={"steps": [extract, load, *views, *rest]})


def _chosen(tables: list[str], source: Source, workspace: Workspace) -> list[str]:
    """As a pattern where the user meant one, so that a new table is picked up by itself."""
    opened = open_source(workspace.locate(source))
    if source.pattern and set(tables) == set(source.tables):
        return [source.pattern]
    if isinstance(opened, Selective) and len(tables) > 1 and set(tables) == set(opened.tables()):
        return ["*", *(table for table in tables if table not in opened.base_tables())]
    return tables
