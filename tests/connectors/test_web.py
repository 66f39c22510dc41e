"""Files, pages, sites and the dataset hub, on loopback stand-ins."""

import gzip
import json
import os
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakewright
from tests.support.building import build, finish, into, large, load, roles, settings
from tests.support.tools import codes, failure, parquet, plan, rows, step, use, write
from tests.support.web import serve

PAGE = """<title>Prices</title><script>var x = "<table>"</script><h1>Price  list</h1><p>Of <b>2025</b>
<table id=fruit><tr><th rowspan=2>name<th colspan=2>price<tr><th>low<th>high
<tr><td>Apple<td>1.50<td>1,200.00<tr><td>Pear &amp; co<td colspan=2>2</table>
<table><tr><td>a<td>b<tr><td>1<td>2</table>"""


def read(url, table=None, limit=None, **options):
    return lakewright.run(
        plan(step("t", "extract", source=url, table=table, limit=limit, options=options))
    )


def site(pages):
    def answer(request):
        body = pages.get(request.path, (404, ""))
        if isinstance(body, bytes) and (
            asked := re.findall(r"\d+", request.headers.get("range", ""))
        ):
            return 206, body[int(asked[0]) : int(asked[1]) + 1]
        return (200, body, {"Accept-Ranges": "bytes"}) if isinstance(body, bytes) else body

    return serve(answer)


def test_a_file_is_known_by_its_name_or_its_type():
    text = b"a;b\n1;x\n"
    pages = {
        "/t.csv.gz": gzip.compress(text),
        "/export": (
            200,
            gzip.compress(text),
            {"Content-Type": "text/csv", "Content-Encoding": "gzip"},
        ),
        "/get": (200, text, {"Content-Disposition": 'attachment; filename="t.csv"'}),
        "/moved": (301, "", {"Location": "/t.parquet"}),
        "/t.parquet": Path(parquet("t.parquet", {"a": [1], "b": ["x"]})).read_bytes(),
    }
    faulty = {
        "/cut.csv": (200, text, {"Content-Length": 99}),
        "/login.csv": "<!DOCTYPE html><p>Log in",
    }
    with site(pages | faulty) as (url, _):
        assert [rows(read(url + path)) for path in pages] == [[(1, "x")]] * len(pages)
        assert [failure(read, url + path).code for path in (*faulty, "/absent")] == [
            "connection_failed",
            "unreadable_file",
            "http_error",
        ]


def test_a_limit_fetches_only_the_start_of_a_file():
    pq.write_table(pa.table({"raw": [os.urandom(1000) for _ in range(20_000)]}), "big.parquet", 100)
    text = b"n,note\n" + b'1,"two\nlines"\n' * 200_000 + b"a row, with, too, many, cells"
    with site({"/big.parquet": Path("big.parquet").read_bytes(), "/big.csv": text}) as (url, seen):
        assert read(f"{url}/big.parquet", limit=5).result.row_count == 5
        ranges = [re.findall(r"\d+", r.headers["range"]) for r in seen if "range" in r.headers]
        assert 0 < sum(int(end) - int(start) for start, end in ranges) < 2e6
        assert rows(read(f"{url}/big.csv", limit=2)) == [(1, "two\nlines")] * 2


def test_a_page_gives_its_tables_or_its_text():
    with site({"/": PAGE}) as (url, _):
        for source in (url, write("page.html", PAGE)):
            assert "fruit, table_2" in failure(read, source).message
            fruit = read(source, "fruit")
            assert fruit.result.columns == ["name", "price low", "price high"]
            assert rows(fruit) == [("Apple", 1.5, 1200), ("Pear & co", 2, 2)]
            ((_, title, text),) = rows(read(source, format="text"))
            assert (title, text.splitlines()[:2]) == ("Prices", ["Price list", "Of 2025"])


def links(*addresses):
    return "".join(f'<a href="{address}">link</a>' for address in addresses)


def test_a_crawl_obeys_robots_and_keeps_to_its_host():
    with site({}) as (other, elsewhere):
        pages = {
            "/robots.txt": "User-agent: *\nDisallow: /private\nDisallow: /*.secret$",
            "/": links(
                "a",
                "a#top",
                "/private/x",
                "/x/%2e%2e/private/y",
                "b.secret",
                other,
                "/away",
                "/inside",
                "/broken",
                "mailto:x",
            ),
            "/a": links("/", "deep"),
            "/deep": links("deeper"),
            "/away": (302, "", {"Location": other}),
            "/inside": (302, "", {"Location": "/private/z"}),
        }
        with site(pages) as (url, seen):
            record = read(url, format="crawl")
            assert [(row[0].removeprefix(url), row[3]) for row in rows(record)] == [
                ("/", 0),
                ("/a", 1),
                ("/deep", 2),
            ]
            assert not elsewhere and not re.search(
                "private|secret|deeper", str([r.path for r in seen])
            )
            assert "4 barred by robots.txt" in record.warnings[0].message
            assert read(url, format="crawl", max_pages=2).result.row_count == 2
            assert failure(read, f"{url}/private", format="crawl").code == "robots_disallow"
            assert failure(read, f"{url}/away", format="crawl").code == "bad_redirect"
            assert failure(read, url, format="crawl", depth=99).code == "bad_option"


@pytest.fixture
def hub(monkeypatch):
    def table(**columns):
        return Path(parquet("part.parquet", columns)).read_bytes()

    files = {
        "en/train-0.parquet": table(text=["a"]),
        "en/train-1.parquet": table(text=["b"]),
        "en/test-0.parquet": table(text=["c"]),
        "fr/train.csv": b"text\nd\n",
        "README.md": b"",
    }
    pages = {f"/datasets/lab/words/resolve/abc/{path}": data for path, data in files.items()}
    pages["/api/datasets/lab/words"] = {
        "sha": "abc",
        "siblings": [{"rfilename": path} for path in files],
    }
    pages["/api/datasets/lab/pets"] = {"siblings": [{"rfilename": "cat/1.png"}]}
    pages["/0.parquet"] = table(image=[{"bytes": b"\x89PNG1", "path": None}], label=[7])
    with site(pages) as (url, _):
        pages["/api/datasets/lab/pets/parquet"] = {"default": {"train": [f"{url}/0.parquet"]}}
        monkeypatch.setenv("HF_ENDPOINT", url)
        yield pages


def test_a_dataset_has_configs_and_splits(hub):
    words = "hf://datasets/lab/words"
    assert rows(read(words, config="en", split="train")) == [("a",), ("b",)]
    assert rows(read("hf://lab/words?config=fr")) == rows(read(words, "fr/train")) == [("d",)]
    assert "en/test, en/train, fr/train" in failure(read, words).message
    assert "Did you mean 'test'" in failure(read, words, split="tests").message
    card = [{"config_name": "all", "data_files": [{"split": "held", "path": "*/test-*"}]}]
    hub["/api/datasets/lab/words"]["cardData"] = {"configs": card}
    assert rows(read(words, "held")) == [("c",)]


def test_the_hubs_own_conventions(hub, monkeypatch):
    listed = ["labels.json", "cat/1.png", "cat/2.png"]
    hub["/api/datasets/lab/pets"] = {"siblings": [{"rfilename": name} for name in listed]}
    assert read("hf://datasets/lab/pets").to_arrow()["label"].to_pylist() == [7]
    hub["/api/datasets/lab/words/revision/refs%2Fconvert%2Fparquet"] = hub[
        "/api/datasets/lab/words"
    ]
    assert rows(read("hf://datasets/lab/words@refs/convert/parquet/fr/train.csv")) == [("d",)]

    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", write("token", "hf_saved"))
    with serve(lambda request: (429, "wait", {"RateLimit": '"api";r=0;t=3000'})) as (url, seen):
        monkeypatch.setenv("HF_ENDPOINT", url)
        assert "50 minutes" in failure(read, "hf://datasets/lab/words").message
    assert seen[0].headers["authorization"] == "Bearer hf_saved"


def test_build_asks_which_split(hub):
    settings()
    source = "hf://datasets/lab/words?config=en"
    understood, which = roles(source, into("out.csv")), use("ask_user", question="Which split?")
    model = large(understood, which, understood, [load("test", "out.csv"), finish()])
    record = lakewright.build(f"copy {source} to out.csv", model=model, answers=["test"], yes=True)
    assert rows(record) == [("c",)] and "Table train" in model.prompts[1]


def test_images_land_with_their_labels_beside_them(hub):
    settings()
    replies = roles("hf://lab/pets", into("b/")), [load("train", "b/"), finish()]
    for record in (
        lakewright.copy("hf://lab/pets", "a/"),
        build("save hf://lab/pets into b/", *replies),
    ):
        folder = Path(record.published[0].destination)
        label = json.loads((folder / "metadata.jsonl").read_text())
        assert (label["label"], (folder / label["file_name"]).read_bytes()) == (7, b"\x89PNG1")
        assert label["file_name"].endswith(".png") and not codes(record)
