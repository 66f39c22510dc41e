"""Each metric, on a case whose value is known."""

import json
import re
from pathlib import Path

import pytest

import lakewright
from lakewright.evaluation import measures
from lakewright.evaluation.matching import wrong_columns
from tests.support import building
from tests.support.asking import sql, steps
from tests.support.tools import ROOT, Responding, Scripted, failure, use, write

TASKS = ROOT / "examples/tasks"
SALES = "select city, count(*) as order_count, sum(amount) as revenue from orders join customers using (customer_id) "
RIGHT, WRONG = (
    [
        building.sql("sales", f"{SALES}{where} group by city"),
        building.load("sales", "WAREHOUSE", "city_sales"),
        building.finish(["sales"]),
    ]
    for where in ("where status = 'paid'", "")
)
UNDERSTOOD = building.roles([])


class InItsFolder(Scripted):
    """Each build has a warehouse of its own, which the prompt names."""

    def complete(self, request):
        (path, *_) = re.findall(r"\S+/warehouse.duckdb", "\n".join(map(str, request.messages)))
        self.replies[0] = json.loads(json.dumps(self.replies[0]).replace("WAREHOUSE", path))
        return super().complete(request)


@pytest.fixture(autouse=True)
def by_words():
    write("lakewright.toml", "embeddings = false")


def test_intervals_similarity_and_bleu():
    assert measures.accuracy(8, 10) == {"accuracy": 0.8, "low": 0.4902, "high": 0.9433}
    found = measures.stability(["aaaa", "aaaa", "aaaa", "aabb"])
    assert found == {
        "mean": 0.75,
        "minimum": 0.5,
        "median": 0.75,
        "deviation": 0.25,
        "versions": 2,
        "gini": 0.25,
    }
    scores = [measures.bleu3(code, "a b c d") for code in ("a b c d", "a b c x", "x y")]
    assert scores == [1, round((3 / 4 * 3 / 4 * 2 / 3) ** (1 / 3), 4), 0]


@pytest.mark.parametrize(
    ("rows", "wrong"),
    [
        ([[None, 0, "b"], ["2025-01-01 01:00:00.000 +0100", 100.9, "a"]], []),
        ([[None, 0, "b"], ["2025-01-01 00:00:00 UTC", 100, "a"]], []),
        ([[None, 0, "b"], ["2025-01-01", 102, "a"]], ["n"]),
        ([[None, None, "b"], ["2025-01-02", 100, "a"]], ["n", "day"]),
        ([[None, 100, "b"], ["2025-01-01", 0, "a"]], ["k", "n", "day"]),
        ([["2025-01-01", 100, "a"]], ["k", "n", "day"]),
    ],
)
def test_a_table_is_right_by_elt_benchs_rule(rows, wrong):
    gold = [["a", "100", "2025-01-01"], ["b", "0", ""]]
    assert wrong_columns(["DAY", "n", "k"], rows, ["k", "n", "day"], gold) == wrong


def test_elt_under_each_setting():
    unclear = {"tool": "ask_user", "arguments": {"question": "Which orders?"}}
    broken = building.sql("sales", "select nothing from orders")
    replies = [
        [broken, RIGHT],
        [broken] * 6,
        [unclear, UNDERSTOOD, RIGHT],
        [unclear, UNDERSTOOD, WRONG],
    ]
    model = InItsFolder(*(reply for own in replies for reply in (UNDERSTOOD, *own)), small=False)
    settings = ["default", "plain", "asked", "unasked"]
    table = lakewright.evaluate(
        "elt", TASKS / "elt", settings=settings, model=model, out="out"
    ).metrics["table"]
    keys = ("srdel", "srdt", "components", "planned", "compiled", "ran", "repairs", "questions")
    assert [[row[key] for key in keys] for row in table] == [
        [1, 1, 1, 1, 1, 1, 1, 0],
        [1, 0, 0, 0, 0, 0, 5, 0],
        [1, 1, 1, 1, 1, 1, 0, 1],
        [1, 0, 1, 1, 1, 1, 0, 1],
    ]
    assert ["Only paid" in model.prompts[n] for n in (1, 11, 13, 17)] == [True, False, True, False]
    assert ["similar pipelines" in model.prompts[n] for n in (1, 4)] == [True, False]
    assert (
        json.loads(Path("out/metrics.json").read_text())["table"] == table
        and Path("out/plot.png").exists()
    )


def test_a_table_and_its_columns_may_have_no_description():
    task = json.loads((TASKS / "elt" / "tasks.jsonl").read_text())
    (target,) = task["models"]
    for entry, key in [(target, "gold"), *((source, "file") for source in task["sources"])]:
        entry[key] = str(TASKS / "elt" / entry[key])
    target["description"] = target["columns"][0]["description"] = None
    write("tasks.jsonl", json.dumps(task))
    model = InItsFolder(UNDERSTOOD, RIGHT, small=False)
    assert lakewright.evaluate("elt", ".", model=model).metrics["srdt"] == 1


def test_stability_counts_the_versions_of_a_plan():
    model = InItsFolder(
        *(r for query in (RIGHT, RIGHT, WRONG) for r in (UNDERSTOOD, query)), small=False
    )
    found = lakewright.evaluate("stability", TASKS / "elt", repeats=3, model=model).metrics
    assert (found["plans"], found["versions"], found["gini"]) == (3, 2, 0.1667) and 0.9 < found[
        "minimum"
    ] < 1


def test_questions_are_scored_by_difficulty_over_tables_spread_across_servers(postgresql, mongodb):
    query = "select city, count(*) from orders join customers using (customer_id) group by city"
    model, servers = (
        Responding(lambda prompt: steps(sql(query))),
        [postgresql.location, mongodb.location],
    )
    table = lakewright.evaluate(
        "sql", TASKS / "sql", unanswerable=0, spread=servers, model=model
    ).metrics["table"]
    assert [(row["difficulty"], row["accuracy"]) for row in table] == [
        ("all", 0.3333),
        ("easy", 0),
        ("medium", 1),
    ]
    assert {read.split(" in ")[-1] for read in lakewright.runs(limit=1)[0].reads} == set(servers)
    postgresql.sql("create table mine (n int)")
    assert (
        failure(lakewright.evaluate, "sql", TASKS / "sql", spread=servers, model=model).code
        == "not_empty"
    )


def test_with_no_gold_a_judge_sees_the_answers_shuffled_and_unnamed():
    write(
        "tasks.jsonl",
        json.dumps({"id": "q", "db": str(TASKS / "sql/shop.sqlite"), "question": "How many?"}),
    )
    model = Responding(
        lambda p: "select 0" if "CREATE TABLE" in p else steps(sql("select count(*) from orders"))
    )
    judge = Responding(lambda p: {"correct": re.findall(r'number="(\d)">[^<]*COUNT', p, re.I)})
    table = lakewright.evaluate(
        "sql", ".", planners=["tree", "plain"], repeats=2, model=model, judge=judge
    ).metrics["table"]
    assert [(row["accuracy"], row["judged"]) for row in table] == [(1, 2), (0, 2)]
    assert len(judge.prompts) == 1 and not re.search("tree|plain", judge.prompts[0])


def test_notebooks_are_scored_over_a_grid_and_their_failures_labelled():
    count, total, mean = (
        "orders['customer_id'].nunique()",
        *(f"orders.groupby('status')['amount'].{f}()" for f in ("sum", "mean")),
    )
    model, judge = (
        Scripted(
            *(use("finish", code=c) for c in (count, mean, count, mean, count, total)), small=False
        ),
        Responding(lambda p: {"category": "ambiguity"}),
    )
    once, twice = lakewright.evaluate(
        "notebooks", TASKS / "notebooks", rounds=[1, 2], iterations=[1], model=model, judge=judge
    ).metrics["table"]
    assert (once["accuracy"], once["structure"], once["causes"]) == (
        0.5,
        1,
        "ambiguity 1",
    ) and once["bleu3"] < 1
    assert (twice["accuracy"], twice["bleu3"], twice["lines"], twice["calls"]) == (1, 1, 1, 2)
    assert twice["peak_megabytes"] > 10 and twice["cell_seconds"] > 0
