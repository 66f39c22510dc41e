"""SQL on collections: the server filters and totals, by a pipeline, and DuckDB does the rest."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import bson
import pyarrow as pa
from pymongo.errors import ExecutionTimeout
from sqlglot import exp

from lakewright.connectors import choose
from lakewright.connectors.documents import Record, typed_batches
from lakewright.connectors.mongodb.source import Db, MongoSource
from lakewright.connectors.mongodb.values import as_written, plain_documents
from lakewright.core.names import unused
from lakewright.sql.pushdown import ROW_COUNT, Remote, divide
from lakewright.sql.readonly import parse_query, tables_read
from lakewright.tables import duck
from lakewright.tables.rows import Batches, Rows
from lakewright.tables.types import family

_OPERATORS: dict[type, str] = {exp.GT: "$gt", exp.GTE: "$gte", exp.LT: "$lt", exp.LTE: "$lte"}
# What a field's BSON types must be for the server to compare its values as DuckDB would.
_BSON_TYPES = {
    "text": [{"string"}, {"objectId"}],
    "number": [{"int", "long", "double"}, {"int", "long", "decimal"}],
    "boolean": [{"bool"}],
    **{kind: [{"date"}] for kind in ("date", "timestamp", "instant")},
}


def run_query(
    source: MongoSource, sql: str, params: Mapping[str, Any], deadline: duck.Deadline
) -> Batches:
    tree, collections = parse_query(sql), source.tables()
    with source.database() as db, tempfile.TemporaryDirectory(prefix="lakewright-") as scratch:
        try:
            named = {
                name.lower(): choose(collections, source.location, name)
                for name in tables_read(tree)
            }
            found = {
                key: _Collection(source, db, name, Path(scratch) / f"{number}", tree, deadline)
                for number, (key, name) in enumerate(named.items())
            }
            taken = [cte.alias for cte in tree.find_all(exp.CTE)]

            def new_id(_: str) -> str:
                taken.append(unused("part", taken))
                return taken[-1]

            rest, parts = divide(tree, {key: one.remote for key, one in found.items()}, new_id)
            tables = {p.id: found[p.table].fetch(p.query, Path(scratch) / p.id) for p in parts}
        except ExecutionTimeout:
            raise deadline.error() from None
        yield from duck.query(rest.sql("duckdb"), tables, deadline, params, source.warn)


class _Collection:
    def __init__(
        self,
        source: MongoSource,
        db: Db,
        name: str,
        sample: Path,
        tree: exp.Expression,
        deadline: duck.Deadline,
    ) -> None:
        self._source, self._collection = source, db[name]
        self._limits: Any = {"maxTimeMS": int(deadline.seconds * 1000), "allowDiskUse": True}
        self._schema = Rows.write(sample, source.sample(name, source.preview_rows)).schema
        said = {part.name for column in tree.find_all(exp.Column) for part in column.parts}
        said |= {
            name.name for join in tree.find_all(exp.Join) for name in join.args.get("using") or []
        }
        spelling = {name.lower(): name for name in (*said, *self._schema.names)}
        self._types = self._field_types(sorted({spelling[name.lower()] for name in said}))
        columns = dict.fromkeys([*self._schema.names, *self._types], "other")
        for field in self._schema:
            held, kind = self._types.get(field.name), family(field.type)
            if held and any(held <= fit for fit in _BSON_TYPES.get(kind, [])):
                columns[field.name] = kind
        self.remote = Remote(exp.table_(name, quoted=True), columns, source.row_estimate(name) or 0)

    def _field_types(self, names: list[str]) -> dict[str, set[str]]:
        """The types that these fields have in any document. Those in none are left out."""
        names = list(filter(_is_addressable, names))
        seen = {f"f{n}": {"$addToSet": {"$type": f"${name}"}} for n, name in enumerate(names)}
        pipeline = [{"$group": {"_id": None, **seen}}]
        found: Record = (
            next(self._collection.aggregate(pipeline, **self._limits), {}) if names else {}
        )
        types = {
            name: set(found.get(key, [])) - {"missing"}
            for name, key in zip(names, seen, strict=True)
        }
        return {name: held - {"null"} for name, held in types.items() if held}

    def fetch(self, part: exp.Select, path: Path) -> Rows:
        where = part.args.get("where")
        pipeline: list[Record] = [{"$match": self._match(where.this)}] if where else []
        names = list(self.remote.columns) if part.is_star else part.named_selects
        expected = pa.schema((name, self._type(name, part)) for name in names)
        if ROW_COUNT in names:
            pipeline += _totals(part)
        elif not part.is_star and all(map(_is_addressable, names)):
            pipeline.append({"$project": dict.fromkeys(names, 1)})
        label = f"collection '{self._collection.name}'"

        def warn(code: str, message: str) -> None:
            if code != "empty_source":
                self._source.warn(code, message)

        cursor: Any
        with self._collection.aggregate_raw_batches(pipeline, **self._limits) as cursor:
            read = Rows.write(
                path.with_suffix(".read"), typed_batches(cursor, plain_documents, label, warn)
            )
        return Rows.write(path, as_written(read, expected))

    def _type(self, name: str, part: exp.Select) -> pa.DataType:
        """For a result with no documents, or with none that has the field."""
        item = next((item.unalias() for item in part.selects if item.alias == name), None)
        if isinstance(item, exp.Count):
            return pa.int64()
        field = item.this.name if item else name
        return self._schema.field(field).type if field in self._schema.names else pa.string()

    def _match(self, node: exp.Expr) -> Record:
        """As in SQL, a missing value passes no comparison."""
        node = node.unnest()
        if isinstance(node, exp.And | exp.Or):
            return {f"${node.key}": [self._match(node.this), self._match(node.expression)]}
        if isinstance(node, exp.Column):
            return {node.name: True}
        negated = isinstance(node, exp.Not)
        node = node.this.unnest() if negated else node
        field = node.this.name
        if isinstance(node, exp.Is):
            return {field: {"$ne" if negated != bool(node.args.get("negate")) else "$eq": None}}
        values = [
            self._value(field, value) for value in node.iter_expressions() if value is not node.this
        ]
        if isinstance(node, exp.Between):
            low, high = (self._value(field, node.args[end]) for end in ("low", "high"))
            return {field: {"$gte": low, "$lte": high}}
        if operator := _OPERATORS.get(type(node)):
            return {field: {operator: values[0]}}
        return {
            field: {"$nin": [*values, None]}
            if negated or isinstance(node, exp.NEQ)
            else {"$in": values}
        }

    def _value(self, field: str, node: exp.Expr) -> Any:
        value, held = node.to_py(), self._types[field]
        if "date" in held:
            return datetime.fromisoformat(str(value)).replace(tzinfo=UTC)
        if "objectId" in held and bson.ObjectId.is_valid(value):
            return bson.ObjectId(str(value))
        if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= 2**63):
            return bson.Decimal128(Decimal(value)) if "decimal" in held else float(value)
        return value


def _is_addressable(field: str) -> bool:
    return bool(field) and "." not in field and not field.startswith("$")


def _totals(part: exp.Select) -> list[Record]:
    keys = [item.name for item in part.selects if isinstance(item, exp.Column)]
    group: Record = {"_id": {f"k{n}": {"$ifNull": [f"${key}", None]} for n, key in enumerate(keys)}}
    shown: Record = {"_id": 0} | {key: f"$_id.k{n}" for n, key in enumerate(keys)}
    for item in (item for item in part.selects if item.alias):
        total, name = item.this, item.alias
        field = f"${total.this.name}"
        present = {"$cond": [{"$eq": [{"$ifNull": [field, None]}, None]}, 0, 1]}
        shown[name] = 1
        if isinstance(total, exp.Count):
            group[name] = {"$sum": 1 if name == ROW_COUNT else present}
        else:
            group[name] = {f"${total.key}": field}
        if isinstance(total, exp.Sum):  # the server's sum of nothing is 0
            group[f"{name}_of"] = {"$sum": present}
            shown[name] = {"$cond": [f"${name}_of", f"${name}", None]}
    return [{"$group": group}, {"$project": shown}]
