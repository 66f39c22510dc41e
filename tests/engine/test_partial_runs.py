from pathlib import Path

import lakewright
from tests.support.stores import Store
from tests.support.tools import cli_json, failure, plan, rows, step, write

STORE = Store("sqlite", "w.sqlite")


def shop(limit="n < 100", **top):
    return plan(
        step("new", "extract", source="t.csv", cursor="id"),
        step("raw", "load", "new", destination=STORE.location, table="raw", mode="append"),
        step("total", "sql", "raw", query="select sum(v) * $scale as n from raw"),
        step("sane", "check", "total", expect=limit),
        step("save", "load", "total", destination=STORE.location, table="total"),
        step("other", "load", "raw", destination="other.csv"),
        params={"scale": 1},
        **top,
    )


def statuses(record):
    return {one.id: "reused" if one.reused else one.status for one in record.steps}


def test_select_runs_a_step_with_what_it_needs_and_the_checks_on_that():
    write("t.csv", "id,v\n1,5\n")
    assert failure(lakewright.run, shop("n > 5"), select="save").code == "check_failed"
    assert rows(lakewright.run(shop(), select="new")) == [(1, 5)] and not Path("w.sqlite").exists()
    record = lakewright.run(shop(), select="save")
    assert rows(record) == STORE.rows("total") == [(5,)]
    assert statuses(record)["other"] == "skipped" and not Path("other.csv").exists()
    assert failure(lakewright.run, shop(), select="totl").message.endswith("Did you mean 'total'?")


def test_a_full_refresh_replaces_the_table_and_starts_its_cursor_again():
    write("t.csv", "id,v\n1,5\n2,5\n")
    lakewright.run(shop())
    write("t.csv", "id,v\n1,7\n")
    assert failure(lakewright.run, shop("n > 7"), full_refresh="new").code == "check_failed"
    assert len(STORE.rows("raw")) == 2
    lakewright.run(shop(), full_refresh="new")
    write("t.csv", "id,v\n1,7\n2,1\n")
    lakewright.run(shop())
    assert STORE.rows("raw") == [(1, 7), (2, 1)]
    assert failure(lakewright.run, shop(), full_refresh="sane").code == "nothing_to_refresh"


def test_a_refresh_does_not_drop_what_another_plan_appended():
    write("t.csv", "id,v\n1,5\n")
    lakewright.run(shop())
    lakewright.run(shop(name="second"), select="raw", overwrite=True)
    assert failure(lakewright.run, shop(), full_refresh="raw").code == "not_owner"


def test_resume_keeps_what_succeeded_and_redoes_what_has_changed():
    write("t.csv", "id,v\n1,5\n")
    assert failure(lakewright.run, shop(), resume=True).code == "nothing_to_resume"
    failure(lakewright.run, shop("n > 50"), params={"scale": 2})
    write("t.csv", "id,v\n1,5\n2,1\n")
    again = failure(lakewright.run, shop("n > 50"), resume=True, params={"scale": 3}).record
    assert [statuses(again)[name] for name in ("raw", "total")] == ["reused", "succeeded"]
    record = lakewright.run(shop(), resume=again.run_id)
    assert statuses(record)["total"] == "reused" and STORE.rows("total") == [(15,)]
    assert failure(lakewright.run, shop(), resume=True).code == "nothing_to_resume"
    lakewright.run(shop())
    assert STORE.rows("raw") == [(1, 5), (2, 1)]


def test_an_environment_has_its_own_connections_parameters_and_runs(monkeypatch):
    write(
        "lakewright.toml",
        '[connections.w]\nurl = "dev.csv"\n[env.prod]\nparams = {n = 2, unused = 0}\n'
        '[env.prod.connections.w]\nurl = "prod.csv"',
    )
    text = """
version: 1
params: {n: 1}
steps:
  - {id: q, op: sql, query: select $n as n}
  - {id: sane, op: check, inputs: [q], expect: n < 9}
  - {id: save, op: load, inputs: [sane], destination: "conn:w"}
"""
    write("p.yaml", text)
    assert cli_json("run", "p.yaml", "--env", "prod", "--param", "n=9")[0] == 1
    assert failure(lakewright.run, "p.yaml", resume=True).code == "nothing_to_resume"
    assert rows(lakewright.run("p.yaml")) == [(1,)]
    monkeypatch.setenv("LAKEWRIGHT_ENV", "prod")
    assert cli_json("run", "p.yaml", "--resume", "--param", "n=3")[1]["result"]["rows"] == [[3]]
    lakewright.run("p.yaml")
    assert [Path(name).read_text().split() for name in ("dev.csv", "prod.csv")] == [
        ["n", "1"],
        ["n", "2"],
    ]


def test_an_edited_step_is_checked_and_rerun_on_the_rows_of_then_and_publishes_nothing():
    read, query = (
        step("t", "extract", source=write("t.csv", "v\n1\n")),
        step("q", "sql", "t", query="from t"),
    )
    first = lakewright.run(plan(read, query, step("save", "load", "q", destination="out.csv")))
    write("t.csv", "v\n5\n")
    assert (
        failure(lakewright.revise, first.run_id, "q", query | {"query": "delete from t"}).status
        == "refused"
    )
    record = lakewright.revise(first.run_id, "q", query | {"query": "select v + 1 as v from t"})
    assert (record.status, rows(record), Path("out.csv").read_text()) == (
        "planned",
        [(2,)],
        "v\n1\n",
    )
    assert rows(lakewright.run(record.as_plan())) == [(6,)]
