"""What code notices about a query, and what it must leave unremarked."""

from pathlib import Path

import pyarrow as pa
import pytest

from lakewright.agents import verify
from lakewright.agents.briefing import Briefing
from lakewright.catalog.links import Table
from lakewright.catalog.query import Query
from lakewright.sql.readonly import parse_query, tables_read
from lakewright.tables import duck
from lakewright.tables.rows import Rows

TABLES = {
    "shops": {"shop": ["a", "a", "b"], "rent": [10, 9, 20], "is_current": [True, False, True]},
    "sales": {"shop": ["a", "b", "c"], "units": [1, 3, 3], "state": ["paid", "PAID ", "open"]},
    "signs": {"shop": ["A", "b"]},
}
CURRENT = "with j as (select shop from sales s join shops h using (shop) where h.is_current)"
NOTICED = {
    "from sales where units > 9": "the result is empty",
    "select sum(units) from sales where units > 9": "the result is empty",
    "select count(*) from sales where state = 'due'": "no row of sales has state = 'due'",
    "from sales where state = 'paid'": "only in letter case or padding ('PAID ')",
    "from signs g left join sales s on g.shop = s.shop": "1 values of signs.shop match sales.shop",
    "select sum(s.units) from sales s left join shops h using (shop)": "turns 3 rows into 4",
    "select sum(units) from sales left join shops using (shop)": "turns 3 rows into 4",
    f"{CURRENT} from j": "turns 3 rows into 2, leaving out",
    "from shops a left join shops b using (shop)": "turns 3 rows into 5, because its key repeats",
    "from sales join signs using (shop)": "turns 3 rows into 1",
    "select shop from sales order by units desc limit 1": "tie at the cut of LIMIT 1",
    "select shop, units as n from sales order by 2 desc limit 1": "tie at the cut of LIMIT 1",
}
UNREMARKED = [
    "from sales where state = 'open'",
    "from sales where state in ('paid', 'PAID ')",
    "select count(*) from sales where units > 9",
    "select sum(h.rent) from sales s left join shops h using (shop)",
    "select sum(rent) from sales left join shops using (shop)",
    "select count(distinct s.shop) from sales s left join shops h using (shop)",
    f"{CURRENT} select shop from sales left join j using (shop)",
    "select shop from sales order by units desc limit 2",
    "select shop from sales order by units desc, shop limit 1",
    "from sales left join shops using (shop)",
    "from sales, (select max(rent) from shops)",
]


def stored(name, columns):
    return Rows.write(Path(f"{name}.arrow"), iter(pa.table(columns).to_batches()))


def observed(sql, share="samples", keeps_grain=True):
    tree = parse_query(sql)
    inputs = {name: stored(name, TABLES[name]) for name in tables_read(tree)}
    result = Rows.write(Path("result.arrow"), duck.query(sql, inputs, duck.Deadline(30)))
    query = Query(
        tree, {name: Table.profiled(name, rows) for name, rows in inputs.items()}, "duckdb"
    )
    return verify.observations(result, query, Briefing(share), keeps_grain)


@pytest.mark.parametrize("sql", NOTICED)
def test_what_is_noticed(sql):
    assert NOTICED[sql] in "; ".join(observed(sql))


@pytest.mark.parametrize("sql", UNREMARKED)
def test_what_is_no_reason_for_a_second_look(sql):
    assert observed(sql) == []


def test_rows_that_a_join_leaves_out_matter_only_where_the_grain_does():
    assert observed(f"{CURRENT} from j", keeps_grain=False) == []


def test_under_share_schema_another_spelling_is_reported_and_not_shown():
    (text,) = observed("from sales where state = 'paid'", "schema")
    assert "letter case" in text and "PAID" not in text


def test_a_fingerprint_ignores_order_and_null_columns_are_those_with_no_value():
    one, other, third = (
        {"n": n, "gap": pa.nulls(2, pa.int8())} for n in ([1, 2], [2, 1], [1, None])
    )
    prints = [verify.fingerprint(stored(str(n), t)) for n, t in enumerate([one, other, third])]
    assert prints[0] == prints[1] != prints[2]
    assert verify.null_columns(stored("t", third)) == ["gap"]
