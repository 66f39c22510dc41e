"""What reaches the prompt, and the rules that spare a model call."""

import itertools
import re
import sqlite3
from pathlib import Path

import pytest

import lakewright
from lakewright.agents.ask import small
from lakewright.agents.ask.lake import SAMPLE_ROWS
from lakewright.agents.queries import library
from lakewright.models.chat import Chat
from tests.support.asking import call, sql, steps
from tests.support.stores import Store
from tests.support.tools import Scripted, codes, failure, parquet, rows, write


def answered(step, sources, question="Tell me."):
    model = Scripted(steps(step), small=False)
    return lakewright.ask(question, sources=sources, planner="tree", model=model), model.prompts[0]


@pytest.mark.parametrize("is_small", [False, True])
def test_among_a_thousand_tables_the_prompt_holds_the_right_ones(is_small):
    areas = "billing audit fleet payroll legal stock web sales hr support".split()  # noqa: SIM905
    things = "event ticket account invoice asset region shift batch contract route".split()  # noqa: SIM905
    with sqlite3.connect("big.sqlite") as db:
        for area, thing, n in itertools.product(areas, things, range(10)):
            columns = ", ".join(f"{thing}_field_{i} text" for i in range(15))
            db.execute(
                f"create table {area}_{thing}_{n} (id int, name text, total real, {columns})"
            )
        db.executescript(
            """create table vets (id integer primary key, name text); insert into vets values (1, 'Ada'), (2, 'Bo');
            create table pets (id integer primary key, species text); insert into pets values (1, 'ferret'), (2, 'cat');
            create table x9 (vet_id references vets, pet_id references pets); insert into x9 values (1, 2), (2, 1)"""
        )
    query = "select name from vets v join x9 on vet_id = v.id join pets p on pet_id = p.id where species = 'ferret'"
    reply = "SELECT vet_name FROM vets WHERE species = 'ferret';" if is_small else steps(sql(query))
    model = Scripted(reply, small=is_small)
    record = lakewright.ask(
        "The name of the vets of ferret pets?", sources="big.sqlite", model=model
    )
    assert rows(record) == [("Bo",)] and len(model.prompts[0]) < min(
        Chat(model).prompt_characters, 70_000
    )
    assert is_small or re.search(r"x9.vet_id = vets.id|vets.id = x9.vet_id", model.prompts[0])


def test_descriptions_glossary_saved_queries_and_values_deep_in_a_large_table(postgresql):
    postgresql.sql(
        f"create table sales as select n, 'c' || n as buyer from generate_series(1, {SAMPLE_ROWS * 2}) n",
        "insert into sales values (0, 'Zephyr Ltd')",
        "comment on column sales.n is 'net, in cents'",
        "analyze sales",
    )
    write(
        "lakewright.docs.yaml",
        """columns: {sales: {buyer: who paid}}
glossary: {takings: the sum of n}
examples: [{question: "Takings of each buyer?", sql: "select buyer, sum(n) from sales group by 1"}]""",
    )
    step = sql("select count(*) from sales")
    record, prompt = answered(step, postgresql.location, "Takings of the buyer zephyr ltd?")
    assert rows(record) == [(SAMPLE_ROWS * 2 + 1,)] and [s.op for s in record.steps] == ["sql"]
    for part in (
        "net, in cents",
        "who paid",
        "takings: the sum of n",
        "group by 1",
        "'Zephyr Ltd' in buyer",
        "about 20,001",
    ):
        assert part in prompt
    write("lakewright.docs.yaml", "glosary: {}")
    assert "Did you mean 'glossary'" in failure(answered, step, postgresql.location).message


def test_names_are_fitted_to_the_database(postgresql):
    postgresql.sql(
        'create schema crm; create table crm."Big Deals" ("DealSize" int, "user" text)',
        """insert into crm."Big Deals" values (5, 'Ada')""",
        "create table items as select 1 as n",
    )
    record, _ = answered(sql("select sum(dealsize) from crm_big_deals"), postgresql.location)
    assert rows(record) == [(5,)] and 'crm."Big Deals"' in record.steps[0].summary
    both = [postgresql.location, write("items.csv", "n\n7\n")]
    _, prompt = answered(sql("select 1 from csv_items"), both)
    assert len(re.findall(r"^Table \w+_items ", prompt, re.M)) == 2


@pytest.mark.parametrize(
    ("step", "expected", "repair"),
    [
        (sql("select customer_nam from people order by 1"), [("Ada",), ("Bo",)], "'customer_name'"),
        (sql("select count(*) from people where customerName = 'ada'"), [(1,)], "'Ada'"),
        (
            sql("select count(*) from people p join visits v on p.code = v.code"),
            [(2,)],
            "letter case",
        ),
        (sql("select count(*) from people p join visits v on p.n = v.n"), [(2,)], "as numbers"),
        (
            call("j", "join", "people", "visit", on={"codes": "code"}, how="semi"),
            [("Ada", "ab", 1), ("Bo", "cd", 2)],
            "letter case",
        ),
    ],
)
def test_rules_repair_routine_mismatches(step, expected, repair):
    people = parquet(
        "people.parquet", {"customer_name": ["Ada", "Bo"], "code": ["ab", "cd"], "n": [1, 2]}
    )
    visits = parquet("visits.parquet", {"code": ["AB", "Cd "], "n": ["001", "2"]})
    record, _ = answered(step, [people, visits])
    assert rows(record) == expected and repair in " ".join(w.message for w in record.warnings)


def test_rules_leave_real_differences_alone():
    left = parquet("l.parquet", {"k": ["aB", "Ab"], "q1_sales": [1, 2], "unpaid": [1, 2]})
    right = parquet("r.parquet", {"k": ["aB", "Ab", "AB"]})
    record, _ = answered(sql("select count(*) from l join r on l.k = r.k"), [left, right])
    assert rows(record) == [(2,)] and "repaired" not in codes(record)
    for column in ("q2_sales", "paid"):
        assert failure(answered, sql(f"select {column} from l"), left).code == "sql_failed"


@pytest.fixture
def club():
    Store("sqlite", "club.sqlite").sql(
        "create table teams (id integer primary key, name text, budget int, ground text)",
        "create table players (id integer primary key, name text, age int, team_id references teams)",
        "insert into teams values (1, 'Owls', 10, ''), (2, 'Bats', 20, ''), (3, 'Elks', 60, 'Oulu Park')",
        "insert into players values (1, 'Ada', 20, 1), (2, 'Bo', 30, 1), (3, 'Cy', 20, 2)",
    )
    return "club.sqlite"


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        (
            "Name the teams and their number of players.",
            "team_name, count(*) FROM teams",
            [("Bats", 1), ("Owls", 2)],
        ),
        (
            "Which team has the most players?",
            "team_name, count(*) AS n FROM t GROUP BY team_name ORDER BY n DESC LIMIT 1",
            [("Owls",)],
        ),
        (
            "Which team has the most players?",
            "team_name FROM t WHERE age = (SELECT min(age) FROM t)",
            [("Owls",)],
        ),
        (
            "Name the teams with at least two players.",
            "team_name FROM t WHERE player_id >= 2",
            [("Owls",)],
        ),
        (
            "Name the teams with exactly 1 player of age 20.",
            "team_name FROM t WHERE age = 20 AND player_id = 1",
            [("Bats",), ("Owls",)],
        ),
        ("Which ages do the players have?", "age FROM t", [(20,), (30,)]),
        ("How many players, and their highest age?", "count(*), age, max(age) FROM t", [(3, 30)]),
        (
            "Which player has lived the most time?",
            "name FROM t ORDER BY age DESC LIMIT 1",
            [("Bo",)],
        ),
        ("Total budget of the teams, whatever their players?", "sum(budget) FROM teams", [(90,)]),
        (
            "Name the teams without players.",
            "team_name FROM teams WHERE player_id IS NULL",
            [("Elks",)],
        ),
        (
            "Name the teams without players.",
            "team_name FROM teams WHERE team_id NOT IN (SELECT team_id FROM players)",
            [("Elks",)],
        ),
        (
            "Name the teams with no player of age 30.",
            "team_name FROM t WHERE player_id NOT IN (SELECT player_id FROM t WHERE age = 30)",
            [("Bats",), ("Elks",)],
        ),
        ("The age of the player Bo?", "age FROM players WHERE name = 'Bo'", [(30,)]),
        ("The budget of the team from Oulu?", "budget FROM teams WHERE name = 'Oulu'", [(60,)]),
        (
            "Name the teams with players of both age 20 and 30.",
            "team_name FROM t WHERE age = 20 AND age = 30",
            [("Owls",)],
        ),
        (
            "Name the teams with over 1 player.",
            "team_name FROM teams WHERE count(*) > 1",
            [("Owls",)],
        ),
        (
            "Name the players whose age is above average.",
            "name FROM players WHERE age > avg(age)",
            [("Bo",)],
        ),
        ("The name and age of the oldest player?", "name, max(age) FROM players", [("Bo", 30)]),
        (
            "Name the players of the bats.",
            "p.name FROM players p JOIN teams t ON x = y WHERE t.name = 'bats'",
            [("Cy",)],
        ),
    ],
)
def test_code_joins_and_mends_for_a_small_model(club, question, reply, expected):
    record = lakewright.ask(question, sources=club, model=Scripted(*[f"SELECT {reply};"] * 2))
    assert sorted(rows(record)) == expected


def test_a_question_of_how_much_is_shown_the_table_with_the_quantity(shop):
    model = Scripted(*["SELECT city FROM t GROUP BY city ORDER BY sum(amount) DESC LIMIT 1;"] * 2)
    sources = ["customers.csv", "orders.jsonl"]
    assert (
        len(rows(lakewright.ask("Which city bought the most?", sources=sources, model=model))) == 1
    )
    assert "amount" in model.requests[0].messages[-1].text


def test_a_doubtful_query_is_drawn_again_and_put_to_a_vote(club):
    draws = [f"SELECT {column} FROM players WHERE age > 25;" for column in ("id", "name", "name")]
    model = Scripted("SELECT name FROM players WHERE age > 52;", draws)
    assert rows(lakewright.ask("Which players are over 25?", sources=club, model=model)) == [
        ("Bo",)
    ]


def test_every_worked_question_runs():
    with sqlite3.connect(":memory:") as db:
        examples = library.examples(Path(small.__file__).with_name("questions.yaml"))
        db.execute(f"create table {examples[0].tables[0]}")
        assert all(db.execute(example.query).description for example in examples)
