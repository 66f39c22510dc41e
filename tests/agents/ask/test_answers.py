"""What the user gets: the display, questions, follow-ups, review, and the safeguards."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import lakewright
from tests.support.asking import call, finish, move, sql, steps
from tests.support.stores import Store
from tests.support.tools import (
    Responding,
    Scripted,
    cli,
    cli_json,
    codes,
    failure,
    judged,
    rows,
    use,
    write,
)
from tests.support.web import chat_completion, serve

FOOD = call(
    "judged", "llm_rows", "jobs", instruction="Food?", using=["title"], columns={"food": "boolean"}
)


def large(*replies):
    return Scripted(*replies, small=False)


def judging(*replies):
    pending = list(replies)
    return Responding(
        lambda p: (
            judged(p, lambda row: {"food": "cook" in row})
            if "For each row:" in p
            else pending.pop(0)
        )
    )


@pytest.fixture
def hosted(monkeypatch):
    """A stand-in for a provider, whose replies the test supplies."""
    replies = []

    with serve(lambda request: chat_completion(replies.pop(0))) as (address, seen):
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        monkeypatch.setenv("LAKEWRIGHT_MODEL", "openai:m")
        yield replies, seen


def test_the_display_and_a_saved_plan_on_both_engines(jobs, hosted):
    verdicts = {str(n): {"food": n == 1} for n in range(1, 6)}
    final = sql("select title, food from judged where wage <= 20 order by wage")
    hosted[0].extend([steps(FOOD, final, assumptions=["Wages are hourly."]), verdicts])
    shown = cli(
        "ask", "Food?", "--source", write("other.csv", "n\n1"), jobs, "--save", "food.yaml"
    ).stdout
    for part in (
        "nurse    false",
        "From a model, not from the data: food",
        "Assumed: Wages are hourly.",
        "Kept rows where wage is at most 20. Sorted by wage, lowest first. That gave 2 rows.",
        "select title, food from judged",
        "└── judged  llm_rows, 5 rows",
        "Planner tree on openai:m",
    ):
        assert part in shown
    assert "model: openai:m" in Path("food.yaml").read_text()
    del os.environ["LAKEWRIGHT_MODEL"]
    for engine in ("local", "kubeflow-local"):
        assert rows(lakewright.run("food.yaml", on=engine)) == [("cook", True), ("nurse", False)]


def test_a_conversation_follows_up_and_outlives_a_turn_with_no_answer(jobs, hosted):
    replies, seen = hosted
    replies += [
        steps(sql("select sum(wage) from jobs")),
        use("decline", missing="No pensions."),
        steps(sql("select sum(wage) + 1 from jobs")),
    ]
    command = [sys.executable, "-m", "lakewright", "ask", "--source", jobs]
    done = subprocess.run(
        command, input="Total wage?\nPensions?\nPlus one?\n", capture_output=True, text=True
    )
    assert done.returncode == 0 and "150" in done.stdout and "151" in done.stdout
    assert "unanswerable: No pensions." in done.stderr
    assert b"Total wage?" in seen[2].body and b"select sum(wage) from jobs" in seen[2].body
    assert cli("ask", "--source", jobs).returncode == 2


def test_ambiguous_and_unanswerable_questions(jobs, hosted):
    replies, seen = hosted
    replies += [
        use("ask_user", question="By wage?"),
        steps(sql("select max(wage) from jobs")),
    ]
    code, record = cli_json("ask", "The best job?", "--source", jobs)
    assert (code, record["status"], record["questions"][0]["message"]) == (
        3,
        "needs_input",
        "By wage?",
    )
    assert failure(lakewright.build, continue_=record["run_id"]).code == "not_a_conversation"
    assert rows(lakewright.ask(continue_=record["run_id"], answers=["Yes, wage"])) == [(50,)]
    assert b"The best job?" in seen[1].body and b"User: Yes, wage" in seen[1].body

    replies.append(use("decline", missing="No pensions."))
    error = failure(lakewright.ask, "Pensions?", sources=jobs)
    assert (error.exit_code, error.record.status, error.record.result) == (5, "unanswerable", None)


def test_a_model_that_keeps_asking_is_stopped(jobs):
    model = Responding(lambda prompt: use("ask_user", question="Which?"))
    error = failure(lakewright.ask, "Best?", sources=jobs, model=model, ask=lambda question: "that")
    assert (error.status, len(model.prompts)) == ("needs_input", 4)


def test_a_small_model_declines_only_where_the_data_agrees(jobs):
    error = failure(lakewright.ask, "Why is the sky blue?", sources=jobs, model=Scripted("NONE"))
    assert error.status == "unanswerable"
    model = Scripted("NONE", "SELECT wage FROM jobs WHERE title = 'cook';")
    record = lakewright.ask("What is the wage of a cook?", sources=jobs, model=model)
    assert rows(record) == [(10,)]

    model = Scripted("SELECT", *["SELECT avg(pension) FROM jobs;"] * 2)
    error = failure(lakewright.ask, "The average pension of jobs?", sources=jobs, model=model)
    assert error.status == "unanswerable" and "pension" in error.message


def test_a_small_model_picks_the_table_when_no_word_is_the_datas(jobs):
    sources = [write("pets.csv", "species\ncat\n"), jobs]
    model = Scripted("jobs", "SELECT", "SELECT count(*) FROM jobs;")
    assert rows(lakewright.ask("¿Cuántos empleos hay?", sources=sources, model=model)) == [(5,)]
    model = Scripted("none")
    assert failure(lakewright.ask, "¿Qué hora es?", sources=sources, model=model).exit_code == 5


def test_code_asks_for_a_small_model():
    twins = [
        write(f"sales_{place}.csv", f"item,units,price\npen,{n},2\n")
        for n, place in enumerate(("north", "south"))
    ]
    error = failure(lakewright.ask, "Total units?", sources=twins, model=Scripted("SELECT"))
    assert "sales_north or sales_south" in error.message
    model = Scripted("SELECT", "SELECT", "SELECT sum(units) FROM sales_south;")
    record = lakewright.ask("Total units?", sources=twins, answers=["south"], model=model)
    assert rows(record) == [(1,)]
    error = failure(lakewright.ask, "The best item?", sources=twins[0], model=Scripted("VAGUE"))
    assert "units or price" in error.message


@pytest.mark.parametrize("relation", ["follows", "new"])
def test_a_small_model_sees_the_earlier_question_only_for_a_follow_up(jobs, relation):
    model = Scripted("SELECT", "SELECT sum(wage) FROM jobs;")
    first = lakewright.ask("Total wage?", sources=jobs, model=model)
    model = Scripted(relation, "SELECT", "SELECT city, sum(wage) FROM jobs GROUP BY city;")
    lakewright.ask("By city?", continue_=first.run_id, model=model)
    assert ("Total wage?" in model.prompts[2]) == (relation == "follows")


def test_two_readings_are_put_to_the_user_only_if_their_rows_differ(jobs):
    def readings(*conditions):
        queries = (f"select title from jobs where wage {condition}" for condition in conditions)
        listed = [{"meaning": c, "query": q} for c, q in zip(conditions, queries, strict=True)]
        return use("compare_readings", readings=listed)

    plan = steps(sql("select title from jobs where wage >= 40"))
    record = lakewright.ask("From 40?", sources=jobs, model=large(readings("> 39", ">= 40"), plan))
    assert len(rows(record)) == 2
    error = failure(
        lakewright.ask, "From 40?", sources=jobs, model=large(readings("> 40", ">= 40"))
    )
    assert error.code == "which_reading" and "driver" in error.message
    model = large(plan)
    assert len(rows(lakewright.ask(continue_=error.record.run_id, answers="2", model=model))) == 2
    assert "2. >= 40" in model.prompts[0]


@pytest.mark.parametrize("small", [False, True])
def test_a_chart_is_the_models_decision_and_its_file_is_found_by_extension(small):
    source = write("plots.csv", "plot,price,page\n12,900,index.html\n13,700,about.html\n")

    def model(query, form=None):
        if small:
            return Scripted("CHART", query, form) if form else Scripted("SELECT", query)
        return large(steps(sql(query), chart=form))

    one, every = "SELECT price FROM plots WHERE plot = 12", "SELECT page, price FROM plots"
    record = lakewright.ask("Plot 12 was sold for how much?", sources=source, model=model(one))
    assert (rows(record), record.chart) == ([(900,)], None)
    question = "Dibuja price por page, y guárdalo en tarta.svg."
    record = lakewright.ask(question, sources=source, model=model(every, "pie"))
    assert record.chart.spec["mark"]["type"] == "arc" and "<svg" in Path("tarta.svg").read_text()
    question, query = "Chart the price of page index.html", f"{every} WHERE page = 'index.html'"
    record = lakewright.ask(question, sources=source, model=model(query, "bar"))
    assert record.chart and not Path("index.html").exists()


def test_a_record_that_held_its_chart_apart_is_continued(jobs):
    model = large(use("ask_user", question="Of what?"))
    record = failure(lakewright.ask, "Show wages", sources=jobs, model=model).record
    record.conversation.spec["chart"] = "Plot wages"
    record.save()
    model = large(steps(sql("select title, wage from jobs")))
    lakewright.ask(continue_=record.run_id, answers="jobs", model=model)
    assert "User: Plot wages" in model.prompts[0]


def test_plan_only_judges_a_few_rows_and_gives_no_answer(jobs):
    model = judging(steps(FOOD, sql("select title from judged where wage > 35")))
    record = lakewright.ask("Food?", sources=jobs, plan_only=True, save="p.yaml", model=model)
    assert (record.status, record.result, record.warnings) == ("planned", None, [])
    assert {step.status for step in record.steps} == {"planned"} and "4. " not in model.prompts[1]
    assert rows(lakewright.run("p.yaml", model=model)) == [("driver",), ("waiter",)]


@pytest.mark.parametrize(
    "step",
    [
        sql("delete from t"),
        sql("with gone as (delete from t returning *) select * from gone"),
        sql("select 1 from t; drop table t"),
        sql("select * from read_csv('secret.csv')"),
        sql("select * from 'secret.csv'"),
        call("answer", "load", "t", destination="shop.sqlite", table="t"),
        call("answer", "extract", source="secret.csv"),
        call("answer", "search", source="secret.csv", query="a"),
    ],
)
def test_nothing_is_written_and_nothing_else_is_read(step):
    write("secret.csv", "a\nb\n")
    Store("sqlite", "shop.sqlite").sql("create table t (n)", "insert into t values (1)")
    before = Path("shop.sqlite").read_bytes()
    error = failure(
        lakewright.ask, "Go", sources="shop.sqlite", planner="tree", model=large(steps(step))
    )
    assert error.code in ("not_read_only", "unknown_input", "unknown_tool", "bad_step")
    assert Path("shop.sqlite").read_bytes() == before


@pytest.mark.parametrize("small", [False, True])
def test_with_share_schema_no_value_reaches_a_prompt(small):
    source = write("t.csv", "city,note\nMARKER one,MARKER two\nMARKER three,MARKER four\n")
    replies = [
        steps(sql("select note::int from t")),
        [use("describe", tables=["t"]), use("probe", query="select * from t")],
        move(sql("select * from t", "every"), False),
        move(sql("pivot t on city", "wide"), False),
        move(sql("select * from t where city = 'marker one'")),
        finish("every"),
    ]
    model = (
        Scripted("SELECT", *["SELECT note FROM t WHERE city = 'marker one';"] * 2)
        if small
        else large(*replies)
    )
    record = lakewright.ask(
        "The note of city marker one?", sources=source, share="schema", model=model
    )
    assert record.usage.model_calls == (3 if small else 6)
    assert not any("MARKER" in prompt or "llm_rows" in prompt for prompt in model.prompts)
    assert "MARKER" not in str(record.plan)


def test_dataframes_and_folders_are_sources(jobs):
    (
        write("lake/a.csv", "k,x\n1,2\n"),
        write("lake/b.jsonl", '{"k": 1, "y": 3}\n'),
        write("lake/c.parquet", "broken"),
    )
    model = large(steps(sql("select x * y * z from a join b using (k) join mine using (k)")))
    record = lakewright.ask(
        "Product?", sources={"mine": pd.DataFrame({"k": [1], "z": [7]}), "l": "lake"}, model=model
    )
    assert rows(record) == [(42,)] and {"source_in_memory", "source_left_out"} <= codes(record)
    assert failure(lakewright.ask, "Anything?", model=large()).code == "missing_source"
    assert (
        failure(lakewright.ask, "Anything?", sources="job.csv", model=large()).code
        == "missing_file"
    )
