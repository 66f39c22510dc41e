"""The checker: small rules over one plan. It opens no connection and runs nothing."""

from __future__ import annotations

import graphlib
import keyword
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from lakewright.connectors import connect, holds_tables, open_destination, open_source, target_table
from lakewright.connectors.databases.publishing import STATE_TABLE
from lakewright.connectors.files.picture import Picture
from lakewright.connectors.protocol import Database
from lakewright.core import secrets
from lakewright.core.errors import LakewrightError, Notice, PlanRefused, suggest
from lakewright.core.locations import Location, locate
from lakewright.core.readonly import parameters, parse_query, tables_read
from lakewright.core.settings import Settings
from lakewright.operators.chart import Chart
from lakewright.operators.extract import Extract
from lakewright.operators.load import Load
from lakewright.operators.many import is_pattern
from lakewright.operators.python import Python
from lakewright.operators.sql import Sql, as_database
from lakewright.operators.step import Place, Splittable, Step
from lakewright.operators.tool import UseTool
from lakewright.operators.web_search import WebSearch
from lakewright.plan.placement import place_queries, required
from lakewright.plan.plan import Plan
from lakewright.plan.policy import require_any_writable, require_writable
from lakewright.sandbox.tools import Library, parse_python

# Faults of this machine, and not of a plan that is bound for another.
_ENVIRONMENT = {"missing_file", "unset_variable", "missing_extra"}


@dataclass
class Review:
    plan: Plan
    settings: Settings
    problems: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    def fault(self, code: str, step: Step | None, message: str) -> None:
        self.problems.append(Notice(code, step.id if step else None, secrets.redact(message)))

    @contextmanager
    def blaming(self, step: Step) -> Iterator[None]:
        try:
            yield
        except LakewrightError as error:
            self.fault(error.code, step, error.message)

    def locate(self, place: Place) -> Location:
        return locate(place.location, self.plan.folder, self.settings, place.options)


def ids_are_distinct_identifiers(review: Review) -> None:
    seen = set()
    for step in review.plan.steps:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", step.id):
            review.fault("bad_id", step, "Use letters, digits and _ in an id, and no digit first.")
        if step.id.lower() in seen:
            review.fault("repeated_id", step, "Another step has this id, case aside. Rename one.")
        seen.add(step.id.lower())


def inputs_exist(review: Review) -> None:
    plan = review.plan
    ids = [step.id for step in plan.steps]
    ids += [f"{step.id}.{name}" for step in plan.steps for name in step.named_outputs()]
    for step in plan.steps:
        for name in (name for name in step.inputs if not plan.gives(name)):
            review.fault(
                "unknown_input", step, f"No step is '{name}'. {suggest(name, ids, 'steps')}"
            )
    if not plan.gives(plan.output_id):
        hint = suggest(plan.output_id, ids, "steps")
        review.fault("unknown_output", None, f"The output '{plan.output_id}' is no step. {hint}")


def inputs_suit_the_operator(review: Review) -> None:
    for step in review.plan.steps:
        (least, most), count = step.arity, len(step.inputs)
        if count < least or (most is not None and count > most):
            wanted = (
                least
                if least == most
                else f"at least {least}"
                if most is None
                else f"{least} to {most}"
            )
            review.fault(
                "wrong_inputs", step, f"{step.op} takes {wanted} under `inputs`, not {count}."
            )
        if len(set(step.inputs)) < count:
            review.fault("wrong_inputs", step, "An input is listed twice. Use sql for a self-join.")


def no_cycle(review: Review) -> None:
    try:
        graphlib.TopologicalSorter({step.id: step.needs for step in review.plan.steps}).prepare()
    except graphlib.CycleError as error:
        loop = error.args[1]
        message = f"The steps form a cycle: {' -> '.join(loop)}. Remove one of these inputs."
        review.fault("cycle", review.plan.step(loop[0]), message)


def sources_can_be_read(review: Review) -> None:
    for step in review.plan.steps:
        for place in step.reads():
            with review.blaming(step):
                open_source(review.locate(place))


def destinations_can_be_written(review: Review) -> None:
    taken: dict[tuple[str, str], str] = {}
    for load in review.plan.loads:
        with review.blaming(load):
            location = review.locate(load.place)
            destination = open_destination(location)
            is_chart = isinstance(review.plan.step(load.needs[0]), Chart) and load.mode == "replace"
            if isinstance(destination, Picture) and not is_chart:
                message = f"{location} can only be replaced with a picture. Give it a chart step as its input."
                review.fault("not_a_destination", load, message)
            if load.schema_ and not getattr(destination, "has_schemas", False):
                fix = f"Name the `table` with a prefix instead, as in {load.schema_}_*."
                review.fault("no_schemas", load, f"{location} has no schemas. {fix}")
            if review.plan.has_members(load):
                if not holds_tables(destination):
                    message = f"{location} holds one table, and there are many. Load a database."
                    review.fault("one_table_only", load, message)
                continue  # their names are compared when they are known
            table = plain_table(load.place.table or "") if holds_tables(destination) else ""
            if destination.in_place and table.split(".")[-1] in ("", "*", STATE_TABLE):
                review.fault("missing_table", load, f"Name the `table` to write in {location}.")
            target = (location.url, table)
            if (other := taken.setdefault(target, load.id)) != load.id:
                message = f"'{other}' also writes {load.place}. Combine their rows with append."
                review.fault("repeated_target", load, message)


def loads_suit_their_input(review: Review) -> None:
    for load in review.plan.loads:
        if review.plan.has_members(load):
            if load.table and not is_pattern(load.table):
                fix = "Put a * in `table` for each one's name, or remove it."
                review.fault("bad_step", load, f"Its input is many tables. {fix}")
        elif load.mode == "merge" and not load.key:
            message = "mode: merge needs a `key`. List the columns that identify a row."
            review.fault("bad_step", load, message)
        elif load.overrides:
            review.fault("bad_step", load, "`overrides` is for an input of many tables. Remove it.")


def queries_run_where_they_must(review: Review) -> None:
    placed = place_queries(review.plan, review.settings)
    for step in (step for step in review.plan.steps if isinstance(step, Sql)):
        placement = placed.get(step.id)
        if step.pushdown == "required" and not (step.source or (placement and placement.database)):
            cause = (placement and placement.why_not) or "it reads no PostgreSQL table that the plan loads"
            review.fault("pushdown_required", step, required(cause))
        elif placement and placement.is_missed:
            review.warnings.append(Notice("not_pushed_down", step.id, f"It runs {placement}."))


def rowwise_is_true(review: Review) -> None:
    for step in review.plan.steps:
        if isinstance(step, Splittable) and step.rowwise and not step.follows_partitions():
            review.fault("bad_step", step, "It needs all its rows at once. Remove `rowwise`.")


def writes_are_allowed(review: Review) -> None:
    for load in review.plan.loads:
        with review.blaming(load):
            # Where a write goes is known even if its password is not.
            at = locate(
                load.destination, review.plan.folder, review.settings, load.options, lenient=True
            )
            has_tables = holds_tables(open_destination(at))
            table = target_table(at, load.place.table) if has_tables else None
            if review.plan.has_members(load):  # each is looked at once its name is known
                require_any_writable(at, review.settings)
            else:
                require_writable(at, table, review.settings)


def code_is_whole_and_tools_fit(review: Review) -> None:
    library, plan = Library(review.settings), review.plan
    for step in plan.steps:
        with review.blaming(step):
            if isinstance(step, Python):
                for code in step.sources:
                    parse_python(code)
                for name in filter(keyword.iskeyword, step.inputs):
                    review.fault(
                        "bad_id", step, f"'{name}' cannot name a DataFrame. Rename that step."
                    )
            elif isinstance(step, UseTool):
                step.require_fit(library.get(step.tool, plan.tools))
                if step.tool not in plan.tools and library.is_own(step.tool):
                    message = (
                        f"'{step.tool}' is only in this project's library. To run elsewhere, "
                        "put its source under `tools`."
                    )
                    review.warnings.append(Notice("tool_not_carried", step.id, message))


def sql_only_reads_its_inputs(review: Review) -> None:
    for step in review.plan.steps:
        with review.blaming(step):
            remote = isinstance(step, Sql) and step.source
            dialect = _dialect(review, step) if isinstance(step, Sql) and remote else "duckdb"
            for tree in (parse_query(sql, dialect) for sql in step.queries()):
                known = {name.lower() for name in step.inputs}
                for table in sorted(tables_read(tree)) if not remote else []:
                    if table.lower() not in known:
                        fix = "Add the step that gives it to `inputs`; files need an extract step."
                        review.fault("unknown_input", step, f"'{table}' is not an input. {fix}")
                for name in sorted(parameters(tree) - review.plan.params.keys()):
                    review.fault("unknown_param", step, f"Give ${name} a default under `params`.")


def rows_are_shared_only_as_allowed(review: Review) -> None:
    for step in review.plan.steps:
        if step.uses_model and step.inputs and review.settings.share == "schema":
            message = f"{step.op} shows rows to a model, which `share schema` forbids. Leave it out, or share samples."
            review.fault("share_forbidden", step, message)
        if isinstance(step, WebSearch):
            with review.blaming(step):
                review.settings.search_engine()


def cursor_rows_reach_one_incremental_load(review: Review) -> None:
    """Anything else would take tonight's rows for the whole table."""
    plan = review.plan
    for extract in (step for step in plan.steps if isinstance(step, Extract) and step.has_cursor):
        path, loads = plan.until_loads(extract.id), plan.loads_reached(extract.id)
        if len(loads) != 1:
            message = f"A cursor is kept by one load, and these rows reach {len(loads)}."
            review.fault("cursor_misuse", extract, f"{message} Give each load its own extract.")
        only_new = f"'{extract.id}' reads only new rows"
        for step in path:
            is_direct = isinstance(step, Load) and step.inputs == [extract.id]
            if extract.is_many and not is_direct:
                fix = "Load them first, and give this step one of the load's tables, as LOAD.TABLE."
                review.fault("cursor_misuse", step, f"{only_new}. {fix}")
            elif isinstance(step, Load):
                if step.mark_deleted and not is_direct:
                    fix = f"Make '{extract.id}' its input, and transform the rows after the load."
                    review.fault(
                        "cursor_misuse",
                        step,
                        f"`mark_deleted` compares the source's own keys. {fix}",
                    )
                elif step.mode == "replace" and not step.overrides:
                    review.fault("cursor_misuse", step, f"{only_new}. Use mode: append or merge.")
                elif extract.lookback is not None and step.mode != "merge" and not step.overrides:
                    review.fault(
                        "cursor_misuse", step, "A look-back rereads rows. Use mode: merge."
                    )
            elif not step.is_rowwise():
                fix = "Load them first, and give this step the load as its input."
                review.fault("cursor_misuse", step, f"{only_new}, and this step needs all. {fix}")


def passwords_are_references(review: Review) -> None:
    for step in review.plan.steps:
        for place in places(step):
            if secrets.has_password(place.location) or secrets.has_secret_option(place.options):
                message = "The step spells out a secret. Write ${NAME}, and set that variable."
                review.warnings.append(Notice("password_in_plan", step.id, message))


Rule = Callable[[Review], None]
# Each stage may assume that the plan passed the ones before it.
STAGES: tuple[tuple[Rule, ...], ...] = (
    (ids_are_distinct_identifiers, inputs_exist, inputs_suit_the_operator, no_cycle),
    (
        loads_suit_their_input,
        sources_can_be_read,
        destinations_can_be_written,
        writes_are_allowed,
        sql_only_reads_its_inputs,
        code_is_whole_and_tools_fit,
        rows_are_shared_only_as_allowed,
    ),
    (
        cursor_rows_reach_one_incremental_load,
        queries_run_where_they_must,
        rowwise_is_true,
        passwords_are_references,
    ),
)


def check_plan(plan: Plan, settings: Settings, *, runs_here: bool = True) -> list[Notice]:
    """Raise ``PlanRefused`` with every problem found, or return the warnings."""
    review = Review(plan, settings)
    for stage in STAGES:
        for rule in stage:
            rule(review)
        if not runs_here:
            review.warnings += [p for p in review.problems if p.code in _ENVIRONMENT]
            review.problems = [p for p in review.problems if p.code not in _ENVIRONMENT]
        if review.problems:
            raise PlanRefused(list(dict.fromkeys(review.problems)))
    return list(dict.fromkeys(review.warnings))


def promises(plan: Plan, settings: Settings) -> dict[str, str]:
    """What each load's destination guarantees if the run fails or is killed."""
    found = {}
    for load in plan.loads:
        with suppress(LakewrightError):  # the rules above report it
            at = locate(load.destination, plan.folder, settings, load.options, lenient=True)
            found[load.id] = getattr(open_destination(at), "promise", "")
    return {load: promise for load, promise in found.items() if promise}


def plain_table(table: str) -> str:
    return table.lower().removeprefix("public.").removeprefix("main.")


def places(step: Step) -> list[Place]:
    return [*step.reads(), *([step.place] if isinstance(step, Load) else [])]


def _dialect(review: Review, step: Sql) -> str:
    # The kind of database is known even where its password is not.
    location = locate(step.source or "", review.plan.folder, review.settings, lenient=True)
    database: Database = as_database(connect(location), step)
    return database.dialect
