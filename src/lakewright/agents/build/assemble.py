"""Act: turn a complete specification into a plan, table by table."""

from __future__ import annotations

from dataclasses import dataclass, field

from lakewright.agents.briefing import Briefing
from lakewright.agents.build.drafts import Writing, is_plain_copy
from lakewright.agents.build.drawing import write_by_drawing
from lakewright.agents.build.inspecting import mostly_null
from lakewright.agents.build.repairing import write_by_repairing
from lakewright.agents.build.replicating import grouped
from lakewright.agents.build.spec import Spec, Target
from lakewright.agents.build.workspace import Workspace
from lakewright.agents.charts.designing import design
from lakewright.agents.queries.doubts import SERIOUS
from lakewright.catalog.links import Table
from lakewright.catalog.words import rank, words
from lakewright.connectors.filesets import are_files
from lakewright.core.errors import LakewrightError, Notice
from lakewright.engine.entries import Drawn
from lakewright.models.chat import Chat
from lakewright.operators.chart import Chart
from lakewright.operators.check import Check
from lakewright.operators.load import Load
from lakewright.operators.step import Step
from lakewright.plan.plan import Plan

_MOST_TABLES = 40  # of one target's sources, to profile and show


@dataclass
class Assembly:
    spec: Spec
    workspace: Workspace
    conversation: str
    chat: Chat
    briefing: Briefing
    warnings: list[Notice] = field(default_factory=list)
    loads: dict[str, str] = field(default_factory=dict)  # load -> the step whose rows it takes
    chart: Drawn | None = None
    _built: list[Table] = field(default_factory=list)

    def add_all(self) -> None:
        """A table that cannot be written does not keep the others from being."""
        failures = []
        for target in self.spec.targets:
            try:
                self.add(target)
            except LakewrightError as error:
                if error.code != "transformation_failed":
                    raise
                failures.append(error)
        if others := ", ".join(str(error.step) for error in failures[1:]):
            failures[0].message += f"\nThese failed too: {others}."
        if failures:
            raise failures[0]

    def add(self, target: Target) -> None:
        workspace, key = self.workspace, list[str]()
        if target.copy_of:
            location, name = target.copy_of
            result = workspace.read(self.spec.source(location), name)
        else:
            result, key = self._transform(target)
        last = self._check(target, result, key)
        if self.spec.chart and target is self.spec.targets[-1]:
            self._draw(result, last)
        if not target.destination:
            return
        as_files = target.as_files and are_files(workspace.rows(result).schema)
        mode = "replace" if self.spec.is_incremental and not target.copy_of else self.spec.mode
        load = Load(
            id=workspace.new_id(f"load_{target.name}"),
            description=target.assumed,
            inputs=[last],
            destination=target.destination or "",
            table=target.name
            if workspace.is_database(target.destination or "") and not as_files
            else None,
            options={"format": "files"} if as_files else {},
            mode=mode,
            key=self.spec.key if mode == "merge" else [],
        )
        workspace.steps[load.id] = load
        self.loads[load.id] = result
        if workspace.is_partial(result):
            message = "The preview comes from the source's first rows only."
            self.warnings.append(Notice("partial_preview", load.id, message))

    def _draw(self, result: str, checked: str) -> None:
        workspace = self.workspace
        spec = design(self.spec.chart, workspace.rows(result), self.chat)
        chart = Chart(id=workspace.new_id("chart"), inputs=[result], spec=spec)
        workspace.attempt(chart)
        workspace.steps[chart.id] = chart.model_copy(update={"inputs": [checked]})
        self.chart = Drawn(step=chart.id, spec=spec)
        if self.spec.picture:
            load = Load(
                id=workspace.new_id("save_chart"), inputs=[chart.id], destination=self.spec.picture
            )
            workspace.steps[load.id], self.loads[load.id] = load, result

    def plan(self, name: str) -> Plan:
        return grouped(self.table_by_table(name), self.spec, self.workspace)

    def table_by_table(self, name: str = "plan") -> Plan:
        """The steps that the loads depend on, sources first."""
        steps, needed = self.workspace.steps, {*self.loads, self.chart and self.chart.step}
        for step in reversed(steps.values()):
            needed.update(step.inputs if step.id in needed else [])
        kept: list[Step] = [step for step in steps.values() if step.id in needed]
        return Plan(
            name=name,
            steps=sorted(kept, key=lambda s: bool(s.inputs)),
            tools=self.workspace.new_tools,
            folder=self.workspace.folder,
        ).with_tools(self.workspace.discovery.library)

    def _transform(self, target: Target) -> tuple[str, list[str]]:
        tables = self._tables(target)
        wanted = target.name or "result"
        taken = self.workspace.new_id(wanted) != wanted.lower()
        step_id = self.workspace.new_id(f"{wanted}_result" if taken else wanted)
        writing = Writing(
            target,
            tables,
            step_id,
            self.spec,
            self.conversation,
            self.workspace,
            self.chat,
            self.briefing,
        )
        draft = write_by_drawing(writing) if self.chat.is_small else write_by_repairing(writing)
        step = draft.step
        plain = is_plain_copy(step)
        for doubt in (doubt for doubt in draft.doubts if doubt.weight >= SERIOUS):
            message = f"Read this {'copy' if plain else 'query'} with care: {doubt.reason}."
            self.warnings.append(
                Notice("doubtful_query", step.inputs[0] if plain else step.id, message)
            )
        if plain:
            if step.inputs[0] not in (table.id for table in tables):  # a tool's step made it
                last = self.workspace.steps[step.inputs[0]]
                last.description = (
                    " ".join(filter(None, [last.description, step.description])) or None
                )
                self._built.append(self.workspace.table(step.inputs[0]))
            return step.inputs[0], draft.key
        step.description = " ".join(filter(None, [target.instruction, step.description])) or None
        self._built.append(self.workspace.add(step))
        if target.columns and (empty := mostly_null(self._built[-1].rows)):
            message = f"These are NULL in nine rows of ten or more: {', '.join(empty)}."
            self.warnings.append(Notice("mostly_null", step.id, message))
        return step.id, draft.key

    def _tables(self, target: Target) -> list[Table]:
        """The source tables that may bear on a target, and the targets built before it."""
        chosen = [(source, name) for source in self.spec.sources for name in source.tables]
        about = words(
            " ".join([str(target.name), target.instruction, *(c.name for c in target.columns)])
        )
        if len(chosen) > _MOST_TABLES:
            outlines = {
                s.location: self.workspace.catalog.outline(self.workspace.locate(s))
                for s in self.spec.sources
            }
            documents = [
                words(" ".join([name, name, *outlines[s.location][name]])) for s, name in chosen
            ]
            chosen = [chosen[position] for position, _ in rank(about, documents)[:_MOST_TABLES]]
        tables = [self.workspace.extract(source, name) for source, name in chosen]
        if self.chat.is_small and not target.columns:
            named = [table for table in tables if set(words(table.profile.name)) <= set(about)]
            return named if named and len(self.spec.targets) > 1 else tables
        return tables + self._built

    def _check(self, target: Target, result: str, key: list[str]) -> str:
        """Keep what the specification promises, and the key that held in the trial, as checks."""
        keys = [[column.name] for column in target.columns if column.unique] or [key]
        not_null = [column.name for column in target.columns if column.not_null]
        for unique in keys:
            if unique or not_null:
                name = self.workspace.new_id(f"check_{target.name}")
                self.workspace.steps[name] = Check(
                    id=name, inputs=[result], unique=unique, not_null=not_null
                )
                result, not_null = name, []
        return result
