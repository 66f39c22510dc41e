"""How a plan's steps are written, tried and described, and what the model may look at."""

from pathlib import Path

import pandas as pd
import pytest

import lakewright
from lakewright.agents import verify, workspace
from lakewright.catalog.retrieval import Retriever
from lakewright.core.settings import load_settings
from tests.support.building import (
    build,
    edit,
    extract,
    files,
    finish,
    into,
    large,
    load,
    results,
    roles,
    settings,
    sql,
)
from tests.support.stores import Store
from tests.support.tools import codes, failure, rows, use, write

REQUEST = "from pets.csv keep those over 3, into out.csv"
UNDERSTOOD = roles("pets.csv", into("out.csv"))
OLD = sql("old", "SELECT * FROM pets WHERE age > 3")
SAVE = [load("old", "out.csv"), finish()]
REVERSE = '''def reverse(text: str) -> str:
    """Text spelt backwards."""
    return text[::-1]
'''
REVERSED = use(
    "tool", id="old", tool="reverse", inputs=["pets"], columns={"text": "name"}, into="backwards"
)


@pytest.fixture(autouse=True)
def sources():
    write("pets.csv", "id,name,age,owner_id\n1,Rex,7,10\n2,MARKER,2,10\n3,Ada,5,11\n")


def descriptions(record):
    return {step["id"]: step.get("description") for step in record.plan["steps"]}


def test_a_plain_request_takes_two_calls_and_its_query_runs_as_written():
    record = build(REQUEST, UNDERSTOOD, [OLD, *SAVE])
    assert record.plan["steps"][1]["query"] == OLD["arguments"]["query"]
    assert (record.usage.model_calls, record.result.row_count, codes(record)) == (2, 2, set())


def test_a_model_sees_its_errors_and_one_that_never_mends_them_fails_with_the_last():
    wrong = [sql("old", "delete from pets"), sql("old", "select agee from pets")]
    model = large(UNDERSTOOD, *wrong, [OLD, *SAVE])
    assert lakewright.build(REQUEST, model=model).result.row_count == 2
    assert "not a read-only query" in results(model)[0] and '"agee"' in results(model)[1]
    error = failure(build, REQUEST, UNDERSTOOD, *[wrong[1]] * 6)
    assert "Binder Error" in error.message and not error.record.questions


def test_each_setting_quotes_the_user_or_is_assumed():
    record = build(
        "pets.csv to w.duckdb as animals, Just  the NEW ones",
        roles("pets.csv", into("w.duckdb", "animals", "anim")),
        [
            extract("new", "pets.csv", cursor="id", because={"cursor": "just the new ones"}),
            load("new", "w.duckdb", "animals", mode="merge", key="id", because={"key": "by id"}),
            load("save", "w.duckdb", "anim", "other", description="For the app."),
            finish(),
        ],
    )
    assert descriptions(record) == {
        "new": 'cursor id, for "just the new ones".',
        "save": "Assumed: mode merge; key id.",
        "other": "For the app. Assumed: table anim; mode replace.",
    }


@pytest.mark.parametrize("in_a_later_round", [False, True])
def test_an_edit_keeps_the_words_for_the_settings_that_stay_and_no_others(in_a_later_round):
    because = {"mode": "upsert", "key": "by id"}
    first = load("pets", "out.csv", mode="merge", key="id", because=because, description="Mine.")
    between = [use("ask_user", question="Sure?"), UNDERSTOOD] if in_a_later_round else []
    record = build(
        "upsert pets.csv into out.csv by id",
        *(UNDERSTOOD, first, *between, [edit("save", key="name"), finish()]),
        answers=["yes"] if in_a_later_round else [],
    )
    assert descriptions(record)["save"] == 'Mine. mode merge, for "upsert". Assumed: key name.'


def test_what_code_notices_must_be_read_before_finishing_and_then_warns_the_user(monkeypatch):
    write("owners.csv", "owner_id\n10\n")
    looks, observe = [], verify.observations
    monkeypatch.setattr(verify, "observations", lambda *a: looks.append(a[1]) or observe(*a))
    join = sql("old", "from pets join owners using (owner_id)")
    model = large(roles(["pets.csv", "owners.csv"], into("out.csv")), [join, *SAVE], finish())
    record = lakewright.build("join pets.csv and owners.csv into out.csv", model=model)
    assert "turns 3 rows into 2" in results(model)[0] and "Not done" in results(model)[2]
    assert codes(record) == {"doubtful_query"} and len(list(filter(None, looks))) == 1


def test_a_column_that_is_all_null_is_pointed_out():
    model = large(UNDERSTOOD, sql("old", "select id, null::int as n from pets"), SAVE)
    lakewright.build(REQUEST, model=model)
    assert "NULL in every row: n." in results(model)[0]


@pytest.mark.parametrize("share", ["schema", "samples"])
@pytest.mark.parametrize(
    "look",
    [
        use("probe", query="from pets"),
        use("probe", query="select name::int from pets where id = 2"),
        use("describe", tables=["pets"]),
        sql("odd", "from pets where name = 'marker'"),
        use("python", id="odd", inputs=["pets"], code="raise KeyError(pets.name[1])"),
        [
            sql("twice", "select name from pets, range(2) where id = 2"),
            use("check", id="sane", inputs=["twice"], unique=["name"]),
        ],
        [
            sql("twice", "select name from pets, range(2) where id = 2"),
            load("twice", "out.csv", mode="merge", key="name"),
        ],
    ],
    ids=["probe", "cast", "describe", "spelling", "python", "check", "key"],
)
def test_with_share_schema_no_value_reaches_a_prompt(look, share):
    model = large(UNDERSTOOD, look, use("ask_user", question="And now?"))
    failure(lakewright.build, REQUEST, model=model, share=share)
    shown = results(model)[-1] if share == "samples" else str(model.prompts)
    assert ("MARKER" in shown) == (share == "samples")
    offered = {tool.name for tool in model.requests[-1].tools}
    assert bool(offered & {"read_documents", "llm_rows"}) == (share == "samples")


def test_under_share_schema_the_difference_between_readings_is_for_the_user_alone():
    readings = [{"meaning": f"over {n}", "query": f"from pets where age > {n}"} for n in (1, 3)]
    model = large(UNDERSTOOD, use("compare_readings", readings=readings), UNDERSTOOD, [OLD, *SAVE])
    record = lakewright.build(REQUEST, model=model, share="schema", answers=["2"])
    assert "MARKER" in record.conversation.turns[1].question.message
    assert "2. over 3" in model.prompts[-1] and "MARKER" not in str(model.prompts)


def test_probes_are_audited_limited_and_no_part_of_the_plan():
    settings("limits.sql_seconds = 0.5")
    endless = "select sum(hash(a.range * b.range)) from range(9999999) a, range(9999999) b"
    queries = ["from range(500)", endless, "delete from pets"]
    model = large(UNDERSTOOD, [use("probe", query=query) for query in queries], [OLD, *SAVE])
    record = lakewright.build(REQUEST, model=model)
    many, slow, writing = results(model)
    assert "500 rows" in many and many.count("\n") == 50
    assert "sql_seconds" in slow and "not a read-only query" in writing
    noted = [e for e in lakewright.audit().to_arrow().to_pylist() if e["event"] == "probe"]
    assert all(query in entry["what"] for query, entry in zip(queries, noted[::-1], strict=True))
    assert [step["id"] for step in record.plan["steps"]] == ["pets", "old", "save"]


def test_the_limit_on_calls_ends_a_model_that_only_probes():
    settings("limits.model_calls = 3")
    error = failure(build, REQUEST, UNDERSTOOD, *[use("probe", query="from pets")] * 9)
    assert (error.code, error.record.usage.model_calls) == ("model_limit", 3)


def test_a_trial_of_the_first_rows_says_so_and_the_run_takes_all(monkeypatch):
    monkeypatch.setattr(workspace, "SOURCE_ROWS", 2)
    model = large(UNDERSTOOD, use("probe", query="select count(*) from pets"), [OLD, *SAVE])
    record = lakewright.build(REQUEST, model=model, yes=True)
    assert "only the first rows" in results(model)[0] and "partial_preview" in codes(record)
    assert record.published[0].row_count == 2 and record.previews["save"].row_count == 1


def test_a_thousand_tables_give_a_bounded_prompt_with_the_right_one():
    tables = [f"create table filler_{n} (a, b, c)" for n in range(1000)]
    big = Store("sqlite", "big.db")
    big.sql("begin", *tables, "create table zebras as select 7 as age", "commit")
    model = large(roles("big.db", into("out.csv")), [load("zebras", "out.csv"), finish()])
    record = lakewright.build("zebras in big.db, into out.csv", model=model)
    assert rows(record) == [(7,)] and "Table zebras" in model.prompts[1]
    assert max(map(len, model.prompts)) < 15_000


def test_dataframes_are_sources():
    frames = {"pets": pd.DataFrame({"age": [1, 9]})}
    record = build("into out.csv", roles([], into("out.csv")), [OLD, *SAVE], sources=frames)
    assert (rows(record), codes(record)) == ([(9,)], {"source_in_memory"})


def test_a_tool_is_written_repaired_saved_carried_and_found_again():
    broken = use("write_tool", source=REVERSE.replace("text[::-1]", "int(text)"))
    mended = use("write_tool", source=REVERSE)
    model = large(UNDERSTOOD, [broken, REVERSED], [mended, REVERSED, *SAVE])
    request = "spell the names of pets.csv backwards, into out.csv"
    record = lakewright.build(request, model=model, yes=True, save="plan.yaml", share="schema")
    assert [row[-1] for row in rows(record)] == ["xeR", "REKRAM", "adA"]
    assert "ValueError" in results(model)[1] and "MARKER" not in str(model.prompts)
    assert "[::-1]" in Path(record.new_tools[0]).read_text()

    model = large(UNDERSTOOD, broken, [REVERSED, *SAVE])
    again = lakewright.build(request, model=model, overwrite=True)
    assert (rows(again), again.new_tools) == (rows(record), [])
    assert "Saved tools:\n- reverse(" in model.prompts[1] and "already called" in results(model)[0]

    lakewright.tools("remove", "reverse")
    assert rows(lakewright.run("plan.yaml")) == rows(record)


def test_queries_tools_and_code_follow_one_another():
    steps = [
        use("write_tool", source=REVERSE),
        REVERSED,
        use("python", id="more", inputs=["old"], code="result = old.assign(one=1)"),
        sql("last", "select backwards, one from more where age > 5"),
        load("last", "out.csv"),
    ]
    record = build(REQUEST, UNDERSTOOD, [*steps, finish()])
    assert [step.op for step in record.steps] == ["extract", "tool", "python", "sql", "load"]
    assert rows(record) == [("xeR", 1)]


def test_a_chart_goes_where_the_option_says_or_else_beside_the_record():
    spec = {"mark": "bar", "encoding": {"x": {"field": "name"}, "y": {"field": "age"}}}
    chart = use("chart", id="ages", inputs=["pets"], spec=spec)
    steps = [chart, load("ages", "ages.svg"), finish()]
    build("plot pets.csv", roles("pets.csv"), steps, chart="ages.svg")
    assert "Rex" in Path("ages.svg").read_text() and files() == {"pets.csv", "ages.svg"}
    (picture,) = build(f"{REQUEST}, and plot it", UNDERSTOOD, [chart, OLD, *SAVE]).exports
    assert Path(picture).read_bytes().startswith(b"\x89PNG")


def test_retrieval_goes_by_words_without_embeddings():
    (hit,) = Retriever(load_settings()).search("shrink photos", ["parse dates", "crop photos"], 1)
    assert hit.position == 1


@pytest.mark.model
def test_retrieval_finds_meaning_where_no_word_is_shared():
    Path("lakewright.toml").unlink()
    retriever = Retriever(load_settings())
    hits = retriever.search("shrink pictures", ["parse dates", "resize images", "mask emails"], 3)
    assert (hits[0].position, retriever.warnings) == (1, [])
