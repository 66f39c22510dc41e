"""What `build` makes of repositories, buckets, MongoDB, APIs and folders."""

import json
from pathlib import Path

import pytest

import lakewright
from tests.support.building import (
    asked,
    build,
    extract,
    files,
    finish,
    into,
    large,
    load,
    roles,
    settings,
    sql,
)
from tests.support.stores import Store
from tests.support.tools import SHARED, needs_shared, repository, rows, use, write
from tests.support.web import serve


def cloned(place):
    return {"place": place, "options": {"format": "git"}}


def test_a_repository_goes_to_the_bucket_that_was_named_last(s3):
    """The dialogue of the kRAIG paper."""
    source = str(
        Path(repository("bench", {"README.md": "about", "data/a.csv": "n\n1\n"})).resolve()
    )
    record = build(
        f"git clone {source}",
        roles(cloned(source)),
        roles(cloned(source), into("cve-bench-new", kind="s3")),
        use("ask_user", question="Any transformation?", kind="missing_transformation"),
        roles(cloned(source), into("elt-bench-new", kind="s3")),
        [load("bench", "s3://elt-bench-new/"), finish()],
        answers=["s3 name it cve-bench-new", "None, actually change the name to elt-bench-new"],
    )
    assert asked(record) == ["missing_destination", "missing_transformation"]
    copied = s3.client.get_object(Bucket="elt-bench-new", Key="data/a.csv")["Body"].read()
    assert copied == b"n\n1\n" and "cve-bench-new" not in str(s3.client.list_buckets())


def test_files_that_are_filtered_stay_files():
    repository("repo", {"a.md": "a", "b.py": "b"})
    steps = [sql("pages", "from repo where path like '%.md'"), load("pages", "docs/"), finish()]
    build("git clone repo, its .md files to docs/", roles(cloned("repo"), into("docs/")), steps)
    assert [path.name for path in Path("docs").glob("[!.]*")] == ["a.md"]


def test_a_folder_of_different_tables_that_is_given_as_a_source_can_be_moved_as_files():
    write("data/a.csv", "n\n01\n"), write("data/b.jsonl", '{"x": 1}')
    steps = [extract("all_files", "data", options={"format": "files"}), load("all_files", "copy/")]
    build("as they are to copy/", roles([], into("copy/")), [*steps, finish()], sources="data")
    assert Path("copy/a.csv").read_text() == "n\n01\n" and "copy/b.jsonl" in files()


def test_the_model_is_told_which_files_of_a_folder_are_read_as_one_table():
    write("data/buyers.csv", "name\nAl\n"), write("data/sellers.csv", "name\nBo\n")
    steps = [extract("buyers", "data/buyers.csv"), load("buyers", "w.duckdb", "buyers"), finish()]
    model = large(roles("data/", into("w.duckdb", "*")), steps)
    assert rows(lakewright.build("data/ to w.duckdb", model=model)) == [("Al",)]
    assert "data/buyers.csv, data/sellers.csv" in model.prompts[1]


@pytest.mark.parametrize("source", ["logs/", "logs/*.csv", "logs/**/day-*.csv"])
def test_the_parts_of_one_table_are_one_source(source):
    write("logs/day-1.csv", "n\n1\n"), write("logs/day-2.csv", "n\n2\n")
    steps = [load("logs", "all.duckdb", "logs"), finish()]
    record = build(f"{source} into all.duckdb", roles(source, into("all.duckdb", "*")), steps)
    assert rows(record) == [(1,), (2,)]


def test_it_asks_which_mongodb_and_which_database(mongodb):
    mongodb.client.orders.insert_one({"_id": 2})
    server, _, database = mongodb.location.rpartition("/")
    settings(f'[connections.crm]\nurl = "{server}"')
    chosen = {"place": "conn:crm", "options": {"database": database}}
    record = build(
        "copy orders from MongoDB into out.csv",
        *(roles(read, into("out.csv")) for read in ([], "conn:crm", chosen)),
        [load("orders", "out.csv"), finish()],
        answers=["crm", database],
    )
    assert (asked(record), rows(record)) == (["missing_source", "missing_database"], [(2,)])
    assert "conn:crm" in record.conversation.turns[1].question.message


def test_a_collection_and_a_sheet_are_named_like_tables(mongodb):
    write("a.csv", "n\n1\n")
    for source, table, place, name in [
        ("a.csv", "a", mongodb.location, "things"),
        (mongodb.location, "things", "out.xlsx", "Mine"),
    ]:
        steps = [load(table, place, name), finish()]
        build(f"{source} to {place} as {name}", roles(source, into(place, name)), steps)
    assert Store("xlsx", "out.xlsx").rows("Mine") == [(1,)]


@pytest.mark.parametrize(
    ("more", "answer", "variable"),
    [
        ("", "SHOP_KEY, in the X-Api-Key header", "SHOP_KEY"),
        ("", "k3y-0123456789", "API_TOKEN"),
        (", with the key in $SHOP_KEY", None, "SHOP_KEY"),
        (" using api key k3y-0123456789", None, "API_TOKEN"),
    ],
)
def test_an_apis_secret_is_asked_for_by_name_and_never_kept(more, answer, variable, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "k3y-0123456789")

    def things(request):
        return [{"n": 1}] if request.headers.get("x-api-key") == "k3y-0123456789" else (401, "")

    with serve(things) as (url, _):
        source, login = f"{url}/things", {"token": f"${{{variable}}}", "token_header": "X-Api-Key"}
        record = build(
            f"copy {source} to out.csv{more}",
            *([roles(source, into("out.csv"))] if answer else []),
            roles({"place": source, "options": login}, into("out.csv")),
            [load("things", "out.csv"), finish()],
            answers=[answer] if answer else [],
            save="plan.yaml",
        )
    assert (asked(record), rows(record)) == (["missing_secret"] if answer else [], [(1,)])
    assert not [p for p in Path().rglob("*") if p.is_file() and b"k3y-0123456789" in p.read_bytes()]


def test_a_site_is_crawled_when_the_roles_say_so():
    def page(request):
        return '<a href="/a">a</a>' if request.path == "/" else '<a href="/b">b</a>'

    with serve(page) as (url, _):
        site = {"place": url, "options": {"format": "crawl", "depth": 1}}
        steps = [extract("pages", url), load("pages", "site.parquet"), finish()]
        record = build(f"crawl {url} to site.parquet", roles(site, into("site.parquet")), steps)
    assert record.result.row_count == 2


ELT = SHARED / "elt"
TASKS = (
    list(map(json.loads, (ELT / "tasks.jsonl").read_text().splitlines())) if ELT.exists() else []
)


@needs_shared
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task["id"])
def test_a_public_elt_task_loads_from_the_systems_that_it_names(task, postgresql, mongodb, s3):
    def paged(request):
        (file,) = (s["file"] for s in task["sources"] if f"/{s['table']}" == request.path)
        items, start = json.loads((ELT / file).read_text()), int(request.query.get("offset", 0))
        return {"data": items[start : start + 50], "total": len(items)}

    with serve(paged) as (api, _):
        places = {}
        for source in task["sources"]:
            table, file, origin = source["table"], ELT / source["file"], source["origin"]
            if origin == "postgres":
                lakewright.copy(file, postgresql.location, table=table, verify="full")
            elif origin == "mongodb":
                mongodb.client[table].insert_many(map(json.loads, file.read_text().splitlines()))
            elif origin == "s3":
                key = f"{s3.location.removeprefix('s3://tests/')}{file.name}"
                s3.client.put_object(Bucket="tests", Key=key, Body=file.read_bytes())
            at = {
                "postgres": postgresql.location,
                "mongodb": mongodb.location,
                "api": f"{api}/{table}",
                "s3": f"{s3.location}{file.name}",
            }
            places[at.get(origin, str(file))] = None
        spec = {"sources": list(places), "destination": "warehouse.duckdb", "load_sources": True}
        build("", roles([]), finish(), spec=write("s.yaml", json.dumps(spec)), verify="full")
    warehouse = Store("duckdb", "warehouse.duckdb")
    for source in task["sources"]:
        assert warehouse.sql(f'select count(*) from "{source["table"]}"') == [(source["rows"],)]
