"""Where each query runs: in the database that holds its inputs, or on this machine."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from lakewright.connectors import connect
from lakewright.connectors.protocol import Computes
from lakewright.context import Place
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import locate
from lakewright.core.settings import Settings
from lakewright.operators.extract import Extract
from lakewright.operators.load import Load
from lakewright.operators.sql import Sql
from lakewright.operators.step import Step
from lakewright.plan.plan import Plan
from lakewright.tables.rows import step_of


@dataclass(frozen=True)
class Placement:
    database: Place | None = None
    why_not: str = ""
    is_missed: bool = False  # its inputs are there, and its own text keeps it out

    def __str__(self) -> str:
        if self.database:
            return f"in {self.database}"
        return f"locally, as {self.why_not}" if self.why_not else "locally"


def place_queries(plan: Plan, settings: Settings, pushdown: bool = True) -> dict[str, Placement]:
    """For each query over other steps. It opens no connection, so the columns' types may yet keep
    one out of its database."""

    def identity(place: Place) -> str | None:
        with suppress(LakewrightError):
            at = locate(place.location, plan.folder, settings, place.options, lenient=True)
            return at.url if not at.is_local and isinstance(connect(at), Computes) else None
        return None

    queries = [step for step in plan.ordered() if isinstance(step, Sql) and step.inputs]
    written = {identity(load.place): load.place for load in plan.loads} if queries else {}
    placed: dict[str, Placement] = {}

    def home(step: Step, reference: str) -> str | None:
        if plan.has_members(step) and reference == step.id:
            return None
        if isinstance(step, Load):
            return identity(step.place)
        if isinstance(step, Extract) and step.is_plain:
            return identity(step.reads()[0])
        database = placed[step.id].database if step.id in placed else None
        return identity(database) if database else None

    for query in queries:
        inputs = [plan.step(step_of(name)) for name in query.inputs]
        url, *others = set(map(home, inputs, query.inputs))
        if others or url is None or url not in written:
            reason = "its inputs are not all in one PostgreSQL database that the plan loads"
            placed[query.id] = Placement(why_not=reason if any(written) else "")
        elif query.pushdown == "never" or not (pushdown or query.pushdown == "required"):
            placed[query.id] = Placement(why_not="pushdown is turned off")
        elif query.pushdown == "auto" and all(map(_is_sent_whole, inputs)):
            placed[query.id] = Placement(why_not="all its rows pass through here anyway")
        else:
            database = written[url].model_copy(update={"table": None})
            placed[query.id] = _if_portable(query, database)
    return placed


def required(cause: str) -> str:
    return f"It has `pushdown: required`, but {cause}. Rewrite the query, or remove that key."


def _is_sent_whole(step: Step) -> bool:
    return isinstance(step, Load) and step.mode == "replace" and not step.overrides


def _if_portable(query: Sql, database: Place) -> Placement:
    from lakewright.sql.portable.queries import require_known_constructs

    try:
        require_known_constructs(query.query)
    except LakewrightError as error:
        return Placement(why_not=error.message, is_missed=True)
    return Placement(database)
