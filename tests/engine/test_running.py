import asyncio
import json
import os
import stat
import threading
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

import lakewright
from lakewright.operators.extract import Extract
from tests.support.stores import Store
from tests.support.tools import cli, failure, plan, rows, step, write


def test_independent_steps_run_at_the_same_time(monkeypatch):
    both, original = threading.Barrier(2, timeout=30), Extract.run

    def meet(self, inputs, context):
        both.wait()
        return original(self, inputs, context)

    monkeypatch.setattr(Extract, "run", meet)
    write("t.csv", "id\n1\n")
    steps = [
        step("all", "append", "a", "b"),
        *(step(name, "extract", source="t.csv") for name in "ab"),
    ]
    assert rows(lakewright.run(plan(*steps, output="all"))) == [(1,), (1,)]


def test_a_failure_stops_running_steps_and_skips_later_ones():
    endless = step(
        "slow", "sql", query="select count(*) from range(1000000000000000) where range % 7 = 1"
    )
    steps = [endless, step("bad", "sql", query="select nothing"), step("later", "count", "bad")]
    error = failure(lakewright.run, plan(*steps))
    assert (error.code, error.step) == ("sql_failed", "bad")
    assert [s.status for s in error.record.steps] == ["skipped", "failed", "skipped"]


def test_an_aggregate_over_two_nights_equals_one_full_run(shop):
    orders = Path("orders.jsonl").read_text().splitlines(keepends=True)
    write("orders.jsonl", "".join(orders[:25]))
    lakewright.run("shop.yaml")
    write("orders.jsonl", "".join(orders))
    second = lakewright.run("shop.yaml")
    assert second.published[0].row_count == 15
    Path("shop.duckdb").unlink()
    assert rows(second) == rows(lakewright.run("shop.yaml"))
    paid = [json.loads(line, parse_float=Decimal) for line in orders]
    assert sum(r[1] for r in rows(second)) == sum(
        o["amount"] for o in paid if o["status"] == "paid"
    )


def test_a_column_that_a_transform_needs_goes_missing(shop):
    lakewright.run("shop.yaml")
    before = Store("duckdb", "shop.duckdb").rows("orders")
    write("customers.csv", "customer_id\n1\n")
    write("orders.jsonl", '{"order_id": 99, "customer_id": 1, "status": "paid", "amount": 1.00}')
    error = failure(lakewright.run, "shop.yaml")
    assert (error.step, "city" in error.message) == ("revenue", True)
    assert Store("duckdb", "shop.duckdb").rows("orders") == before


def test_renaming_a_plan_does_not_append_everything_again():
    store = Store("sqlite", "s.db")
    how = {"extract": {"cursor": "id"}, "mode": "append"}
    store.load({"id": [1]}, name="old", **how)
    assert failure(store.load, {"id": [1]}, name="new", **how).code == "cursor_missing"


def test_parameters_and_environments(shop):
    assert rows(lakewright.run("shop.yaml")) != rows(
        lakewright.run("shop.yaml", params={"status": "refunded"})
    )
    assert failure(lakewright.run, "shop.yaml", params={"statsu": "x"}).exit_code == 2
    write(
        "lakewright.toml",
        '[connections.out]\nurl = "dev.csv"\n[env.prod.connections.out]\nurl = "prod.csv"',
    )
    lakewright.copy("customers.csv", "conn:out", env="prod")
    assert Path("prod.csv").exists() and not Path("dev.csv").exists()


def test_the_record_is_private_ignored_and_can_be_read_back(shop):
    record = lakewright.run("shop.yaml")
    again = lakewright.runs(record.run_id[-8:])
    assert again.to_json() == record.to_json()
    assert again.to_arrow("new_orders").num_rows == 40
    assert stat.S_IMODE(Path(".lakewright").stat().st_mode) == 0o700
    assert Path(".lakewright/runs/.gitignore").read_text() == "*\n"


def test_records_are_pruned_by_age_and_by_size(shop):
    old, large = lakewright.run("shop.yaml"), lakewright.run("shop.yaml")
    os.utime(old.folder, (0, 0))
    write("lakewright.toml", "[records]\nmegabytes = 0.001")
    newest = lakewright.run("shop.yaml")
    assert [r.run_id for r in lakewright.runs()] == [newest.run_id, large.run_id]
    assert failure(lakewright.runs(large.run_id).to_arrow).code == "no_result"
    assert rows(large) == rows(lakewright.runs("last"))


def test_the_api_takes_dataframes_never_truncates_and_works_in_an_event_loop():
    frame = pd.DataFrame({"n": pd.array([2**63 - 1, None] * 50, "Int64"), "tag": "<script>"})

    async def work():
        return lakewright.copy(frame, "out.parquet")

    record = asyncio.run(work())
    assert (len(record.result.rows), record.result.truncated) == (20, True)
    pd.testing.assert_frame_equal(record.to_pandas(), frame)
    assert "<script>" not in record._repr_html_() and "&lt;script&gt;" in record._repr_html_()


@pytest.fixture
def plugin(tmp_path):
    write("site/extra-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
    write(
        "site/extra-1.dist-info/entry_points.txt",
        "[lakewright.operators]\nhead = extra:Head\n[lakewright.connectors]\nones = extra:Ones\n",
    )
    write(
        "site/extra.py",
        """
import pyarrow as pa
from lakewright.connectors.protocol import Keys
from lakewright.tables.rows import first_rows
from lakewright.operators.step import Step

class Head(Step):
    rows: int
    def run(self, inputs, context):
        return context.keep(first_rows(inputs[self.inputs[0]].batches(), self.rows))

class Ones:
    def __init__(self, location, warn): pass
    def tables(self): return ["ones"]
    def keys(self, table): return Keys()
    def fingerprint(self, table): return None
    def read(self, table, since=None): yield pa.record_batch({"n": [1] * 9})
""",
    )
    return os.environ | {"PYTHONPATH": str(tmp_path / "site")}


def test_other_packages_add_operators_and_connectors(plugin):
    steps = [step("t", "extract", source="ones://here"), step("h", "head", "t", rows=2)]
    done = cli("run", write("plan.yaml", json.dumps(plan(*steps))), "--json", env=plugin)
    assert json.loads(done.stdout)["result"]["rows"] == [[1], [1]]
