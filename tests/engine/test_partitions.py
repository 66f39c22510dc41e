import threading

import pytest

import lakewright
from lakewright.engine.job import Report
from tests.support.stores import Store, held_snapshots
from tests.support.tools import codes, failure, plan, rows, step, write
from tests.support.web import serve


def fill(database, count=20):
    values = ", ".join(
        f"({n}, {'null' if n % 7 == 0 else n // 3}, 'n\\\\{n % 5}')" for n in range(count)
    )
    database.sql(
        "create table t (id int primary key, k int, name varchar(9))",
        f"insert into t values {values}",
    )


def sizes(record, name):
    parts = sorted(record.steps_folder.glob(f"{name}.[0-9]/step.json"))
    return [Report.read(part.parent).row_count for part in parts]


def test_every_row_is_in_exactly_one_partition_whatever_the_key(database):
    fill(database)
    read = {"source": database.location, "table": "t"}
    steps = [
        step(by or "key", "extract", **read, partitions=4, partition_by=by)
        for by in (None, "k", "NAME")
    ]
    record = lakewright.run(plan(*steps))
    assert sizes(record, "key") == [5, 5, 5, 5]
    for one in steps:
        assert sorted(rows(record.to_arrow(one["id"])), key=repr) == database.rows()
    assert ("no_shared_snapshot" in codes(record)) == (database.kind != "postgresql")


def test_partitions_share_one_snapshot_which_is_then_released(postgresql):
    fill(postgresql)
    write("lakewright.toml", "[limits]\nworkers = 1")
    moved = threading.Event()

    def meanwhile(event):
        if event.task == "t 1/2" and event.finished:
            postgresql.sql("update t set id = id + 100 where id < 5")
            moved.set()

    what = plan(step("t", "extract", source=postgresql.location, table="t", partitions=2))
    record = lakewright.run(what, progress=meanwhile)
    assert moved.is_set() and sorted(row[0] for row in rows(record)) == list(range(20))
    assert not held_snapshots(postgresql)


def test_row_wise_steps_follow_the_partitions_and_the_others_see_all_rows():
    for n in range(3):
        write(f"days/{n}.csv", f"day,v\n{n},1\n{n},2\n")
    steps = [
        step("t", "extract", source="days/", partitions=4),
        step("late", "filter", "t", where="day > 0"),
        step(
            "py",
            "python",
            "late",
            rowwise=True,
            code="result = late.assign(w=late.v * late.v.iloc[0])",
        ),
        step("whole", "python", "py", code="result = py.assign(n=len(py))"),
        step("sane", "check", "py", unique="v"),
    ]
    assert failure(lakewright.run, plan(*steps)).code == "check_failed"
    record = lakewright.run(plan(*steps[:-1]))
    assert rows(record) == [(1, 1, 1, 4), (1, 2, 2, 4), (2, 1, 1, 4), (2, 2, 2, 4)]
    assert (sorted(sizes(record, "py")), sizes(record, "whole")) == ([0, 0, 2, 2], [])


def test_a_cursor_spans_the_partitions_and_a_failed_one_publishes_nothing():
    source, copy = Store("sqlite", "s.sqlite"), Store("sqlite", "w.sqlite")
    source.sql(
        "create table t (id int primary key, ts int)",
        "insert into t values (1, 2), (2, 1), (3, 2), (4, 1)",
    )
    what = plan(
        step("t", "extract", source=source.location, table="t", cursor="ts", partitions=2),
        step("q", "sql", "t", query="select id, 60 // (ts - 3) as x from t"),
        step("save", "load", "q", destination=copy.location, table="t", mode="append"),
    )
    lakewright.run(what)
    source.sql("insert into t values (0, 2), (5, 3)")
    assert failure(lakewright.run, what).message.startswith("In partition 2 of 2")
    assert len(copy.rows()) == 4
    source.sql("update t set ts = 4 where id = 5")
    lakewright.run(what), lakewright.run(what)
    assert [row[0] for row in copy.rows()] == [0, 1, 2, 3, 4, 5]


def test_a_step_is_tried_again_as_often_as_it_says():
    replies = [(404, "no"), b"id\n1\n"]
    with serve(lambda request: replies.pop(0) if len(replies) > 1 else replies[0]) as (url, _):
        assert rows(
            lakewright.run(plan(step("t", "extract", source=f"{url}/t.csv", retries=1)))
        ) == [(1,)]


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({}, "not_divisible"),
        ({"partition_by": "idd"}, "unknown_column"),
        ({"limit": 1}, "bad_step"),
    ],
)
def test_what_cannot_be_divided_says_why(keys, code):
    Store("sqlite", "s.sqlite").sql("create table t (id int)")
    what = plan(step("t", "extract", source="s.sqlite", table="t", partitions=2, **keys))
    assert failure(lakewright.run, what).code == code
