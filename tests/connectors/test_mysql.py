import datetime as dt
from decimal import Decimal

import pytest

import lakewright
from lakewright.connectors import open_source
from lakewright.core.locations import locate
from lakewright.core.settings import load_settings
from tests.support.tools import codes, failure, plan, rows, step


def query(mysql, sql):
    return lakewright.run(plan(step("q", "sql", source=mysql.location, query=sql)))


def test_types_are_read_exactly(mysql):
    mysql.sql(
        "create table t (u bigint unsigned, f float, d decimal(12,6), wide decimal(65,2), flag boolean, "
        "small tinyint(1), e enum('a'), y year, b bit(8), at timestamp(3) null, l varchar(5) charset latin1)",
        f"insert into t values (18446744073709551615, 16777215, 0.01233, {'9' * 60}, "
        "true, 5, 'a', 2025, 255, '2025-01-01 09:00:00.5', 'é')",
    )
    record = lakewright.peek(mysql.location)
    instant = dt.datetime(2025, 1, 1, 0, 0, 0, 500_000, dt.UTC)  # the server is at +09:00
    assert rows(record) == [
        (
            2**64 - 1,
            16777215.0,
            Decimal("0.012330"),
            "9" * 60 + ".00",
            True,
            5,
            "a",
            2025,
            b"\xff",
            instant,
            "é",
        )
    ]
    assert codes(record) == {"type_widened"}
    assert "+ 0e0" in failure(query, mysql, "select f from t").message
    assert rows(query(mysql, 'select sum(d), "text" from t')) == [(Decimal("0.012330"), "text")]


@pytest.mark.parametrize(("kind", "value"), [("date", "0000-00-00"), ("time", "100:00:00")])
def test_a_value_that_is_no_date_or_time_names_its_column(mysql, kind, value):
    mysql.sql(f"create table t (odd {kind})", f"insert into t values ('{value}')")
    assert "'odd'" in failure(mysql.read).message


def test_keys_differ_by_case_and_by_trailing_spaces(mysql):
    mysql.load({"k": ["a"], "v": [1]})
    mysql.load({"k": ["A", "a ", "a"], "v": [2, 3, 4]}, mode="merge", key="k")
    assert mysql.rows() == [("A", 2), ("a ", 3), ("a", 4)]


def test_a_value_too_long_for_a_persons_column_is_not_cut(mysql):
    mysql.sql("create table t (v varchar(2))")
    assert failure(mysql.load, {"v": ["ok", "long"]}, mode="append").code == "database_error"
    assert mysql.rows() == []


@pytest.mark.parametrize(
    "statements",
    [
        ["create table t (id int) engine = MyISAM"],
        [
            "create table t (id int primary key)",
            "create table c (id int references t (id) on delete cascade)",
        ],
        [
            "create table t (old int)",
            "create trigger mine before insert on t for each row set new.old = 1",
        ],
    ],
)
def test_a_replace_that_could_not_be_undone_or_would_harm_others_is_refused(mysql, statements):
    mysql.sql(*statements, "insert into t values (1)")
    assert failure(mysql.load, {"id": [2]}, overwrite=True).code in (
        "unusual_destination",
        "replace_would_cascade",
    )
    assert mysql.rows() == [(1,)]


@pytest.mark.parametrize(
    "sql",
    ["select load_file('x')", "select 1 /*! into outfile 'x' */", "select 1 into outfile 'x'"],
)
def test_a_query_reaches_no_file(mysql, sql):
    assert failure(query, mysql, sql).status == "refused"


def test_a_read_is_one_snapshot(mysql):
    mysql.sql("create table t as select seq as id, 0 as v from seq_1_to_100000")
    settings = load_settings()
    batches = open_source(locate(mysql.location, settings.folder, settings)).read("t")
    next(batches)
    mysql.sql("update t set v = 1 where id = 100000")
    assert {v for batch in batches for v in batch["v"].to_pylist()} == {0}
