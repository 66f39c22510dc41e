"""How `build` writes, tries and repairs transformations. The replies are scripted."""

from pathlib import Path

import duckdb
import pandas as pd
import pytest

import lakewright
from lakewright.agents.build.outline import split_outline
from lakewright.agents.queries import library
from tests.support.stores import Store
from tests.support.tools import Scripted, codes, failure, rows, write

REQUEST = "from pets.csv keep those with age over 3, into out.csv"
GOOD = "SELECT * FROM pets WHERE age > 3;"


@pytest.fixture(autouse=True)
def sources():
    write(
        "pets.csv",
        "id,Pet Name,kind,age,owner_id\n1,Rex,Dog,7,10\n2,MARKER,Cat,2,10\n3,Ada,Cat,5,11\n",
    )
    write("owners.csv", "id,town\n10,Ghent\n11,Porto\n12,Oslo\n")


def reading(**changes):
    target = {"destination": 2, "instruction": "age over 3"}
    return {"sources": [{"location": 1}], "targets": [target], **changes}


def strong(*replies):
    return Scripted(*replies, small=False)


def test_every_example_in_the_library_runs():
    types = {"number": "double", "text": "varchar"}
    for example in library.examples():
        with duckdb.connect() as connection:
            for table in example.tables:
                for ours, theirs in types.items():
                    table = table.replace(f" {ours}", f" {theirs}")
                connection.execute(f"create table {table}")
            assert connection.sql(example.query).columns


def test_similar_pipelines_are_retrieved_into_the_prompt():
    model = Scripted("SELECT kind, AVG(age) FROM pets GROUP BY kind;")
    lakewright.build("average age by kind in pets.csv, into out.csv", model=model)
    assert "AVG(" in model.requests[0].messages[-2].text


@pytest.mark.parametrize(
    ("request_", "reply", "expected"),
    [
        (
            "pet name and age of each cat",
            "SELECT p.pet_name, ages FROM animals p WHERE kind = 'cats'",
            [("MARKER", 2), ("Ada", 5)],
        ),
        (
            "those with age over 6",
            "SELECT id, kind FROM pets WHERE age > 6",
            [(1, "Rex", "Dog", 7, 10)],
        ),
        ("the maximum age per kind", "SELECT kind, MAX(`age`) FROM pets", [("Cat", 5), ("Dog", 7)]),
    ],
)
def test_routine_slips_are_mended_without_another_call(request_, reply, expected):
    record = lakewright.build(
        f"From pets.csv, {request_}, into out.csv", model=Scripted(reply), yes=True
    )
    assert sorted(rows(record)) == sorted(expected)


def test_a_doubtful_query_loses_to_a_better_draw_or_is_flagged():
    wrong = "SELECT * FROM pets WHERE age > 6;"
    record = lakewright.build(REQUEST, model=Scripted(wrong, ["nonsense", wrong, GOOD]))
    assert (record.result.row_count, codes(record)) == (2, set())
    record = lakewright.build(REQUEST, model=Scripted(*[wrong] * 9))
    assert (record.result.row_count, codes(record)) == (1, {"doubtful_query"})


def test_code_joins_the_tables_for_a_small_model():
    model = Scripted("SELECT town, COUNT(*) FROM pets_owners GROUP BY town")
    record = lakewright.build(
        "count pets.csv per town using owners.csv, into out.csv", model=model, yes=True
    )
    assert record.plan["steps"][2]["on"] == {"owner_id": "id"}
    assert sorted(rows(record)) == [("Ghent", 2), ("Porto", 1)]


@pytest.mark.parametrize("small", [True, False])
def test_broken_sql_is_shown_and_the_user_is_not_asked_to_clarify(small):
    model = Scripted(*[reading()] * (not small), *["SELECT height FROM pets"] * 9, small=small)
    error = failure(lakewright.build, REQUEST, model=model, yes=True)
    assert (error.code, error.record.questions) == ("transformation_failed", [])
    assert "SELECT height" in error.message and "Binder Error" in error.message
    assert len(model.requests) <= 5


def test_a_strong_model_sees_its_error_and_its_assumptions_and_key_are_kept():
    final = "```sql\n-- key: id\n-- assume: over means more than.\nselect * from pets where age > 3\n```"
    model = strong(reading(), "```sql\ndelete from pets\n```", "select agee from pets", final)
    record = lakewright.build(REQUEST, model=model, yes=True)
    assert "not a read-only query" in model.prompts[2] and '"agee"' in model.prompts[3]
    _, query, check, _ = record.plan["steps"]
    assert "Assumed: over means more than." in query["description"] and check["unique"] == ["id"]
    assert (record.usage.model_calls, len(record.exchanges), record.result.row_count) == (5, 5, 2)


def test_a_join_that_multiplies_rows_is_sent_back():
    model = strong(
        reading(),
        "-- key: kind\nselect kind from pets",
        "-- key: kind\nselect distinct kind from pets",
    )
    assert lakewright.build(REQUEST, model=model).result.row_count == 2
    assert "not a unique key" in model.prompts[2]


def test_a_model_can_ask_but_cannot_invent_a_destination():
    invented = [
        reading(targets=[{"destination": 7}]),
        reading(targets=[{"destination": 2, "name": "loot"}]),
        reading(question="Which pets?"),
    ]
    error = failure(lakewright.build, REQUEST, model=strong(*invented), yes=True)
    assert (error.code, error.message) == ("missing_transformation", "Which pets?")
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("share", ["schema", "samples"])
def test_with_share_schema_no_value_reaches_a_prompt(share):
    big = strong(reading(), """select "Pet Name"::int from pets where id = 2""", GOOD)
    small = Scripted(*["SELECT * FROM pets WHERE pet_name = 'x'"] * 3)
    lakewright.build(REQUEST, model=big, share=share)
    lakewright.build(
        "the one with the odd name in pets.csv, into out.csv", model=small, share=share
    )
    for prompt in (big.prompts[1], big.requests[2].messages[-1].text, small.prompts[1]):
        assert ("MARKER" in prompt) == (share == "samples")


def test_a_thousand_tables_give_a_bounded_prompt_with_the_right_one():
    tables = [f"create table filler_{n} (a, b, c)" for n in range(1000)]
    Store("sqlite", "big.db").sql(
        "begin", *tables, "create table zebras as select 7 as age", "commit"
    )
    model = strong(
        reading(sources=[{"location": 1, "tables": ["zebras"]}]),
        "select * from zebras where age > 3",
    )
    record = lakewright.build("zebras in big.db with age over 3, into out.csv", model=model)
    assert rows(record) == [(7,)] and "zebras," in model.prompts[0]
    assert max(map(len, model.prompts)) < 10_000


def test_dataframes_are_sources():
    record = lakewright.build(
        "age over 3, into out.csv",
        sources={"pets": pd.DataFrame({"age": [1, 9]})},
        model=Scripted(GOOD),
        yes=True,
    )
    assert rows(record) == [(9,)]


DBT = """
version: 2
sources:
  - name: raw
    tables: [{name: pets, columns: [{name: age, description: In dog years.}]}]
models:
  - name: towns
    description: One row a town.
    columns:
      - {name: town, description: Its name., data_tests: [unique, not_null]}
      - {name: pets, description: How many live there.}
  - name: busy
    columns: [{name: town, description: A town with several pets.}]
"""
TEXT = """
Table towns: one row a town.
- town: Its name.
- pets: How many live there.

Table busy
- town: A town with several pets.
"""
TOWNS = (
    "select town, count(p.id) as pets from owners o left join pets p on owner_id = o.id group by 1"
)


@pytest.mark.parametrize("small", [True, False])
@pytest.mark.parametrize("as_text", [True, False])
def test_a_long_specification_is_built_table_by_table(small, as_text):
    targets = [{"name": name, "destination": 3} for name in ("towns", "busy")]
    understood = reading(
        sources=[{"location": 1}, {"location": 2}], targets=targets, load_sources=True
    )
    replies = ["select town from owners", TOWNS, "select town from towns where pets > 1"]
    model = Scripted(*[understood] * (not small), *replies, small=small)
    request = (
        "Load the sources pets.csv and owners.csv into zoo.duckdb and build these." + TEXT * as_text
    )
    record = lakewright.build(
        request, spec=None if as_text else write("schema.yml", DBT), model=model, yes=True
    )
    assert [p.table for p in record.published] == ["pets", "owners", "towns", "busy"]
    assert Store("duckdb", "zoo.duckdb").rows("busy") == [("Ghent",)]
    assert (
        "How many live there" in model.prompts[-2]
        and "How many live there" not in model.prompts[-1]
    )
    if not as_text:
        assert any(
            step["op"] == "check" and step["not_null"] == ["town"] for step in record.plan["steps"]
        )
        assert small or "In dog years" in model.prompts[1]


def test_when_one_table_fails_the_finished_ones_are_kept_and_nothing_is_written():
    model = Scripted(TOWNS, *["select nothing"] * 9)
    error = failure(
        lakewright.build, "pets.csv and owners.csv into zoo.duckdb" + TEXT, model=model, yes=True
    )
    assert error.step == "busy" and not Path("zoo.duckdb").exists()
    assert [p.table for p in lakewright.run(error.record.files[0]).published] == ["towns"]


@pytest.mark.parametrize(
    "text",
    [
        "## orders\nOne row per order.\n\nColumns:\n- `id`: the key\n- `total` - in dollars",
        "1. Model: orders\n   Description: One row per order.\n"
        "   Columns:\n     * id: the key\n     * total: in\n       dollars",
        "Build a table called orders with these columns:\n\n"
        "| column | description |\n|---|---|\n| id | the key |\n| total | in dollars |",
        "- orders: one row per order\n  - id: the key\n  - total: in dollars",
    ],
)
def test_tables_described_in_text_are_found_however_they_are_laid_out(text):
    prose, (target,) = split_outline(f"Sources:\n- a: a.csv\n\n{text}\n\nWrite to out.db")
    assert (target.name, [(c.name, c.description) for c in target.columns]) == (
        "orders",
        [("id", "the key"), ("total", "in dollars")],
    )
    assert "a.csv" in prose and "out.db" in prose
