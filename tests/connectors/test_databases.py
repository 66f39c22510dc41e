import datetime as dt
import random
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest

import lakewright
from lakewright.connectors import open_source
from lakewright.core.locations import locate
from lakewright.core.settings import load_settings
from lakewright.tables.duck import Deadline
from tests.support.stores import Store
from tests.support.tools import codes, failure, parquet, plan, rows, step, write


def opened(database):
    settings = load_settings()
    return open_source(locate(database.location, settings.folder, settings))


def query(database, sql, **top):
    return lakewright.run(plan(step("q", "sql", source=database.location, query=sql), **top))


@pytest.mark.parametrize("more", [{}, {"added": ["x"]}])
def test_replace_keeps_indexes_views_and_other_tables(database, more):
    database.load({"id": [1], "v": ["a"]})
    database.sql(
        "create index mine on t (id)",
        "create view seen as select id from t",
        "create table other as select 5 as n",
    )
    database.load({"id": [2], "v": ["b"], **more})
    assert database.sql("select * from seen, other") == [(2, 5)]
    database.sql("drop index mine" + " on t" * (database.kind == "mysql"))


def test_a_table_that_someone_recreated_is_theirs(database):
    database.load({"id": [1]})
    database.sql(
        "drop table t", "create table t (id integer primary key)", "insert into t values (7)"
    )
    assert failure(database.load, {"id": [2]}).code == "not_owner"
    database.load({"id": [7, 8]}, overwrite=True)
    assert failure(database.load, {"id": [8]}, mode="append").code == "database_error"
    assert database.rows() == [(7,), (8,)]


def test_values_are_cast_to_a_persons_column_types_or_refused(database):
    database.sql("create table t (x double precision, n integer)")
    database.load({"x": [5], "n": [2.0]}, mode="append")
    for columns in ({"x": [2**53 + 1], "n": [1]}, {"x": [1], "n": [2.5]}):
        assert failure(database.load, columns, mode="append").code == "type_mismatch"
    assert database.sql("select * from t") == [(5.0, 2)]


def test_a_replace_that_fails_on_its_last_row_changes_no_table_of_the_run(database):
    database.sql("create table t (id integer check (id < 99999))", "insert into t values (-1)")
    steps = [
        step("rows", "extract", source=parquet("in.parquet", {"id": list(range(100_000))})),
        step("a", "load", "rows", destination=database.location, table="first"),
        step("b", "load", "rows", destination=database.location, table="t"),
        step("c", "load", "rows", destination="also.csv"),
    ]
    error = failure(lakewright.run, plan(*steps), overwrite=True)
    assert (error.code, error.record.published) == ("database_error", [])
    assert (database.rows(), opened(database).tables()) == ([(-1,)], ["t"])
    assert failure(lakewright.peek, "also.csv").code == "missing_file"


def test_sql_runs_in_the_source_with_bound_parameters(database):
    database.load({"id": [1, 20230807093130621], "v": ["it's $id 100%", "b"]})
    sql = "select id, '$v' as t from t where id = $id or v = $v order by id; -- done"
    record = query(database, sql, params={"id": 20230807093130621, "v": "it's $id 100%"})
    assert rows(record) == [(1, "$v"), (20230807093130621, "$v")]


def test_the_session_itself_is_read_only(database):
    """Even for SQL that got past the checker."""
    database.load({"id": [1]})
    for sql in ("delete from t", "with gone as (delete from t returning *) select * from gone"):
        failure(lambda sql=sql: list(opened(database).query(sql, {}, Deadline(10))))
    assert database.rows() == [(1,)]


def test_a_query_stops_at_the_time_limit(database):
    database.load({"id": [1]})
    write("lakewright.toml", "[limits]\nsql_seconds = 0.3")
    endless = "with recursive n(i) as (select 1 union all select 1 from n) select count(*) from n"
    if database.kind == "mysql":  # which ends a recursion by itself
        endless = "select sum(a.seq + b.seq) from seq_1_to_1000000 a, seq_1_to_1000000 b"
    assert failure(query, database, endless).code == "sql_timeout"


def test_keys_are_in_the_catalog(database):
    database.sql(
        "create table a (id integer primary key)", "create table b (a_id integer references a (id))"
    )
    assert lakewright.peek(database.location, table="A").tables[0].keys.primary == ("id",)
    (key,) = lakewright.peek(database.location, table="b").tables[0].keys.foreign
    assert (key.columns, key.table, key.references) == (("a_id",), "a", ("id",))
    assert rows(lakewright.peek(database.location)) == [("a", "id"), ("b", "a_id")]


def test_cursors_read_from_a_database_with_a_look_back(database):
    database.sql(
        "create table t (id integer, seen timestamp)",
        "insert into t values (1, '2025-01-01 12:00:00')",
    )
    target = Store("parquet", "out.parquet")
    extract = {"table": "t", "cursor": "seen", "lookback": "1h"}
    sync = target.plan(database.location, extract, mode="merge", key="id")
    lakewright.run(sync)
    database.sql("insert into t values (2, '2025-01-01 11:30:00'), (3, '2025-01-01 10:00:00')")
    lakewright.run(sync)
    assert [row[0] for row in target.rows()] == [1, 2, 3]
    database.sql("insert into t values (4, null)")
    assert failure(lakewright.run, sync).code == "null_cursor"


def test_sqlite_types_count_only_when_every_value_fits():
    store = Store("sqlite", "s.db")
    store.sql(
        "create table t (n integer, day date, price decimal(4,2), loose)",
        "insert into t values (1, '2024-01-02', 2.99, 1), ('n/a', 'soon', 3, 2.5)",
    )
    assert store.rows() == [("1", "2024-01-02", Decimal("2.99"), 1.0), ("n/a", "soon", 3, 2.5)]


@pytest.mark.parametrize("mode", [{}, {"mode": "append"}, {"mode": "merge", "key": "id"}])
def test_verification_notices_a_trigger_that_alters_rows(postgresql, mode):
    postgresql.load({"id": [1], "amount": [Decimal("1.50")]})
    postgresql.sql(
        "create function skim() returns trigger language plpgsql as "
        "'begin new.amount := new.amount - 0.01; return new; end'",
        "create trigger skim before insert on t for each row execute function skim()",
    )
    error = failure(postgresql.load, {"id": [2], "amount": [Decimal("2.50")]}, **mode)
    assert (error.code, "'amount'" in error.message) == ("verification_failed", True)
    assert postgresql.rows() == [(1, Decimal("1.50"))]


def test_postgres_types_are_read_exactly(postgresql):
    postgresql.sql(
        """create table t as select 1.123456789012345678::numeric as free, 'NaN'::numeric as nan,
        array[1, null, 3] as list, array[[1, 2], [3, 4]] as grid, '{"a": 1.10}'::jsonb as doc,
        interval '1 month 2 hours' as span, timestamptz '2025-01-01 09:00+09' as at,
        'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid as id"""
    )
    record = lakewright.copy(postgresql.location, postgresql.location, table="t", as_="s.copy")
    assert "type_widened" in codes(record)
    assert postgresql.read("s.copy").to_pylist() == [
        {
            "free": Decimal("1.123456789012345678"),
            "nan": "NaN",
            "list": [1, None, 3],
            "grid": "[[1,2],[3,4]]",
            "doc": '{"a": 1.10}',
            "span": "P1MT2H",
            "at": dt.datetime(2025, 1, 1, tzinfo=dt.UTC),
            "id": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        }
    ]


@pytest.mark.parametrize("database", ["postgresql", "duckdb"], indirect=True)
def test_an_infinite_timestamp_is_an_error_naming_its_column(database):
    database.sql("create table t as select 'infinity'::timestamp as valid_until")
    error = failure(database.read)
    assert (error.code, "'valid_until'" in error.message) == ("unsupported_value", True)


def test_postgres_keeps_grants_and_refuses_to_cascade(postgresql):
    postgresql.load({"id": [1]})
    postgresql.sql("grant select on t to public", "alter table t add primary key (id)")
    postgresql.load({"id": [1], "more": [2]})
    assert postgresql.sql("select has_table_privilege('public', 't', 'select')") == [(True,)]
    postgresql.sql(
        "create table child (id bigint references t on delete cascade)",
        "insert into child values (1)",
    )
    assert failure(postgresql.load, {"id": [1], "more": [3]}).code == "replace_would_cascade"
    assert postgresql.sql("table child") == [(1,)]


def test_postgres_reads_one_snapshot(postgresql):
    postgresql.sql(
        "create table t as select i, repeat('x', 200) as pad from generate_series(1, 100000) i"
    )
    batches = opened(postgresql).read("t")
    total = sum(next(batches)["i"].to_pylist())
    with psycopg.connect(postgresql.location) as other:
        other.execute("update t set i = 0")
    assert total + sum(sum(batch["i"].to_pylist()) for batch in batches) == sum(range(100_001))


def test_a_superusers_query_cannot_read_the_servers_files(postgresql):
    postgresql.sql(
        "create function peek() returns text language sql as $$ select pg_read_file('PG_VERSION') $$"
    )
    assert "permission denied" in failure(query, postgresql, "select peek()").message


def test_a_password_comes_from_the_environment_and_is_never_shown(
    postgresql, login, monkeypatch, tmp_path
):
    user, password, address = login
    postgresql.load({"id": [1]})
    write(
        "lakewright.toml",
        f'[connections.shop]\nurl = "postgresql://{user}:${{SHOP_PASSWORD}}@{address}"',
    )
    assert failure(lakewright.copy, "conn:shop", "out.csv").code == "unset_variable"
    monkeypatch.setenv("SHOP_PASSWORD", password)
    assert rows(lakewright.copy("conn:shop", "out.csv")) == [(1,)]
    error = failure(lakewright.copy, f"postgresql://{user}:wr0ng-one@{address}", "other.csv")
    assert (error.code, "password authentication failed" in error.message) == (
        "connection_failed",
        True,
    )
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"s3cr3t" not in kept and b"wr0ng-one" not in kept


@pytest.mark.parametrize("precision", [1, 4, 5, 17, 18])
def test_postgres_carries_short_decimals_of_every_scale_in_binary(postgresql, precision):
    seeded, largest = random.Random(precision), 10**precision - 1
    digits = [0, 1, -1, largest, -largest, *(seeded.randint(-largest, largest) for _ in range(50))]
    sent = {
        f"s{scale}": pa.array(
            [None, *(Decimal(d).scaleb(-scale) for d in digits)], pa.decimal128(precision, scale)
        )
        for scale in range(precision + 1)
    }
    postgresql.load(sent)
    assert postgresql.sql("select * from t") == rows(pa.table(sent))
    assert postgresql.read() == pa.table(sent)


def test_postgres_carries_every_plain_type_in_binary(postgresql):
    sent = pa.table(
        {
            "b": [True, False, None],
            "small": pa.array([-32768, 7, None], pa.int16()),
            "int": pa.array([2**31 - 1, -1, None], pa.int32()),
            "real": pa.array([0.5, float("-inf"), None], pa.float32()),
            "text": ["é", "", None],
            "raw": [b"\0\xff", b"", None],
            "day": [dt.date(1, 1, 1), dt.date(9999, 12, 31), None],
            "clock": [dt.time(23, 59, 59, 999999), dt.time(0), None],
            "at": [dt.datetime(1969, 12, 31, 23, 59, 59, 1, dt.UTC), None, None],
        }
    )
    postgresql.load(sent)
    assert postgresql.sql("select * from t") == rows(sent)
    assert postgresql.read() == sent
    for value in ("'NaN'::numeric(5,2)", "'-infinity'::date", "'24:00'::time"):
        assert "'odd'" in failure(query, postgresql, f"select {value} as odd").message


def test_a_whole_number_then_a_fraction_keep_their_declared_scale(postgresql):
    postgresql.sql("create table t (id int, x numeric(12,6))", "insert into t values (1, 5)")
    for _ in range(2):
        record = lakewright.copy(postgresql.location, "out.duckdb", cursor="id", mode="append")
        postgresql.sql("insert into t values (2, 0.012330)")
    assert record.result.rows == [[1, "5.000000"], [2, "0.012330"]]


def test_an_error_in_the_middle_of_a_postgres_read_is_not_a_short_table(postgresql):
    error = failure(query, postgresql, "select 1 / (90000 - n) from generate_series(1, 99999) n")
    assert "division by zero" in error.message
