"""Control flow only: every reply here is scripted, and every cell runs in the real sandbox."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import lakewright
from lakewright.agents.examples import examples
from lakewright.agents.notebook.trial import code_in
from lakewright.agents.small.drafter import EXAMPLES
from lakewright.models.chat import Chat
from lakewright.sandbox.syntax import with_result
from tests.support.tools import ROOT, Responding, Scripted, codes, failure, rows, use, write

GROSS = {"meaning": "gross", "code": "sales.units.sum()"}
NET = {"meaning": "net of returns", "code": "sales.units.sum() - 1"}
BOTH = use("offer_readings", readings=[GROSS, NET])


@pytest.fixture
def sales():
    return write("sales.csv", "shop,units\nNorth,1\nSouth,2\nNorth,4\n")


def large(*replies):
    """A reply that is text is the code to finish with."""
    calls = (use("finish", code=reply) if isinstance(reply, str) else reply for reply in replies)
    return Scripted(*calls, small=False)


def change(code, frame="sales", **more):
    return use("finish", code=code, changes=[frame], **more)


def results(record):
    return [cell.result.rows for cell in record.cells]


def test_state_is_carried_and_each_cell_is_reported(sales):
    model = large(
        # The sum outlasts a tick, by which the CPU clock moves in a process with a CPU limit.
        change("import math\nsum(range(5_000_000))\nsales['twice'] = sales.units * 2"),
        "def scaled():\n    return math.floor(sales.twice.sum() * rate)\nrate = 1",
        "rate = 10\nscaled()",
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
    model = large(
        "df['n'] *= 100\ndf.drop('a', inplace=True)\ndf.missing", change("df['n'] += 1", "df")
    )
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

    stop = failure(run, BOTH)
    assert stop.status == "needs_input" and all(
        part in stop.message for part in ("1. gross", "(7)", "2. net", "(6)")
    )
    resumed = lakewright.notebook(
        continue_=stop.record.run_id, answers=["2"], model=large("len(sales)")
    )
    assert results(resumed) == [[[6]], [[3]]] and resumed.cells[0].reading == "net of returns"

    assumed = run(BOTH, "len(sales)", yes=True)
    assert results(assumed)[0] == [[7]] and "gross" in assumed.warnings[0].message
    in_words = run(BOTH, "sales.units.max()", "len(sales)", ask=lambda question: "the best day")
    assert results(in_words)[0] == [[4]] and in_words.cells[0].reading == "the best day"
    alike = use("offer_readings", readings=[GROSS, {"meaning": "all", "code": "sum(sales.units)"}])
    assert run(alike, "len(sales)").warnings == []


def test_readings_that_differ_only_in_order_are_a_question_and_the_request_goes_on(sales):
    readings = [
        {"meaning": "fewest first", "code": "sales = sales.sort_values('units')"},
        {"meaning": "most first", "code": "sales = sales.sort_values('units', ascending=False)"},
    ]
    model = large(
        use("divide", intents=["Rank.", "First."]),
        use("offer_readings", readings=[readings[0], {"meaning": "broken", "code": "nothing"}]),
        use("offer_readings", readings=readings),
        "sales.units.iloc[0]",
    )
    with lakewright.Session(sales, model=model) as session:
        assert failure(session.step, "Rank them and give the first.").code == "ambiguous_intent"
        assert failure(session.choose, 3).code == "bad_answer"
        assert rows(session.choose(2)) == [(4,)] and "NameError" in model.prompts[2]
        assert failure(session.choose, 1).code == "nothing_to_choose"


def test_a_complex_request_is_broken_into_intents(sales):
    request = "Keep the north, then total its units"
    model = large(
        use("divide", intents=["North.", "Total."]),
        "north = sales[sales.shop == 'North']",
        "north.units.sum()",
    )
    record = lakewright.notebook(request, sources=sales, model=model)
    assert [cell.intent for cell in record.cells] == ["North.", "Total."]
    assert "divide" not in [tool.name for tool in model.requests[1].tools]

    keep, total = "sales = sales[sales.shop == 'North']", "sales.units.sum()"
    small = Scripted("Keep the north,\nthen total its units", keep, "change", total)
    record = lakewright.notebook(request, sources=sales, model=small)
    assert [cell.intent for cell in record.cells] == ["Keep the north", "then total its units"]
    assert rows(record) == [(5,)]
    rewording = Scripted("Keep all\nthen total", f"{keep}\n{total}", "change")
    assert lakewright.notebook(request, sources=sales, model=rewording).cells[0].intent == request


def test_a_model_can_look_before_it_writes_and_what_it_ran_is_undone(sales):
    look = use("run_cell", code="sales['units'] = 0\nsales.shop.str.len().max()")
    model = large([look, use("describe", variables=["sales", "sale"])], "sales.units.sum()")
    assert rows(lakewright.notebook(["Total."], sources=sales, model=model)) == [(7,)]
    seen, described = (message.text for message in model.requests[1].messages[-2:])
    assert "int64(5)" in seen and "'units' int64" in described and "no variable 'sale'" in described


def test_a_model_that_calls_no_tool_fails_only_its_intent(sales):
    model = Scripted(*["I would rather chat."] * 4, small=False)
    error = failure(lakewright.notebook, ["Total."], sources=sales, model=model)
    assert error.code == "intent_failed"


def test_the_plain_setting_has_sample_rows_and_no_aids(sales):
    model = Scripted("```python\nsales[sales.units > 9]\n```", small=False)
    with lakewright.Session(sales, model=model, plain=True) as session:
        record = session.step("Over 9, please, and nothing else.")
    assert (rows(record), record.warnings, model.requests[0].tools) == ([], [], ())
    assert "{'shop': 'South', 'units': 2}" in model.prompts[0]


def test_a_failure_keeps_the_cells_before_it_and_the_run_resumes_there(sales):
    intents = write("intents.txt", "Add one.\n\n# a remark\nImpossible.\nTotal.\n")
    model = large(change("sales['units'] += 1"), *["sales.nothing"] * 3)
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
    model = large("(df.town == 'São Tomé').sum()")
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
        [use("run_cell", code="df"), use("describe", variables=["df"])],
        "df.k.astype(int)",
        "wide = df.set_index('k').T\nprint(wide)\nwide",
        use("describe", variables=["wide"]),
        change("wide = wide.iloc[:, :1]\none = df.k[0]", "wide"),
        "len(df)",
    )
    lakewright.notebook(
        ["Turn.", "First.", "Count marker a."], sources=frame, share="schema", model=model
    )
    assert not any("MARKER" in prompt for prompt in model.prompts) and "'k' str" in model.prompts[3]


@pytest.mark.parametrize("small", [False, True])
def test_a_long_notebook_stays_within_the_context(small):
    frame = pd.DataFrame({f"column_{n}": ["some text " * 5] * 12 for n in range(40)})

    def answer(prompt):
        if model.prompts[-1].startswith("A user works"):
            return "look"
        names.append(f"part_{len(names) + 1}")
        code = f"{names[-1]} = df.copy()"
        return code if small else use("finish", code=code)

    names, model = [], Responding(answer, small)
    model.context_tokens = 8192 if small else 10_000
    lakewright.notebook([f"Copy it, {'again and ' * 40}again."] * 14, sources=frame, model=model)
    assert max(map(len, model.prompts)) < Chat(model).prompt_characters and "part_13" in "".join(
        model.prompts[-2:]
    )


@pytest.mark.parametrize(
    "reply",
    [
        "n = df.a.sum()",
        "Sure! Here it is:\n```python\nn = df.a.sum()\n```\nOutput:\n```\n7\n```",
        "<think>```python\nno()\n```</think>\n```py\nn = df.a.sum()",
    ],
)
def test_a_replys_code_is_taken_from_its_fence(reply):
    assert with_result(code_in(reply)) == "n = df.a.sum()\nn"


def test_a_small_model_is_drawn_from_again_and_its_results_vote(sales):
    model = Scripted(
        "sales.nothing", ["sales.units.max()", "sales.units.sum()", "sum(sales['units'])"]
    )
    assert rows(lakewright.notebook(["Total units."], sources=sales, model=model)) == [(7,)]


def test_every_worked_intent_runs():
    for example in examples(EXAMPLES):
        texts = dict.fromkeys(("title", "author", "genre"), "Crime") | {
            "published": pd.Timestamp(0)
        }
        books = pd.DataFrame(texts | {"pages": range(8), "price": 1.5, "sold": True})
        names = {"pd": pd, "books": books, "more_books": books, "authors": books[["author"]]}
        *before, last = with_result(example.query).removesuffix(".plot()").splitlines()
        exec("\n".join(before), names)
        assert eval(last, names) is not None


def test_the_prompt_in_a_terminal(sales):
    script = (
        "import sys, lakewright.api.chats as c; from tests.support.tools import Scripted, use;"
        "codes = ['sales.units.sum()', *['x.y'] * 3, 'len(sales)'];"
        "model = Scripted(*(use('finish', code=code) for code in codes), small=False);"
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
