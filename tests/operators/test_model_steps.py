"""llm and llm_rows, with scripted replies: what is sent, and what becomes of each answer."""

import threading
from datetime import date

import lakewright
from tests.support.tools import (
    Responding,
    Scripted,
    codes,
    failure,
    judged,
    parquet,
    plan,
    rows,
    step,
    write,
)


def judge(texts, model, columns=None, **more):
    source = parquet("t.parquet", {"n": range(len(texts)), "text": texts})
    share = more.pop("share", None)
    judging = step(
        "j",
        "llm_rows",
        "t",
        instruction="Size?",
        using="text",
        columns=columns or {"size": "integer"},
        **more,
    )
    return lakewright.run(
        plan(step("t", "extract", source=source), judging), model=model, share=share
    )


def measuring(prompt):
    return judged(
        prompt, lambda row: {"size": "dunno" if "bad" in row else len(row) - len('text: ""')}
    )


def test_a_thousand_rows_in_and_out_though_some_answers_cannot_be_parsed():
    texts = ["bad" if n % 100 == 0 else None if n == 1 else "x" * (n % 60 + 1) for n in range(1000)]
    model = Responding(measuring)
    record = judge(texts, model, allow_unanswered=True)
    assert rows(record) == [
        (n, t, None if t in (None, "bad") else len(t)) for n, t in enumerate(texts)
    ]
    assert len(model.prompts) == 3 + 1  # 61 distinct rows in batches, and one more try
    assert sum(prompt.count('"bad"') for prompt in model.prompts) == 2
    assert "10 of 1,000" in record.warnings[0].message and record.usage.model_calls == 4

    again = Responding(lambda prompt: judged(prompt, lambda row: {"size": 3}))
    assert rows(judge(texts, again))[:3] == [(0, "bad", 3), (1, None, None), (2, "xxx", 3)]
    assert len(again.prompts) == 1 and '"x' not in again.prompts[0]


def test_batches_run_side_by_side_and_do_not_count_as_planning_calls():
    write("lakewright.toml", "[limits]\nmodel_calls = 1\n")
    together = threading.Barrier(4, timeout=30)
    model = Responding(lambda prompt: (together.wait(), measuring(prompt))[1])
    assert judge([str(n) for n in range(100)], model).warnings == []


def test_over_budget_or_with_share_schema_nothing_is_sent():
    model = Responding(measuring)
    assert failure(judge, ["a", "b", "c"], model, budget=2).code == "over_budget"
    assert failure(judge, ["a"], model, share="schema").code == "share_forbidden"
    assert failure(judge, ["a"], model, {"Text": "text"}).code == "column_exists"
    assert model.prompts == [] and len(rows(judge(["a", "b", "a"], model, budget=2))) == 3


def test_values_have_their_types_also_from_the_cache():
    columns = {
        "ok": "boolean",
        "price": "number",
        "day": "date",
        "mood": ["very_good", "poor"],
        "why": "text",
    }
    answer = {
        "OK": "Yes",
        "price": "1,200.5",
        "day": "2024-02-29",
        "mood": "Very good",
        "why": None,
    }
    for model in (Scripted({"1": answer}, small=False), Scripted(small=False)):
        record = judge(["a"], model, columns)
        assert rows(record) == [(0, "a", True, 1200.5, date(2024, 2, 29), "very_good", None)]
    wrong = Responding(lambda prompt: {"1": answer | {"mood": "fair"}})
    assert failure(judge, ["b"], wrong, columns).code == "unanswered_rows"
    assert "unanswered_rows" in codes(judge(["b"], wrong, columns, allow_unanswered=True))


def test_llm_gives_a_typed_table_and_sends_back_a_wrong_one():
    model = Scripted(
        {"rows": [{"moons": "few"}]}, {"rows": [{"moons": 2}, {"moons": "2"}, {"moons": 95}]}
    )
    record = lakewright.run(
        plan(step("k", "llm", question="Moons?", columns={"moons": "integer"})), model=model
    )
    assert rows(record) == [(2,), (95,)] and record.usage.model_calls == 2


def test_a_small_model_that_answers_in_a_sentence_is_understood_unless_it_wavers():
    write("lakewright.toml", "embeddings = false")
    model = Scripted("I would say it is Very good, overall.", "Very good or poor.", "No idea.")
    record = judge(["a", "b"], model, {"mood": ["very_good", "poor"]}, allow_unanswered=True)
    assert rows(record) == [(0, "a", "very_good"), (1, "b", None)]
