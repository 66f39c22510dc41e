"""A planner's query as steps: inside its database if it reads only one, and else divided so that
each database filters and totals its own rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlglot import exp
from sqlglot.errors import SqlglotError

from lakewright.agents.ask.lake import Entry, spelt
from lakewright.agents.ask.repairs import Query, match_keys, spell_columns, spell_values
from lakewright.catalog.words import near
from lakewright.core.errors import LakewrightError
from lakewright.core.pushdown import Remote, divide
from lakewright.core.readonly import parse_query, tables_read
from lakewright.operators.sql import Sql

if TYPE_CHECKING:
    from lakewright.agents.ask.graph import Graph

_DIALECTS = ("duckdb", "postgres", "sqlite", "mysql")


def names_read(sql: str) -> set[str]:
    """The tables that a query reads, before its dialect is known."""
    failures = []
    for dialect in _DIALECTS:
        try:
            return tables_read(parse_query(sql, dialect))
        except LakewrightError as error:
            failures.append(error)
    raise next((error for error in failures if error.code != "bad_sql"), failures[0])


def home(names: set[str], graph: Graph) -> Entry | None:
    """A table of the one database that holds them all, if there is one."""
    entries = [graph.entry(name) for name in names]
    sources = {entry and entry.dialect and entry.source for entry in entries}
    return entries[0] if len(sources) == 1 and all(sources) else None


def understand(sql: str, graph: Graph) -> tuple[Query, bool]:
    """The query with its slips repaired, and whether that changed it."""
    real = {name.lower(): graph.resolve(name) for name in sorted(names_read(sql))}
    database = home(set(real.values()), graph)
    dialect = database.dialect if database and database.dialect else "duckdb"
    tree = parse_query(sql, dialect)
    if tree.find(exp.Pivot) and not graph.may_show_values:
        message = "PIVOT would make column names of values, which may not be shared. Use GROUP BY."
        raise LakewrightError("bad_sql", message)
    before = tree.sql(dialect)
    for written, name in real.items():
        if written != name.lower():
            _rename(tree, written, exp.table_(name))
    query = Query(tree, {name.lower(): graph.table(name) for name in real.values()}, dialect)
    try:
        for rule in (spell_columns, match_keys, *[spell_values] * graph.may_show_values):
            rule(query)
    except SqlglotError as error:  # such as one alias for two tables
        raise LakewrightError("bad_sql", f"The SQL cannot be read: {error}.") from None
    return query, tree.sql(dialect) != before


def sql_step(step_id: str, query: Query, written: str | None, graph: Graph) -> Sql:
    """Run what the query needs, and give its own step. ``written`` is kept if it can be."""
    tree = query.tree.copy()
    before = tree.sql(query.dialect)

    def text() -> str:
        same = written and tree.sql(query.dialect) == before
        return (
            str(written).strip().rstrip(";")
            if same
            else tree.sql(query.dialect, pretty=len(before) > 90)
        )

    if database := home(set(query.tables), graph):
        for name in query.tables:
            real = graph.lake.entries[name].name_in_source
            is_folded = query.dialect in ("sqlite", "duckdb") and not real.db
            if not (is_folded and real.name.lower() == name):
                _rename(tree, name, real)
        return Sql(id=step_id, source=database.source, query=text())

    remotes = {name: remote for name in query.tables if (remote := _remote(name, graph))}
    tree, parts = divide(tree, remotes, lambda name: graph.reserve(graph.lake.entries[name].id))
    inputs = {}
    for part in parts:
        entry = graph.lake.entries[part.table]
        for column in part.query.find_all(exp.Column):
            column.set(
                "this",
                spelt(column.name, entry.dialect) if entry.dialect != "mysql" else column.this,
            )
        inputs[part.id] = graph.run(
            Sql(id=part.id, source=entry.source, query=part.query.sql(entry.dialect))
        )
    inputs |= {name: graph.step_for(name) for name in query.tables if name not in remotes}
    for name, step in inputs.items():
        if name.lower() != step.lower():
            _rename(tree, name.lower(), exp.table_(step))
    return Sql(id=step_id, inputs=list(dict.fromkeys(inputs.values())), query=text())


def _remote(name: str, graph: Graph) -> Remote | None:
    entry = graph.entry(name)
    # SQLite types a result by its values, so an empty part would have no types to compute with.
    if not entry or entry.dialect in (None, "sqlite"):
        return None
    profile = graph.table(name).profile
    columns = dict.fromkeys(entry.columns, "other")
    columns |= {c.name: "other" if c.type == "float32" else c.family for c in profile.columns}
    exact_text = entry.dialect != "mysql"
    return Remote(entry.name_in_source, columns, graph.lake.size(name), exact_text)


def _rename(tree: exp.Expression, written: str, real: exp.Table) -> None:
    own = {cte.alias.lower(): cte for cte in tree.find_all(exp.CTE)}
    for table in list(tree.find_all(exp.Table)):
        if ".".join(part.name for part in table.parts).lower() == written:
            if (cte := own.get(written)) and not _is_before(table, cte):
                continue
            is_respelt = table.name.lower() != real.name.lower() or real.this.quoted
            if is_respelt and not table.alias:  # so that `name.column` still finds it
                table.set("alias", exp.TableAlias(this=table.this.copy()))
            for key in ("this", "db", "catalog"):
                table.set(key, real.args[key].copy() if real.args.get(key) else None)


def _is_before(table: exp.Table, cte: exp.CTE) -> bool:
    """A WITH clause may take the name of a table, which it and those before it still read."""
    clauses = cte.parent.expressions[: (cte.index or 0) + 1] if cte.parent else []
    return any(node is table for clause in clauses for node in clause.find_all(exp.Table))


def repaired_name(name: object, columns: list[str]) -> object:
    """An argument that names columns, alone or in a list, with near misses put right."""
    if isinstance(name, list):
        return [repaired_name(item, columns) for item in name]
    return near(name, columns) or name if isinstance(name, str) else name
