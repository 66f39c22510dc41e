"""What `build` makes of repositories, buckets, MongoDB, APIs and folders."""

import json
from pathlib import Path

import pytest

import lakewright
from tests.support.stores import Store
from tests.support.tools import SHARED, Scripted, failure, needs_shared, repository, rows, write
from tests.support.web import serve


def build(request, *answers, replies=(), **options):
    return lakewright.build(request, answers=answers, model=Scripted(*replies), yes=True, **options)


def test_a_repository_goes_to_the_bucket_that_was_named_last(s3):
    """The dialogue of the kRAIG paper, with the default model."""
    repository("ELT-Bench", {"README.md": "about", "data/a.csv": "n\n1\n"})
    turns = [
        "s3 name it cve-bench-new",
        "None, actually change the name of the s3 to elt-bench-new",
    ]
    record = lakewright.build(f"git clone {Path('ELT-Bench').absolute()}", answers=turns, yes=True)
    asked = [turn.question.code for turn in record.conversation.turns[1:]]
    assert asked == ["missing_destination", "missing_transformation"]
    assert (
        s3.client.get_object(Bucket="elt-bench-new", Key="data/a.csv")["Body"].read() == b"n\n1\n"
    )
    assert "cve-bench-new" not in str(s3.client.list_buckets())


def test_files_that_are_filtered_stay_files():
    repository("repo", {"a.md": "a", "b.py": "b"})
    reply = "SELECT * FROM repo WHERE path LIKE '%.md'"
    build(
        "git clone repo, keep paths that end in .md, and write them to docs/", replies=[reply] * 3
    )
    assert [path.name for path in Path("docs").glob("[!.]*")] == ["a.md"]


def test_it_asks_which_mongodb_which_database_and_which_collection(mongodb):
    mongodb.client.people.insert_one({"_id": 1})
    mongodb.client.orders.insert_one({"_id": 2})
    server, _, database = mongodb.location.rpartition("/")
    write("lakewright.toml", f'[connections.crm]\nurl = "{server}"')
    assert "crm" in failure(build, "copy from MongoDB into out.csv").message
    record = build("copy from MongoDB into out.csv", "crm", database, "orders")
    asked = [turn.question.code for turn in record.conversation.turns[1:]]
    assert (asked, rows(record)) == (["missing_source", "missing_database", "which_table"], [(2,)])


def test_a_collection_and_a_sheet_are_named_like_tables(mongodb):
    write("a.csv", "n\n1\n")
    build(f"load a.csv into the collection things in {mongodb.location}")
    build(f"copy things from {mongodb.location} to out.xlsx, sheet Mine")
    assert Store("xlsx", "out.xlsx").rows("Mine") == [(1,)]


@pytest.mark.parametrize(
    ("more", "answers"),
    [
        ("", ["SHOP_KEY, in the X-Api-Key header"]),
        ("", ["${SHOP_KEY}", "send it in header X-Api-Key"]),
        ("", ["k3y-0123456789", "the X-Api-Key header"]),
        (", with the API key in $SHOP_KEY sent as header X-Api-Key", []),
        (" using api key k3y-0123456789 in the X-Api-Key header", []),
    ],
)
def test_an_apis_secret_is_asked_for_by_name_and_never_kept(more, answers, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "k3y-0123456789")
    with serve(
        lambda r: [{"n": 1}] if r.headers.get("x-api-key") == "k3y-0123456789" else (401, "")
    ) as (url, _):
        assert failure(build, f"copy {url}/things to out.csv").code == "missing_secret"
        record = build(f"copy {url}/things to out.csv{more}", *answers, save="plan.yaml")
    assert rows(record) == [(1,)]
    assert not [p for p in Path().rglob("*") if p.is_file() and b"k3y-0123456789" in p.read_bytes()]


@pytest.mark.parametrize("source", ["logs/", "logs/*.csv", "logs/**/day-*.csv"])
def test_the_parts_of_one_table_are_one_source(source):
    write("logs/day-1.csv", "n\n1\n"), write("logs/day-2.csv", "n\n2\n")
    record = build(f"load {source} into all.duckdb")
    assert (rows(record), record.published[0].table) == ([(1,), (2,)], "logs")


def test_a_site_is_crawled_when_the_request_says_so():
    with serve(
        lambda request: '<a href="/a">a</a>' if request.path == "/" else '<a href="/b">b</a>'
    ) as (url, _):
        assert (
            build(
                f"crawl {url} to a depth of 1 and save the pages in site.parquet"
            ).result.row_count
            == 2
        )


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
        lakewright.build(
            f"Load every table of {', '.join(places)} into warehouse.duckdb",
            yes=True,
            verify="full",
        )
    warehouse = Store("duckdb", "warehouse.duckdb")
    for source in task["sources"]:
        assert warehouse.sql(f'select count(*) from "{source["table"]}"') == [(source["rows"],)]
