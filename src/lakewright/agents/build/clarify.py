"""Question: work out what the specification leaves open. Each check asks about one thing, and
only if neither the conversation nor the data settles it."""

from __future__ import annotations

import re
from pathlib import PurePath

from lakewright.agents.build import phrases
from lakewright.agents.build.spec import Source, Spec, Target
from lakewright.agents.build.views import tables_named
from lakewright.agents.build.workspace import Workspace
from lakewright.connectors import holds_tables, open_destination, open_source, pick_table
from lakewright.connectors.filesets import FILE_SETS, is_prefix, travels_as_files
from lakewright.core.errors import LakewrightError, NeedsInput, Notice
from lakewright.core.names import identifier
from lakewright.operators.many import matching

_EVERY_TABLE = re.compile(
    r"\b(?:all|every|each)\b.{0,12}\b(?:table|collection|sheet|split)s?\b|\b(?:whole|entire|everything)\b",
    re.I,
)
_SECRET = (
    "Which environment variable holds its token? Name the header too, if it is not a bearer token."
)
_FOLLOW_UPS = {  # by the error that a first look gave
    "login_needed": ("missing_secret", _SECRET),
    "login_refused": ("missing_secret", _SECRET),
    "missing_database": ("missing_database", "Which database?"),
    "ambiguous_records": ("ambiguous_records", "Which should I read?"),
}


def resolve(spec: Spec, workspace: Workspace, overwrite: bool, model_question: str | None) -> Spec:
    """The specification with every table and name filled in, or ``NeedsInput``."""
    spec = spec.model_copy(deep=True)
    _require_named_system(spec, workspace)
    if not spec.sources:
        raise _ask("missing_source", "Which data should I read? Give a path, a URL or conn:NAME.")
    outlines = {source.location: _outline(source, workspace) for source in spec.sources}
    _set_aside_described_sources(spec, outlines)
    _require_destination(spec, workspace)
    for source in spec.sources:
        _choose_tables(spec, source, outlines[source.location], workspace)
    _require_transformation(spec, workspace, model_question)
    _add_copies(spec, workspace)
    for target in spec.targets:
        _place(spec, target, workspace)
    if spec.is_incremental:
        _settle_increments(spec)
    elif spec.mode == "merge" and not spec.key:
        raise _ask("missing_key", "Which column or columns identify a row, for the merge?")
    _require_consent(spec, workspace, overwrite)
    return spec


def _settle_increments(spec: Spec) -> None:
    """Only the copies are incremental. What is built on them is built anew from all their rows."""
    if not any(target.copy_of for target in spec.targets):
        raise _ask(
            "missing_transformation",
            "Only tables that land unchanged in a database can be loaded incrementally. Say none to "
            "copy them, and add the transformation with `build --from` afterwards.",
        )
    if spec.mode == "replace" or spec.mark_deleted:
        spec.mode = "merge"
    spec.key = [] if spec.by_primary_key else spec.key


def _ask(code: str, message: str, subject: str | None = None) -> NeedsInput:
    return NeedsInput(Notice(code, subject, message))


def _which(kind: str, workspace: Workspace) -> str:
    """How to say which server of a kind is meant."""
    named = [
        name for name in workspace.settings.connections if workspace.kind(f"conn:{name}") == kind
    ]
    return (
        f"Give its URL, or one of the connections: {', '.join(named)}."
        if named
        else "Give its URL."
    )


def _require_named_system(spec: Spec, workspace: Workspace) -> None:
    if (kind := spec.source_kind) and kind not in (
        workspace.kind(s.location) for s in spec.sources
    ):
        raise _ask(
            "missing_source",
            f"Which {phrases.SERVERS[kind]} should I read? {_which(kind, workspace)}",
        )


def _outline(source: Source, workspace: Workspace) -> dict[str, list[str]]:
    try:
        propose = getattr(open_source(workspace.locate(source)), "proposed_options", dict)
        source.options |= propose()
        outline = workspace.catalog.outline(workspace.locate(source))
    except LakewrightError as error:
        if error.code in _FOLLOW_UPS or (
            error.code == "unset_variable" and "token" in source.options
        ):
            code, question = _FOLLOW_UPS.get(error.code, _FOLLOW_UPS["login_needed"])
            raise _ask(
                code, f"{error.message.rpartition('. ')[0]}. {question}", source.location
            ) from None
        if error.code == "ambiguous_value":
            options = (
                "day first or month first"
                if "date_order" in error.message
                else "a decimal point or a decimal comma"
            )
            cause = error.message.split(" Set the option")[0]
            raise _ask(
                error.code, f"{cause} Is it written with {options}?", source.location
            ) from None
        if error.code == "missing_extra":
            raise
        raise _ask(
            "source_failed", f"{error.message} What should I read instead?", source.location
        ) from None
    if not outline:
        raise _ask(
            "source_failed",
            f"{source.location} has no tables. What should I read?",
            source.location,
        )
    return outline


def _set_aside_described_sources(spec: Spec, outlines: dict[str, dict[str, list[str]]]) -> None:
    """A described table whose name and columns a source already has describes that source."""
    existing = {
        t.lower(): set(map(str.lower, c))
        for outline in outlines.values()
        for t, c in outline.items()
    }
    for target in list(spec.targets):
        columns = {column.name.lower() for column in target.columns}
        if (
            len(spec.targets) > 1
            and columns
            and columns <= existing.get(str(target.name).lower(), set())
        ):
            spec.described[str(target.name)] = target.columns
            spec.targets.remove(target)


def _require_destination(spec: Spec, workspace: Workspace) -> None:
    if spec.picture or all(target.destination or spec.destination for target in spec.targets):
        return
    message = (
        "Where should the result go? Name a file such as result.parquet, a bucket, or a "
        "database and a table."
    )
    if spec.chart and not spec.kind:
        message = (
            "Where should the chart go? Name a file such as chart.png, or a place for its table."
        )
    elif spec.kind in phrases.SERVERS:
        server = phrases.SERVERS[spec.kind]
        message = f"Which {server} database should it go to? {_which(spec.kind, workspace)}"
    elif spec.kind == "s3":
        message = "What is the bucket called?"
    elif spec.kind:
        message = f"What should the {spec.kind} file be called?"
    raise _ask("missing_destination", message)


def _choose_tables(
    spec: Spec, source: Source, outline: dict[str, list[str]], workspace: Workspace
) -> None:
    text = " ".join([spec.notes, *(target.instruction for target in spec.targets)])
    location = workspace.locate(source)
    problem = ""
    try:
        opened = open_source(location)
        source.tables = (
            list(matching(opened, location, [source.pattern], []).values())
            if source.pattern and not source.tables
            else [pick_table(opened, location, name) for name in source.tables]
        )
    except LakewrightError as error:
        source.tables, problem = [], f"{error.message} "
    if not source.tables and not problem:
        everything = len(outline) == 1 or any(target.columns for target in spec.targets)
        names = [*outline, *(PurePath(other.location).stem for other in spec.sources)]
        if everything or (_EVERY_TABLE.search(text) and not phrases.content_words(text, names)):
            source.tables = list(outline)
        else:
            source.tables = tables_named(outline, text)
    if not source.tables:
        listed = ", ".join(list(outline)[:40]) + (", ..." if len(outline) > 40 else "")
        question = problem or f"{source.location} has {len(outline)} tables: {listed}. "
        raise _ask("which_table", f"{question}Which should I read (or all)?", source.location)
    source.tables = list(dict.fromkeys(source.tables))


def _require_transformation(spec: Spec, workspace: Workspace, model_question: str | None) -> None:
    if model_question:
        raise _ask("missing_transformation", model_question)
    names = [name for source in spec.sources for name in source.tables]
    columns = [
        c
        for s in spec.sources
        for t, cs in workspace.catalog.outline(workspace.locate(s)).items()
        if t in s.tables
        for c in cs
    ]
    for target in spec.targets:
        found = phrases.content_words(target.instruction, names, columns)
        if target.columns or (found and not phrases.is_vague(found)):
            continue
        if found or not spec.as_is:
            raise _ask(
                "missing_transformation",
                "How should the data be transformed on the way? Say none to copy it as it is.",
            )
        target.about, target.instruction = target.instruction, ""


def _add_copies(spec: Spec, workspace: Workspace) -> None:
    """A target with nothing to transform becomes a copy of each source table."""
    tables = [(source.location, name) for source in spec.sources for name in source.tables]
    built = [target for target in spec.targets if target.instruction or target.columns]
    copies = []
    for target in (target for target in spec.targets if target not in built):
        own = [table for table in tables if table[1] == target.name] or tables
        if len(own) == 1:
            copies.append(target.model_copy(update={"copy_of": own[0]}))
        elif target.name or not workspace.is_database(target.destination or spec.destination or ""):
            built.append(
                target.model_copy(
                    update={"instruction": f"{target.about} Keep all rows and columns.".strip()}
                )
            )
        else:
            copies += [target.model_copy(update={"copy_of": table}) for table in own]
    several = len(built) > 1 or any(target.columns for target in built)
    if (
        spec.load_sources
        and (several or spec.reviewed or spec.replicates)
        and not copies
        and workspace.is_database(spec.destination or "")
    ):
        taken = {str(target.name).lower() for target in built}
        copies = [
            Target(copy_of=t, name=f"raw_{t[1]}" if t[1].lower() in taken else None) for t in tables
        ]
    spec.targets = [*copies, *built]


def _place(spec: Spec, target: Target, workspace: Workspace) -> None:
    """Give the target its destination and, in a database, its table."""
    target.destination = destination = target.destination or spec.destination or ""
    if not destination:  # it is only to be drawn
        target.name = target.name or identifier(PurePath(spec.picture or "").stem)
        return
    target.as_files = _goes_as_files(spec, target, workspace)
    if target.as_files or not workspace.is_database(destination):
        if (
            sum((other.destination or spec.destination) == destination for other in spec.targets)
            > 1
        ):
            message = f"{destination} holds one table, and there are several. Which database should they go to?"
            raise _ask("missing_destination", message)
        target.name = target.name or identifier(PurePath(destination).stem)
    elif not target.name and target.copy_of:
        target.name = target.copy_of[1].rsplit(".", 1)[-1]
    elif not target.name:
        target.name = identifier(f"{spec.sources[0].tables[0]}_result")
        target.assumed = f"Assumed: the table is called {target.name}."
    is_for_schema = target.copy_of or not any(other.copy_of for other in spec.targets)
    if spec.schema_name and is_for_schema and "." not in str(target.name):
        target.name = f"{spec.schema_name}.{target.name}"


def _goes_as_files(spec: Spec, target: Target, workspace: Workspace) -> bool:
    """A folder or a repository that goes to a folder or a bucket stays what it is: files."""
    source = spec.source(target.copy_of[0]) if target.copy_of else spec.sources[0]
    if len(spec.targets) > 1 or len(spec.sources) > 1:
        return False
    try:
        origin, destination = workspace.locate(source), workspace.locate(target.destination or "")
    except LakewrightError:  # the next check asks about it
        return False
    if (
        target.copy_of
        and not target.name
        and travels_as_files(
            origin, None if origin.kind in FILE_SETS else target.copy_of[1], destination
        )
    ):
        source.options |= (
            {"format": "files"} if origin.kind in FILE_SETS and origin.kind != "git" else {}
        )
        return True
    columns = workspace.catalog.outline(origin)[source.tables[0]] if is_prefix(destination) else []
    return {"path", "content"} <= set(columns)


def _require_consent(spec: Spec, workspace: Workspace, overwrite: bool) -> None:
    existing = []
    pictures = [Target(destination=spec.picture)] * bool(spec.picture)
    for target in (target for target in (*spec.targets, *pictures) if target.destination):
        at = target.destination or ""
        try:
            how = Source(location=at, options={"format": "files"} if target.as_files else {})
            destination = open_destination(workspace.locate(how))
            if destination.exists(target.name or ""):
                existing.append(
                    f"table '{target.name}' in {at}" if holds_tables(destination) else at
                )
        except LakewrightError as error:
            if error.code == "missing_extra":
                raise
            if error.code == "missing_database":
                raise _ask(error.code, f"Which database of {at} should it go to?", at) from None
            raise _ask(
                "destination_failed", f"{error.message} Where should the result go?", at
            ) from None
    subject = ", ".join(existing)
    only_adds = spec.mode == "append" and spec.mode_is_said
    if existing and not (only_adds or overwrite or subject in spec.overwrite):
        choice = "replace, append, merge by a column, or another name"
        raise _ask(
            "existing_target",
            f"This exists already: {subject}. What should I do: {choice}?",
            subject,
        )
    spec.overwrite = existing
