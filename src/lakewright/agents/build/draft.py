"""A plan as it is being written. Whoever writes it, every step comes in through here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from lakewright.agents.build.guard import Guard, Target
from lakewright.agents.build.roles import Brief, Roles, Write
from lakewright.agents.loop import Observation
from lakewright.agents.tools import Toolbox
from lakewright.agents.workspace import Workspace
from lakewright.connectors.filesets import are_files
from lakewright.core.errors import LakewrightError, Notice, PlanRefused
from lakewright.core.rows import Rows
from lakewright.operators.chart import Chart
from lakewright.operators.check import Check
from lakewright.operators.extract import Extract
from lakewright.operators.load import Load
from lakewright.operators.step import Step
from lakewright.plan.checker import destructive_loads
from lakewright.plan.plan import Plan, Value, dump_step, run_params
from lakewright.sandbox.tools import Tool

# The keys that decide which rows arrive, and where. Each needs the user's words, or is assumed.
SETTINGS = {
    "extract": ("exclude", "cursor", "lookback", "limit", "overrides"),
    "load": ("schema", "table", "mode", "key", "mark_deleted", "allow_empty", "overrides"),
    "check": ("unique", "not_null", "expect", "min_rows", "max_rows"),
}


@dataclass
class Draft:
    toolbox: Toolbox
    guard: Guard
    earlier: Plan | None = None  # as far as the last round of the conversation got
    params: dict[str, Value] = field(default_factory=dict)
    new_tools: set[str] = field(default_factory=set)
    warnings: dict[str, list[Notice]] = field(default_factory=dict)  # for the user, by step
    evidence: dict[str, dict[str, str]] = field(default_factory=dict)  # by step and setting
    unmet: dict[str, str] = field(default_factory=dict)  # the user's words, and why not

    def __post_init__(self) -> None:
        if self.brief.saved:
            self.workspace.adopt(self.brief.saved)
            self.set_params(self.brief.saved.params)

    @property
    def workspace(self) -> Workspace:
        return self.toolbox.workspace

    @property
    def brief(self) -> Brief:
        return self.guard.brief

    @property
    def roles(self) -> Roles:
        return self.guard.roles

    def put(self, step: Step, because: Mapping[str, str] | None = None) -> Observation:
        """Add or replace a step. ``because`` has the user's words for each of its settings."""
        if isinstance(step, Extract):
            step.options = self.guard.options_for(step.source) | step.options
        self.guard.require_readable(step)
        if isinstance(step, Load):
            step = self._fitted(step)
        if not (self.brief.saved and self.brief.saved.gives(step.id)):
            step.description = self._with_evidence(step, because or {})
        rows = self.workspace.put(step)
        self._keep_order_of_inputs(step.id)
        self.evidence[step.id] = dict(because or {})
        outcome = self.toolbox.outcome(step.id, rows, keeps_grain=True)
        noticed = self.toolbox.noticed(step.id, rows, keeps_grain=True) if step.op == "sql" else []
        self.warnings[step.id] = [
            Notice("doubtful_query", step.id, f"Read this query with care: {text}.")
            for text in noticed
        ]
        return replace(outcome, needs_a_look=bool(noticed))

    def add_tool(self, tool: Tool) -> None:
        """A new tool never takes the place of one that other plans may rely on."""
        workspace = self.workspace
        if tool.name in workspace.library.paths() and tool.name not in workspace.tools:
            message = f"A tool is already called {tool.name}. Use it, or choose another name."
            raise LakewrightError("bad_tool", message)
        if not (tool.description and tool.name.isascii() and tool.name.islower()):
            raise LakewrightError("bad_tool", "Give it a docstring, and a name in lower case.")
        if tool.name not in workspace.tools:
            self.new_tools.add(tool.name)
        workspace.tools[tool.name] = tool.source

    def set_params(self, defaults: Mapping[str, Value]) -> None:
        self.params |= defaults
        holder = Plan.model_construct(name="", steps=[], params=self.params)
        run = self.workspace.run
        self.workspace.run = replace(run, params=run_params(holder, run.settings, {}))

    def resume(self) -> None:
        """Take up the last round's steps, but for those that the roles no longer allow."""
        if self.earlier is None:
            return
        workspace = self.workspace
        for name in workspace.steps.keys() - {step.id for step in self.earlier.steps}:
            workspace.remove(name)
        self.new_tools = self.earlier.tools.keys() - {*workspace.tools, *workspace.library.paths()}
        workspace.tools |= self.earlier.tools
        self.set_params(self.earlier.params)
        for step in self.earlier.ordered():
            with suppress(LakewrightError):
                if step != workspace.steps.get(step.id):
                    description = step.description
                    self.put(step)
                    workspace.steps[step.id].description = description

    def plan(self) -> Plan:
        """The loads, checks and charts, with all that they stand on."""
        workspace, saved = self.workspace, self.brief.saved
        kept = [step.id for step in saved.steps if step.id in workspace.steps] if saved else []
        ends = [s.id for s in workspace.steps.values() if isinstance(s, Load | Check | Chart)]
        steps = workspace.needed(*kept, *ends)
        if not steps:
            raise LakewrightError("not_finished", "The plan has no load yet.")
        plan = workspace.plan(steps).model_copy(update={"params": self.params})
        if saved:
            tools = {name: plan.tools[name] for name in plan.tools if name in workspace.tools}
            changes = {"steps": steps, "params": self.params, "tools": saved.tools | tools}
            return saved.model_copy(update=changes)
        if plan.loads and not isinstance(steps[-1], Load):
            plan.output = plan.loads[-1].id
        return plan

    def rehearse(self) -> list[Target]:
        """Run the whole plan as far as staging, and give all that it would write."""
        plan = self.plan()
        self.workspace.rehearse(plan)
        self._require_harmless(plan)
        return [target for load in plan.loads for target in self.guard.targets(load)]

    def unwritten(self) -> list[tuple[Write, str]]:
        has_steps = any(isinstance(step, Load) for step in self.workspace.steps.values())
        return list(self.guard.unwritten(self.rehearse() if has_steps or self.brief.saved else []))

    def _fitted(self, load: Load) -> Load:
        """The load, if it is one that was asked for, behind the checks that its table is given."""
        workspace = self.workspace
        if len(load.inputs) != 1:
            raise LakewrightError("bad_step", "A load takes one input.", step=load.id)
        load.inputs = [workspace.resolve(load.inputs[0])]
        rows = workspace.rows(load.inputs[0])
        settled = [write.options for write in self.roles.writes if write.place == load.destination]
        load.options = next(iter(settled), {}) | load.options
        if self.brief.holds(load.destination) == "files" and are_files(rows.schema):
            load.options |= {"format": "files"}
        self.guard.targets(load)
        others = [step for step in workspace.needed(*load.inputs) if step.id != load.id]
        self._require_harmless(workspace.plan([*others, load]))
        for check in self._specified_checks(load, rows):
            workspace.put(check)
            load.inputs = [check.id]
        return load

    def _specified_checks(self, load: Load, rows: Rows) -> Iterator[Check]:
        name = (load.table or "").rpartition(".")[2].lower()
        for target in (t for t in self.brief.spec.targets if t.name.lower() == name):
            present = {column.lower() for column in rows.schema.names}
            absent = [c.name for c in target.columns if c.name.lower() not in present]
            if absent:
                message = f"{target.name} lacks the specified columns {', '.join(absent)}."
                raise LakewrightError("missing_column", message, step=load.id)
            rules: list[dict[str, Any]] = [{"unique": c.name} for c in target.columns if c.unique]
            required = [column.name for column in target.columns if column.not_null]
            if required:
                rules = [(rules or [{}])[0] | {"not_null": required}, *rules[1:]]
            for number, rule in enumerate(rules):
                check_id = f"check_{load.id}_{number}" if number else f"check_{load.id}"
                if check_id not in (step.id for step in self.workspace.needed(*load.inputs)):
                    yield Check(id=check_id, inputs=load.inputs, **rule)

    def _require_harmless(self, plan: Plan) -> None:
        """What a saved plan did already is its author's affair."""
        settings, saved = self.workspace.run.settings, self.brief.saved
        old = destructive_loads(saved, settings) if saved else []
        new = [problem for problem in destructive_loads(plan, settings) if problem not in old]
        if new:
            raise PlanRefused(new)

    def _with_evidence(self, step: Step, because: Mapping[str, str]) -> str | None:
        """Its description, followed by the user's words for each setting, or else "Assumed"."""
        given = dump_step(step) | ({"mode": step.mode} if isinstance(step, Load) else {})
        asked: dict[str, list[str]] = {}
        assumed = []
        for key in (key for key in SETTINGS.get(step.op, ()) if key in given):
            value = given[key]
            shown = ", ".join(value) if isinstance(value, list | dict) else value
            words = because.get(key, "")
            if self.brief.quotes(words):
                asked.setdefault(words.strip(), []).append(f"{key} {shown}")
            elif key not in ("table", "schema") or not self._is_given_name(str(value)):
                assumed.append(f"{key} {shown}")
        sentences = [f'{"; ".join(what)}, for "{words}".' for words, what in asked.items()]
        sentences += [f"Assumed: {'; '.join(assumed)}."] if assumed else []
        return " ".join(filter(None, [step.description, *sentences])) or None

    def _is_given_name(self, name: str) -> bool:
        """Whether a name is the user's, the specification's or a source table's own."""
        known = [entry.table.rpartition(".")[2] for entry in self.workspace.lake.entries.values()]
        known += [target.name for target in self.brief.spec.targets]
        return all(part in known or self.brief.quotes(part) for part in name.split("."))

    def _keep_order_of_inputs(self, step_id: str) -> None:
        """A query's inputs come from its text. A saved plan's file need not change for that."""
        saved, step = self.brief.saved, self.workspace.steps[step_id]
        if saved and saved.gives(step_id) and step.op == "sql":
            before = saved.step(step_id).inputs
            step.inputs = before if set(before) == set(step.inputs) else step.inputs
