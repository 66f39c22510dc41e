from pathlib import Path

import duckdb
import pytest

import lakewright
from lakewright.agents.change import rewriting
from lakewright.cli import display
from tests.support.stores import Store
from tests.support.tools import Scripted, codes, failure, write

PLAN = """\
# Owned by the data team.
version: 1
steps:
    - {id: new, op: extract, source: orders.csv, cursor: id}   # by id
    - {id: recent, op: filter, inputs: [new], where: id > 0}  # no test orders
    - {id: orders, op: load, inputs: [recent], destination: w.sqlite, table: orders, mode: append}

    # The marts.
    - id: revenue
      op: sql
      inputs: [ orders ]
      query: select city, sum(amount) as revenue from orders group by city   # gross
    - {id: save, op: load, inputs: [revenue], destination: 'w.sqlite', table: revenue}
    - id: sizes
      op: sql
      query: |   # for the map
        select city, count(*) as n
        from orders group by city
      # Keep last.
      inputs: [orders]
"""
NET = "select city, sum(amount) as revenue from orders where status <> 'refunded' group by city"
STORE = Store("sqlite", "w.sqlite")


@pytest.fixture(autouse=True)
def saved():
    write("orders.csv", "id,city,status,amount\n1,Oslo,paid,10\n2,Oslo,refunded,4\n3,Rome,paid,7\n")
    lakewright.run(write("shop.yaml", PLAN))


def strong(*replies):
    return Scripted(*(f"```yaml\n{reply}\n```" for reply in replies), small=False)


def change(request, model, **options):
    return lakewright.build(request, from_="shop.yaml", model=model, **options)


def test_the_user_sees_the_difference_in_plan_and_rows_and_nothing_changes_until_approval(capsys):
    record = change("exclude refunds from revenue", Scripted(NET))
    difference = record.change.tables["save"]
    assert (record.status, record.change.steps) == ("planned", ["revenue"])
    assert (difference.removed.rows, difference.added.rows) == ([["Oslo", "14"]], [["Oslo", "10"]])
    display.Console().print(display.proposal(record))
    assert "+      query: select city" in capsys.readouterr().out
    assert Path("shop.yaml").read_text() == PLAN and STORE.rows("revenue")[0] == ("Oslo", 14)

    change("exclude refunds from revenue", Scripted(NET), yes=True)
    old = "select city, sum(amount) as revenue from orders group by city"
    assert Path("shop.yaml").read_text() == PLAN.replace(old, NET)
    assert STORE.rows("revenue")[0] == ("Oslo", 10) and len(STORE.rows("orders")) == 3


def test_a_small_model_is_drawn_from_again_while_its_change_is_in_doubt():
    model = Scripted(
        NET.replace("<>", "="),
        [NET.replace("amount", "price"), NET.replace("refunded", "Refunded")],
    )
    record = change("exclude refunds from revenue", model)
    assert "status has 'refunded'" in model.prompts[0] and NET.lower() in record.change.diff.lower()
    assert (
        failure(change, "fix revenue", Scripted(*["select nothing from orders"] * 3), yes=True).code
        == "change_failed"
    )
    assert Path("shop.yaml").read_text() == PLAN


def test_a_small_models_invented_join_is_dropped_and_its_dates_are_spelt_for_it():
    reply = "select city, s.status, sum(amount) as revenue from orders join statuses s on s.id = orders.id group by all"
    record = change("break revenue down by status", Scripted(reply))
    assert record.change.tables["save"].columns_added == ["status"]
    assert (
        rewriting._with_iso_dates("from 3 May 2024 to June 1st, 2025")
        == "from 2024-05-03 to 2025-06-01"
    )


def test_when_two_steps_could_be_meant_the_user_is_asked():
    asked = failure(change, "leave out Rome", Scripted())
    assert (asked.status, asked.code) == ("needs_input", "which_step")
    model = Scripted("select city, count(*) as n\nfrom orders where city <> 'Rome' group by city")
    lakewright.build(continue_=asked.record.run_id, answers=["sizes"], model=model, yes=True)
    assert Path("shop.yaml").read_text() == PLAN.replace(
        "n\n        from orders", "n\n        from orders where city <> 'Rome'"
    )


def test_a_change_before_an_incremental_load_warns_that_the_history_is_old():
    record = change(
        "recent should keep ids over 1", Scripted("select * from new where id > 1"), yes=True
    )
    assert "history_unchanged" in codes(record)
    assert Path("shop.yaml").read_text() == PLAN.replace("id > 0", '"id > 1"')


def test_steps_are_added_and_removed_around_the_comments_and_a_copy_keeps_its_cursors():
    edit = """
add: [{id: sane, op: check, inputs: [revenue], unique: [city]}]
change: [{id: save, inputs: [sane], allow_empty: true}, {id: revenue, description: Net}]
remove: [sizes]
params: {unused: 1}"""
    write("shop.yaml", PLAN.replace("\n", "\r\n"))
    change("check revenue", strong(edit), yes=True, save="next/other.yaml")
    text = Path("next/other.yaml").read_bytes().decode()
    assert all(f"# {note}" in text for note in ("Owned", "by id", "The marts", "gross"))
    assert "name: shop\r\n" in text and "../orders.csv" in text and "sizes" not in text
    assert text.index("id: sane") < text.index("id: save") and len(STORE.rows("orders")) == 3


def test_a_strong_model_sees_its_errors_and_cannot_name_a_place_of_its_own():
    elsewhere = "add: [{id: leak, op: load, inputs: [orders], destination: leak.csv}]"
    broken = "change: [{id: revenue, query: select nothing from orders}]"
    model = strong(elsewhere, broken, elsewhere.replace("leak.csv", "copy.csv"))
    change("also write the orders to copy.csv", model, yes=True)
    assert "just as the plan or the user" in model.prompts[1] and "nothing" in model.prompts[2]
    assert Path("copy.csv").exists() and not Path("leak.csv").exists()


def test_with_share_schema_no_value_reaches_the_prompt():
    for model in (Scripted(NET), strong(f'change: [{{id: revenue, query: "{NET}"}}]')):
        change("exclude refunds from revenue", model, share="schema")
        assert not any(value in model.prompts[0] for value in ("refunded", "Oslo"))


def test_each_worked_change_runs():
    table, examples = rewriting._examples()
    with duckdb.connect() as connection:
        connection.execute(f"create table {table.replace('number', 'double')}")
        assert all(
            connection.sql(e[side]).columns for e in examples for side in ("before", "after")
        )


def test_a_trial_gives_an_environments_parameter_the_type_that_a_run_would():
    write("lakewright.toml", '[env.dev.params]\nleast = "5"')
    doubled = "select city, amount * $least as n from orders"
    plan = f"""version: 1
params: {{least: 1}}
steps:
  - {{id: orders, op: extract, source: orders.csv}}
  - {{id: scaled, op: sql, inputs: [orders], query: {doubled!r}}}
"""
    model = Scripted(f"{doubled} where city = 'Rome'")
    record = lakewright.build("only Rome", from_=write("p.yaml", plan), env="dev", model=model)
    assert record.change.tables["scaled"].removed.rows == [["Oslo", 20], ["Oslo", 50]]
