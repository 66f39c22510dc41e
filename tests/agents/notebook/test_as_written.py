"""A reply that runs is kept as it was written. What code notices is said, and never done silently."""

import pandas as pd
import pytest

import lakewright
from tests.support.tools import Scripted, codes, rows, use

JOBS = pd.DataFrame(
    {
        "skill": ["F", "F#", "F#", "Go"],
        "grade": ["B+", "B-", "B+", "B+"],
        "home": ["Turku", "Turku", "Bergen", "Bergen"],
        "office": ["Malmo", "Turku", "Malmo", "Bergen"],
        "hours": [10.0, None, 30.0, 40.0],
        "fee_unpaid": [1, 2, 3, 4],
    }
)
both_sizes = pytest.mark.parametrize("small", [False, True])


def run(intents, *replies, small=True):
    model = Scripted(*replies, small=small)
    with lakewright.Session({"jobs": JOBS}, model=model) as session:
        records = [session.step(intent, divide=False) for intent in intents]
    assert not model.replies
    return records[-1], model


def finish(code, **more):
    return use("finish", code=code, **more)


@both_sizes
@pytest.mark.parametrize(
    ("intent", "code", "expected"),
    [
        ("How many know F#?", "(jobs['skill'] == 'F#').sum()", [(2,)]),
        ("How many have a B-?", '(jobs["grade"] == "B-").sum()  # as typed', [(1,)]),
        ("How many live in Malmo?", "(jobs['home'] == 'Malmo').sum()", [(0,)]),
        (
            "Most hours per home.",
            "jobs.groupby('home').hours.max()",
            [("Bergen", 40), ("Turku", 10)],
        ),
    ],
)
def test_values_and_columns_are_not_swapped(small, intent, code, expected):
    record, _ = run([intent], code if small else finish(code), small=small)
    assert (record.cells[0].code, rows(record), record.warnings) == (code, expected, [])


@both_sizes
def test_a_column_that_does_not_exist_is_not_taken_for_a_similar_one(small):
    code = "jobs['fee_paid'].sum()"
    with pytest.raises(lakewright.LakewrightError, match="no code that runs"):
        run(["Total fee paid."], *[code if small else finish(code)] * 3, small=small)


@both_sizes
@pytest.mark.parametrize(
    ("intents", "code", "expected"),
    [
        (["Unknown hours count as five."], "jobs['hours'] = jobs['hours'].fillna(5)", 85),
        (["Hours go up by 50%.", "And a further 50%."], "jobs['hours'] = jobs['hours'] * 1.5", 180),
        (["Nur Bergen, bitte."], "jobs = jobs[jobs['home'] == 'Bergen']", 70),
    ],
)
def test_an_assignment_stays_and_later_cells_see_it(small, intents, code, expected):
    total = "jobs.hours.sum()"
    replies = [code, "change"] if small else [finish(code, changes=["jobs"], removes=True)]
    replies = [*replies * len(intents), total if small else finish(total)]
    record, _ = run([*intents, "Total."], *replies, small=small)
    assert {cell.code for cell in record.cells[:-1]} == {f"{code}\njobs"}
    assert (rows(record), record.warnings) == ([(expected,)], [])


@pytest.mark.parametrize(
    ("intent", "reply", "noticed"),
    [
        ("Long ones.", finish("jobs[jobs.hours > 99]"), "its result is empty"),
        ("As dates.", finish("pd.to_datetime(jobs.fee_unpaid)"), "after 1970"),
        ("Show the first.", finish("jobs = jobs.head(1)"), "it changes `jobs`"),
        ("Tidy.", finish("jobs = jobs.dropna()", changes=["jobs"]), "from 4 rows to 3"),
        ("Tidy.", finish("del jobs['grade']", changes=["jobs"]), "loses the columns 'grade'"),
        ("Tidy.", finish("jobs.fillna(0)", changes=["jobs"]), "does not assign `jobs`"),
        ("Over 25 hours.", finish("jobs[jobs.hours > 1]"), "the number 25"),
        ("Hours in Bergen.", finish("jobs.hours.sum()"), "does not use 'Bergen'"),
    ],
)
def test_what_is_noticed_goes_to_a_large_model_which_may_stand_by_its_cell(intent, reply, noticed):
    record, model = run([intent], reply, reply, small=False)
    assert noticed in model.requests[1].messages[-1].text
    assert record.cells[0].code.removesuffix("\njobs") == reply["arguments"]["code"]


def test_what_is_noticed_on_the_last_try_goes_to_the_user():
    model = Scripted(finish("jobs = jobs.head(1)"), small=False)
    record = lakewright.notebook(["See one."], sources={"jobs": JOBS}, iterations=1, model=model)
    assert "it changes `jobs`" in record.warnings[0].message


def test_a_small_model_is_not_asked_about_a_cell_that_only_adds_a_column():
    record, _ = run(["Twice the fee."], "jobs['twice'] = jobs.fee_unpaid * 2")
    assert (record.result.columns[-1], record.usage.model_calls) == ("twice", 1)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("import pandas as pd\ndf = pd.read_csv('x.csv')\ndf['Hours'].sum()", [(80,)]),
        ("books['hours'].sum()", [(80,)]),
        ("jobs.mean()", [("hours", 80 / 3), ("fee_unpaid", 2.5)]),
        ("print(f'Total: {jobs.hours.sum()}')", [(80,)]),
    ],
)
def test_a_small_models_cell_that_gives_no_result_is_mended_with_a_warning(reply, expected):
    record, _ = run(["Work it out."], reply)
    assert (rows(record), codes(record)) == (expected, {"cell_amended"})


@pytest.mark.parametrize("code", ["jobs = jobs.dropna()", "jobs.dropna(inplace=True)"])
def test_a_small_model_that_says_an_intent_only_looks_gets_a_cell_that_changes_nothing(code):
    record, _ = run(["See the complete ones.", "Count."], code, "look", "len(jobs)")
    assert (record.cells[0].result.row_count, rows(record)) == (3, [(4,)])
    assert "leaves `jobs` as it was" in record.warnings[0].message


def test_a_judgement_that_an_intent_changes_the_data_warns_and_overwrites_nothing():
    record, _ = run(["The top two.", "Count."], "jobs.nlargest(2, 'hours')", "change", "len(jobs)")
    assert (rows(record), codes(record)) == ([(4,)], {"doubtful_cell"})


def test_a_judgement_that_is_no_answer_leaves_the_cell_as_written():
    record, _ = run(["Tidy.", "Count."], "jobs = jobs.dropna()", "maybe", "maybe", "len(jobs)")
    assert (rows(record), record.warnings) == ([(3,)], [])


def test_a_small_model_is_drawn_from_again_when_numbers_became_moments_of_1970():
    right = "pd.to_datetime(jobs.fee_unpaid + 2000, format='%Y').max()"
    record, _ = run(["The last year."], "pd.to_datetime(jobs.fee_unpaid).max()", [right])
    assert rows(record)[0][0].year == 2004


def test_numbers_that_are_years_are_read_as_years_with_a_warning():
    record, _ = run(["The last year."], "pd.to_datetime(jobs.fee_unpaid + 2000).max()")
    assert (rows(record)[0][0].year, codes(record)) == (2004, {"cell_amended"})


@pytest.mark.parametrize(("answer", "width"), [("column", 1), ("table", 7)])
def test_a_small_model_says_whether_a_new_column_or_its_frame_is_shown(answer, width):
    record, _ = run(["Twice the fee. Show it."], "jobs['twice'] = jobs.fee_unpaid * 2", answer)
    assert len(record.result.columns) == width
