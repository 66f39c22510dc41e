"""The words of a small model's form, matched with the tables and columns that the sources have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from lakewright.agents.conversation import question
from lakewright.agents.small.form import EVERY_TABLE, Form, Output, Taken, without_places, words_in
from lakewright.agents.small.replies import Replies
from lakewright.agents.workspace import Workspace
from lakewright.catalog.lake import Entry, Lake
from lakewright.catalog.words import mentions, words
from lakewright.connectors import open_source
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import locate

_LISTED_TABLES = 40


def tables_for(output: Output, lake: Lake, replies: Replies) -> list[Entry]:
    """The tables that an output takes, and then any other that its change speaks of."""
    known = list(lake.entries.values())
    found = [
        entry
        for taken in output.taken
        for entry in _meant(taken, known, replies, bool(output.left_out))
    ]
    left_out = [entry for word in output.left_out for entry in _called(word, known)]
    if len(found) == 1:
        spoken_of = mentions(
            [*(e.own_name for e in known), *found[0].columns], words(output.change)
        )
        found += [entry for entry in known if entry.own_name in spoken_of]
    return list({entry.id: entry for entry in found if entry not in left_out}.values())


def columns_called(wanted: Sequence[str], columns: Sequence[str]) -> list[str]:
    """By their very names, or else by their words, so that "loan_ids" finds `loan_id`."""
    known = {" ".join(words(column)): column for column in columns}
    known |= {column.lower(): column for column in columns}
    found = (known.get(name.lower()) or known.get(" ".join(words(name))) for name in wanted)
    return list(filter(None, found))


def overlooked(form: Form, output: Output, workspace: Workspace, replies: Replies) -> list[str]:
    """The destination's own tables and schemas that the request names, and the form does not."""
    brief, held = replies.brief, []
    if brief.holds(output.into) == "tables":
        with suppress(LakewrightError):  # it does not exist yet, or cannot be read
            held = open_source(locate(output.into, brief.folder, brief.settings)).tables()
    used = [one.name for one in form.outputs] + [e.table for e in workspace.lake.entries.values()]
    used += [column for entry in workspace.lake.entries.values() for column in entry.columns]
    accounted_for = {part.lower() for name in used for part in name.split(".")}
    said = {word.lower() for word in words_in(without_places(brief))}
    names = {part for table in held for part in table.lower().split(".")}
    return sorted((names & said) - accounted_for)


def left_over(
    form: Form, entries: Sequence[Entry], workspace: Workspace, replies: Replies
) -> list[str]:
    """The columns and values that the request names, and no setting of the form accounts for.
    They are a sign, in any language, that it asks for more than a copy."""
    lake, briefing = workspace.lake, workspace.briefing
    used = [*form.cursors, *form.key, *(w for rule in form.checks for w in rule.split())]
    used += [part for output in form.outputs for part in (output.name, *output.name.split("."))]
    used += [entry.own_name for entry in lake.entries.values()]
    for other in entries[1:]:  # what they are joined on
        used += columns_called(other.columns, entries[0].columns)
    text = without_places(replies.brief)
    names = [column for entry in entries for column in entry.columns]
    names += [value for entry in entries for value in briefing.values(lake, entry.id, text)]
    names += [word for word in words_in(text) if word.isdigit() and len(word) > 1]
    standing = mentions([*names, *filter(None, used)], words(text))
    accounted_for = [words(name) for name in used]
    return [name for name in standing if words(name) not in accounted_for]


def _meant(
    taken: Taken, known: Sequence[Entry], replies: Replies, has_exceptions: bool
) -> list[Entry]:
    """By the user's answer, or the model's word, or else by being the only one that is named."""
    inside = f"{taken.place.rstrip('/')}/"
    here = [
        entry for entry in known if entry.source == taken.place or entry.source.startswith(inside)
    ]
    if taken.table == EVERY_TABLE:  # of the schemas that the request names, if it names any
        said = words_in(without_places(replies.brief))
        named_ones = [e for e in here if "." in e.table and e.table.partition(".")[0] in said]
        return named_ones if named_ones and not has_exceptions else here
    if len(here) == 1 and not taken.table:
        return here
    answered = [entry for word in replies.words_to("which_table") for entry in _called(word, here)]
    found = _called(taken.table, here) or answered
    if found:
        return found
    named = mentions([entry.own_name for entry in here], words(replies.brief.text))
    found = [entry for entry in here if entry.own_name in named]
    if len(found) == 1 or (len(here) == 1 and not here[0].dialect):
        return found or here
    listed = ", ".join(entry.table for entry in here[:_LISTED_TABLES])
    raise question("which_table", f"The tables are: {listed}. Which should I read?")


def _called(word: str, entries: Sequence[Entry]) -> list[Entry]:
    """The tables that have this name, or else that fit it as a pattern or are in it as a schema."""
    word = word.lower().removeprefix("public.").removeprefix("main.")
    tests: tuple[Callable[[str], bool], ...] = (
        lambda table: table == word,
        lambda table: words(table.rpartition(".")[2]) == words(word),
        lambda table: fnmatchcase(table, word) and table.count(".") == word.count("."),
        lambda table: table.startswith(f"{word}.") or (word == "public" and "." not in table),
    )
    found = ([entry for entry in entries if test(entry.table.lower())] for test in tests)
    return next(filter(None, found), [])
