"""What an operator is: a ``Step`` whose fields are its YAML form and whose docstring describes it.

Register the class under the entry point group ``lakewright.operators``.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import pyarrow as pa
from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, PositiveInt

from lakewright.connectors.protocol import Mode, Warn
from lakewright.connectors.state import Cursor, Origin, TableState
from lakewright.core import duck
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.locations import Location
from lakewright.core.names import quote
from lakewright.core.readonly import parameters, parse_query
from lakewright.core.rows import Batches, Rows, step_of
from lakewright.core.secrets import redact
from lakewright.core.settings import Settings, Strict
from lakewright.models.chat import Chat
from lakewright.sandbox.sandbox import Sandbox

if TYPE_CHECKING:
    from lakewright.operators.load import Load

# A list of names, which may be written as one name.
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Place(BaseModel):
    """Something that a step reads or writes, as the plan spells it."""

    location: str
    table: str | None = None
    options: dict[str, Any] = {}

    def __str__(self) -> str:
        location = redact(self.location, is_location=True)
        return f"table '{self.table}' in {location}" if self.table else location


class CursorMove(BaseModel):
    before: Cursor | None
    after: Cursor | None


class Division(BaseModel):
    """What each partition of an extract reads."""

    parts: list[list[str]]
    snapshot: str | None = None


class Resources(Strict):
    """What a step's task asks of a cluster, in Kubernetes' units."""

    cpu: Annotated[str, BeforeValidator(str), Field(pattern=r"^\d+(\.\d+|m)?$")] | None = None
    memory: Annotated[str, Field(pattern=r"^\d+(\.\d+)?[KMGT]i?$")] | None = None
    gpu: PositiveInt | None = None


class Target(BaseModel):
    """The load that an extract's rows go to, whose types decide how a file is read."""

    place: Place
    mode: Mode
    key: list[str] = []
    computed: list[str] = []  # the columns that steps on the way do more with than pass on


class Staged(BaseModel):
    """What a load hands to the publishing act, beside its file of rows."""

    place: Place
    table: str
    mode: Mode
    key: list[str]
    row_count: int
    existed: bool
    seen: str | None
    state: TableState
    kept: list[str] = []  # columns that a replace keeps, though its rows lack them
    output: str = ""  # which of a load's many tables it is


class Member(BaseModel):
    """One of the many tables that a step has read or loaded."""

    name: str
    row_count: int
    key: list[str] = []
    lacks_cursor: bool = False  # the others are read by cursor, and this one whole


@dataclass
class Context:
    """All that a running step may use. It reports back through the fields from ``set_aside``."""

    folder: Path  # the step's own, for its output and anything else it keeps
    locate: Callable[[Place], Location]
    warn: Warn
    deadline: duck.Deadline
    params: Mapping[str, Any]
    plan_name: str
    step_id: str
    run_id: str
    overwrite: bool
    output_needed: bool
    advance: Callable[[int], None]
    sandbox: Sandbox
    tools: Mapping[str, str]  # the source of each tool that the plan uses
    settings: Settings
    chat: Callable[[], Chat]
    keeper: Load | None = None  # the load that holds an extract's cursor
    target: Target | None = None
    filters: Sequence[str] | None = (
        None  # the conditions that a cursor's rows meet before their load
    )
    origin: Origin | None = None
    needed: Collection[str] = ()  # the named outputs that are read as rows
    afresh: Collection[str] = ()  # the outputs that forget their history; "" stands for all
    given: Sequence[Member] = ()  # the tables of an input that has many
    part: int | None = None  # of a partitioned step, the one that this is
    division: Division | None = None
    given_chart: dict[str, Any] | None = None  # that of an input which is a chart
    set_aside: int = 0
    chart: dict[str, Any] | None = None
    cursors: dict[str, CursorMove] = field(default_factory=dict)  # on their way to a load
    staged: list[Staged] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)

    def saved_cursor(self) -> Cursor | None:
        return None if self.afresh or not self.keeper else self.keeper.saved_cursor(self)

    def keep(self, batches: Batches, name: str = "rows") -> Rows:
        def counted() -> Iterator[pa.RecordBatch]:
            count = 0
            for batch in batches:
                if self.deadline.cancelled.is_set():
                    raise LakewrightError("cancelled", "The run was stopped.")
                count += batch.num_rows
                self.advance(count)
                yield batch

        return Rows.write(self.folder / f"{name}.arrow", counted())

    def query(self, sql: str, tables: Mapping[str, Rows]) -> Batches:
        """Run read-only SQL over ``tables``, with the plan's parameters bound."""
        return duck.query(sql, tables, self.deadline, self.bound(sql), self.warn)

    def bound(self, sql: str, dialect: str = "duckdb") -> dict[str, Any]:
        return {name: self.params[name] for name in parameters(parse_query(sql, dialect))}


class Step(Strict):
    id: str
    op: str
    description: str | None = None
    inputs: Names = []
    retries: NonNegativeInt = 0
    resources: Resources | None = None

    arity: ClassVar[tuple[int, int | None]] = (1, 1)  # the fewest and most inputs
    needs_columns: ClassVar[bool] = True  # a source with no records may have none
    uses_model: ClassVar[bool] = False

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        raise NotImplementedError

    @property
    def needs(self) -> list[str]:
        """The steps that its inputs come from."""
        return list(map(step_of, self.inputs))

    def named_outputs(self) -> list[str]:
        """Further tables of its own, which others read as `id.name`."""
        return []

    def reads(self) -> list[Place]:
        return []

    def queries(self) -> list[str]:
        """The SQL that the plan's author wrote for this step, for the checker to examine."""
        return []

    def is_rowwise(self) -> bool:
        """Whether each output row depends on one input row only."""
        return False

    def follows_partitions(self) -> bool:
        """Whether it runs on each partition of its input, if that has them."""
        return False

    def summary(self) -> str:
        """What the step does, in a line."""
        return self.op


class Splittable(Step):
    rowwise: bool | None = None  # false keeps it from following partitions

    def follows_partitions(self) -> bool:
        return self.rowwise is not False and self.is_rowwise()


def find_columns(wanted: Sequence[str], rows: Rows, where: str) -> list[str]:
    """Columns in the table's own spelling. Letter case is forgiven where it is not needed."""
    found = []
    for name in wanted:
        matches = [c for c in rows.schema.names if c == name]
        matches = matches or [c for c in rows.schema.names if c.lower() == name.lower()]
        if len(matches) != 1:
            hint = suggest(name, rows.schema.names, "columns")
            raise LakewrightError("unknown_column", f"{where} has no column '{name}'. {hint}")
        found += matches
    return found


def sql_columns(wanted: Sequence[str], rows: Rows, where: str) -> list[str]:
    """The same, quoted as SQL over ``rows`` must spell them."""
    spelling = dict(zip(rows.schema.names, duck.column_names(rows), strict=True))
    return [quote(spelling[name]) for name in find_columns(wanted, rows, where)]
