"""A night's work follows its own rows. This counts what is read and kept; benchmarks time it."""

import datetime as dt
import json
import os
import random
import sqlite3
from pathlib import Path

import psycopg
import pytest

import lakewright
from lakewright.connectors.databases import publishing
from lakewright.connectors.files.csv import Csv
from lakewright.engine import outputs
from lakewright.loading import cursor_window
from lakewright.tables.rows import Rows
from tests.support.stores import SQL, Store
from tests.support.tools import cli, cli_json, codes, failure, parquet, plan, rows, step, write

HISTORY = 12_000
MERGE = {"mode": "merge", "key": "id"}


def orders(ids, city="Oslo"):
    return {"id": list(ids), "city": [city] * len(ids), "amount": [n % 7 for n in ids]}


@pytest.fixture
def written(monkeypatch):
    """The size and the columns of each table that is put on this machine's disk."""
    seen, write = [], Rows.write.__func__

    def noting(cls, path, batches):
        kept = write(cls, path, batches)
        seen.append((kept.count, kept.schema.names))
        return kept

    monkeypatch.setattr(Rows, "write", classmethod(noting))
    return seen


def largest_kept():
    return max((Rows.open(path).count for path in Path(".lakewright").rglob("*.arrow")), default=0)


@pytest.mark.parametrize("store", [*SQL, "mongodb"], indirect=True)
def test_a_night_neither_fetches_nor_keeps_the_table(store, written):
    first = store.load(orders(range(HISTORY)), **MERGE)
    assert largest_kept() == 0 and len(lakewright.runs(first.run_id).to_arrow("new")) == HISTORY
    written.clear()
    merged = store.load(orders([3, HISTORY], "Turin"), **MERGE)
    appended = store.load(orders([HISTORY + 1]), mode="append")
    assert max(count for count, _ in written) <= 20
    assert (merged.result.row_count, appended.result.row_count) == (HISTORY + 1, HISTORY + 2)
    assert len(appended.result.rows) == 20 and appended.result.is_estimate == (
        store.kind != "duckdb"
    )
    whole = dict(rows(appended.to_arrow().select(["id", "city"])))
    assert len(whole) == HISTORY + 2 and whole[3] == "Turin" and largest_kept() == 2
    error = failure(lakewright.runs(first.run_id).to_arrow, "new")
    assert error.code == "no_result" and "loaded again" in error.message


def test_sqlite_reads_no_history(monkeypatch):
    store, steps = Store("sqlite", "out.sqlite"), []
    store.load(orders(range(200_000)), **MERGE)
    connect = sqlite3.connect

    def counting(*given, **options):
        connection = connect(*given, **options)
        connection.set_progress_handler(
            lambda: steps.append(1), 1000
        )  # of its machine's instructions
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    store.load(orders([5, 200_000]), **MERGE)
    store.load(orders([200_001]), mode="append")
    assert 0 < len(steps) < 300  # one scan would take 400 or more


def test_postgresql_scans_no_history_and_connects_once(postgresql):
    def counters():
        scanned = "select seq_tup_read from pg_stat_user_tables where relname = 't'"
        sessions = "select sessions from pg_stat_database where datname = current_database()"
        others = "select 1 from pg_stat_activity where datname = current_database() and pid != pg_backend_pid()"
        with psycopg.connect(postgresql.location, autocommit=True) as connection:
            while connection.execute(others).fetchall():  # which report as they end
                connection.execute("select pg_sleep(0.05)")
            return connection.execute(f"select ({scanned}), ({sessions})").fetchone()

    postgresql.load(orders(range(200_000)), **MERGE)
    before = counters()
    postgresql.load(orders(range(199_990, 200_010), "Turin"), **MERGE)
    postgresql.load(orders([200_010]), mode="append")
    scanned, sessions = (now - then for now, then in zip(counters(), before, strict=True))
    assert scanned < 30_000 and sessions <= 4  # with this test's own


INDEXES = {
    "sqlite": "select name from pragma_index_list('t')",
    "postgresql": "select indexname from pg_indexes where tablename = 't'",
    "mysql": "show index from t",
}


@pytest.mark.parametrize("database", INDEXES, indirect=True)
def test_only_our_own_tables_get_an_index_and_it_binds_nothing(database):
    database.load(orders([1]))
    database.load(orders([1, 2]), **MERGE)
    database.load(orders([2, 3]), **MERGE)
    assert len(database.sql(INDEXES[database.kind])) == 1
    database.load({"city": ["Oslo"], "n": [1]})
    assert database.rows() == [("Oslo", 1)]
    database.sql("drop table t", "create table t (id bigint, city text, amount bigint)")
    database.load(orders([1]), overwrite=True, **MERGE)
    assert not database.sql(INDEXES[database.kind])


def test_a_key_too_long_for_an_index_still_merges(postgresql):
    long = random.Random(0).randbytes(4000).hex()
    for key in ("a", long, "b", long):
        postgresql.load({"id": [key]}, **MERGE)
    assert len(postgresql.rows()) == 3


def test_a_staged_append_still_notices_a_type_or_a_trigger_that_alters_rows(postgresql):
    postgresql.sql("create table t (code varchar(3))", "insert into t values ('a'), ('b'), ('c')")
    assert (
        failure(postgresql.load, {"code": ["abc  "]}, mode="append").code == "verification_failed"
    )
    postgresql.sql(
        "create function tidy() returns trigger language plpgsql as 'begin delete from t; return null; end'",
        "create trigger tidy after insert on t execute function tidy()",
    )
    assert failure(postgresql.load, {"code": ["d"]}, mode="append").code == "verification_failed"
    assert len(postgresql.rows()) == 3


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_a_column_of_any_number_is_not_held_to_its_first_rows(database, monkeypatch):
    monkeypatch.setattr(publishing, "GLANCE_ROWS", 2)
    database.sql("create table t (n numeric)", "insert into t values (null), (null), (1), (2.125)")
    steps = database.plan(write("in.csv", "n\n0.5\n"), mode="append")["steps"]
    total = step("total", "sql", "save", query="select sum(n) from save", pushdown="never")
    assert rows(lakewright.run(plan(*steps, total))) == [(3.625,)]


QUERIES = {
    "select sum(amount) from save where id >= 95": (7, ["id", "amount"]),
    "select id from save where city = 'Turin' and id < 50": (50, ["id", "city"]),
    "select count(*) from save a join save b using (id) where a.id < 3": (102, ["id"]),
    "select * from save where id in (1, 2, 500)": (4, ["id", "city", "amount"]),
    "select count(*) from save where city <> 'oslo'": (102, ["id", "city"]),
    "select save from save where id = 99": (3, ["id", "city", "amount"]),
    "select id from (values (4)) v(n) left join save on id = n where amount is null": (
        102,
        ["id", "amount"],
    ),
}


def test_a_later_query_fetches_only_what_it_needs(database, written):
    database.load(orders(range(100)), **MERGE)
    steps = database.plan(parquet("in.parquet", orders([2, 100], "Turin")), **MERGE)["steps"]
    for query, (most, columns) in QUERIES.items():
        written.clear()
        asking = step("q", "sql", "save", query=query, pushdown="never")
        record = lakewright.run(plan(*steps, asking))
        fetched = [names for count, names in written if count > 2]
        assert max(count for count, _ in written) <= most, query
        assert all(len(names) <= len(columns) for names in fetched), query
        whole = step("save", "extract", source=database.location, table="t")
        assert sorted(rows(record), key=repr) == sorted(
            rows(lakewright.run(plan(whole, asking))), key=repr
        )
        assert record.to_arrow("save").shape == (101, 3)


def test_a_merged_row_keeps_old_values_that_a_filter_would_have_left_behind(database):
    database.load(orders([1, 2]), **MERGE)
    steps = database.plan(parquet("in.parquet", {"id": [2], "city": ["Turin"]}), **MERGE)["steps"]
    query = step(
        "q", "sql", "save", query="select amount from save where city = 'Turin'", pushdown="never"
    )
    assert rows(lakewright.run(plan(*steps, query))) == [(2,)]


def test_a_small_replace_stays_in_its_record_and_a_dropped_table_says_so(monkeypatch):
    store = Store("sqlite", "out.sqlite")
    first = store.load(orders([1]))
    monkeypatch.setattr(outputs, "KEPT_ROWS", 1)
    second = store.load(orders([2, 3]))
    assert rows(lakewright.runs(first.run_id).to_arrow()) == [(1, "Oslo", 1)]
    store.drop()
    assert "no longer there" in failure(lakewright.runs(second.run_id).to_arrow).message


@pytest.mark.parametrize("database", ["postgresql", "mysql"], indirect=True)
def test_peek_samples_a_large_table_and_says_so(database, written):
    database.load(orders(range(60_000)))
    database.sql("analyze t" if database.kind == "postgresql" else "analyze table t")
    written.clear()
    record = lakewright.peek(database.location, table="t")
    assert max(count for count, _ in written) <= 20_000 and "sampled" in codes(record)
    assert record.result.is_estimate and 40_000 < record.result.row_count < 80_000
    assert "a sample of" in record.tables[0].extent and len(record.to_arrow()) == 60_000
    if database.kind == "postgresql":
        assert record.tables[0].column("id").max > 30_000


def test_a_connection_that_the_server_closed_meanwhile_is_replaced(postgresql):
    def cut(event):
        if event.finished:
            mine = "datname = current_database() and pid != pg_backend_pid() and state = 'idle'"
            postgresql.sql(
                f"select pg_terminate_backend(pid, 5000) from pg_stat_activity where {mine}"
            )

    lakewright.run(postgresql.plan(parquet("in.parquet", orders([1]))), progress=cut)
    assert postgresql.rows() == [(1, "Oslo", 1)]


@pytest.mark.parametrize("load", [{"mode": "append"}, MERGE])
def test_rows_that_tie_at_a_cursor_take_no_room_and_arrive_once(database, load):
    ids, day = list(range(3 * cursor_window.REMEMBERED_ROWS)), dt.date(2026, 3, 1)

    def night():
        source = parquet("in.parquet", {"id": ids, "day": [day] * len(ids)})
        return (
            lakewright.run(database.plan(source, {"cursor": "day"}, **load)).published[0].row_count
        )

    assert [night(), night()] == [len(ids), 0]
    ids += [-1, -2]
    assert night() == 2
    ids.append(-3)
    random.Random(0).shuffle(ids)
    assert night() == (len(ids) if load == MERGE else 1)
    assert sorted(row[0] for row in database.rows()) == sorted(ids)
    ((state,),) = database.sql("select state from _lakewright_loads")
    assert len(state) < 2000 and json.loads(state)["row_count"] == len(ids)


def test_an_append_stops_if_tied_rows_changed_on_both_sides(monkeypatch):
    monkeypatch.setattr(cursor_window, "REMEMBERED_ROWS", 2)
    store = Store("sqlite", "out.sqlite")

    def night(ids, **how):
        source = parquet("in.parquet", {"id": ids, "day": [1] * len(ids)})
        return lakewright.run(store.plan(source, {"cursor": "day"}, mode="append"), **how)

    night([1, 2, 3])
    store.sql("delete from t where id = 2")
    assert failure(night, [4, 3, 2, 1]).code == "rows_changed"
    night([4, 3, 2, 1], overwrite=True)
    assert store.rows() == [(n, 1) for n in (1, 2, 3, 4)]


ODD_FILES = {
    "a footer": "name,day,n\nc,2026-01-03,3\nSource: the annual report,,\n",
    "totals": "name,day,n\nc,2026-01-03,3\nd,2026-01-04,4\nTotal,,7\n",
    "other dates": "name,day,n\nc,23/01/2026,3\n",
    "a word": "name,day,n\nc,2026-01-03,many\n",
    "fractions": "name,day,n\nc,2026-01-03,3.50\n",
    "another encoding": "name,day,n\nsociété générale à Besançon,2026-01-03,3\n".encode("cp1252"),
    "other columns": "n,name,day\n3,c,2026-01-03",
    "no rows": "name,day,n\n",
    "no last line ending": 'name,day,n\n"c,\nd",2026-01-03,3',
    "a short row": "name,day,n\nc,3\nd,2026-01-04,4\n",
    "an open quote": 'name,day,n\n"c,2026-01-03,3\n',
}


@pytest.mark.parametrize("odd", ODD_FILES)
def test_small_files_read_together_give_what_they_give_apart(odd, monkeypatch):
    for number in range(5):
        write(f"in/{number}.csv", f'name,day,n\na{number},2026-01-01,1\n"b",2026-01-02,2\n')
    write("in/2b.csv", ODD_FILES[odd])

    def outcome():
        try:
            return lakewright.run(plan(step("t", "extract", source="in"))).to_arrow().to_pydict()
        except lakewright.LakewrightError as error:
            return error.message

    together = outcome()
    monkeypatch.setattr("lakewright.connectors.filesets.runs.SMALL_BYTES", 0)
    assert together == outcome()
    assert isinstance(together, dict) or "2b.csv" in together


def test_many_small_files_are_parsed_as_one(monkeypatch):
    for number in range(50):
        write(f"in/{number:02}.csv", f"id,name\n{number},a\n")
    parsed, parse = [], Csv.parse
    monkeypatch.setattr(Csv, "parse", lambda *given: parsed.append(1) or parse(*given))
    record = lakewright.run(plan(step("t", "extract", source="in")))
    assert rows(record) == [(number, "a") for number in range(50)] and len(parsed) == 2


def test_a_large_duckdb_table_is_merged_and_still_refuses_a_key_that_repeats():
    store = Store("duckdb", "out.duckdb")
    store.load(orders(range(130_000)), **MERGE)
    store.load(orders([5, 129_999, 130_000], "Turin"), verify="full", **MERGE)
    counts = "select city, count(*), count(distinct id) from t group by 1 order by 1"
    assert store.sql(counts) == [("Oslo", 129_998, 129_998), ("Turin", 3, 3)]
    store.sql("insert into t values (7, 'Oslo', 0)")
    assert failure(store.load, orders([7], "Ghent"), **MERGE).code == "repeated_key"
    assert len(store.sql(counts)) == 2


@pytest.mark.parametrize("last", ["1,2.5,", "x,2.5,", "1,2.125,", "1,NA,", "1,2.5,7", "Total,,"])
def test_one_pass_over_a_file_gives_what_two_give(last, monkeypatch):
    write("in.csv", "n,price,rare\n" + f"{10**14},1234567.5,\n" * 200_000 + last)
    what = plan(step("t", "extract", source="in.csv"))
    hasty = lakewright.run(what)
    monkeypatch.setattr("lakewright.operators.extract.Hasty", type(None))
    careful = lakewright.run(what)
    assert hasty.to_arrow().equals(careful.to_arrow()) and hasty.warnings == careful.warnings


def test_a_copy_imports_only_what_it_needs_and_still_keeps_nanoseconds():
    done = cli(
        "copy",
        write("in.csv", "id\n1\n"),
        "out.sqlite",
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()
    }
    assert "pyarrow" in imported and not imported & {"duckdb", "sqlglot", "psycopg"}
    assert "pandas.core" not in done.stderr
    for number in (1, 2):
        write("in.csv", f"id,at\n{number},2026-01-01 00:00:00.00000000{number}\n")
        by = ["--mode", "merge", "--key", "id", "--cursor", "at", "--lookback", "1h"]
        code, record = cli_json("copy", "in.csv", "out.parquet", *by)
    assert code == 0 and record["result"]["rows"][1] == [2, "2026-01-01T00:00:00.000000002"]


def test_checks_before_and_after_a_load_keep_no_copy_either():
    def night(ids):
        steps = [
            step("new", "extract", source=parquet("in.parquet", orders(ids))),
            step("before", "check", "new", unique="id"),
            step("save", "load", "before", destination="out.duckdb", table="t", **MERGE),
            step("after", "check", "save", min_rows=HISTORY),
        ]
        return lakewright.runs(lakewright.run(plan(*steps)).run_id)

    first = night(range(HISTORY))
    assert largest_kept() == 0 and first.to_arrow("before").equals(first.to_arrow())
    assert len(night([HISTORY]).to_arrow("after")) == HISTORY + 1 and largest_kept() == 1


def test_a_revision_shows_the_table_as_it_would_be():
    store = Store("sqlite", "out.sqlite")
    ran = store.load(orders([1]), **MERGE)
    revised = lakewright.revise(
        ran.run_id, "new", step("new", "extract", source=parquet("b.parquet", orders([2])))
    )
    assert [row[0] for row in rows(revised)] == [1, 2] and len(store.rows()) == 1
