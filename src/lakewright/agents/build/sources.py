"""A first look at each source and destination. What goes wrong there becomes a question."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from lakewright.agents.build.roles import Brief, Roles
from lakewright.agents.conversation import question
from lakewright.agents.places import DOCUMENTS, with_password
from lakewright.catalog.catalog import Catalog
from lakewright.catalog.folders import files_in
from lakewright.catalog.lake import Origin
from lakewright.connectors import open_destination, open_source
from lakewright.core.errors import LakewrightError, PlanRefused
from lakewright.core.locations import format_of, locate
from lakewright.plan.policy import require_any_writable

_WHICH_SECRET = (
    "Which environment variable holds its token? Name the header too, if it is not a bearer token."
)
_FOLLOW_UPS = {  # by the error that the first look gave
    "login_needed": ("missing_secret", _WHICH_SECRET),
    "login_refused": ("missing_secret", _WHICH_SECRET),
    "missing_database": ("missing_database", "Which database?"),
    "ambiguous_records": ("ambiguous_records", "Which should I read?"),
}


def open_sources(roles: Roles, brief: Brief, catalog: Catalog) -> list[Origin]:
    """Each source that may be read, with the options that reading it takes."""
    origins = {source.location: source for source in _given_sources(roles, brief)}
    for read in roles.reads:
        origins.setdefault(read.place, Origin(location=read.place)).options |= read.options
    opened = [found for one in origins.values() for found in _opened(one, brief, catalog)]
    for step in brief.saved.steps if brief.saved else ():
        for place in (place for place in step.reads() if place.location not in origins):
            origins[place.location] = Origin(location=place.location, options=place.options)
            with suppress(LakewrightError):  # which may be just what the change is to mend
                _outline(origins[place.location], brief, catalog)
                opened.append(origins[place.location])
    return opened


def _given_sources(roles: Roles, brief: Brief) -> Iterator[Origin]:
    """Those given beside the request, less any that an answer has put another in the place of."""
    listed = {read.place for read in roles.reads}
    answers = [t.text for t in brief.turns if t.question and t.question.code == "source_failed"]
    named = [p for p in brief.places if any(p.spelling in answer for answer in answers)]
    has_another = any(place.location in listed for place in named)
    for source in brief.spec.sources:
        has_failed = brief.was_asked("source_failed", source.location)
        if not (has_failed and has_another and source.location not in listed):
            location = with_password(source.location, brief.turns, brief.places)
            yield source.model_copy(update={"location": location}, deep=True)


def require_destinations(roles: Roles, brief: Brief) -> None:
    """Each may be written and, if it is a database, can be reached."""
    for write in roles.writes:
        try:
            at = locate(write.place, brief.folder, brief.settings, write.options, lenient=True)
            require_any_writable(at, brief.settings)
        except LakewrightError as error:
            if error.code == "write_forbidden":
                raise PlanRefused([error.notice]) from None
        if brief.holds(write.place) != "tables":
            continue
        try:
            at = locate(write.place, brief.folder, brief.settings, write.options)
            open_destination(at).exists("lakewright")
        except LakewrightError as error:
            if error.code == "missing_extra":
                raise
            if error.code == "missing_database":
                message = f"Which database of {write.place} should it go to?"
                raise question(error.code, message, write.place) from None
            message = f"{error.message} Where should the result go?"
            raise question("destination_failed", message, write.place) from None


def _opened(origin: Origin, brief: Brief, catalog: Catalog) -> Iterator[Origin]:
    """A folder of different tables stands for each of them. One whose files have the same columns
    stays one source, so that files which come later are read too."""
    if format_of(origin.location) in DOCUMENTS:
        origin.options.setdefault("format", "files")
    parts = [origin]
    if "format" not in origin.options:
        files = files_in(origin.location, brief.folder, brief.settings)
        parts = [origin.model_copy(update={"location": file}, deep=True) for file in files]
    outlines = [_outline_or_question(part, origin.location, brief, catalog) for part in parts]
    shapes = {
        (format_of(part.location), *map(frozenset, outline.values()))
        for part, outline in zip(parts, outlines, strict=True)
    }
    is_one_table = len(shapes) == 1 and brief.holds(parts[0].location) != "tables"
    yield from [origin] if is_one_table and parts[0].location != origin.location else parts


def _outline(origin: Origin, brief: Brief, catalog: Catalog) -> dict[str, list[str]]:
    return catalog.outline(locate(origin.location, brief.folder, brief.settings, origin.options))


def _outline_or_question(
    origin: Origin, subject: str, brief: Brief, catalog: Catalog
) -> dict[str, list[str]]:
    """``subject`` is the place that the user named. The name of a file inside it is data, and a
    question's subject is shown to whoever settles the roles."""
    try:
        opened = open_source(locate(origin.location, brief.folder, brief.settings, origin.options))
        origin.options |= getattr(opened, "proposed_options", dict)()
        outline = _outline(origin, brief, catalog)
    except LakewrightError as error:
        if error.code == "missing_extra":
            raise
        raise _follow_up(error, origin, subject) from None
    if not outline:
        message = f"{origin.location} has no tables. What should I read?"
        raise question("source_failed", message, subject)
    return outline


def _follow_up(error: LakewrightError, origin: Origin, subject: str) -> LakewrightError:
    lacks_token = error.code == "unset_variable" and "token" in origin.options
    cause = "login_needed" if lacks_token else error.code
    if cause in _FOLLOW_UPS:
        code, text = _FOLLOW_UPS[cause]
        return question(code, f"{error.message.rpartition('. ')[0]}. {text}", subject)
    if cause == "ambiguous_value":
        is_date = "date_order" in error.message
        ways = "day first or month first" if is_date else "a decimal point or a decimal comma"
        fact = error.message.split(" Set the option")[0]
        return question(cause, f"{fact} Is it written with {ways}?", subject)
    return question("source_failed", f"{error.message} What should I read instead?", subject)
