"""Control flow only: every reply here is scripted."""

import re
import threading
from decimal import Decimal
from pathlib import Path

import pytest

import lakewright
from lakewright.agents.ask import planning
from lakewright.agents.ask.planning import PLANNERS
from tests.support.asking import bound, call, finish, in_words, move, refined, sql, steps
from tests.support.tools import Responding, Scripted, codes, failure, judged, rows, use, write

ACROSS = [
    sql(
        "select c.name, r.text, sum(o.amount) as spent from orders o "
        "join customers c on c.customer_id = o.customer_id "
        "join reviews r on r.customer = c.customer_id where o.status = 'paid' group by all",
        "joined",
    ),
    call(
        "judged",
        "llm_rows",
        "joined",
        instruction="Happy?",
        using=["text"],
        columns={"happy": "boolean"},
    ),
    sql("select name, spent, not happy as unhappy from judged order by name"),
]


def strong(*replies, **how):
    """Planning replies come in order, and rows are judged by a word."""
    pending = list(replies)

    def answer(prompt):
        if "For each row:" in prompt:
            return judged(prompt, lambda row: {"happy": "good" in row})
        return pending.pop(0)

    return Responding(answer, **how)


@pytest.fixture
def lake(postgresql, mongodb):
    postgresql.sql(
        "create table orders (customer_id int, amount numeric(8,2), status text)",
        "insert into orders values (1, 10.5, 'paid'), (1, 2, 'paid'), (2, 7, 'paid'), (2, 9, 'open'), "
        "(9, 1, 'paid'), (9, 1, 'paid')",
    )
    mongodb.client.reviews.insert_many(
        [{"customer": "1", "text": "good"}, {"customer": "2", "text": "late"}]
    )
    customers = write("customers.csv", "customer_id,name\n1,Ada\n2,Bo\n3,Cy\n")
    return [postgresql.location, mongodb.location, customers]


@pytest.mark.parametrize("planner", ["auto", *PLANNERS])
def test_a_question_across_three_systems_with_a_judgement(lake, planner):
    replies = {
        "iterative": [move(step, step is ACROSS[-1]) for step in ACROSS],
        "cascade": [in_words(*ACROSS), *map(bound, ACROSS)],
        "tree-outer-first": [steps(*ACROSS[::-1])],
    }.get(planner, [steps(*ACROSS)])
    model = strong(*replies)
    record = lakewright.ask(
        "Who is unhappy?", sources=lake, planner=planner, model=model, save="p.yaml"
    )
    assert rows(record) == [("Ada", Decimal("12.50"), False), ("Bo", Decimal(7), True)]
    assert record.answer.model_columns == ["unhappy"] and record.writes == []
    assert len(model.prompts) == len(replies) + 1
    assert ("checklist" in model.prompts[0]) == (planner in ("auto", "tree", "tree-outer-first"))
    assert not any("127.0.0.1" in prompt for prompt in model.prompts)
    account = "\n".join(record.answer.account)
    assert "Kept rows where status is 'paid'" in account and "collection reviews" in account
    assert "2 rows of orders_for_joined found no match (left out)" in account
    assert record.to_arrow("orders_for_joined").num_rows == 3  # totalled by PostgreSQL

    again = lakewright.run("p.yaml", model=strong())
    assert (rows(again), again.usage.model_calls) == (rows(record), 0)


def test_cascade_links_a_step_while_the_one_before_runs(jobs):
    running, linked, overlapped = threading.Event(), threading.Event(), []
    first = call("judged", "llm_rows", "jobs", instruction="Food?", columns={"food": "boolean"})
    second = sql("select count(*) from judged where food")

    def plans_and_judges(prompt):
        if "For each row:" not in prompt:
            return in_words(first, second)
        running.set()
        overlapped.append(linked.wait(30))
        return judged(prompt, lambda row: {"food": "cook" in row})

    def links(prompt):
        if "still running" not in prompt:
            return bound(first)
        overlapped.append(running.wait(30))
        linked.set()
        return bound(second)

    model, linker = Responding(plans_and_judges), Responding(links, name="cheap")
    record = lakewright.ask(
        "Food jobs?", sources=jobs, planner="cascade", model=model, linker_model=linker
    )
    assert (rows(record), overlapped) == ([(1,)], [True, True])
    assert [e.model for e in record.exchanges if e.purpose.startswith("link")] == ["cheap"] * 2


def test_the_bay_area_is_recovered_and_finished_work_is_kept(jobs):
    paid = sql("select * from jobs where wage < 45", "paid")
    naive = sql("select title from paid where city = 'Bay Area'")
    model = strong(
        in_words(paid, naive),
        bound(paid),
        bound(naive),
        refined(
            call("bay", "llm", question="Cities of the Bay Area?", columns={"city": "text"}),
            sql(
                "select title from paid join bay on lower(paid.city) = bay.city order by 1", "other"
            ),
        ),
        {"rows": [{"city": "oakland"}, {"city": "san jose"}]},
    )
    events = []
    record = lakewright.ask(
        "Jobs in the Bay Area", sources=jobs, planner="cascade", model=model, progress=events.append
    )
    assert rows(record) == [("cook",), ("driver",), ("nurse",)]
    assert (
        "no row of paid has city = 'Bay Area'" in model.prompts[3]
        and "'San Jose'" in model.prompts[3]
    )
    assert [step.id for step in record.steps] == ["bay", "jobs", "paid", "answer"]
    assert sum(e.task.startswith("paid") and e.finished for e in events) == 1
    assert "own knowledge" in record.answer.account[0] and "doubtful_answer" not in codes(record)


def test_a_small_model_recovers_the_bay_area_one_city_at_a_time(jobs):
    def answer(prompt):
        if "yes or no" in prompt:
            return "yes" if re.search("Oakland|San Jose", prompt) else "no"
        return "SELECT title FROM jobs WHERE city = 'Bay Area';"

    record = lakewright.ask(
        "Titles of jobs in the Bay Area", sources=jobs, model=Responding(answer, small=True)
    )
    assert rows(record) == [("cook",), ("nurse",), ("driver",)]
    assert "'Oakland', 'San Jose'" in record.answer.assumptions[0] and "repaired" in codes(record)


def test_auto_takes_one_call_and_escalates_only_on_failure(jobs):
    good, broken = sql("select max(wage) from jobs"), sql("select max(pension) from jobs")
    record = lakewright.ask("Top wage?", sources=jobs, model=strong(steps(good)))
    assert (rows(record), record.usage.model_calls, len(record.answer.route)) == ([(50,)], 1, 1)

    model = strong(steps(broken), move(good))
    record = lakewright.ask("Top wage?", sources=jobs, model=model)
    assert (rows(record), record.usage.model_calls) == ([(50,)], 2)
    assert [a.planner for a in record.answer.route] == ["tree", "iterative"]
    assert "pension" in record.answer.route[0].outcome and "Failed." in model.prompts[1]


@pytest.mark.parametrize("small", [False, True])
def test_auto_escalates_to_a_stronger_model_only_if_one_is_named(jobs, small):
    broken = sql("select max(pension) from jobs")

    def weak(prompt):
        if small:
            return "SELECT max(pension) FROM jobs;"
        return steps(broken) if "Call `plan`" in prompt else move(broken)

    stronger = strong(steps(sql("select max(wage) from jobs")), name="big")
    record = lakewright.ask(
        "Top wage?", sources=jobs, model=Responding(weak, small), stronger_model=stronger
    )
    last = record.answer.route[-1]
    assert (rows(record), last.planner, last.model) == ([(50,)], "tree-reasoning", "big")
    assert "fell short" in last.why

    error = failure(lakewright.ask, "Top wage?", sources=jobs, model=Responding(weak, small))
    assert error.record.status == "failed" and error.record.questions == []
    assert "max(pension)" in error.message.lower() and "not found" in error.message


def test_an_empty_answer_is_checked_once_and_then_stands(jobs):
    model = strong(steps(sql("select * from jobs where wage > 99")), finish())
    record = lakewright.ask("Jobs above 99?", sources=jobs, model=model)
    assert (rows(record), record.usage.model_calls) == ([], 2) and "doubtful_answer" in codes(
        record
    )


@pytest.mark.parametrize(
    ("planner", "first", "then", "calls", "code"),
    [
        (
            "iterative",
            [],
            move(sql("select 1 from jobs", "s"), False),
            planning.MOST_TURNS,
            "bad_reply",
        ),
        (
            "iterative",
            [],
            move(sql("select x from jobs")),
            planning.MOST_FAILURES_IN_A_ROW,
            "sql_failed",
        ),
        ("iterative", [], finish("jobs"), 3, "bad_reply"),
        ("tree", [], steps(sql("select x from jobs")), 1, "sql_failed"),
        ("tree", [], steps(sql("from b", "a"), sql("from a", "b")), 3, "bad_reply"),
        (
            "tree",
            [],
            steps(*(sql("from jobs", f"s{n}") for n in range(planning.MOST_STEPS + 1))),
            3,
            "bad_reply",
        ),
        (
            "cascade",
            [in_words(sql("")), bound(sql("select x from jobs"))],
            refined(sql("select y from jobs")),
            2 + planning.MOST_REFINEMENTS,
            "sql_failed",
        ),
        ("auto", [], "no call at all", 6, "bad_reply"),
    ],
)
def test_every_loop_is_bounded(jobs, planner, first, then, calls, code):
    model = strong(*first, *[then] * 50)
    error = failure(lakewright.ask, "Anything?", sources=jobs, planner=planner, model=model)
    assert (error.code, len(model.prompts)) == (code, calls)


def test_tools_are_limited_and_go_by_the_papers_names(jobs):
    plan = steps(
        call("low", "SELECT", "jobs", where="wage < 35"), call("n", "COUNT", "low", by=["City"])
    )
    model = strong(plan)
    record = lakewright.ask("Low wages by city?", sources=jobs, tools="SELECT,COUNT", model=model)
    assert [step.op for step in record.steps] == ["extract", "filter", "count"] and len(
        rows(record)
    ) == 3
    assert "- count" in model.prompts[0] and "- nl2sql" not in model.prompts[0]

    asking = {"sources": jobs, "planner": "tree", "model": strong(steps(sql("from jobs")))}
    assert "no tool 'nl2sql'" in failure(lakewright.ask, "All?", tools=["count"], **asking).message
    assert failure(lakewright.ask, "All?", tools="cont", **asking).exit_code == 2
    assert failure(lakewright.ask, "All?", tools="web_search", **asking).code == "tool_unavailable"


def test_a_large_model_looks_before_it_plans_and_the_look_is_audited(jobs):
    model = Scripted(
        [use("describe", tables=["jobs"]), use("probe", query="select min(wage) + 1 from jobs")],
        steps(sql("select max(wage) from jobs")),
        small=False,
    )
    record = lakewright.ask("Top wage?", sources=jobs, model=model)
    assert rows(record) == [(50,)] and [step.id for step in record.steps] == ["jobs", "answer"]
    assert "[11]" in model.prompts[1] and "[11]" not in model.prompts[0]
    assert any("min(wage) + 1" in path.read_text() for path in Path(".lakewright/audit").iterdir())


def test_replacing_a_step_brings_the_answer_that_reads_it_up_to_date(jobs):
    model = strong(
        move(sql("select * from jobs where wage > 99", "few"), False),
        move(sql("select title from few"), False),
        move(sql("select * from jobs where wage > 45", "few"), False),
        finish(),
    )
    record = lakewright.ask("Well paid?", sources=jobs, planner="iterative", model=model)
    assert rows(record) == [("waiter",)] and not record.warnings


@pytest.mark.parametrize("planner", ["auto", *PLANNERS])
def test_a_small_model_takes_one_decision_at_a_time(jobs, planner):
    outline = [
        {"tool": "nl2sql", "intent": "List the job titles."},
        {"tool": "llm_rows", "intent": "Is it about food?"},
    ]
    query, verdicts = "SELECT title FROM jobs;", ["yes, no", "yes", "no", "yes", "no", "yes"]
    replies = {
        "auto": ["JUDGE", {"steps": outline}, query, *verdicts],
        "iterative": [outline[0], query, outline[1], *verdicts, {"tool": "finish"}],
        "tree-outer-first": [{"steps": outline[::-1]}, query, *verdicts],
    }.get(planner, [{"steps": outline}, query, *verdicts])
    model = Scripted(*replies)
    question = "List the job titles, and say whether each is about food."
    record = lakewright.ask(question, sources=jobs, planner=planner, model=model)
    assert rows(record)[:2] == [("cook", True), ("nurse", False)] and not model.replies


def test_a_small_model_takes_two_calls_for_a_plain_question(jobs):
    model = Scripted("SELECT", "SELECT max(wage) FROM jobs;")
    record = lakewright.ask("Wie hoch ist der beste Lohn?", sources=jobs, model=model)
    assert (rows(record), record.answer.route[0].planner) == ([(50,)], "direct")


def test_a_small_model_binds_relational_tools_and_links_for_a_large_one(jobs):
    outline = {"steps": [{"tool": "count", "intent": "Count by city."}]}
    model = Scripted(outline, {"inputs": ["jobs"], "by": ["city"]})
    record = lakewright.ask("Jobs by city?", sources=jobs, tools="count", model=model)
    assert ("Oakland", 2) in rows(record)

    record = lakewright.ask(
        "Top wage?",
        sources=jobs,
        planner="cascade",
        model=strong(use("outline", steps=[{"id": "top", "tool": "nl2sql", "intent": "Top wage"}])),
        linker_model=Scripted("SELECT max(wage) FROM jobs;"),
    )
    assert rows(record) == [(50,)]
