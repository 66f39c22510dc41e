"""`build` with a small model: it fills in a form and writes queries, and code makes the steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, get_args

from lakewright.agents import charts
from lakewright.agents.build.copies import land_sources
from lakewright.agents.build.draft import Draft
from lakewright.agents.build.roles import Brief, Roles, Write
from lakewright.agents.conversation import question
from lakewright.agents.lake import Entry
from lakewright.agents.loop import ends_the_work
from lakewright.agents.places import PICTURES
from lakewright.agents.small.changes import change_plan
from lakewright.agents.small.decisions import answer
from lakewright.agents.small.form import CHART, EVERYTHING, NONE, PYTHON, Form, Output
from lakewright.agents.small.roles import SURE, RoleReader
from lakewright.agents.small.transformations import Transformer
from lakewright.agents.tools import step_from
from lakewright.catalog.words import words
from lakewright.connectors import holds_tables
from lakewright.connectors.filesets import FILE_SETS
from lakewright.core.errors import LakewrightError, PlanRefused
from lakewright.core.locations import format_of, stem_of
from lakewright.models.chat import Chat
from lakewright.operators.chart import Chart
from lakewright.operators.load import Load

_ORDERED = ("number", "date", "timestamp", "instant", "text")  # what a cursor can be
_LISTED_TABLES = 40


@dataclass
class SmallAuthor:
    chat: Chat
    form: Form = field(default_factory=Form)

    def assign_roles(self, brief: Brief) -> Roles:
        if brief.saved:
            return Roles()
        roles, self.form = RoleReader(self.chat, brief).read()
        return roles

    def write(self, draft: Draft, aids: Sequence[str]) -> None:
        if draft.brief.saved:
            change_plan(draft, self.chat)
        elif draft.brief.spec.targets or draft.brief.spec.load_sources:
            _write_specified(draft, Transformer(draft, self.chat, aids))
        else:
            _Assembly(draft, self.form, self.chat, Transformer(draft, self.chat, aids)).put_all()


def _write_specified(draft: Draft, transformer: Transformer) -> None:
    """A table that cannot be written does not keep the others from being."""
    land_sources(draft)
    write, failures = draft.roles.writes[0], []
    for target in draft.brief.spec.targets:
        try:
            result = transformer.specified(target)
            table = target.name if draft.brief.holds(write.place) == "tables" else None
            load_id = draft.workspace.new_id(f"load_{target.name}")
            draft.put(Load(id=load_id, inputs=[result], destination=write.place, table=table))
        except LakewrightError as error:
            if ends_the_work(error):
                raise
            failures.append(f"{target.name}: {error.message}")
    if failures:
        raise LakewrightError("transformation_failed", "\n".join(failures))


@dataclass
class _Assembly:
    draft: Draft
    form: Form
    chat: Chat
    transformer: Transformer
    _made: dict[str, str] = field(default_factory=dict)  # a step, by its tables and its change

    def __post_init__(self) -> None:
        self.workspace, self.reader = self.draft.workspace, RoleReader(self.chat, self.draft.brief)

    def put_all(self) -> None:
        last = ""
        for output in self.form.outputs:
            try:
                last = self._put(output)
            except PlanRefused as refusal:
                if refusal.code in ("destructive_request", "write_forbidden"):
                    raise
                self._cannot(output, refusal)
            except LakewrightError as error:
                if ends_the_work(error):
                    raise
                self._cannot(output, error)
        if self.form.also == CHART and not self.draft.unmet:
            self._draw(last)

    def _cannot(self, output: Output, error: LakewrightError) -> None:
        self.draft.unmet[self.draft.brief.turns[0].text] = error.message

    def _put(self, output: Output) -> str:
        """The steps of one output. It gives the step whose rows are loaded."""
        entries = self._entries(output)
        write = next(write for write in self.draft.roles.writes if write.place == output.into)
        takes_tables = self.draft.brief.holds(write.place) == "tables"
        if output.change or (len(entries) > 1 and (output.name or not takes_tables)):
            return self._one_table(output, entries, write)
        databases = [entry for entry in entries if holds_tables(entry.opened)]
        if len(databases) > 1 and not self.form.checks:
            self._many_tables(output, databases, write)
            entries = [entry for entry in entries if entry not in databases]
        results = [self._one_table(output, [entry], write) for entry in entries]
        return results[-1] if results else ""

    def _one_table(self, output: Output, entries: list[Entry], write: Write) -> str:
        first, workspace = entries[0], self.workspace
        own_name = first.table.rpartition(".")[2] if first.dialect else first.table
        label = output.name or (own_name if write.tables else stem_of(write.place))
        cursor = self._cursor(first)
        names = [self._extract(first, cursor, write), *(entry.id for entry in entries[1:])]
        result, made = names[0], repr((names, output.change))
        if output.change or len(entries) > 1:
            if made not in self._made:
                wants_code = self.form.also == PYTHON
                self._made[made] = self.transformer.changed(label, names, output.change, wants_code)
            result = self._made[made]
        result = self._checked(result, label)
        settings = self._loading(bool(cursor))
        if settings["mode"] == "merge":
            settings["key"] = self._key(first, result)
        if write.tables:
            settings |= {"schema": output.schema, "table": label}
        self._load(workspace.new_id(f"load_{label}"), result, write, settings, cursor)
        return result

    def _many_tables(self, output: Output, entries: list[Entry], write: Write) -> None:
        """One extract and one load for each schema, which read one snapshot."""
        groups: dict[tuple[str, str], list[Entry]] = {}
        for entry in entries:
            groups.setdefault((entry.source, entry.table.rpartition(".")[0]), []).append(entry)
        everything = self.workspace.lake.entries.values()
        for (source, schema), group in groups.items():
            siblings = [
                e for e in everything if (e.source, e.table.rpartition(".")[0]) == (source, schema)
            ]
            data: dict[str, Any] = {"source": source, "tables": [entry.table for entry in group]}
            if not {entry.table.rpartition(".")[2] for entry in group} & set(output.taken):
                usual = {"duckdb": "main.", "postgres": "public."}.get(str(group[0].dialect), "")
                data["tables"] = [f"{schema}.*" if schema else f"{usual}*"]
                data["exclude"] = [entry.table for entry in siblings if entry not in group]
            cursors = {e.table.rpartition(".")[2]: self._named_cursor(e) for e in group}
            shared = next(filter(None, cursors.values()), None)
            if self.form.only_new and not shared:
                raise LakewrightError(
                    "unknown_column", "Name the column that shows which rows are new."
                )
            data["cursor"] = shared
            data["overrides"] = {n: {"cursor": c} for n, c in cursors.items() if c and c != shared}
            extract = self.workspace.new_id(
                f"{schema or stem_of(source.removeprefix('conn:'))}_source"
            )
            because = {"cursor": self.reader.clause_with(shared or EVERYTHING)}
            self.draft.put(step_from({"id": extract, "op": "extract", **data}), because)
            settings = self._loading(bool(shared)) | {"schema": output.schema}
            named = {
                n.rpartition(".")[2]: self._columns(self.form.key, e.columns)
                for e in group
                for n in [e.table]
            }
            if settings["mode"] == "merge":
                settings["overrides"] = {name: {"key": key} for name, key in named.items() if key}
            self._load(
                self.workspace.new_id(output.schema or "raw"), extract, write, settings, shared
            )

    def _load(
        self, step_id: str, rows: str, write: Write, settings: dict[str, Any], cursor: str | None
    ) -> None:
        said = self.reader.clause_with(cursor or "") if cursor else ""
        key = self.reader.clause_with(self.form.key[0]) if self.form.key else ""
        data = {"id": step_id, "op": "load", "inputs": [rows], "destination": write.place}
        self.draft.put(step_from(data | settings), {"mode": key or said, "key": key})

    def _loading(self, has_cursor: bool) -> dict[str, Any]:
        mode = "merge" if has_cursor and self.form.mode == "replace" else self.form.mode
        return {"mode": mode, "mark_deleted": self.form.marks_deleted and mode == "merge"}

    def _extract(self, entry: Entry, cursor: str | None, write: Write) -> str:
        """Each load that keeps a cursor needs an extract of its own."""
        step = entry.extract()
        moves_files = (
            self.draft.brief.holds(write.place) == "files" and entry.location.kind in FILE_SETS
        )
        if moves_files and entry.location.kind != "git":
            step.options = step.options | {"format": "files"}
        elif not cursor:
            return entry.id
        step.id = self.workspace.new_id(entry.id) if entry.id in self.workspace.steps else entry.id
        step.cursor = cursor
        self.draft.put(step, {"cursor": self.reader.clause_with(cursor or "")})
        return step.id

    def _named_cursor(self, entry: Entry) -> str | None:
        return next(iter(self._columns(self.form.cursors, entry.columns)), None)

    def _cursor(self, entry: Entry) -> str | None:
        named = self._named_cursor(entry)
        if named or not self.form.only_new:
            return named
        profile = self.workspace.lake.look(entry.id).profile
        fit = [c.name for c in profile.columns if c.family in _ORDERED and not c.nulls]
        what = "new" if self.form.mode == "append" else "new or changed"
        about = f"Request: {self.draft.brief.text}\nThe table has the columns: {', '.join(fit)}"
        choice = answer(
            self.chat,
            "choose a cursor",
            about,
            f"Which column shows that a row is {what}?",
            [NONE, *fit],
        )
        if choice.answer == NONE or choice.certainty < SURE:
            message = f"Which column of {entry.table} shows that a row is {what}?"
            raise question("unclear_transformation", message)
        return choice.answer

    def _key(self, entry: Entry, result: str) -> list[str]:
        columns = self.workspace.rows(result).schema.names
        replies = [
            word
            for turn in self.reader.replies_to("missing_key")
            for word in turn.text.replace(",", " ").split()
        ]
        primary = self.workspace.lake.look(entry.id).profile.keys.primary
        for wanted in (replies, self.form.key, primary):
            key = self._columns(wanted, columns)
            if key:
                return key
        raise question("missing_key", f"Which column or columns identify a row of {entry.table}?")

    def _columns(self, wanted: Sequence[str], columns: Sequence[str]) -> list[str]:
        by_lower = {column.lower(): column for column in columns}
        return [by_lower[name.lower()] for name in wanted if name.lower() in by_lower]

    def _checked(self, result: str, label: str) -> str:
        for rule in self.form.checks:
            kind = next((k for k in ("unique", "not null") if rule.startswith(f"{k} ")), "")
            names = [name.strip() for name in rule.removeprefix(kind).split(",")]
            data = {kind.replace(" ", "_"): names} if kind else {"expect": [rule]}
            check = self.workspace.new_id(f"check_{label}")
            self.draft.put(step_from({"id": check, "op": "check", "inputs": [result], **data}))
            result = check
        return result

    def _draw(self, result: str) -> None:
        """With no table to write, the chart's own table is the request's."""
        workspace, text = self.workspace, self.draft.brief.text
        if not result:
            entries = list(workspace.lake.entries.values())
            result = self.transformer.changed("drawn", [entry.id for entry in entries[:3]], text)
        forms = get_args(charts.Form)
        form = answer(
            self.chat, "choose a chart", f"Request: {text}", "Which kind of chart?", forms
        )
        spec = charts.draft(workspace.rows(result), forms[forms.index(form.answer)])
        chart = Chart(id=workspace.new_id("chart"), inputs=[result], spec=spec)
        self.draft.put(chart)
        spec_picture = self.draft.brief.spec.picture
        for write in self.draft.roles.writes:
            if format_of(write.place) in PICTURES or write.place == spec_picture:
                load_id = workspace.new_id("save_chart")
                self.draft.put(Load(id=load_id, inputs=[chart.id], destination=write.place))

    def _entries(self, output: Output) -> list[Entry]:
        """The source tables that the form's words stand for."""
        known = list(self.workspace.lake.entries.values())
        for turn in self.reader.replies_to("which_table")[-1:]:
            chosen = [
                e for word in turn.text.replace(",", " ").split() for e in _called(word, known)
            ]
            output.taken = [entry.table for entry in chosen] or output.taken
        named = [e for word in output.taken for e in _called(word, known)]
        in_places = [e for e in known if any(_is_in(e, place) for place in output.taken)]
        sources = [entry.source for entry in in_places]
        found = [e for e in in_places if sources.count(e.source) == 1]
        found = sorted([*named, *found], key=lambda e: _position(e, output.taken))
        # A source that is read, and has one table, is not there for nothing.
        if len(self.form.outputs) == 1:
            alone = [
                e
                for e in known
                if e.source in self.form.reads and [k.source for k in known].count(e.source) == 1
            ]
            found += alone if output.change or not found else []
        if EVERYTHING in output.taken:
            left_out = [e for word in output.left_out for e in _called(word, known)]
            found = [entry for entry in known if entry not in left_out]
        unknown = [w for w in output.taken if not _called(w, known) and w not in self.form.reads]
        if not found or (unknown and EVERYTHING not in unknown and len(known) > len(found)):
            found.append(self._ask_which(known, unknown))
        return [entry for n, entry in enumerate(found) if entry not in found[:n]]

    def _ask_which(self, known: list[Entry], unknown: list[str]) -> Entry:
        if len(known) == 1:
            return known[0]
        tables = {entry.table: entry for entry in known[:_LISTED_TABLES]}
        about = f"Request: {self.draft.brief.text}\nThe tables are: {', '.join(tables)}"
        asked = (
            f"Which table is meant by '{unknown[0]}'?" if unknown else "Which table is to be read?"
        )
        choice = answer(self.chat, "choose a table", about, asked, [NONE, *tables])
        if choice.answer == NONE or choice.certainty < SURE:
            raise question(
                "which_table", f"The tables are: {', '.join(tables)}. Which should I read?"
            )
        return tables[choice.answer]


def _called(word: str, entries: Sequence[Entry]) -> list[Entry]:
    """The tables that have this name, or else that fit it as a pattern or are in it as a schema."""
    word = word.lower().removeprefix("public.").removeprefix("main.")
    tests = (
        lambda table: table == word,
        lambda table: words(table.rpartition(".")[2]) == words(word),
        lambda table: fnmatchcase(table, word) and table.count(".") == word.count("."),
        lambda table: table.startswith(f"{word}.") or (word == "public" and "." not in table),
    )
    found = ([e for e in entries if test(e.table.lower())] for test in tests)
    return next(filter(None, found), [])


def _is_in(entry: Entry, place: str) -> bool:
    return entry.source == place or entry.source.startswith(f"{place.rstrip('/')}/")


def _position(entry: Entry, taken: Sequence[str]) -> int:
    return next(n for n, word in enumerate(taken) if _called(word, [entry]) or _is_in(entry, word))
