"""The steps that a small model's form stands for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from lakewright.agents.build.draft import Draft
from lakewright.agents.build.roles import Write
from lakewright.agents.conversation import question
from lakewright.agents.loop import ends_the_work
from lakewright.agents.places import PICTURES
from lakewright.agents.small.decisions import SURE, answer
from lakewright.agents.small.form import (
    CHART,
    EVERY_TABLE,
    NONE,
    NOTHING,
    PYTHON,
    Form,
    Output,
    without_places,
    words_in,
)
from lakewright.agents.small.matching import columns_called, left_over, overlooked, tables_for
from lakewright.agents.small.replies import Replies
from lakewright.agents.small.roles import clause_with, is_wanted
from lakewright.agents.small.transformations import Change, Transformer
from lakewright.agents.tools import step_from
from lakewright.agents.workspace import Workspace, extract_of
from lakewright.catalog import charts
from lakewright.catalog.lake import Entry
from lakewright.connectors.filesets import FILE_SETS
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import format_of, stem_of
from lakewright.operators.chart import Chart
from lakewright.operators.load import Load
from lakewright.sql.readonly import computed_columns

_ORDERED = ("number", "date", "timestamp", "instant", "text")  # what a cursor can be
_REFUSALS = ("destructive_request", "write_forbidden")
_LIKELY_CHANGE, _FAINT_CHANGE = 0.5, 0.03
_CHECKS = {"is unique": "unique", "is not null": "not_null"}
_DEFAULT_SCHEMAS = {"duckdb": "main.", "postgres": "public."}


@dataclass
class Assembly:
    draft: Draft
    form: Form
    replies: Replies
    transformer: Transformer
    _made: dict[tuple[str, ...], str] = field(default_factory=dict)  # by change and tables
    _taken: list[Entry] = field(default_factory=list)  # once for each output that takes it

    @property
    def workspace(self) -> Workspace:
        return self.draft.workspace

    def put_all(self) -> None:
        last = ""
        if self.form.marks_deleted is None:
            self.form.marks_deleted = self.replies.want_deletions_marked()
        for output in self.form.outputs:
            try:
                last = self._put(output)
            except LakewrightError as error:
                if ends_the_work(error) or error.code in _REFUSALS:
                    raise
                self.draft.unmet[self.draft.brief.turns[0].text] = error.message
        if self.form.also == CHART and not self.draft.unmet:
            self._draw(last)
        if not self.draft.unmet and len(self.draft.brief.turns) == 1:
            self._account_for_the_rest()

    def _account_for_the_rest(self) -> None:
        """A table that the request names must be read, and if one is split, each value must be used."""
        brief, workspace = self.draft.brief, self.workspace
        text, entries = without_places(brief), list(workspace.lake.entries.values())
        used = {e.own_name.lower() for e in self._taken}
        used |= {column.lower() for entry in self._taken for column in entry.columns}
        used |= {
            word.lower()
            for one in self.form.outputs
            for word in (*one.name.split("."), *one.left_out)
        }
        idle = {entry.own_name.lower() for entry in entries} - used
        for word in (word for word in words_in(text) if word.lower() in idle):
            if is_wanted(word, self.replies.chat, brief):
                self.draft.unmet[clause_with(word, brief)] = f"The plan does not read {word}."
        queries = " ".join(
            sql for step in workspace.steps.values() for sql in step.queries()
        ).lower()
        for entry in (entry for entry in entries if self._taken.count(entry) > 1):
            for value in workspace.briefing.values(workspace.lake, entry.id, text):
                if value.lower() not in queries and value.lower() not in used:
                    words = clause_with(value, brief) or brief.turns[0].text
                    self.draft.unmet[words] = f"The plan does nothing with '{value}'."

    def _put(self, output: Output) -> str:
        """The steps of one output. It gives the step whose rows are loaded."""
        lake = self.workspace.lake
        write = next(write for write in self.draft.roles.writes if write.place == output.into)
        missed = overlooked(self.form, output, self.workspace, self.replies)
        if missed and not self.replies.to("confirm_destination", output.into):
            message = (
                f"You speak of {missed[0]}. Should I write to {output.into} ({output.name}) all the "
                "same? If not, say where."
            )
            raise question("confirm_destination", message, output.into)
        entries = tables_for(output, lake, self.replies)
        self._taken += entries
        keeps_names = output.name.endswith(EVERY_TABLE) or self._takes_files(write)
        if keeps_names and output.chance_of_change < _LIKELY_CHANGE:
            if output.name and entries[0].named_table and not self.form.checks:
                self._many_tables(output, entries, write)
                return ""
            return [self._one_table(output, [entry], write, None) for entry in entries][-1]
        signs = left_over(self.form, entries, self.workspace, self.replies)
        is_said = self.form.rest != NOTHING
        is_likely = output.chance_of_change >= _LIKELY_CHANGE
        is_joined = len(output.taken) > 1 and len(entries) > 1
        is_changed = bool(output.change) and (bool(signs) or is_likely)
        # A column called `name` may stand in a request by chance. `due_on` or a number does not.
        is_unmistakable = any("_" in sign or sign.isdigit() for sign in signs)
        is_hinted = is_unmistakable or (bool(signs) and output.chance_of_change >= _FAINT_CHANGE)
        if not (is_changed or is_joined or is_hinted):
            return self._one_table(output, entries[:1], write, None)
        change = Change(output.change if is_changed else "", signs, self.form.also == PYTHON)
        is_certain = is_joined or (is_unmistakable and len(self.form.outputs) == 1)
        change.is_doubtful = not is_certain and not (is_changed and (signs or is_said))
        if len(self.form.outputs) > 1:  # the signs may be for another output
            change.is_one_of_several = True
            change.signs = [sign for sign in signs if sign.lower() in output.change.lower()]
        return self._one_table(output, entries, write, change)

    def _one_table(
        self, output: Output, entries: list[Entry], write: Write, change: Change | None
    ) -> str:
        first = entries[0]
        schema, _, table = output.name.replace(EVERY_TABLE, first.own_name).rpartition(".")
        label = table or (first.own_name if write.tables else stem_of(write.place))
        cursor = self._cursor(first)
        if self.form.mode == "merge" and cursor in columns_called(self.form.key, first.columns):
            cursor = None  # a key does not move when its row changes, so every row is read
        names = [self._extract(first, cursor, write), *(entry.id for entry in entries[1:])]
        result = names[0]
        if change:
            made = (change.text, *names)
            if made not in self._made:
                self._made[made] = self.transformer.changed(label, names, change)
            result = self._made[made]
            self._require_no_filter_on(cursor, result)
        result = self._checked(result, label)
        settings: dict[str, Any] = {"schema": schema or None, "table": table or None}
        if self.form.mode == "merge":
            settings["key"] = self._key(first, result)
        if write.tables and self._takes_files(write):
            file = write.tables[0].replace(EVERY_TABLE, first.own_name)
            settings["destination"] = f"{write.place.rstrip('/')}/{file}"
        self._load(f"load_{label}", result, write, settings, cursor)
        return result

    def _require_no_filter_on(self, cursor: str | None, result: str) -> None:
        """A column that the request filters by has probably been mistaken for a cursor."""
        step = self.workspace.steps.get(result)
        tested = {
            name for sql in (step.queries() if step else ()) for name in computed_columns(sql)
        }
        if (
            cursor
            and cursor.lower() in tested
            and not self.replies.to("unclear_transformation", "cursor")
        ):
            message = f"Should each run read only the rows that are new by {cursor}? If not, say it another way."
            raise question("unclear_transformation", message, "cursor")

    def _many_tables(self, output: Output, entries: list[Entry], write: Write) -> None:
        """One extract and one load for each schema, which read one snapshot."""
        schemas: dict[str, list[Entry]] = {}
        for entry in self.workspace.lake.entries.values():
            if entry.source == entries[0].source:
                schemas.setdefault(entry.table.removesuffix(entry.own_name), []).append(entry)
        for prefix, siblings in schemas.items():
            group = [entry for entry in siblings if entry in entries]
            if not group:
                continue
            cursors = {entry.own_name: self._named_cursor(entry) for entry in group}
            shared = next(filter(None, cursors.values()), None)
            if self.form.only_new and not shared:
                message = "Name the column that shows which rows are new."
                raise LakewrightError("unknown_column", message)
            source = group[0].source
            extract = {
                "id": self.workspace.new_id(f"{prefix or stem_of(source)}_source"),
                "op": "extract",
                "source": source,
                "tables": [f"{prefix or _DEFAULT_SCHEMAS.get(str(group[0].dialect), '')}*"],
                "exclude": [entry.table for entry in siblings if entry not in group],
                "cursor": shared,
                "overrides": {n: {"cursor": c} for n, c in cursors.items() if c and c != shared},
            }
            step = step_from(extract)
            self.draft.put(step, {"cursor": clause_with(shared, self.draft.brief)})
            schema = output.name.rpartition(".")[0]
            keys = {e.own_name: columns_called(self.form.key, e.columns) for e in group}
            overrides = {name: {"key": key} for name, key in keys.items() if key}
            settings = {"schema": schema or None, "overrides": overrides}
            self._load(schema or "raw", step.id, write, settings, shared)

    def _load(
        self, label: str, rows: str, write: Write, settings: dict[str, Any], cursor: str | None
    ) -> None:
        form, brief = self.form, self.draft.brief
        mode = "merge" if cursor and form.mode == "replace" else form.mode
        load = {
            "id": self.workspace.new_id(label),
            "op": "load",
            "inputs": [rows],
            "destination": write.place,
            "mode": mode,
            "mark_deleted": form.marks_deleted and mode == "merge",
        }
        key = clause_with(next(iter(form.key), None), brief)
        because = {"mode": key or clause_with(cursor, brief), "key": key}
        self.draft.put(step_from(load | settings), because)

    def _takes_files(self, write: Write) -> bool:
        return self.draft.brief.holds(write.place) == "files"

    def _extract(self, entry: Entry, cursor: str | None, write: Write) -> str:
        """Each load that keeps a cursor needs an extract of its own."""
        step, kind = extract_of(entry), entry.location.kind
        if self._takes_files(write) and kind in FILE_SETS and kind != "git":
            step.options = step.options | {"format": "files"}
        elif not cursor:
            return entry.id
        step.id = self.workspace.new_id(entry.id) if entry.id in self.workspace.steps else entry.id
        step.cursor = cursor
        self.draft.put(step, {"cursor": clause_with(cursor, self.draft.brief)})
        return step.id

    def _named_cursor(self, entry: Entry) -> str | None:
        return next(iter(columns_called(self.form.cursors, entry.columns)), None)

    def _cursor(self, entry: Entry) -> str | None:
        said = self.replies.words_to("unclear_transformation", "cursor")
        answered = columns_called(said, entry.columns)
        named = self._named_cursor(entry) or next(iter(answered), None)
        if named or not self.form.only_new:
            return named if self.form.only_new else None
        profile = self.workspace.lake.look(entry.id).profile
        fit = [c.name for c in profile.columns if c.family in _ORDERED and not c.nulls]
        what = "new" if self.form.mode == "append" else "new or changed"
        about = f"Request: {self.draft.brief.text}\nThe table has the columns: {', '.join(fit)}"
        asked = f"Which column of {entry.table} shows that a row is {what}?"
        choice = answer(self.replies.chat, "choose a cursor", about, asked, [NONE, *fit])
        if choice.answer == NONE or choice.certainty < SURE:
            raise question("unclear_transformation", asked, "cursor")
        return choice.answer

    def _key(self, entry: Entry, result: str) -> list[str]:
        columns = self.workspace.rows(result).schema.names
        primary = self.workspace.lake.look(entry.id).profile.keys.primary
        candidates: Sequence[Sequence[str]]
        candidates = (self.replies.words_to("missing_key"), self.form.key, primary)
        for wanted in candidates:
            if key := columns_called(wanted, columns):
                return key
        raise question("missing_key", f"Which column or columns identify a row of {entry.table}?")

    def _checked(self, result: str, label: str) -> str:
        for rule in self.form.checks:
            column, _, test = rule.partition(" ")
            data = {_CHECKS[test]: [column]} if test in _CHECKS else {"expect": [rule]}
            check = self.workspace.new_id(f"check_{label}")
            self.draft.put(step_from({"id": check, "op": "check", "inputs": [result], **data}))
            result = check
        return result

    def _draw(self, result: str) -> None:
        """With no table to write, the chart's own table is the request's."""
        workspace, brief = self.workspace, self.draft.brief
        if not result:
            names = [entry.id for entry in workspace.lake.entries.values()][:3]
            result = self.transformer.changed("drawn", names, Change(brief.text))
        forms, about = get_args(charts.Form), f"Request: {brief.text}"
        form = answer(self.replies.chat, "choose a chart", about, "Which kind of chart?", forms)
        spec = charts.draft(workspace.rows(result), forms[forms.index(form.answer)])
        chart = Chart(id=workspace.new_id("chart"), inputs=[result], spec=spec)
        self.draft.put(chart)
        for write in self.draft.roles.writes:
            if format_of(write.place) in PICTURES or write.place == brief.spec.picture:
                load_id = workspace.new_id("save_chart")
                self.draft.put(Load(id=load_id, inputs=[chart.id], destination=write.place))
