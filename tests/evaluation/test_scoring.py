import json

import pytest

import lakewright
from lakewright.evaluation.matching import same_table
from tests.support.asking import sql, steps
from tests.support.stores import Store
from tests.support.tools import Responding, Scripted, cli_json, failure, judged, use, write

GOLD = [["a", 1], ["b", 2.5]]


@pytest.mark.parametrize(
    ("result", "ordered", "checked", "right"),
    [
        ([["2.50", "b"], [1.0, "a"]], False, None, True),
        ([["b", 2.5], ["a", 1]], True, None, False),
        ([["a", 0.9999999999], ["b", 2.5000000001]], True, None, True),
        ([["a", 2.5], ["b", 1]], False, None, False),
        ([["a", 1], ["b", 2.501]], False, None, False),
        ([["a", 1], ["b", None]], False, None, False),
        ([["a", 1], ["b", 2.5], ["b", 2.5]], False, None, False),
        ([["a", 1, 0], ["b", 2.5, 0]], False, None, False),
        ([[0, "a", 0], [0, "b", 0]], True, [0], True),
        ([], False, None, False),
    ],
)
def test_only_the_gold_table_is_right(result, ordered, checked, right):
    assert same_table(result, GOLD, ordered, checked) is right


def test_sql_is_scored_beside_the_plain_prompt_and_resumes():
    write("lakewright.toml", "embeddings = false")
    Store("sqlite", "db.sqlite").sql("create table t (n int)", "insert into t values (3), (4711)")
    tasks = [
        {"question": "Greatest?", "gold": [{"rows": [[0]]}, {"rows": [[4711]]}]},
        {"question": "Sum?", "gold": [{"rows": [[4714]]}]},
        {"question": "Flagged?", "flags": ["tie"]},
        {"question": "Weather?", "answerable": False},
        {"question": "Moon?", "answerable": False},
    ]
    write(
        "tasks.jsonl",
        "\n".join(json.dumps({"id": t["question"], "db": "db.sqlite", **t}) for t in tasks),
    )

    def answer(prompt):
        if "CREATE TABLE" in prompt:
            return "Here:\n```sql\nselect broken from t\n```"
        return (
            use("decline", missing="No weather.")
            if "Weather" in prompt
            else steps(sql("select max(n) from t"))
        )

    model = Responding(answer)
    for _ in range(2):
        metrics = lakewright.evaluate(
            "sql", ".", planners=["auto", "plain"], model=model, journal="j.jsonl"
        ).metrics
        assert (metrics["accuracy"], metrics["questions"], metrics["rightly_declined"]) == (
            0.5,
            2,
            0.5,
        )
        assert (metrics["table"][1]["accuracy"], len(model.prompts)) == (0, 6)
    assert not any("4714" in prompt for prompt in model.prompts)


def test_labels_are_scored():
    write("x.csv", "id,text\n1,up\n2,down\n3,left\n4,right\n")
    write("g.csv", "id,label\n4,b\n3,b\n2,b\n1,a\n")
    task = {
        "id": "ways",
        "file": "x.csv",
        "gold": "g.csv",
        "instruction": "Which?",
        "labels": ["a", "b"],
    }
    write("tasks.jsonl", json.dumps(task))
    model = Responding(
        lambda prompt: judged(prompt, lambda row: {"label": "b" if "t" in row[5:] else "a"})
    )
    assert lakewright.evaluate("labels", ".", model=model).metrics["accuracy"] == 0.75
    assert failure(lakewright.evaluate, "lables", ".").code == "unknown_kind"
    code, record = cli_json("eval", "sql", ".")
    assert (code, record["error"]["code"]) == (1, "bad_task")


def test_notebooks_are_scored_by_their_data():
    write("d.csv", "k,v\na,1\nb,2\na,4\n")
    write("g.csv", "key,total\nb,2.0\na,5.0\n")
    golds = [
        {"kind": "table", "file": "g.csv"},
        {"kind": "table", "file": "g.csv", "order_matters": True},
        {"kind": "list", "value": [3, 2]},
        {"kind": "scalar", "value": 7},
    ]
    task = {"id": "t", "inputs": [{"variable": "df", "file": "d.csv"}]}
    write(
        "tasks.jsonl",
        json.dumps(task | {"steps": [{"intent": "Go.", "gold": gold} for gold in golds]}),
    )
    model = Scripted(*["df.groupby('k').v.sum()"] * 2, "df.shape", "df.nothing", small=False)
    metrics = lakewright.evaluate("notebooks", ".", settings=["plain"], model=model).metrics
    assert (metrics["accuracy"], metrics["error_rate"]) == (0.5, 0.25)
    assert "{'k': 'a', 'v': 1}" in model.prompts[0] and "distinct" not in model.prompts[0]
