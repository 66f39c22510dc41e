"""Whatever is handed to a source, the result is what DuckDB gives on the whole table."""

from datetime import datetime

import bson
import duckdb
import pyarrow as pa
import pytest

import lakewright
from lakewright.evaluation.matching import same_table
from tests.support.asking import call, sql, steps
from tests.support.stores import Store
from tests.support.tools import Scripted, failure, parquet, plan, rows, step

SALES = {
    "shop": [1, 1, 2, 2, 3, None, 9, 1],
    "kind": ["a", "A", "b", None, "a", "b", "a", "a"],
    "units": [1, 2, None, None, 5, 6, 7, 8],
    "price": [0.5, 1.25, 2.0, None, 3.5, 0.25, 1.0, 4.0],
}
SHOPS = {"shop": [1, 2, 2, 3, 4], "town": ["x", "y", "z", "x", "w"], "staff": [3, 4, 5, 6, 7]}
JOINED = "from sales s join shops p on s.shop = p.shop"
# Each query, and how many rows may leave a source that compares text exactly.
QUERIES = {
    f"select town, count(*), sum(units), avg(price), min(units), count(kind) {JOINED} group by town": 5,
    f"select count(1), max(staff), count(distinct kind) {JOINED} where units >= 2 and kind = 'a'": 3,
    f"select sum(staff), sum(units * price) {JOINED} where kind <> 'a'": 3,
    f"select count(*), sum(units) {JOINED} where units > 99": 0,
    f"select town, units {JOINED} where kind not in ('b') or price between 1 and 2.5": 6,
    f"select distinct town {JOINED} where units is null and upper(kind) like 'B%'": 2,
    f"select s.*, town {JOINED} where kind is not null and not (units = 5) and staff > 2": 7,
    "select town, count(units) from shops p left join sales s on s.shop = p.shop where kind is null group by 1": 8,
    "select town, count(*) from sales s left join shops p using (shop) where units < 8 group by 1": 4,
    "select town from shops p where staff > (select avg(units) from sales) "
    "and exists (select 1 from sales s where s.shop = p.shop and price > 3)": 3,
    "with sales as (select shop, sum(units) as n from sales group by shop having count(*) > 1) "
    f"select town, n {JOINED}": 5,
}


def answer(step, *sources):
    model = Scripted(steps(step), small=False)
    return lakewright.ask("Tell me.", sources=sources, planner="tree", model=model)


@pytest.mark.parametrize("kind", ["postgresql", "mongodb", "mysql", "duckdb"])
def test_a_query_across_sources_is_divided_and_means_the_same(kind, request):
    store = Store(kind, f"db.{kind}") if kind == "duckdb" else request.getfixturevalue(kind)
    if kind == "mongodb":  # where a value is missing, so is its field
        documents = pa.table(SALES).to_pylist()
        store.client.sales.insert_many(
            [{k: v for k, v in d.items() if v is not None or k == "shop"} for d in documents]
        )
    else:
        store.sql(
            "create table sales (shop int, kind varchar(9), units int, price double precision)"
        )
        store.sql(
            f"insert into sales values {str(rows(pa.table(SALES)))[1:-1].replace('None', 'null')}"
        )
    shops = parquet("shops.parquet", SHOPS)
    with duckdb.connect() as whole:
        whole.register("sales", pa.table(SALES)), whole.register("shops", pa.table(SHOPS))
        for query, most in QUERIES.items():
            record = answer(sql(query), store.location, shops)
            table = record.to_arrow()
            found = rows(table.select([name for name in table.column_names if name != "_id"]))
            assert same_table(found, whole.execute(query).fetchall(), ordered=False), query
            pulled = [s.row_count for s in record.steps if s.op == "sql" and not s.inputs]
            assert pulled and (max(pulled) <= most or kind == "mysql"), query


def test_filter_and_count_run_inside_the_database(postgresql):
    postgresql.sql("create table t as select n, n % 2 as odd from generate_series(1, 100) n")
    for step_, expected in (
        (call("c", "count", "t", by=["odd"]), [(0, 50), (1, 50)]),
        (call("f", "filter", "t", where="n = 3"), [(3, 1)]),
    ):
        record = answer(step_, postgresql.location)
        assert (rows(record), [s.op for s in record.steps]) == (expected, ["sql"])


def query(mongodb, text):
    return rows(lakewright.run(plan(step("q", "sql", source=mongodb.location, query=text))))


def test_mongodb_counts_without_sending_its_documents(mongodb):
    db = mongodb.client
    db.events.insert_many({"n": n, "kind": "ab"[n % 2]} for n in range(30_000))
    db.command("profile", 2)
    found = query(mongodb, "select kind, count(*) from events where n >= 10 group by 1 order by 1")
    sent = sum(entry.get("nreturned", 0) for entry in db.system.profile.find())
    assert found == [("a", 14_995), ("b", 14_995)] and sent < 11_000  # a sample, for the types
    assert failure(query, mongodb, "select * from event").code == "unknown_table"


def test_mongodb_values_that_the_server_would_compare_differently(mongodb):
    owner = bson.ObjectId()
    mongodb.client.t.insert_many(
        [
            {
                "owner": owner,
                "code": 7,
                "at": datetime(2024, 5, 1),
                "price": bson.Decimal128("0.10"),
                "a": {"b": 1},
            },
            {
                "owner": bson.ObjectId(),
                "code": "7",
                "at": datetime(2025, 1, 1),
                "price": bson.Decimal128("0.20"),
            },
        ]
    )
    for condition, count in {
        f"owner = '{owner}'": 1,
        "code = '7'": 2,
        "\"at\" >= date '2024-12-31'": 1,
        "price = 0.1": 1,
        "a.b = 1": 1,
    }.items():
        assert query(mongodb, f"select count(*) from t where {condition}") == [(count,)], condition
    assert str(query(mongodb, "select sum(price) from t")[0][0]) == "0.30"
