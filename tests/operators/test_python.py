import datetime as dt
import math
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import lakewright
from tests.support.tools import codes, failure, parquet, plan, rows, step

BIG = [9007199254740993, 9223372036854775807, None]


def run(code, columns=None, *more, **top):
    source = step(
        "t",
        "extract",
        source=parquet("t.parquet", columns or {"k": ["a", "b", "a"], "n": [1, 2, 3]}),
    )
    return lakewright.run(plan(source, step("p", "python", "t", code=code), *more, **top))


def test_every_value_passes_through_unchanged():
    sent = pa.table(
        {
            "big": BIG,
            "float": [math.nan, math.inf, None],
            "exact": [Decimal("0.012330"), None, Decimal("1e20")],
            "text": ["", None, "NA"],
            "raw": [b"\0", b"", None],
            "flag": [True, None, False],
            "day": [dt.date(1, 1, 1), None, dt.date(9999, 12, 31)],
            "at": [dt.datetime(2024, 1, 1, 0, 0, 0, 1, dt.UTC), None, None],
            "clock": [dt.time(1), None, None],
            "nested": [{"ids": BIG}, None, {"ids": []}],
        }
    )
    back = run("result = t", sent).to_arrow()
    assert (
        repr(back.to_pylist()) == repr(sent.to_pylist()) and back.schema.types == sent.schema.types
    )


def test_big_integers_survive_a_load_a_join_and_a_merge_in_python():
    lakewright.copy(parquet("a.parquet", {"id": [1, 2, 3], "big": BIG}), "db.duckdb")
    record = lakewright.run(
        plan(
            step("a", "extract", source="db.duckdb"),
            step("b", "sql", query="select range as id from range(1, 5)"),
            step("j", "join", "a", "b", on="id"),
            step("p", "python", "b", "j", code="result = b.merge(j, how='left').sort_values('id')"),
            step("save", "load", "p", destination="out.csv"),
        )
    )
    assert [big for _, big in rows(record)] == [*BIG, None]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("result = t.groupby('k').n.sum()", {"k": ["a", "b"], "n": [4, 2]}),
        ("result = t[t.n > 1][['n']]", {"n": [2, 3]}),
        ("result = t.n.sum() * params['by']", {"value": [12]}),
        (
            "result = t.groupby('k').agg({'n': ['min', 'max']})",
            {"k": ["a", "b"], "n_min": [1, 2], "n_max": [3, 2]},
        ),
        ("result = t.k.value_counts()", {"k": ["a", "b"], "count": [2, 1]}),
        ("result = t[t.n > 9]", {"k": [], "n": []}),
    ],
)
def test_what_result_may_be(code, expected):
    assert run(code, params={"by": 2}).to_arrow().to_pydict() == expected


def test_money_can_be_ranked_and_multiplied():
    code = "result = t.assign(place=t.x.rank(ascending=False), more=t.x * 1.5, total=t.x.sum())"
    assert rows(run(code, {"x": [Decimal("1.50"), Decimal("2.00")]})) == [
        (1.5, 2, 2.25, 3.5),
        (2, 1, 3, 3.5),
    ]


def test_an_error_names_its_line_and_a_syntax_error_is_refused():
    assert "line 2, `t.absent`" in failure(run, "x = 1\nt.absent").message
    assert "`result`" in failure(run, "x = 1").message
    assert failure(run, "result = (").status == "refused"
    assert codes(run("print('hello'); result = t")) == {"printed"}


def test_a_frame_changed_in_place_is_changed_for_nobody_else():
    frame = pd.DataFrame({"n": [1]})
    frame.to_parquet("f.parquet")
    steps = [
        step("t", "extract", source="f.parquet"),
        step("p", "python", "t", code="t['n'] = 9; raise ValueError"),
    ]
    error = failure(lakewright.run, plan(*steps))
    assert rows(error.record.to_arrow("t")) == [(1,)]


def test_only_a_rowwise_step_may_follow_a_cursor():
    def nightly(**how):
        return plan(
            step("t", "extract", source=parquet("t.parquet", {"n": [1]}), cursor="n"),
            step("p", "python", "t", code="result = t", **how),
            step("save", "load", "p", destination="out.csv", mode="append"),
        )

    assert failure(lakewright.run, nightly()).code == "cursor_misuse"
    assert (
        rows(lakewright.run(nightly(rowwise=True)))
        == rows(lakewright.run(nightly(rowwise=True)))
        == [(1,)]
    )
