"""Control flow only: every reply here is scripted, and every cell runs in the real sandbox."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import lakewright
from lakewright.agents import notebook as agent
from lakewright.agents.notebook.replies import candidates, showing
from lakewright.agents.queries import library
from lakewright.models.chat import Chat
from tests.support.tools import ROOT, Responding, Scripted, codes, failure, rows, write

GROSS, NET = (
    "# Reading: gross\nsales.units.sum()",
    "# Reading: net of returns\nsales.units.sum() - 1",
)


@pytest.fixture
def sales():
    return write("sales.csv", "shop,units\nNorth,1\nSouth,2\nNorth,4\n")


def large(*codes):
    fenced = (
        "\n".join(f"```python\n{c}\n```" for c in ([code] if isinstance(code, str) else code))
        for code in codes
    )
    return Scripted(*fenced, small=False)


def results(record):
    return [cell.result.rows for cell in record.cells]


def test_state_is_carried_and_each_cell_is_reported(sales):
    model = large(
        "import math\nsales['twice'] = sales.units * 2",
        "def scaled():\n    return math.floor(sales.twice.sum() * rate)\nrate = 1",
        "rate = 10\nprint(f'Total: {scaled()}')",
        "sales.groupby('shop').twice.sum()",
    )
    record = lakewright.notebook(
        ["Double.", "Define.", "Scale.", "By shop."], sources=sales, model=model
    )
    assert results(record)[2:] == [[[140]], [["North", 10], ["South", 4]]] and rows(record)[1] == (
        "South",
        4,
    )
    first = record.to_json()["cells"][0]
    assert first["result"]["types"] == ["string", "int64", "int64"] and first["code"].endswith(
        "\nsales"
    )
    assert first["seconds"] > 0 and first["cpu_seconds"] > 0 and first["peak_megabytes"] > 10
    for part in (
        "data engineer",
        "import pandas",
        "Intent: Double.",
        "Output:\n140",
        "'twice' int64",
        "By shop.",
        "Output requirements",
    ):
        assert part in model.prompts[3]


def test_a_failed_attempt_is_undone_for_the_retry_and_the_caller():
    frame = pd.DataFrame({"n": [1, 2]}, index=["a", "b"])
    model = large("df['n'] *= 100\ndf.drop('a', inplace=True)\ndf.missing", "df['n'] += 1")
    with lakewright.Session(frame, model=model) as session:
        assert rows(session.step("Add one.")) == [("a", 2), ("b", 3)]
    assert frame.n.tolist() == [1, 2] and "line 3, `df.missing`" in model.prompts[1]


def test_iterations_refine_and_never_replace_working_code_with_broken(sales):
    model = large(
        "sales.units.max()", "sales.units.sum()", "sales.nothing", "sales[sales.units > 9]"
    )
    record = lakewright.notebook(["Total."], sources=sales, iterations=4, model=model)
    assert results(record) == [[[7]]] and "Output:\nnp.int64(4)" in model.prompts[1]
    repeating = large(*["sales.units.sum()"] * 4)
    assert (
        lakewright.notebook(
            ["Total."], sources=sales, iterations=4, model=repeating
        ).usage.model_calls
        == 2
    )


def test_rounds_start_afresh_and_see_the_round_before(sales):
    first = ["sales['units'] += 1", "sales.units.sum()"]
    model = large(*first, "sales['units'] += 10", "broken(")
    record = lakewright.notebook(
        ["Add.", "Total."], sources=sales, rounds=2, iterations=1, model=model
    )
    assert (
        results(record)[1] == [[37]]
        and "last round" in model.prompts[2]
        and "int64(10)" in model.prompts[2]
    )

    model = large(*first, "sales = sales.drop(columns='units')", "broken(")
    record = lakewright.notebook(
        ["Add.", "Total."], sources=sales, rounds=2, iterations=1, model=model
    )
    assert results(record)[1] == [[10]] and "round_dropped" in codes(record)


def test_readings_that_differ_are_put_to_the_user(sales):
    def run(*replies, **how):
        return lakewright.notebook(
            ["Sales?", "Shops?"], sources=sales, model=large(*replies), **how
        )

    stop = failure(run, [GROSS, NET])
    assert stop.status == "needs_input" and all(
        part in stop.message for part in ("1. gross", "(7)", "2. net", "(6)")
    )
    resumed = lakewright.notebook(
        continue_=stop.record.run_id, answers=["2"], model=large("len(sales)")
    )
    assert results(resumed) == [[[6]], [[3]]] and resumed.cells[0].reading == "net of returns"

    assumed = run([GROSS, NET], "len(sales)", yes=True)
    assert results(assumed)[0] == [[7]] and "gross" in assumed.warnings[0].message
    in_words = run(
        [GROSS, NET], "sales.units.max()", "len(sales)", ask=lambda question: "the best day"
    )
    assert results(in_words)[0] == [[4]] and in_words.cells[0].reading == "the best day"
    assert run([GROSS, GROSS.replace("gross", "same")], "len(sales)").warnings == []


def test_a_complex_request_is_broken_into_intents(sales):
    request = "Keep the north, then total its units"
    model = Scripted(
        {"intents": ["North.", "Total."]},
        "north = sales[sales.shop == 'North']",
        "north.units.sum()",
        small=False,
    )
    assert [
        cell.intent for cell in lakewright.notebook(request, sources=sales, model=model).cells
    ] == ["North.", "Total."]
    small = Scripted("sales = sales[sales.shop == 'north']", "sales.units.sum()")
    assert rows(lakewright.notebook(request, sources=sales, model=small)) == [(5,)]


def test_a_failure_keeps_the_cells_before_it_and_the_run_resumes_there(sales):
    intents = write("intents.txt", "Add one.\n\n# a remark\nImpossible.\nTotal.\n")
    model = large("sales['units'] += 1", *["sales.nothing"] * 3)
    error = failure(lakewright.notebook, intents, sources=f"sales={sales}", out="n.py", model=model)
    assert (error.code, error.step, len(error.record.cells)) == ("intent_failed", "cell 2", 1)
    assert "sales.nothing" in error.message and "+= 1" in Path("n.py").read_text()

    write(intents, "Add one.\nCount.\nTotal.\n")
    model = large("len(sales)", "sales.units.sum()")
    record = lakewright.notebook(intents, continue_=error.record.run_id, model=model)
    assert results(record)[1:] == [[[3]], [[10]]] and "# Total." in Path("n.py").read_text()


def test_profiles_cover_whole_columns():
    frame = pd.DataFrame(
        {
            "town": ["Oslo"] * 500 + ["São Tomé", None],
            "size": [*range(501), "n/a"],
            "price": [*map(str, range(501)), "ask"],
        }
    )
    model = large("len(df)")
    lakewright.notebook(["Rows in são tomé?"], sources=frame, model=model)
    for part in (
        "1 missing",
        "may mean 'São Tomé'",
        "mixes 501 int, 1 str",
        "mostly numbers, but also 'ask'",
    ):
        assert part in model.prompts[0]


def test_with_share_schema_no_value_reaches_a_prompt():
    frame = pd.DataFrame({"k": ["MARKER a", "MARKER b"], "v": [1, 2]})
    model = large(
        "df.k.astype(int)",
        "wide = df.set_index('k').T\nprint(wide)\nwide",
        "one = df.k[0]",
        "len(df)",
    )
    lakewright.notebook(
        ["Turn.", "First.", "Count marker a."], sources=frame, share="schema", model=model
    )
    assert not any("MARKER" in prompt for prompt in model.prompts) and "'k' str" in model.prompts[3]


@pytest.mark.parametrize("small", [False, True])
def test_a_long_notebook_stays_within_the_context(small):
    frame = pd.DataFrame({f"column_{n}": ["some text " * 5] * 12 for n in range(40)})
    model = Responding(lambda prompt: f"part_{len(model.prompts)} = df.copy()", small)
    model.context_tokens = 8192 if small else 10_000
    lakewright.notebook([f"Copy it, {'again and ' * 40}again."] * 14, sources=frame, model=model)
    assert (
        max(map(len, model.prompts)) < Chat(model).prompt_characters
        and "part_13" in model.prompts[-1]
    )


@pytest.mark.parametrize(
    "reply",
    [
        "n = df.a.sum()",
        "Sure! Here it is:\n```python\nn = df.a.sum()\n```\nOutput:\n```\n7\n```",
        "<think>```python\nno()\n```</think>\n```py\n%matplotlib inline\nn = df.a.sum()",
        '```json\n{"code": "n = df.a.sum()"}\n```',
        "To total the column, do this:\n\n    n = df.a.sum()\n\nNote: simple",
        "```\n>>> n = df.a.sum()\n7\n```",
    ],
)
def test_replies_are_read_in_any_form(reply):
    assert [showing(candidate.code) for candidate in candidates(reply)] == ["n = df.a.sum()\nn"]


@pytest.mark.parametrize(
    ("intent", "reply", "expected"),
    [
        ("Total units.", "import pandas as pd\ndf = pd.read_csv('x.csv')\ndf['Unit'].sum()", [[7]]),
        ("Mean of everything.", "sales.mean()", [["units", 7 / 3]]),
        ("Select the south.", "sales = sales[sales['shop'] == 'south']", [["South", 2]]),
        ("Total the units.", "books['units'].sum()", [[7]]),
        ("How many sales are of North?", "sales[sales.shop == 'North']", [[2]]),
        ("Add a column n of ones. Show that column.", "sales['n'] = 1", [[1], [1], [1]]),
        (
            "Make a table of totals.",
            "sales = sales.groupby('shop').sum()",
            [["North", 5], ["South", 2]],
        ),
        (
            "The maximum of every column.",
            "sales['units'].max()",
            [["shop", "South"], ["units", "4"]],
        ),
        ("Twice the units.", "sales['twice'] = sales['units'] * 2\nsales", [[2], [4], [8]]),
    ],
)
def test_a_small_models_slips_are_mended(sales, intent, reply, expected):
    record = lakewright.notebook(
        [intent, "Count."], sources=sales, model=Scripted(reply, "len(sales)")
    )
    assert results(record) == [expected, [[3]]]


def test_a_small_model_neither_repeats_an_earlier_change_nor_adds_a_filter(sales):
    doubled, large_ones = "sales['units'] = sales['units'] * 2", "(sales['units'] > 3)"
    unasked = f"sales[{large_ones} & (sales['shop'] == 'North')]['units'].sum()"
    model = Scripted(
        doubled, f"{doubled}\n{unasked}", [f"{doubled}\nsales[{large_ones}]['units'].sum()"]
    )
    record = lakewright.notebook(
        ["Change units to double.", "Total units over 3."], sources=sales, model=model
    )
    assert rows(record) == [(12,)]


def test_a_change_that_is_asked_for_again_is_made_again(sales):
    model = Scripted(*["sales['units'] = sales['units'] * 2\nsales['units'].sum()"] * 2)
    intents = ["Change units to double.", "Change units to double again."]
    assert rows(lakewright.notebook(intents, sources=sales, model=model)) == [(28,)]


def test_whole_numbers_do_not_become_moments_of_1970():
    frame, slip = pd.DataFrame({"year": [1999, 2004]}), "pd.to_datetime(df['year'])"
    mended = lakewright.notebook(["The year as a date."], sources=frame, model=Scripted(slip))
    assert [moment.year for (moment,) in rows(mended)] == [1999, 2004]
    model = large(slip, "df['year']")
    lakewright.notebook(["The year as a date."], sources=frame, model=model)
    assert "after 1970" in model.prompts[1]


def test_a_small_model_is_drawn_from_again_and_its_results_vote(sales):
    model = Scripted(
        "sales.nothing", ["sales.units.max()", "sales.units.sum()", "sum(sales['units'])"]
    )
    assert rows(lakewright.notebook(["Total units."], sources=sales, model=model)) == [(7,)]


def test_every_worked_intent_runs():
    for example in library.examples(Path(agent.__file__).with_name("examples.yaml")):
        texts = dict.fromkeys(("title", "author", "genre"), "Crime") | {
            "published": pd.Timestamp(0)
        }
        books = pd.DataFrame(texts | {"pages": range(8), "price": 1.5, "sold": True})
        names = {"pd": pd, "books": books, "more_books": books, "authors": books[["author"]]}
        *before, last = showing(example.query).splitlines()
        exec("\n".join(before), names)
        assert eval(last, names) is not None


def test_the_prompt_in_a_terminal(sales):
    script = (
        "import sys, lakewright.api.chats as c; from tests.support.tools import Scripted;"
        "model = Scripted('sales.units.sum()', *['x.y'] * 3, 'len(sales)', small=False);"
        "c.choose_model = lambda *_: model; from lakewright.cli.main import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "notebook", "--source", sales, "--out", "n.ipynb"],
        input="Total.\nFail.\nCount.\n",
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
    )
    assert done.returncode == 0 and "no code that runs" in done.stderr
    assert [
        done.stdout.count(part)
        for part in ("1. Total.", "2. Count.", "peak memory", "Saved n.ipynb")
    ] == [1, 1, 2, 1]
