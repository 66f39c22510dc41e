"""Wide, described tables on a small model. Its replies are scripted, and the joins are real."""

import re
from datetime import date
from pathlib import Path

import duckdb
import pytest

import lakewright
from lakewright.agents.build import columns
from lakewright.core.yaml import read_yaml, to_yaml
from tests.support.stores import Store
from tests.support.tools import Responding, Scripted, failure, write

FILES = {
    "member_history.csv": "id,name,town,updated_at\n"
    "1,Al,Oslo,2024-01-01\n1,Ali,Oslo,2024-06-01\n2,Bo,Rome,2024-01-01\n3,Cy,Rome,2024-01-01\n",
    "loans.csv": "id,borrower_id,day,state,weeks\n"
    "11,1,2025-01-05,back,2\n12,1,2025-01-05,out,3\n13,2,2025-02-01,back,1\n14,1,2025-01-09,out,0\n",
    "fines.csv": "id,loan_id,cents\n21,11,100\n22,11,250\n23,13,50\n",
}
MEMBERS = {
    "member_id": "",
    "member_name": "",
    "town": "",
    "last_loan": "The day of the latest loan.",
    "weeks": "All the weeks borrowed. Set to 0 if there are none.",
    "fined": "The sum of the member's fines. Convert it from cents.",
}
DAILY = dict.fromkeys(["day", "member_id", "member_name", "town", "weeks"], "")


def build(model, *models, notes=None):
    listed = [{"name": name, "description": text, "columns": c} for name, text, c in models]
    sources = [str(write(name, text)) for name, text in FILES.items()]
    spec = {"destination": "w.duckdb", "sources": sources, "models": listed, "notes": notes}
    return lakewright.build(spec=write("s.yaml", to_yaml(spec)), model=model, yes=True)


def written(name):
    return Store("duckdb", "w.duckdb").rows(name)


def test_no_row_is_lost_or_counted_twice_and_the_model_writes_only_what_no_source_holds():
    model = Scripted(
        "SELECT MIN(loan_day) FROM t", "SELECT SUM(cents) FROM t", "SELECT SUM(cents) / 100 FROM t"
    )
    record = build(model, ("members", "One row for each member.", MEMBERS))
    assert written("members") == [
        (1, "Ali", "Oslo", date(2025, 1, 9), 5, 3.5),
        (2, "Bo", "Rome", date(2025, 2, 1), 1, 0.5),
        (3, "Cy", "Rome", None, 0, None),
    ]
    (warning,) = (w for w in record.warnings if w.code == "doubtful_query")
    assert "last_loan, fined" in warning.message
    assert [s["unique"] for s in record.plan["steps"] if s["op"] == "check"] == [["member_id"]]
    assumed = to_yaml(record.plan)
    assert "updated_at counts" in assumed and "values suggest" in " ".join(assumed.split())


@pytest.mark.parametrize(
    ("description", "weeks"), [("Daily borrowing.", [5, 0, 1]), ("A list of loans.", [2, 3, 0, 1])]
)
def test_rows_are_merged_only_if_the_description_says_so(description, weeks):
    record = build(Scripted(), ("report", description, DAILY))
    assert [row[-1] for row in written("report")] == weeks
    (warning,) = (w for w in record.warnings if w.code == "doubtful_query")
    assert ("chose how to total weeks" in warning.message) == (description == "Daily borrowing.")


def test_a_year_is_not_added_up(monkeypatch):
    monkeypatch.setitem(
        FILES, "sales.csv", "year,shop,land,units,cents\n2024,a,x,1,5\n2024,a,x,2,5\n"
    )
    build(Scripted(), ("yearly", "", dict.fromkeys(["year", "shop", "land", "units", "cents"], "")))
    assert written("yearly") == [(2024, "a", "x", 3, 10)]


def test_a_column_that_is_named_for_a_category_totals_only_its_rows():
    wanted = dict.fromkeys(["member_id", "member_name", "town", "weeks", "back_weeks"], "")
    build(Scripted("SELECT SUM(loan_weeks) FROM t"), ("members", "", wanted))
    assert [row[-2:] for row in written("members")] == [(5, 2), (1, 1), (None, None)]


def test_a_note_that_restricts_becomes_a_filter_and_is_asked_about_once():
    model = Scripted("SELECT state = 'back' FROM t")
    build(model, ("a", "Daily.", DAILY), ("b", "Daily.", DAILY), notes="Only loans that are back.")
    assert [row[-1] for row in written("a")] == [row[-1] for row in written("b")] == [2, 1]
    assert "state has 'back'" in model.prompts[0]


@pytest.mark.parametrize(
    "reply", ["nothing", "SUM(fine_cents + loan_weeks)", "(SELECT 1)", "loan_state + 1", "7"]
)
def test_a_column_that_cannot_be_written_fails_its_table_by_name(reply):
    model = Responding(lambda prompt: f"SELECT {reply} FROM t", True)
    error = failure(build, model, ("members", "", MEMBERS), ("report", "Daily.", DAILY))
    assert error.code == "transformation_failed" and "last_loan" in error.message
    lakewright.run(error.record.files[0])
    assert len(written("report")) == 3


def test_every_worked_column_runs():
    for example in read_yaml(Path(columns.__file__).with_name("examples.yaml"))["columns"]:
        with duckdb.connect() as connection:
            connection.sql(f"create table t({re.sub(r' number', ' int', example['columns'])})")
            assert connection.sql(f"select {example['sql']} from t").columns
