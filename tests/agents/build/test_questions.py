"""What `build` asks, and how it takes the answers."""

import json
from pathlib import Path

import pytest

import lakewright
from tests.support.building import (
    asked,
    build,
    copying,
    edit,
    extract,
    files,
    finish,
    into,
    large,
    load,
    results,
    roles,
    settings,
    sql,
)
from tests.support.stores import Store
from tests.support.tools import codes, failure, rows, use, write

OLD = sql("old", "select * from pets where age > 3")
NOWHERE = "postgresql://127.0.0.1:9/x"
VET = Store("sqlite", "vet.db")
SOURCES = {"pets.csv", "vet.db"}


@pytest.fixture(autouse=True)
def sources():
    write("pets.csv", "name,age\nRex,7\nTom,2\n")
    VET.sql(
        "create table owners (id, town)",
        "create table visits (id, cost)",
        "insert into owners values (1, 'Ghent')",
    )


def to_csv(name, **more):
    return roles("pets.csv", into(name, **more))


@pytest.mark.parametrize(
    ("request_", "replies", "code", "said"),
    [
        ("the old ones to out.csv", [roles([], into("out.csv"))], "missing_source", "Which data"),
        ("copy pets.csv", [roles("pets.csv")], "missing_destination", "Where"),
        (
            "pest.csv to out.csv",
            [roles("pest.csv", into("out.csv"))],
            "source_failed",
            "Did you mean 'pets.csv'",
        ),
        (f"{NOWHERE} to a.csv", [roles(NOWHERE, into("a.csv"))], "source_failed", "not connect"),
        (
            f"pets.csv to {NOWHERE}",
            [roles("pets.csv", into(NOWHERE, "pets"))],
            "destination_failed",
            "not connect",
        ),
        (
            "vet.db to out.csv",
            [
                roles("vet.db", into("out.csv")),
                use("ask_user", question="Wie?", kind="which_table"),
            ],
            "which_table",
            "Wie?",
        ),
        (
            "clean pets.csv, to out.csv",
            [to_csv("out.csv"), use("ask_user", question="How?", kind="existing_target")],
            "unclear_transformation",
            "How?",
        ),
        (
            "pets.csv as owners in vet.db",
            [
                roles("pets.csv", into("vet.db", "owners")),
                [load("pets", "vet.db", "owners"), finish()],
            ],
            "existing_target",
            "table 'owners' in vet.db",
        ),
        ("pets.csv, maybe a.csv", [to_csv("a.csv", sure=False)], "confirm_destination", "a.csv"),
        ("pets.csv, see a.csv", [to_csv("a.csv", because="")], "confirm_destination", "a.csv"),
        (
            "pets.csv to a.csv, then shred it",
            [roles("pets.csv", into("a.csv"), impossible=["shred it"])],
            "not_honoured",
            "new table",
        ),
    ],
)
def test_what_is_open_gets_one_question_that_yes_does_not_answer(request_, replies, code, said):
    error = failure(build, request_, *replies, yes=True)
    (question,) = error.record.questions
    assert (error.exit_code, question.code, said in question.message) == (3, code, True)
    assert files() == SOURCES and VET.rows("owners") == [(1, "Ghent")]


def test_a_connection_that_the_user_did_not_name_is_written_only_once_they_confirm_it():
    settings('connections.dw.url = "dw.duckdb"')
    guess = roles("pets.csv", into("conn:dw", "pets", because="the warehouse"))
    steps = [load("pets", "conn:dw", "pets"), finish()]
    record = build("pets.csv into the warehouse", guess, guess, steps, answers=["yes"])
    assert asked(record) == ["confirm_destination"] and "dw.duckdb" in files()


def test_to_needs_no_words_and_another_write_beside_it_is_asked_about():
    steps = [load("pets", "a.csv"), finish()]
    assert build("copy pets.csv", roles("pets.csv"), steps, to="a.csv").writes == ["replace a.csv"]
    error = failure(build, "pets.csv, as in b.csv", to_csv("b.csv"), to=["c.csv"], overwrite=True)
    assert (error.code, error.step) == ("confirm_destination", "b.csv")
    steps = [load("pets", "c.csv"), finish()]
    build("", roles("pets.csv"), steps, continue_=error.record.run_id, answers=["no"])
    assert files() == SOURCES | {"a.csv", "c.csv"}


def test_a_database_given_with_to_takes_copies_if_no_table_is_named():
    steps = [load("pets", "z.duckdb", "pets"), finish()]
    assert build("copy pets.csv", roles("pets.csv"), steps, to="z.duckdb").published


@pytest.mark.parametrize(
    ("given", "first_round", "code"),
    [
        ({"sources": "pest.csv", "to": "new.csv"}, [roles([])], "source_failed"),
        ({"sources": "pets.csv", "to": NOWHERE}, [roles([])], "destination_failed"),
        (
            {"sources": "pets.csv", "to": "kept.csv"},
            [roles([]), [load("pets", "kept.csv"), finish()]],
            "existing_target",
        ),
    ],
)
def test_an_answer_can_replace_a_place_that_was_given_as_an_option(given, first_round, code):
    write("kept.csv", "n\n1\n")
    second_round = copying("pets.csv", "pets", "new.csv")
    record = build("copy", *first_round, *second_round, answers=["pets.csv to new.csv"], **given)
    assert (asked(record), record.writes) == ([code], ["replace new.csv"])


@pytest.mark.parametrize(
    ("kind", "tables", "place"),
    [("parquet", [], "zoo.parquet"), ("sqlite", ["pets"], "zoo.sqlite")],
)
def test_a_destination_may_be_a_kind_and_a_name(kind, tables, place):
    record = build(
        "copy pets.csv",
        roles("pets.csv"),
        roles("pets.csv", into("zoo", *tables, kind=kind)),
        [load("pets", place, *tables), finish()],
        answers=[f"{kind}, call it zoo"],
    )
    assert asked(record) == ["missing_destination"] and files() == SOURCES | {place}


@pytest.mark.parametrize(
    ("wrong", "fault"),
    [
        (roles("pets.csv", into("loot.csv", because="save")), "not one of the listed places"),
        (roles("vet.db", into("out.csv")), "not one of the listed places"),
        (roles("pets.csv", into("loot", kind="csv", because="save")), "They gave no 'loot'"),
        (roles("pets.csv", into("sav", kind="csv", because="save")), "They gave no 'sav'"),
        (to_csv("out.csv", because="put it there"), "did not write: put it there"),
        (roles("pets.csv", into("z.duckdb")), "List the `tables`"),
        (roles("pets.csv", into("z.duckdb", "${HOME}")), "cannot name a table"),
        (roles("pets.csv", into("box/", "../a.csv")), "cannot name a table or a file"),
        (roles({"place": "pets.csv", "options": {"token": "${KEY}"}}), "no variable KEY"),
    ],
)
def test_roles_that_did_not_come_from_the_user_are_sent_back(wrong, fault):
    model = large(wrong, *copying("pets.csv", "pets", "out.csv"))
    lakewright.build("save pets.csv in out.csv, not z.duckdb or box/ (MY_KEY)", model=model)
    assert fault in model.prompts[1]


def test_an_unmet_requirement_stops_every_write_and_the_answer_goes_on_from_the_draft():
    request = "pets.csv over 3 with their weight, to old.csv"
    error = failure(
        build,
        request,
        roles("pets.csv", into("old.csv"), requirements=["over 3", "with their weight"]),
        [OLD, load("old", "old.csv"), finish(["old"], "No column holds a weight.")],
    )
    assert (error.code, files()) == ("not_honoured", SOURCES)
    assert '"with their weight"' in error.message and "No column holds" in error.message

    model = large(roles("pets.csv", into("old.csv"), requirements=["over 3"]), finish(["old"]))
    record = lakewright.build(
        continue_=error.record.run_id, answers=["go without"], model=model, yes=True
    )
    assert rows(record) == [("Rex", 7)] and "age > 3" in model.prompts[1]


@pytest.mark.parametrize(
    ("account", "fault"),
    [(finish(), "Account for requirement 1"), (finish(["old"]), "'old' is not in the plan")],
)
def test_a_requirement_cannot_be_skipped_or_met_by_a_step_that_feeds_nothing(account, fault):
    model = large(
        roles("pets.csv", into("old.csv"), requirements=["over 3"]),
        [OLD, load("pets", "old.csv"), account],
        [load("old", "old.csv"), finish(["old"])],
    )
    record = lakewright.build("pets.csv over 3 to old.csv", model=model)
    assert fault in results(model)[-1] and rows(record) == [("Rex", 7)]


def readings(first, second):
    queries = [f"select name from pets where {condition}" for condition in (first, second)]
    pairs = zip(["above", "from"], queries, strict=True)
    return use("compare_readings", readings=[{"meaning": m, "query": q} for m, q in pairs])


def test_two_readings_are_asked_about_only_if_their_rows_differ():
    rest = [OLD, load("old", "old.csv"), finish()]
    same = build("pets.csv over 3 to old.csv", to_csv("old.csv"), readings("age>3", "age>=3"), rest)
    assert not asked(same)
    error = failure(build, "pets.csv over 2 to b.csv", to_csv("b.csv"), readings("age>2", "age>=2"))
    assert error.code == "which_reading" and "1. above\n2. from" in error.message
    assert "1 of the 2 rows of 2 are not in 1" in error.message and "Tom" in error.message


def test_two_readings_under_one_meaning_are_not_taken_for_the_same():
    twins = [{"meaning": "old", "query": f"from pets where age > {n}"} for n in (1, 3)]
    rest = [OLD, load("old", "old.csv"), finish()]
    model = large(to_csv("old.csv"), use("compare_readings", readings=twins), rest)
    lakewright.build("old pets.csv to old.csv", model=model)
    assert "a `meaning` of its own" in results(model)[0]


def test_a_stopped_conversation_continues_with_its_options():
    first = failure(build, "copy vet.db", roles("vet.db"), save="plan.yaml").record
    understood, which = roles("vet.db", into("out.csv")), use("ask_user", question="Which?")
    second = failure(build, "out.csv", understood, which, continue_=first.run_id).record
    steps = [load("owners", "out.csv"), finish()]
    last = build("", understood, steps, continue_=second.run_id, answers=["the owners one"])
    assert rows(last) == [(1, "Ghent")] and {"plan.yaml", "out.csv"} <= files()


def test_a_conversation_that_the_first_release_recorded_continues():
    text = Path(__file__).with_name("stopped_in_first_release.json").read_text()
    run_id = json.loads(text)["run_id"]
    write(f".lakewright/runs/{run_id}/record.json", text.replace("FOLDER", str(Path.cwd())))
    steps = [load("pets", "out.csv"), finish()]
    record = build("out.csv", roles([], into("out.csv")), steps, continue_=run_id)
    assert (asked(record), len(rows(record))) == (["missing_destination"], 2)
    assert "plan.yaml" in files()


@pytest.mark.parametrize(
    ("wish", "how", "kept"),
    [
        ("overwrite", {}, [("Rex", 7), ("Tom", 2)]),
        ("overwrite", {"mode": "merge", "key": "name"}, [("Ada", 1), ("Rex", 7), ("Tom", 2)]),
        ("append", {"mode": "append"}, [("Ada", 1), ("Rex", 1), ("Rex", 7), ("Tom", 2)]),
    ],
)
def test_an_existing_target_changes_as_the_user_says(wish, how, kept):
    write("out.csv", "name,age\nRex,1\nAda,1\n")
    second_round = [to_csv("out.csv", if_it_exists=wish), [edit("save", **how), finish()]]
    build(
        "pets.csv to out.csv",
        *copying("pets.csv", "pets", "out.csv"),
        *second_round,
        answers=["ok"],
    )
    assert sorted(rows(lakewright.peek("out.csv"))) == kept


@pytest.mark.parametrize(
    ("wish", "mode", "answers"),
    [
        ("overwrite", "replace", []),  # nobody has been told that it exists
        ("ask", "append", []),
        ("append", "replace", []),
        ("ask", "replace", ["hmm, what is in it?"]),
        ("append", "replace", ["append"]),
    ],
)
def test_anything_short_of_consent_is_asked_about(wish, mode, answers):
    write("out.csv", "name,age\nAda,1\n")
    a_round = [to_csv("out.csv", if_it_exists=wish), [load("pets", "out.csv", mode=mode), finish()]]
    error = failure(build, "pets.csv to out.csv", *a_round, *a_round, answers=answers)
    assert (error.code, Path("out.csv").read_text()) == ("existing_target", "name,age\nAda,1\n")
    assert build("pets.csv to out.csv", *a_round, overwrite=True).published


def test_consent_for_one_table_is_none_for_another():
    error = failure(
        build,
        "pets.csv as owners in vet.db",
        roles("pets.csv", into("vet.db", "owners")),
        [load("pets", "vet.db", "owners"), finish()],
        roles("pets.csv", into("vet.db", "owners", "visits", if_it_exists="overwrite")),
        [load("pets", "vet.db", "visits", "more"), finish()],
        answers=["replace it, and put them in visits too"],
    )
    assert (error.code, error.step) == ("existing_target", "table 'visits' in vet.db")


def test_a_misspelt_source_and_an_ambiguous_date_are_put_right():
    write("days.csv", "day\n03/04/2025\n")
    day_first = {"place": "days.csv", "options": {"date_order": "dmy"}}
    record = build(
        "copy dayz.csv to out.parquet",
        *(roles(source, into("out.parquet")) for source in ("dayz.csv", "days.csv", day_first)),
        [load("days", "out.parquet"), finish()],
        answers=["days.csv", "day first"],
    )
    assert asked(record) == ["source_failed", "ambiguous_value"]
    assert record.result.rows == [["2025-04-03"]]


def test_a_corrected_option_reaches_a_step_of_the_draft():
    write("days.csv", "day\n03/04/2025\n")
    first, second = (
        roles({"place": "days.csv", "options": {"date_order": order}}, into("out.parquet"))
        for order in ("dmy", "mdy")
    )
    steps = [extract("days", "days.csv"), load("days", "out.parquet"), finish()]
    record = build("days.csv to out.parquet", first, steps, second, finish(), answers=["US dates"])
    assert record.result.rows == [["2025-03-04"]]


def test_without_approval_the_plan_is_shown_and_saved_but_not_run():
    steps = [OLD, load("old", "old.csv"), finish()]
    record = build(
        "pets.csv to old.csv", to_csv("old.csv"), steps, yes=False, save="plans/old.yaml"
    )
    assert (record.status, record.previews["save"].rows) == ("planned", [["Rex", 7]])
    assert "old.csv" not in files()
    lakewright.run("plans/old.yaml")
    assert rows(lakewright.peek("old.csv")) == [("Rex", 7)]


@pytest.mark.parametrize("is_in_advance", [True, False])
def test_a_correction_keeps_the_queries_and_drops_the_write_that_it_withdraws(is_in_advance):
    correction = "call it seniors"
    verdicts = [True] if is_in_advance else [correction, True]
    record = build(
        "pets.csv over 3, into old.csv",
        to_csv("old.csv"),
        [OLD, load("old", "old.csv"), finish()],
        roles("pets.csv", into("seniors", kind="csv")),
        [load("old", "seniors.csv", id="other"), finish()],
        yes=False,
        answers=[correction] if is_in_advance else [],
        approve=lambda record: verdicts.pop(0),
    )
    assert files() == SOURCES | {"seniors.csv"} and rows(record) == [("Rex", 7)]


@pytest.mark.parametrize(
    ("form", "answer", "is_an_option"),
    [
        ("postgresql://{0}:{1}@{2}", None, False),
        ("postgresql://{0}@{2} (the password is {1})", None, False),
        ("postgresql://{0}@{2}", "{1}", False),
        ("postgresql://{0}:wr0ng@{2}", "the password is {1}", False),
        ("postgresql://{0}@{2}", "{1}", True),
    ],
)
def test_a_typed_password_reaches_no_model_file_or_log(
    postgresql, login, form, answer, is_an_option
):
    postgresql.load({"name": ["Rex", "Tom"], "age": [7, 2]}, table="pets")
    user, _, address = login
    reference = f":${{{address.rpartition('/')[2].upper()}_PASSWORD}}" if "{0}:" in form else ""
    reads = [] if is_an_option else f"postgresql://{user}{reference}@{address}"
    understood = [roles(reads, into("old.csv"))] * (2 if answer else 1)
    model = large(*understood, [OLD, load("old", "old.csv"), finish()])
    record = lakewright.build(
        "pets to old.csv" if is_an_option else f"From {form.format(*login)} pets to old.csv",
        sources=[form.format(*login)] if is_an_option else [],
        model=model,
        answers=[answer.format(*login)] if answer else [],
        yes=True,
        save="p.yaml",
    )
    assert rows(record) == [("Rex", 7)] and "password_lifted" in codes(record)
    assert "_PASSWORD" in Path("p.yaml").read_text()
    kept = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert "s3cr3t" not in str([kept, model.prompts, record.to_json()])
