"""What reaches the prompt, and what code does for a small model."""

import itertools
import re
import sqlite3

import pytest

import lakewright
from lakewright.agents.examples import examples
from lakewright.agents.small.lookup import QUESTIONS
from lakewright.catalog.lake import SAMPLE_ROWS
from lakewright.models.chat import Chat
from tests.support.asking import sql, steps
from tests.support.stores import Store
from tests.support.tools import Scripted, codes, failure, rows, write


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
    replies = ["SELECT", "SELECT vet_name FROM vets_joined WHERE species = 'ferret';"]
    model = Scripted(*replies) if is_small else Scripted(steps(sql(query)), small=False)
    record = lakewright.ask(
        "The name of the vets of ferret pets?", sources="big.sqlite", model=model
    )
    assert rows(record) == [("Bo",)] and len(model.prompts[-1]) < min(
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
    record, _ = answered(sql('select sum("DealSize") from crm_big_deals'), postgresql.location)
    assert rows(record) == [(5,)] and 'crm."Big Deals"' in record.steps[0].summary
    model = Scripted("SELECT", "SELECT sum(DealSize) FROM crm_big_deals;")
    assert rows(lakewright.ask("Deal size?", sources=postgresql.location, model=model)) == [(5,)]
    both = [postgresql.location, write("items.csv", "n\n7\n")]
    _, prompt = answered(sql("select 1 from csv_items"), both)
    assert len(re.findall(r"^Table \w+_items ", prompt, re.M)) == 2


@pytest.fixture
def club():
    Store("sqlite", "club.sqlite").sql(
        "create table teams (id integer primary key, name text, budget int, ground text)",
        "create table players (id integer primary key, name text, age int, team_id references teams)",
        "insert into teams values (1, 'Owls', 10, ''), (2, 'Bats', 20, ''), (3, 'Elks', 60, 'Oulu Park')",
        "insert into players values (1, 'Ada', 20, 1), (2, 'Bo', 30, 1), (3, 'Cy', 20, 2)",
    )
    return "club.sqlite"


def drawn(question, reply, sources):
    model = Scripted("SELECT", *[f"SELECT {reply};"] * 2)
    return lakewright.ask(question, sources=sources, model=model)


TEAMS = "Name the teams and their players."


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("team_name, count(*) FROM teams_joined GROUP BY team_name", [("Bats", 1), ("Owls", 2)]),
        ("sum(budget) FROM teams_joined", [(90,)]),
        ("team_name FROM teams_joined WHERE player_id IS NULL", [("Elks",)]),
        (
            "team_name FROM teams_joined WHERE team_id NOT IN "
            "(SELECT team_id FROM teams_joined WHERE age = 30)",
            [("Bats",), ("Elks",)],
        ),
        (
            "a.player_name FROM teams_joined a JOIN teams_joined b "
            "ON a.team_name = b.team_name AND a.age > b.age",
            [("Bo",)],
        ),
        (
            "player_name FROM teams_joined a WHERE age > "
            "(SELECT avg(age) FROM teams_joined b WHERE b.team_name = a.team_name)",
            [("Bo",)],
        ),
    ],
)
def test_a_query_over_the_view_gets_the_joins_that_it_needs(club, reply, expected):
    record = drawn(TEAMS, reply, club)
    assert sorted(rows(record)) == expected and "repaired" not in codes(record)


@pytest.mark.parametrize(
    ("reply", "expected", "change"),
    [
        ("team_name, count(*) FROM teams_joined", [("Bats", 1), ("Owls", 2)], "grouped by"),
        ("team_name FROM teams WHERE age = 30", [("Owls",)], "read from teams and players"),
        ("team_name FROM teams_joined WHERE count(*) > 1", [("Owls",)], "after grouping"),
        ("name FROM players WHERE age > avg(age)", [("Bo",)], "over all rows"),
        (
            "team_name FROM teams WHERE team_id NOT IN (SELECT team_id FROM players)",
            [("Elks",)],
            "where it named teams",
        ),
        (
            "p.name FROM players p JOIN teams t ON x = y WHERE t.name = 'Bats'",
            [("Cy",)],
            "took name to be player_name",
        ),
        ("budget FROM teams WHERE name = 'bats'", [(20,)], "to mean 'Bats'"),
        ("budget FROM teams WHERE ground = 'Oulu'", [(60,)], "to mean 'Oulu Park'"),
    ],
)
def test_what_code_mends_or_offers_is_told(club, reply, expected, change):
    record = drawn(TEAMS, reply, club)
    assert sorted(rows(record)) == expected
    assert any(w.code == "repaired" and change in w.message for w in record.warnings)


@pytest.mark.parametrize("kind", ["csv", "sqlite"])
def test_odd_names_and_dates_held_as_text(kind):
    if kind == "csv":
        write("sales.csv", "Sold On,order\n2023-04-01,3\n2024-04-01,4\n")
    else:
        Store(kind, "sales.sqlite").sql(
            'create table sales ("Sold On" text, "order" int)',
            "insert into sales values ('2023-04-01', 3), ('2024-04-01', 4)",
        )
    for test in ("year(sold_on) = 2024", "strftime('%Y', sold_on) = '2024'"):
        record = drawn("Sales in 2024?", f"order_ FROM sales WHERE {test}", f"sales.{kind}")
        assert (rows(record), record.result.columns) == ([(4,)], ["order"])


def test_a_question_of_how_much_is_shown_the_table_with_the_quantity(shop):
    reply = "city FROM customers_joined GROUP BY city ORDER BY sum(amount) DESC LIMIT 1"
    record = drawn("Which city bought the most?", reply, ["customers.csv", "orders.jsonl"])
    assert len(rows(record)) == 1 and "amount" in record.exchanges[1].messages[-1].text


def test_a_doubtful_query_is_drawn_again_and_put_to_a_vote(club):
    draws = [f"SELECT {column} FROM players WHERE age > 25;" for column in ("id", "name", "name")]
    model = Scripted("SELECT", "SELECT name FROM players WHERE age > 22;", draws)
    record = lakewright.ask("Welche players sind über 25?", sources=club, model=model)
    assert rows(record) == [("Bo",)] and "> 25" in record.steps[0].summary
    assert not record.warnings


def test_every_worked_question_runs():
    with sqlite3.connect(":memory:") as db:
        db.execute(f"create table {examples(QUESTIONS)[0].tables[0]}")
        queries = [one.query for one in examples(QUESTIONS) if one.query.startswith("SELECT")]
        assert len(queries) > 30 and all(db.execute(query).description for query in queries)
