"""One round of `build`: settle the roles, have the plan written, and see that it may be shown."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from lakewright.agents.build import changes
from lakewright.agents.build.draft import Draft
from lakewright.agents.build.guard import Guard, Target
from lakewright.agents.build.roles import Brief, Roles, faults, not_honoured, settled
from lakewright.agents.build.sources import open_sources, require_destinations
from lakewright.agents.conversation import question
from lakewright.agents.lake import Lake
from lakewright.agents.overview import Overview
from lakewright.agents.tools import Toolbox
from lakewright.agents.workspace import Extent, Workspace
from lakewright.catalog.catalog import Catalog
from lakewright.catalog.retrieval import Retriever
from lakewright.connectors import open_destination, target_table
from lakewright.core import secrets
from lakewright.core.errors import ModelError, Notice
from lakewright.core.locations import stem_of
from lakewright.core.names import digest, identifier
from lakewright.core.progress import silent
from lakewright.core.rows import Rows
from lakewright.engine.audit import Audit
from lakewright.engine.job import Run
from lakewright.plan.plan import Plan

AIDS = ("examples", "tools")
_TRIAL_SECONDS = 30


class Author(Protocol):
    """A model's two jobs."""

    def assign_roles(self, brief: Brief) -> Roles:
        """From the user's words alone."""

    def write(self, draft: Draft, aids: Sequence[str]) -> None:
        """Put the plan's steps, and note under ``unmet`` whatever they do not do."""


@dataclass
class Proposal:
    plan: Plan
    draft: Draft
    warnings: list[Notice]
    overwrites: bool  # whether the user has agreed to change a table that exists
    before: dict[str, Rows] = field(default_factory=dict)  # of a change: each table without it


@dataclass
class Builder:
    author: Author
    run: Run  # with no plan name, one is made from the request
    scratch: Path
    aids: Sequence[str] = AIDS
    draft: Draft | None = None  # as far as the last round got

    def propose(self, brief: Brief, earlier: Plan | None) -> Proposal:
        self.draft = None
        roles = self._roles(brief)
        self.draft = draft = self._start(roles, brief, earlier)
        before = changes.tables_before(brief.saved, draft.workspace) if brief.saved else {}
        self.author.write(draft, self.aids)
        for write, name in draft.unwritten() if not draft.unmet else ():
            where = f"{name} in {write.place}" if name else write.place
            draft.unmet[write.because or write.place] = f"No step writes {where}."
        if draft.unmet:
            raise not_honoured(draft.unmet)
        overwrites = self._require_consent(draft.rehearse(), brief)
        plan = draft.plan()
        return Proposal(plan, draft, _warnings(plan, draft), overwrites, before)

    def _roles(self, brief: Brief) -> Roles:
        roles = self.author.assign_roles(brief)
        for fault in faults(roles, brief):
            raise ModelError("bad_reply", f"{fault} Try a stronger model with --model.")
        roles = settled(roles, brief)
        spec = brief.spec
        if spec.targets or spec.load_sources:
            for write in (w for w in roles.writes if w.place == spec.destination or not w.tables):
                names = [target.name for target in spec.targets]
                names += ["*"] if spec.load_sources else []
                listed = {name.rpartition(".")[2].lower() for name in write.tables}
                write.tables += [name for name in names if name.lower() not in listed]
        return roles

    def _start(self, roles: Roles, brief: Brief, earlier: Plan | None) -> Draft:
        run, settings = self._trial_run(roles, brief), brief.settings
        progress, folder = self.run.progress, Path(tempfile.mkdtemp(dir=self.scratch))
        reads = [*(s.location for s in brief.spec.sources), *(read.place for read in roles.reads)]
        Audit(settings).note(
            "build",
            run.id,
            reads=list(map(secrets.redact, reads)),
            writes=[secrets.redact(" ".join([w.place, *w.tables])) for w in roles.writes],
        )
        origins = open_sources(roles, brief, Catalog(settings, progress))
        require_destinations(roles, brief)
        lake = Lake(origins, brief.folder, settings, folder, progress)
        described = {name.lower(): columns for name, columns in brief.spec.described.items()}
        for entry in lake.entries.values():
            columns = described.get(entry.table.lower(), [])
            entry.described.update(
                {c.name.lower(): c.description for c in columns if c.description}
            )
        is_new = brief.saved is None
        extent = Extent(first_rows=is_new, few_calls=is_new)
        workspace = Workspace(lake, run, folder / "steps", extent)
        topic = " ".join([brief.text, *(f"{t.name} {t.instruction}" for t in brief.spec.targets)])
        overview = Overview(topic, lake, Retriever(settings, progress), in_place=False)
        return Draft(Toolbox(workspace, overview), Guard(roles, brief, origins, workspace), earlier)

    def _trial_run(self, roles: Roles, brief: Brief) -> Run:
        """A plan's name is what owns its tables, so two different requests must not share one."""
        run = replace(self.run, progress=silent, folder=brief.folder)
        if brief.saved:
            return replace(run, plan_name=brief.saved.name)
        last = roles.writes[-1]
        label = identifier(last.tables[-1].strip("*.") if last.tables else stem_of(last.place))
        limits = run.settings.limits
        hurried = {
            "sql_seconds": min(limits.sql_seconds, _TRIAL_SECONDS),
            "python_seconds": min(limits.python_seconds, _TRIAL_SECONDS),
        }
        settings = run.settings.model_copy(update={"limits": limits.model_copy(update=hurried)})
        name = run.plan_name or f"{label}_{digest(brief.text)}"
        return replace(run, plan_name=name, settings=settings)

    def _require_consent(self, targets: Sequence[Target], brief: Brief) -> bool:
        """Whether a table that exists is to be replaced or merged into, as the user has agreed."""
        agreed, open_points = False, []
        for target in targets:
            load, write = target.load, target.write
            at = replace(self.run, folder=brief.folder).locate(load.place)
            if not (write and open_destination(at).exists(target_table(at, load.place.table))):
                continue
            if load.mode == "append" and write.if_it_exists != "ask":
                continue
            if write.if_it_exists == "overwrite" and brief.was_asked(
                "existing_target", str(load.place)
            ):
                agreed = True
            elif not (self.run.overwrite or _wrote_it(brief.saved, target)):
                open_points.append(str(load.place))
        if open_points:
            message = (
                "Something is there already. What should I do: replace, append, merge by a column, "
                f"or use another name?\n\nThis exists: {'; '.join(open_points)}."
            )
            raise question("existing_target", message, "; ".join(open_points))
        return agreed


def _wrote_it(saved: Plan | None, target: Target) -> bool:
    return saved is not None and any(load.place == target.load.place for load in saved.loads)


def _warnings(plan: Plan, draft: Draft) -> list[Notice]:
    workspace = draft.workspace
    found = workspace.warnings(plan.steps) + workspace.lake.warnings
    found += draft.toolbox.overview.retriever.warnings
    found += [notice for step in plan.steps for notice in draft.warnings.get(step.id, [])]
    for load in (load for load in plan.loads if workspace.is_partial(load.id)):
        message = "The preview comes from the source's first rows only."
        found.append(Notice("partial_preview", load.id, message))
    return found + list(changes.consequences(draft.brief.saved, plan) if draft.brief.saved else [])
