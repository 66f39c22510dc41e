"""`build --spec`: tables that are described column by column."""

from pathlib import Path

import pytest

import lakewright
from tests.support.building import (
    build,
    finish,
    into,
    large,
    load,
    results,
    roles,
    sql,
)
from tests.support.stores import Store
from tests.support.tools import failure, use, write

DBT = """
version: 2
sources:
  - name: raw
    tables: [{name: pets, columns: [{name: age, description: In dog years.}]}]
models:
  - name: towns
    description: One row a town.
    columns:
      - {name: town, description: Its name., data_tests: [unique, not_null]}
      - {name: pets, description: How many live there.}
  - name: busy
    columns: [{name: town, description: A town with several pets.}]
"""
SPEC = "destination: w.duckdb\nsources: [pets.csv, owners.csv]\n" + DBT[DBT.index("models:") :]
COUNTED = (
    "select town, count(p.id) as pets from owners o left join pets p on owner = o.id group by 1"
)
TOWNS = [sql("towns", COUNTED), load("towns", "w.duckdb", "towns", "save_towns")]
BUSY = [sql("busy", "select town from towns where pets > 1"), load("busy", "w.duckdb", "busy")]
DONE = finish(["towns"], ["busy"])
W = Store("duckdb", "w.duckdb")


@pytest.fixture(autouse=True)
def sources():
    write("pets.csv", "id,age,owner\n1,7,10\n2,2,10\n3,5,11\n")
    write("owners.csv", "id,town\n10,Ghent\n11,Porto\n12,Oslo\n")


def tables(record):
    return {one.table for one in record.published}


def test_dbts_file_gives_the_tables_their_descriptions_and_their_checks():
    model = large(roles(["pets.csv", "owners.csv"], into("w.duckdb")), [*TOWNS, *BUSY, DONE])
    request = "Build these from pets.csv and owners.csv in w.duckdb"
    record = lakewright.build(request, spec=write("schema.yml", DBT), model=model, yes=True)
    assert tables(record) == {"towns", "busy"} and W.rows("busy") == [("Ghent",)]
    assert "How many live there" in model.prompts[1] and "In dog years" in model.prompts[1]
    (check,) = (step for step in record.plan["steps"] if step["op"] == "check")
    assert (check["unique"], check["not_null"]) == (["town"], ["town"])


@pytest.mark.parametrize(
    ("calls", "fault"),
    [
        ([sql("towns", "select town from owners"), TOWNS[1]], "lacks the specified columns pets"),
        ([sql("towns", "select 'a' as town, age as pets from pets"), TOWNS[1]], "repeat"),
        ([*TOWNS, *BUSY, sql("busy", "select 1 as n"), DONE], "lacks the specified columns town"),
        ([*TOWNS, finish(["towns"], [])], "No load writes: busy"),
    ],
)
def test_a_table_is_held_to_its_specification(calls, fault):
    model = large(roles([]), calls, [*TOWNS, *BUSY, DONE])
    record = lakewright.build(spec=write("s.yaml", SPEC), model=model)
    assert fault in results(model)[-1] and len(record.writes) == 2


def test_one_specified_table_may_go_to_a_file_and_still_has_its_checks():
    spec = SPEC.replace("w.duckdb", "out.csv").partition("  - name: busy")[0]
    steps = [TOWNS[0], load("towns", "out.csv"), finish(["towns"])]
    record = build("", roles([]), steps, spec=write("s.yaml", spec))
    assert [step.op for step in record.steps][-2:] == ["check", "load"]


def test_sources_land_unchanged_also_after_a_question_and_under_another_name_if_theirs_is_taken():
    spec = "destination: w.duckdb\nload_sources: true\nsources: [pets.csv, owners.csv]\n"
    spec += "models: [{name: pets, columns: [{name: id, tests: [unique]}]}]"
    steps = [sql("ids", "select id from pets"), load("ids", "w.duckdb", "pets")]
    first_round = [roles([]), [*steps, use("ask_user", question="All?")]]
    second_round = [roles([]), finish(["ids"])]
    record = build("", *first_round, *second_round, spec=write("s.yaml", spec), answers=["yes"])
    assert tables(record) == {"pets", "raw_pets", "owners"} and len(W.rows("raw_pets")[0]) == 3
    assert [step.op for step in record.steps].count("check") == 1


def test_a_table_that_cannot_be_built_is_asked_about_and_can_be_left_out():
    unmet = [*TOWNS, finish(["towns"], "Nothing says what several means.")]
    stop = failure(build, "", roles([]), unmet, spec=write("s.yaml", SPEC))
    assert (stop.code, '"busy"' in stop.message) == ("not_honoured", True)
    without = roles([], into("w.duckdb", because="", except_tables=["busy"]))
    record = build("skip it", without, finish(["towns"]), continue_=stop.record.run_id)
    assert tables(record) == {"towns"}


def test_when_one_table_fails_the_finished_ones_are_kept_and_nothing_is_written():
    broken = sql("busy", "select nothing")
    error = failure(build, "", roles([]), TOWNS, *[broken] * 6, spec=write("s.yaml", SPEC))
    assert error.step == "busy" and not Path("w.duckdb").exists()
    assert tables(lakewright.run(error.record.files[0])) == {"towns"}
