"""What `build` asks, and how it takes the answers."""

from pathlib import Path

import pytest

import lakewright
from tests.support.stores import Store
from tests.support.tools import Scripted, codes, failure, rows, write

FILTER = "SELECT * FROM pets WHERE age > 3;"


@pytest.fixture(autouse=True)
def sources():
    write("pets.csv", "name,age\nRex,7\nTom,2\n")
    Store("sqlite", "vet.db").sql(
        "create table owners (id, town)",
        "create table visits (id, cost)",
        "insert into owners values (1, 'Ghent')",
    )


def build(request, *replies, **options):
    return lakewright.build(request, model=Scripted(*replies), **{"yes": True, **options})


def files():
    return {path.name for path in Path().glob("[!.]*")}


@pytest.mark.parametrize(
    ("request_", "code", "said"),
    [
        ("keep the old ones and write them to out.csv", "missing_source", "Which data"),
        ("keep pets.csv rows with age over 3", "missing_destination", "Where"),
        (
            "keep pets.csv rows with age over 3 and save it somewhere",
            "missing_destination",
            "Where",
        ),
        ("join pets.csv to vet.db", "missing_destination", "Where"),
        ("copy pets.csv into a table called animals", "missing_destination", "Where"),
        ("save pets.csv as parquet", "missing_destination", "parquet file be called"),
        ("copy pest.csv to out.csv", "source_failed", "Did you mean 'pets.csv'"),
        ("copy postgresql://127.0.0.1:9/x to out.csv", "source_failed", "Could not connect"),
        (
            "load pets.csv into postgresql://127.0.0.1:9/x",
            "destination_failed",
            "Could not connect",
        ),
        ("copy vet.db to out.csv", "which_table", "owners, visits"),
        ("clean up pets.csv and write it to out.csv", "missing_transformation", "How"),
        ("I want a pipeline from pets.csv to out.csv", "missing_transformation", "How"),
        ("load pets.csv into the owners table of vet.db", "existing_target", "replace, append"),
    ],
)
def test_what_is_open_gets_one_question_and_nothing_is_written(request_, code, said):
    error = failure(build, request_)
    (question,) = error.record.questions
    assert (error.exit_code, question.code, said in question.message) == (3, code, True)
    assert files() == {"pets.csv", "vet.db"}


@pytest.mark.parametrize(
    ("request_", "writes"),
    [
        ("copy pets.csv to out/a.parquet", "replace out/a.parquet"),
        ("pets.csv -> 'my pets.jsonl'", "replace my pets.jsonl"),
        ("Load pets.csv into zoo.duckdb.", "replace table 'pets' in zoo.duckdb"),
        ("load pets.csv into table animals in zoo.duckdb", "replace table 'animals' in zoo.duckdb"),
        ("load pets.csv into zoo.duckdb as animals", "replace table 'animals' in zoo.duckdb"),
        ("put pets.csv in zoo.duckdb (table: animals)", "replace table 'animals' in zoo.duckdb"),
        (
            "load pets.csv into vet.db and call the table animals",
            "replace table 'animals' in vet.db",
        ),
        ("copy pets.csv to a sqlite database called zoo", "replace table 'pets' in zoo.sqlite"),
        ("append pets.csv to the animals table in vet.db", "append to table 'animals' in vet.db"),
        (
            "upsert pets.csv into zoo.duckdb on name",
            "merge into table 'pets' in zoo.duckdb by name",
        ),
        (
            "copy the owners table of vet.db to a table named backup in the same database",
            "replace table 'backup' in vet.db",
        ),
    ],
)
def test_the_destination_is_built_from_the_users_own_words(request_, writes):
    assert build(request_).writes == [writes]


def test_answers_fill_what_is_missing_and_a_correction_renames():
    answers = ["duckdb, name it cve-bench-new", "none, and actually call it elt-bench-new"]
    record = build("a pipeline for pets.csv", answers=answers)
    assert [turn.question and turn.question.code for turn in record.conversation.turns] == [
        None,
        "missing_destination",
        "missing_transformation",
    ]
    assert files() == {"pets.csv", "vet.db", "elt-bench-new.duckdb"}


def test_an_answer_that_no_question_needed_is_still_heard():
    build("copy pets.csv to first.csv", FILTER, answers=["only age over 3, and call it second"])
    assert rows(lakewright.peek("second.csv")) == [("Rex", 7)] and "first.csv" not in files()


def test_a_stopped_conversation_continues():
    first = failure(build, "copy vet.db", save="plan.yaml").record
    second = failure(build, "", continue_=first.run_id, answers=["out.csv"]).record
    assert second.questions[0].code == "which_table"
    assert rows(build("", continue_=second.run_id, answers=["the owners one"])) == [(1, "Ghent")]
    assert {"plan.yaml", "out.csv"} <= files()


@pytest.mark.parametrize(
    ("answer", "kept", "other"),
    [
        ("replace it", 2, False),
        ("append", 3, False),
        ("merge by name", 2, False),
        ("don't overwrite, call it other", 1, True),
    ],
)
def test_an_existing_target_changes_only_as_the_user_says(answer, kept, other):
    write("out.csv", "name,age\nRex,1\n")
    build("copy pets.csv to out.csv", answers=[answer])
    assert (len(rows(lakewright.peek("out.csv"))), "other.csv" in files()) == (kept, other)


@pytest.mark.parametrize("answer", ["no", "do not replace it", "hmm, what is in it?"])
def test_anything_short_of_consent_is_asked_again(answer):
    write("out.csv", "name,age\nRex,1\n")
    assert failure(build, "copy pets.csv to out.csv", answers=[answer]).code == "existing_target"
    assert build("copy pets.csv to out.csv", overwrite=True).result.row_count == 2


def test_a_misspelt_source_and_an_ambiguous_date_are_put_right():
    write("days.csv", "day\n03/04/2025\n")
    record = build("copy dayz.csv to out.parquet", answers=["days.csv", "day first"])
    assert record.result.rows == [["2025-04-03"]]
    assert record.plan["steps"][0]["options"] == {"date_order": "dmy"}


def test_several_tables_are_copied_each_to_its_own():
    assert len(build("copy all tables from vet.db and pets.csv into zoo.duckdb").published) == 3


def test_without_approval_the_plan_is_shown_and_saved_but_not_run():
    record = build(
        "pets.csv with age over 3, into old.csv", FILTER, yes=False, save="plans/old.yaml"
    )
    assert (record.status, record.previews["load_old"].rows) == ("planned", [["Rex", 7]])
    assert "old.csv" not in files()
    assert (
        rows(lakewright.run("plans/old.yaml")) == rows(lakewright.peek("old.csv")) == [("Rex", 7)]
    )


def test_a_correction_at_approval_builds_again():
    verdicts = ["call it seniors", True]
    build(
        "pets.csv with age over 3, into old.csv",
        FILTER,
        FILTER,
        yes=False,
        approve=lambda record: verdicts.pop(0),
    )
    assert files() == {"pets.csv", "vet.db", "seniors.csv"}


@pytest.mark.parametrize(
    ("form", "answers"),
    [
        ("postgresql://{0}:{1}@{2}", []),
        ("postgresql://{0}@{2} (the password is {1})", []),
        ("postgresql://{0}@{2}", ["{1}"]),
        ("postgresql://{0}:wr0ng@{2}", ["the password is {1}"]),
    ],
)
def test_a_typed_password_reaches_no_model_file_or_log(postgresql, login, form, answers):
    postgresql.load({"name": ["Rex", "Tom"], "age": [7, 2]}, table="pets")
    model = Scripted(FILTER)
    request = f"From {form.format(*login)} take pets with age over 3 and write them to old.csv"
    record = lakewright.build(
        request, model=model, answers=[a.format(*login) for a in answers], yes=True, save="p.yaml"
    )
    assert rows(record) == [("Rex", 7)] and "password_lifted" in codes(record)
    assert "_PASSWORD" in Path("p.yaml").read_text()
    kept = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert "s3cr3t" not in kept.decode(errors="replace") + str(model.prompts) + str(
        record.to_json()
    )
