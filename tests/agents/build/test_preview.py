"""The preview refuses what the run would, while the model can still mend it."""

from pathlib import Path

import pytest

import lakewright
from lakewright.core.settings import load_settings
from lakewright.plan.checker import destructive_loads
from lakewright.plan.plan import Plan
from tests.support.building import (
    build,
    extract,
    files,
    finish,
    into,
    large,
    load,
    results,
    roles,
    settings,
    sql,
)
from tests.support.stores import Store
from tests.support.tools import failure, plan, step, use, write

GIVE_UP = use("ask_user", question="What now?")


@pytest.fixture(autouse=True)
def sources():
    write("pets.csv", "id,kind,seen\n1,cat,1\n2,cat,\n")


@pytest.mark.parametrize(
    ("calls", "fault"),
    [
        ([load("pets", "w.sqlite", "a", mode="merge", key="kind")], "one row for each key"),
        ([load("pets", "w.sqlite", "a", mode="merge", key="nr")], "no column 'nr'"),
        ([load("pets", "w.sqlite", "a", mode="merge")], "needs a `key`"),
        ([use("check", id="sane", inputs=["pets"], not_null=["seen"])], "'seen' is NULL in 1"),
        (
            [
                extract("new", "pets.csv", cursor="seen"),
                load("new", "w.sqlite", "a", mode="append"),
            ],
            "a cursor would never see them",
        ),
        ([extract("new", "pets.csv", cursor="id"), load("new", "w.sqlite", "a")], "only new rows"),
        (
            [load("pets", "w.sqlite", "a"), load("pets", "w.sqlite", "A", "again"), finish()],
            "also writes",
        ),
        ([load("pets", "w.sqlite", "a", schema="raw")], "has no schemas"),
    ],
)
def test_the_model_is_told(calls, fault):
    model = large(roles("pets.csv", into("w.sqlite", "a", "raw.a")), calls, GIVE_UP)
    failure(lakewright.build, "pets.csv to w.sqlite", model=model, yes=True)
    assert results(model)[-1].startswith("Failed.") and fault in results(model)[-1]
    assert files() == {"pets.csv"}


def test_a_read_only_connection_is_refused_before_a_plan_is_written():
    settings('connections.mine = {url = "out.csv", read_only = true}')
    error = failure(build, "pets.csv to out.csv", roles("pets.csv", into("out.csv")))
    assert (error.code, error.exit_code, files()) == ("write_forbidden", 4, {"pets.csv"})


def test_a_table_outside_what_a_connection_allows_goes_back_to_the_model():
    settings('connections.dw = {url = "w.duckdb", writable = ["stg_*"]}')
    model = large(roles("pets.csv", into("conn:dw", "a")), [load("pets", "conn:dw", "a")], GIVE_UP)
    failure(lakewright.build, "pets.csv to conn:dw", model=model, yes=True)
    assert "allows writes only to stg_*" in results(model)[0]


def test_another_plans_table_needs_consent_and_then_the_run_may_replace_it():
    Store("duckdb", "w.duckdb").load({"n": [1]}, table="a")
    steps = [load("pets", "w.duckdb", "a"), finish()]
    first_round = [roles("pets.csv", into("w.duckdb", "a")), steps]
    stop = failure(build, "pets.csv to w.duckdb", *first_round)
    agreed = roles("pets.csv", into("w.duckdb", "a", if_it_exists="overwrite"))
    record = build("replace it", agreed, finish(), continue_=stop.record.run_id)
    assert (stop.code, record.published[0].row_count) == ("existing_target", 2)


def test_not_even_overwrite_lets_a_plan_load_what_it_reads():
    steps = [sql("kept", "from pets where id = 1"), load("kept", "pets.csv")]
    replies = [roles("pets.csv", into("pets.csv")), *[steps] * 6]
    error = failure(build, "keep only pet 1 in pets.csv", *replies, overwrite=True)
    assert (error.code, "new table" in error.message) == ("destructive_request", True)
    assert Path("pets.csv").read_text().count("cat") == 2


@pytest.mark.parametrize(
    ("source", "table", "written", "is_destructive"),
    [
        ("a.csv", None, {"destination": "./a.csv"}, True),
        ("a.csv", None, {"destination": "b.csv"}, False),
        ("in/", None, {"destination": "in/all.csv"}, True),
        ("in/", None, {"destination": "inbox/all.csv"}, False),
        ("in/*.csv", None, {"destination": "in/all.csv"}, True),
        ("in/*.csv", None, {"destination": "in/all.parquet"}, False),
        ("in/*.csv", None, {"destination": "in/out/all.csv"}, False),
        ("in/**/*.csv", None, {"destination": "in/out/all.csv"}, True),
        ("s3://b/in/", None, {"destination": "s3://b/in/all.csv"}, True),
        ("w.duckdb", "t", {"table": "main.T", "mode": "append"}, True),
        ("w.duckdb", "t", {"table": "backup"}, False),
        ("w.duckdb", "t", {"table": "raw.t"}, False),
        ("w.duckdb", "main.*", {"schema": "raw"}, False),
        ("w.duckdb", "*", {"schema": "raw"}, True),
        ("w.duckdb", "main.*", {"schema": "raw", "overrides": {"t": {"table": "main.t"}}}, True),
        ("w.duckdb", "main.*", {"schema": "raw", "overrides": {"t": {"table": "u"}}}, False),
    ],
)
def test_a_load_is_destructive_if_a_run_would_read_it(source, table, written, is_destructive):
    read = step("read", "extract", source=source, table=table)
    steps = plan(read, step("save", "load", "read", **{"destination": source} | written))
    found = destructive_loads(Plan.from_dict(steps, Path.cwd()), load_settings())
    assert bool(found) == is_destructive
