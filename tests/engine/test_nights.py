"""Night after night, no row is skipped or doubled, or the run stops."""

import datetime as dt
import json
import random
import shutil
from pathlib import Path

import psycopg
import pytest

import lakewright
from lakewright.loading import cursor_window
from tests.support.killing import killer
from tests.support.stores import Store
from tests.support.tools import codes, failure, git, plan, repository, step, write

OUT = Store("sqlite", "out.sqlite")
MODES = [{"mode": "append"}, {"mode": "merge", "key": "id"}]


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(cursor_window, "REMEMBERED_ROWS", 4)


def night(records, cursor="at", overwrite=False, **load):
    """The source is a file of these (id, at, ...) rows. Gives how many were sent."""
    lines = (json.dumps(dict(zip(("id", "at", "v"), row, strict=False))) for row in records)
    what = OUT.plan(write("in.jsonl", "\n".join(lines)), {"cursor": cursor}, **load)
    return lakewright.run(what, overwrite=overwrite).published[0].row_count


def ids():
    return sorted(number for (number,) in OUT.sql("select id from t"))


@pytest.mark.parametrize("load", MODES)
@pytest.mark.parametrize("partitions", [None, 2])
@pytest.mark.parametrize("others", [2, 20])
def test_a_transaction_that_was_open_during_a_run_arrives(
    postgresql, short_memory, load, partitions, others
):
    postgresql.sql(
        "create table t (id serial primary key, at timestamptz default clock_timestamp())"
    )
    what = OUT.plan(
        postgresql.location, {"table": "t", "cursor": "at", "partitions": partitions}, **load
    )
    postgresql.sql(*["insert into t default values"] * 6)
    with psycopg.connect(postgresql.location) as slow:
        slow.execute("insert into t default values")
        postgresql.sql(*["insert into t default values"] * others)
        lakewright.run(what)
    if load["mode"] == "append" and others > 4:
        assert failure(lakewright.run, what).code == "rows_behind_cursor"
        lakewright.run(what, full_refresh="save")
    else:
        postgresql.sql(f"update t set at = now() where id <= 2 and {load['mode'] == 'merge'}")
    for _ in range(2):
        lakewright.run(what)
        assert ids() == list(range(1, others + 8))


def test_a_merge_reads_again_when_rows_turn_up_far_behind(database, short_memory):
    values = ", ".join(f"({n}, {n * 10})" for n in range(1, 20))
    database.sql("create table t (id integer, seen integer)", f"insert into t values {values}")
    what = OUT.plan(database.location, {"table": "t", "cursor": "seen"}, mode="merge", key="id")
    lakewright.run(what)
    database.sql("insert into t values (20, 5)")
    lakewright.run(what)
    assert ids() == list(range(1, 21))


@pytest.mark.parametrize("load", MODES)
@pytest.mark.parametrize("is_rolling", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        ["2025-03-01T09:00+07:00", "2025-03-01T10:00+07:00", "2025-03-01T05:00+00:00"],
        ["B-8", "B-9", "B-10"],
        ["2025-01-01", "2205-01-02", "2025-01-03"],
    ],
)
def test_values_that_do_not_sort_as_they_came_skip_no_row(load, is_rolling, values):
    records = list(enumerate(values))
    night(records[:2], **load)
    assert [night(records[2:] if is_rolling else records, **load) for _ in range(2)] == [1, 0]
    assert ids() == [0, 1, 2]


def test_an_edited_row_is_not_appended_again_and_is_merged():
    night([(1, 1, "a"), (2, 2, "b")], mode="append")
    assert night([(1, 1, "a"), (2, 2, "B"), (3, 3, "c")], mode="append") == 1
    assert night([(1, 1, "a"), (2, 2, "B"), (3, 3, "c"), (4, 3, "d")], mode="append") == 1
    unclear = [(1, 1, "a"), (2, 2, "B"), (3, 3, "C"), (4, 3, "d"), (5, 3, "e")]
    assert failure(night, unclear, mode="append").code == "rows_changed"
    OUT.drop()
    assert [night([(1, 1, v)], mode="merge", key="id") for v in "abaa"] == [1, 1, 1, 0]


def test_a_file_that_comes_again_adds_nothing_and_an_old_version_replaces_no_newer_one():
    monday, tuesday = [(1, "2025-01-06"), (2, "2025-01-06")], [(3, "2025-01-06"), (4, "2025-01-07")]
    assert [night(file, mode="append") for file in (monday, tuesday, monday)] == [2, 2, 0]
    OUT.drop()
    night([(1, 5, "new"), (2, 6, "x")], mode="merge", key="id")
    night([(1, 3, "old"), (7, 4, "late")], mode="merge", key="id")
    assert OUT.sql("select id, v from t order by id") == [(1, "new"), (2, "x"), (7, "late")]


def test_a_cursor_does_not_start_on_rows_that_are_there_already():
    lakewright.copy(write("in.csv", "id\n1\n2\n"), "out.duckdb")
    again = {"mode": "append", "cursor": "id"}
    assert failure(lakewright.copy, "in.csv", "out.duckdb", **again).code == "cursor_missing"
    lakewright.copy(write("in.csv", "id\n3\n"), "out.duckdb", **again)
    assert Store("duckdb", "out.duckdb").rows("in") == [(1,), (2,), (3,)]


def test_a_truncated_table_is_loaded_again(database):
    for _ in range(2):
        database.load({"id": [1, 2]}, extract={"cursor": "id"}, mode="append")
        assert database.rows() == [(1,), (2,)]
        database.sql("delete from t")


@pytest.mark.parametrize("load", MODES)
def test_another_source_or_filter_is_read_again_or_stops(load):
    def run(source, least):
        what = plan(
            step("t", "extract", source=source, table="t", cursor="id"),
            step("some", "filter", "t", where="id >= $least"),
            step("save", "load", "some", destination=OUT.location, table="t", **load),
            params={"least": least},
        )
        return lakewright.run(what)

    for name, values in (("a.duckdb", "(2), (3)"), ("b.duckdb", "(1), (3)")):
        Store("duckdb", name).sql(
            "create table t (id int primary key)", f"insert into t values {values}"
        )
    run("a.duckdb", 3)
    for changed, merged in ((("a.duckdb", 0), [2, 3]), (("b.duckdb", 0), [1, 2, 3])):
        if load["mode"] == "append":
            assert failure(run, *changed).code == "cursor_changed"
        else:
            run(*changed)
            assert ids() == merged


def test_a_new_password_changes_nothing(postgresql, login):
    user, _, address = login
    postgresql.sql("create table t as select 1 as id")
    for password, sent in (("first-1", 1), ("second-2", 0)):
        postgresql.sql(f"alter role {user} password '{password}'")
        source = f"postgresql://{address}?user={user}&password={password}"
        record = lakewright.copy(source, OUT.location, table="t", mode="append", cursor="id")
        assert record.published[0].row_count == sent


@pytest.mark.parametrize("first", ["k-7,1\n2.5,1\n3,1\n", "2.5,1\n3,1\n1.1,1\n"])
@pytest.mark.parametrize("query", [None, "select id, n * 2 as n from new"])
def test_the_destinations_types_decide_how_a_file_is_read(first, query):
    what = OUT.plan("in.csv", mode="merge", key="id")
    if query:
        what["steps"].insert(1, step("doubled", "sql", "new", query=query))
        what["steps"][2]["inputs"] = ["doubled"]
    for text in (first, "2.5,2\n3,2\n1.10,2\n"):
        write("in.csv", f"id,n\n{text}")
        lakewright.run(what)
    assert len(ids()) == 4 and {"2.5", "3", "1.10"} < set(ids())


def test_a_column_that_had_no_value_takes_its_type_from_the_first_that_comes():
    for text in ("id,n\n1,\n", "id,n\n2,\n", "id,n\n3,1.5\n"):
        lakewright.copy(write("in.csv", text), "out.parquet", mode="append")
    assert lakewright.peek("out.parquet").result.types[1].startswith("decimal")


def test_one_word_does_not_turn_a_columns_history_into_text():
    lakewright.copy(write("in.csv", "id,cost\n1,2.50\n"), "out.duckdb", mode="append")
    write("in.csv", "id,cost\n2,1.5\n3,unknown\n")
    error = failure(lakewright.copy, "in.csv", "out.duckdb", mode="append")
    assert "row 2 has 'unknown'" in error.message
    record = lakewright.copy("in.csv", "out.duckdb", mode="append", on_drift="widen")
    assert "schema_drift" in codes(record) and record.result.types[1] == "string"


def project(folder, source="in.csv"):
    what = Store("duckdb", str(Path("shared.duckdb").absolute())).plan(source)
    del what["name"]
    write(f"{folder}/{source}", "id\n1\n")
    return write(f"{folder}/plan.yaml", json.dumps(what))


def test_a_table_belongs_to_one_projects_plan_wherever_that_goes():
    lakewright.run(project("a"))
    assert "also named 'plan'" in failure(lakewright.run, project("b")).message
    lakewright.run(project("a", "edited.csv"))
    shutil.move("a", "moved")
    lakewright.run(project("moved", "edited_again.csv"))
    repository("moved", {".gitignore": ".lakewright"})
    lakewright.run("moved/plan.yaml")
    git(".", "clone", "moved", "clone")
    lakewright.run(project("clone", "other.csv"))
    assert failure(lakewright.run, "b/plan.yaml").code == "not_owner"


def test_a_copy_keeps_its_table_and_cursor_when_its_folder_moves(monkeypatch):
    out, root = Path("out.duckdb").absolute(), Path.cwd()
    write("a/in.csv", "id\n1\n"), write("other/in.csv", "id\n9\n")
    for folder, sent in (("a", 1), ("b", 0)):
        monkeypatch.chdir((root / "a").rename(root / folder))
        assert (
            lakewright.copy("in.csv", out, mode="merge", key="id", cursor="id")
            .published[0]
            .row_count
            == sent
        )
    monkeypatch.chdir(root / "other")
    assert failure(lakewright.copy, "in.csv", out).code == "not_owner"


def happen(chance, source, clock, is_merge):
    """One thing that befalls a source of id -> [at, value]."""
    event = chance.choice(["insert", "insert", "tie", "late", "future", "update", "drift", "quiet"])
    fresh = max(source, default=0) + 1
    if event == "update" and is_merge:
        source[chance.choice(list(source))] = [clock, chance.randint(0, 99)]
    elif event == "drift":
        source[fresh] = [clock, chance.choice([1.5, 1.5, "word"])]
    elif event != "quiet":
        at = {"late": chance.randint(0, clock), "future": clock + 500, "tie": clock - 1}.get(
            event, clock
        )
        source[fresh] = [at, chance.randint(0, 99)]


@pytest.mark.parametrize("load", MODES)
@pytest.mark.parametrize("seed", range(3))
def test_after_any_nights_the_table_equals_a_full_reload_or_the_run_has_stopped(
    load, seed, monkeypatch
):
    chance, source, stops = random.Random(seed), {1: [0, 0]}, 0
    monkeypatch.setattr(cursor_window, "REMEMBERED_ROWS", [1000, 8, 8][seed])
    what = OUT.plan("in.csv", {"cursor": "at"}, **load)
    with killer(what) as killed_at:
        for clock in range(1, 16):
            for _ in range(chance.randint(0, 3)):
                happen(chance, source, clock, load["mode"] == "merge")
            lines = (
                f"{n},{dt.date(2025, 1, 1) + dt.timedelta(at)},{v}" for n, (at, v) in source.items()
            )
            write("in.csv", "id,at,v\n" + "\n".join(lines))
            if chance.random() < 0.3:
                killed_at(chance.randint(1, 6))
            before = OUT.rows() if clock > 1 else None
            try:
                for _ in range(chance.randint(1, 2)):
                    lakewright.run(what)
            except lakewright.LakewrightError as error:
                assert (
                    error.code in ("rows_behind_cursor", "type_mismatch") and OUT.rows() == before
                )
                stops += 1
                lakewright.run(what, full_refresh="save")
            assert OUT.rows() == Store("csv", "in.csv").rows()
    assert stops < 8


def test_a_cursor_keeps_its_type_where_the_destination_holds_it_as_text():
    OUT.sql("create table t (id integer, day text)")
    for text in ("1,2025-01-30\n", "1,2025-01-30\n2,2025-02-01\n"):
        lakewright.run(
            OUT.plan(write("in.csv", f"id,day\n{text}"), {"cursor": "day"}, mode="append")
        )
    assert ids() == [1, 2]
