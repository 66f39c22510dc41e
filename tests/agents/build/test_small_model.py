"""`build` with a small model: from its form and its queries to steps. The replies are scripted."""

from pathlib import Path

import duckdb
import pytest

import lakewright
from lakewright.agents.small import changes, examples, form
from lakewright.core.yaml import read_yaml
from lakewright.models.protocol import Reply
from tests.support.building import asked, files
from tests.support.stores import Store
from tests.support.tools import Scripted, codes, failure, repository, rows, write
from tests.support.web import serve

CLINIC, W = Store("sqlite", "clinic.sqlite"), Store("duckdb", "w.duckdb")
PLAIN = "incremental: no|mode: replace|check: no|also: nothing"
OLD = "SELECT * FROM pets WHERE age > 3;"


class Small(Scripted):
    """It gives the whole form whatever field is asked for, as a hosted model would."""

    def __init__(self, *forms, replies=(), unsure=None):
        super().__init__(*replies)
        self.forms, self.form, self.unsure, self.form_prompts = list(forms), "", unsure or {}, []

    def complete(self, request):
        if request.messages[0] != form._examples()[0]:
            return super().complete(request)
        if request.opening == "read:" and self.forms:
            self.form = self.forms.pop(0).replace("|", "\n") + "\nend"
        self.form_prompts.append(str(request.messages))
        certainty = self.unsure.get(request.opening.rpartition("\n")[2], 1)
        return Reply([self.form], 10, 5, certainty=certainty)


def copy(source, place, more="change: no", loading=PLAIN, take=None):
    return f"read: {source}|write: {place}|{loading}|take: {take or source}|{more}"


def build(request, *forms, replies=(), unsure=None, **options):
    model = Small(*forms, replies=replies, unsure=unsure)
    record = lakewright.build(request, model=model, **{"yes": True} | options)
    assert not model.replies
    return record


@pytest.fixture(autouse=True)
def sources():
    write("pets.csv", "name,age,owner_id\nRex,7,1\nTom,2,9\n")
    CLINIC.sql(
        "create table owners (owner_id integer primary key, town text, seen integer)",
        "create table visits (id integer primary key, cost integer, at integer)",
        "create table memos (id integer primary key, seen integer)",
        "insert into owners values (1, 'Ghent', 1), (2, 'Oslo', 1)",
        "insert into visits values (1, 30, 1)",
    )


def test_a_place_that_is_not_to_be_written_is_left_alone_and_no_data_is_in_the_form():
    model = Small(copy("pets.csv", "w.duckdb", "change: no|name: raw.animals"), replies=["yes"])
    lakewright.build("pets.csv to w.duckdb raw.animals, never live.duckdb", model=model, yes=True)
    assert W.sql("select name from raw.animals") == [("Rex",), ("Tom",)]
    assert "live.duckdb" not in files() and "owner_id" not in str(model.form_prompts)


@pytest.mark.parametrize(("certainty", "second_opinion"), [(0.2, []), (0.6, ["no"])])
def test_an_unsure_write_is_put_to_the_user_even_with_yes(certainty, second_opinion):
    request, filled = "pets.csv, out.csv", copy("pets.csv", "out.csv")
    how = {"unsure": {"write:": certainty}}
    error = failure(build, request, filled, replies=second_opinion, **how)
    assert error.code == "confirm_destination" and "out.csv" not in files()
    build("", filled, replies=["yes"], continue_=error.record.run_id, answers=["ja"], **how)
    assert "out.csv" in files()


def test_a_cursor_a_key_and_marks_hold_for_a_second_night_and_quote_the_user():
    loading = (
        "incremental: yes, by seen|mode: upsert|key: none|mark deleted: yes|check: no|also: nothing"
    )
    more = "change: no|name: same|schema: none"
    filled = copy("clinic.sqlite", "w.duckdb", more, loading, take="owners")
    record = build("owners in clinic.sqlite to w.duckdb, neu nach seen", filled, save="p.yaml")
    assert 'for "neu nach seen"' in record.plan["steps"][0]["description"]
    assert "Assumed: key owner_id" in record.plan["steps"][1]["description"]
    CLINIC.sql("delete from owners where owner_id = 2", "insert into owners values (3, 'Rome', 2)")
    assert lakewright.run("p.yaml").published[0].row_count == 1
    assert W.sql("select owner_id, _deleted from owners order by 1") == [(1, 0), (2, 1), (3, 0)]


def test_many_tables_each_take_the_cursor_that_they_have():
    loading = "incremental: yes, by seen, at|mode: upsert|key: none|mark deleted: no|check: no|also: nothing"
    more = "except: memos|change: no|name: same|schema: raw"
    filled = copy("clinic.sqlite", "w.duckdb", more, loading, take="everything")
    record = build("clinic.sqlite but memos to w.duckdb, raw, by seen or at", filled)
    read = record.plan["steps"][0]
    assert (read["tables"], read["exclude"]) == (["*"], ["memos"])
    assert (read["cursor"], read["overrides"]) == ("seen", {"visits": {"cursor": "at"}})
    assert {one.table for one in record.published} == {"raw.owners", "raw.visits"}


def test_one_query_goes_to_two_destinations_behind_a_check():
    loading = "incremental: no|mode: replace|check: yes. age > 0; unique name|also: nothing"
    outputs = "change: yes. over 3|into: a.csv|take: pets.csv|change: same|into: b.parquet"
    filled = copy("pets.csv", "a.csv, b.parquet", outputs, loading)
    record = build("pets.csv over 3 to a.csv and b.parquet", filled, replies=[OLD, [OLD] * 4])
    assert rows(lakewright.peek("a.csv")) == rows(lakewright.peek("b.parquet")) == [("Rex", 7, 1)]
    assert [step.op for step in record.steps].count("sql") == 1
    assert {"unique name", "expect age > 0"} <= {step.summary for step in record.steps}


def test_a_file_that_the_change_names_is_joined_and_unmatched_rows_stay():
    more = "change: yes. add name from pets.csv"
    filled = copy("clinic.sqlite", "out.csv", more, take="owners")
    query = "SELECT town, name FROM owners;"
    request = "owners of clinic.sqlite, add name from pets.csv, to out.csv"
    record = build(request, filled, replies=["yes", query, [query] * 4])
    assert sorted(rows(record)) == [("Ghent", "Rex"), ("Oslo", None)]


def test_level_votes_become_a_question_with_the_difference():
    filled, other = copy("pets.csv", "out.csv", "change: yes. 3 years"), OLD.replace(">", "<")
    request = "pets.csv, 3 years, to out.csv"
    error = failure(build, request, filled, replies=[OLD, [OLD, OLD, other, other]])
    assert error.code == "which_reading" and '"Tom"' in error.message and "out.csv" not in files()
    assert rows(build("", filled, continue_=error.record.run_id, answers=["2"])) == [("Tom", 2, 9)]


@pytest.mark.parametrize("query", ["SELECT * FROM pets WHERE weight > 3;", "SELECT * FROM pets;"])
def test_a_change_that_no_query_makes_is_not_honoured(query):
    filled = copy("pets.csv", "out.csv", "change: yes. the heavy ones")
    error = failure(
        build, "pets.csv, the heavy ones, to out.csv", filled, replies=[query, [query] * 4]
    )
    assert error.code == "not_honoured" and "out.csv" not in files()


def test_an_unsure_no_to_a_change_is_taken_for_a_yes():
    class Hesitant(Small):
        def complete(self, request):
            if request.opening.endswith("change: yes."):
                self.form = self.form.replace("change: no", "change: yes. over 3")
            return super().complete(request)

    model = Hesitant(
        copy("pets.csv", "out.csv"), replies=[OLD, [OLD] * 4], unsure={"change:": 0.55}
    )
    assert rows(lakewright.build("pets.csv over 3 to out.csv", model=model)) == [("Rex", 7, 1)]


def test_what_cannot_be_done_waits_for_the_users_word():
    filled = copy("pets.csv", "out.csv").replace("also: nothing", "also: delete at the source")
    request = "copy pets.csv to out.csv, then wipe the original"
    error = failure(build, request, filled, replies=["2"])
    assert (error.code, '"then wipe the original"' in error.message) == ("not_honoured", True)
    assert "out.csv" not in files()
    build("", filled, replies=["yes"], continue_=error.record.run_id, answers=["fine"])
    assert {"out.csv", "pets.csv"} <= files()


@pytest.mark.parametrize(("reading", "count"), [("append", 3), ("replace", 2), ("unclear", None)])
def test_an_existing_target_changes_only_as_the_user_says(reading, count):
    write("out.csv", "name,age,owner_id\nAl,1,1\n")
    arguments = ("pets.csv to out.csv", copy("pets.csv", "out.csv"))
    if count:
        build(*arguments, replies=[reading], answers=["so"])
    else:
        assert (
            failure(build, *arguments, replies=[reading], answers=["hm"]).code == "existing_target"
        )
    assert len(rows(lakewright.peek("out.csv"))) == (count or 1)


def test_a_destination_may_be_a_kind_and_a_name():
    forms = ("read: pets.csv|write: none|also: nothing", copy("pets.csv", "herd.parquet"))
    record = build("copy pets.csv", *forms, replies=["herd"], answers=["parquet, call it herd"])
    assert (asked(record), record.writes) == (["missing_destination"], ["replace herd.parquet"])


def test_files_stay_files_and_tables_become_files():
    repository("code", {"a.md": "a"})
    build("git clone code into kept/", copy("code", "kept/"))
    assert Path("kept/a.md").read_text() == "a"
    build(
        "clinic.sqlite owners, visits as csv to box/",
        copy("clinic.sqlite", "box/", take="owners, visits"),
    )
    assert {"box/owners.csv", "box/visits.csv"} <= files()


def test_an_apis_token_goes_where_the_answer_says(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "k3y-0123456789")

    def reply(request):
        return [{"n": 1}] if request.headers.get("x-key") == "k3y-0123456789" else (401, "")

    with serve(reply) as (url, _):
        replies = ["download its data", "download its data", "X-Key"]
        filled, answers = copy(f"{url}/n", "out.csv"), ["SHOP_KEY, as X-Key"]
        assert rows(build(f"{url}/n to out.csv", filled, replies=replies, answers=answers)) == [
            (1,)
        ]


def test_a_chart_is_drawn_only_if_the_form_says_so():
    filled = "read: pets.csv|write: none|also: draw a chart"
    query = "SELECT name, age FROM pets;"
    build("draw age by name from pets.csv as ages.svg", filled, replies=[query, [query] * 4, "bar"])
    assert "<svg" in Path("ages.svg").read_text()


def test_a_tool_is_written_saved_and_found_again():
    code = '```python\ndef rev(name: str) -> str:\n    """Spell name backwards as rev."""\n    return name[::-1]\n```'
    change = "change: yes. spell name backwards as rev"
    request = "in Python, spell name backwards as rev from pets.csv to {}"
    filled = copy("pets.csv", "a.csv", change).replace("also: nothing", "also: use Python")
    first = build(request.format("a.csv"), filled, replies=["name", "rev", code])
    assert rows(first)[0] == ("Rex", 7, 1, "xeR") and "doubtful_tool" in codes(first)
    again = build(request.format("b.csv"), filled.replace("a.csv", "b.csv"), replies=["yes", "rev"])
    assert (rows(again), again.new_tools) == (rows(first), [])


def test_of_a_specification_the_tables_that_work_are_kept():
    spec = write(
        "s.yaml",
        "{destination: w.duckdb, sources: [pets.csv], load_sources: true,"
        " models: [{name: bad, columns: [weight]}, {name: names, columns: [name]}]}",
    )
    broken = "SELECT weight FROM pets;"
    error = failure(build, "", spec=spec, replies=[broken, [broken], "SELECT name FROM pets;"])
    assert error.code == "transformation_failed" and "w.duckdb" not in files()
    assert {one.table for one in lakewright.run(error.record.files[0]).published} == {
        "pets",
        "names",
    }


PLAN = """\
version: 1
steps:
  - {id: pets, op: extract, source: pets.csv}
  - {id: grown, op: filter, inputs: [pets], where: age > 1}  # no puppies
  - {id: total, op: sql, inputs: [grown], query: select sum(age) as years from grown}
  - {id: save, op: load, inputs: [total], destination: total.csv}
"""


def test_a_saved_plans_one_step_is_changed_and_a_repeat_is_drawn_again():
    replies = ["grown", "select * from pets where age > 1", ["select * from pets where age > 3"]]
    record = build("only over 3", from_=write("p.yaml", PLAN), replies=replies)
    assert Path("p.yaml").read_text() == PLAN.replace("age > 1", '"age > 3"')
    assert rows(record) == [(7,)]


def test_each_step_that_a_renamed_column_broke_is_mended():
    write("pets.csv", "name,years_old\nRex,7\nTom,1\n")
    replies = [
        "select * from pets where years_old > 1",
        "select sum(years_old) as years from grown",
    ]
    record = build("age is now years_old, fix it", from_=write("p.yaml", PLAN), replies=replies)
    assert (record.change.steps, rows(record)) == (["grown", "total"], [(7,)])


def test_a_change_that_needs_a_new_step_is_not_honoured():
    error = failure(build, "also write it to more.csv", from_=write("p.yaml", PLAN))
    assert error.code == "not_honoured" and Path("p.yaml").read_text() == PLAN


@pytest.mark.parametrize(
    "example", read_yaml(Path(form.__file__).with_name("requests.yaml"))["examples"]
)
def test_each_worked_form_quotes_its_request(example):
    fields = [line.partition(": ") for line in example["form"].splitlines()]
    lists = [value for key, _, value in fields if key in ("read", "write", "name", "key")]
    quotes = [value[5:] for key, _, value in fields if key == "change" and value.startswith("yes.")]
    words = {word for value in lists for word in value.split(", ")} - {form.NONE, form.SAME}
    assert words and all(word in example["request"] for word in (*words, *quotes))


def test_each_worked_query_and_change_runs():
    worked = read_yaml(changes.EXAMPLES)
    tables = {table for example in examples.examples() for table in example.tables}
    with duckdb.connect() as connection:
        for table in tables:
            connection.execute(f"create table {table.replace('number', 'double')}")
        assert all(connection.sql(example.query).columns for example in examples.examples())
        connection.execute(f"create or replace table {worked['table'].replace('number', 'double')}")
        assert all(connection.sql(change["after"]).columns for change in worked["changes"])
