"""Holding each step to the roles that were settled before any data was seen."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from lakewright.agents.build.roles import Brief, Roles, Write
from lakewright.agents.lake import Origin
from lakewright.agents.workspace import Workspace
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import locate, stem_of
from lakewright.core.names import identifier
from lakewright.operators.extract import Extract
from lakewright.operators.load import Load
from lakewright.operators.step import Member, Place, Step
from lakewright.plan.review import plain_table


@dataclass(frozen=True)
class Target:
    """One table or file that a load writes."""

    load: Load  # of that table alone
    write: Write | None  # the role that allows it; None if the saved plan wrote it already
    name: str = ""  # the entry of the role's `tables` that it is


@dataclass
class Guard:
    roles: Roles
    brief: Brief
    origins: Sequence[Origin]
    workspace: Workspace

    def require_readable(self, step: Step) -> None:
        for place in step.reads():
            if not self._is_readable(place):
                listed = ", ".join(origin.location for origin in self.origins)
                message = (
                    f"It may not read {place.location} like that. The sources are: {listed}. Those "
                    "that are not local files keep the options that they have."
                )
                raise LakewrightError("write_not_asked", message, step=step.id)

    def options_for(self, location: str) -> dict[str, Any]:
        """Those that were settled for a source."""
        given = {origin.location: origin.options for origin in self.origins}
        return next((options for at, options in given.items() if self._is_in(location, at)), {})

    def targets(self, load: Load) -> list[Target]:
        """Each table that a load writes, once its input has run. Any other than those asked for
        is an error."""
        report = self.workspace.reports[load.needs[0]]
        members: list[Member] = report.members if load.inputs == load.needs else []
        if members:
            return [self._target(load.for_member(m), {m.name}, load) for m in members]
        return [self._target(load, self._source_tables(load), load)]

    def unwritten(self, targets: Sequence[Target]) -> Iterator[tuple[Write, str]]:
        """What was asked for, and is written by none of these."""
        for write in self.roles.writes:
            written = {target.name for target in targets if target.write is write}
            is_one_file = self.brief.holds(write.place) == "one table"
            for name in [] if is_one_file else write.tables:
                if name not in written:
                    yield write, name
            if not written and (is_one_file or not write.tables):
                yield write, ""

    def _target(self, one: Load, sources: set[str], whole: Load) -> Target:
        for write in self.roles.writes:
            name = self._allowed_as(one, write, sources)
            if name is not None and self._may_set(one.place, write.options):
                return Target(one, write, name)
        for old in self.brief.saved.loads if self.brief.saved else ():
            if old.place == whole.place and _renames(old) == _renames(whole):
                return Target(one, None)
        asked = "; ".join(" ".join([w.place, *w.tables]) for w in self.roles.writes)
        message = f"The user did not ask to write {one.place}. The writes are fixed: {asked or 'none new'}."
        raise LakewrightError("write_not_asked", message, step=whole.id)

    def _allowed_as(self, load: Load, write: Write, sources: set[str]) -> str | None:
        holds = self.brief.holds(write.place)
        if holds == "files" and write.tables:
            prefix = f"{write.place.rstrip('/')}/"
            if not load.destination.startswith(prefix):
                return None
            written = load.destination.removeprefix(prefix).lower()
        elif load.destination != write.place:
            return None
        elif holds != "tables":
            return ""
        else:
            written = plain_table(load.place.table or "")
        kept = {name.lower() for name in sources} - set(map(_own_name, write.except_tables))
        for name in sorted(write.tables, key=lambda name: "*" in name):
            spellings = {name.replace("*", own) for own in kept} if "*" in name else {name}
            if written in map(plain_table, spellings):
                return name
        return None

    def _source_tables(self, load: Load) -> set[str]:
        """The own names of the source tables whose rows reach a load."""
        steps = self.workspace.needed(*load.inputs)
        references = [name for step in (*steps, load) for name in step.inputs]
        names = {name.partition(".")[2] for name in references} - {""}
        for step in steps:
            if isinstance(step, Extract) and not step.is_many:
                entries = self.workspace.lake.entries.values()
                own = [e.table for e in entries if e.source == step.source and not e.named_table]
                name = (
                    _own_name(step.table) if step.table else next(iter(own), stem_of(step.source))
                )
                names |= {name, identifier(name)}
        return names

    def _is_readable(self, place: Place) -> bool:
        steps = self.brief.saved.steps if self.brief.saved else []
        saved = [(old.location, old.options) for step in steps for old in step.reads()]
        given = [(origin.location, origin.options) for origin in self.origins]
        given += [(read.place, read.options) for read in self.roles.reads]
        if self.brief.saved:
            given += [(load.destination, load.options) for load in self.brief.saved.loads]
        return any(
            self._is_in(place.location, location) and self._may_set(place, options)
            for location, options in (*saved, *given)
        )

    def _is_in(self, location: str, place: str) -> bool:
        """Whether it is that place or, of a folder or a bucket, a path or pattern inside it."""
        if location == place:
            return True
        prefix = f"{place.rstrip('/')}/"
        inner = location.removeprefix(prefix)
        is_plain = "${" not in inner and not any(p.startswith(".") for p in PurePath(inner).parts)
        return location.startswith(prefix) and is_plain and self.brief.holds(place) == "files"

    def _may_set(self, place: Place, settled: Mapping[str, Any]) -> bool:
        """A server's options could lead to another server. A local file's only say how to read it."""
        changed = {key: value for key, value in place.options.items() if settled.get(key) != value}
        if changed == {"format": "files"} and self.brief.holds(place.location) == "files":
            return True
        at = locate(place.location, self.brief.folder, self.brief.settings, lenient=True)
        return not changed or (at.is_local and "${" not in str(changed))


def _own_name(table: str) -> str:
    return table.rpartition(".")[2].strip('"').lower()


def _renames(load: Load) -> dict[str, str]:
    return {name: own.table for name, own in load.overrides.items() if own.table}
