import io
import zipfile

import pytest

import lakewright
from lakewright.core.progress import silent
from lakewright.models.embeddings import embed
from tests.support import servers
from tests.support.asking import call, steps
from tests.support.stores import Store
from tests.support.tools import Scripted, codes, failure, parquet, plan, rows, step, write
from tests.support.web import serve

NOTES = [
    "Staff may work from home twice a week.",
    "Invoices are payable in thirty days.",
    "The canteen closes at two.",
]
PDF = b"""%PDF-1.1
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj 2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F<</Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj
4 0 obj<</Length 37>>stream
BT /F 9 Tf (Parking is free.) Tj ET\x20\x20
endstream endobj
trailer<</Root 1 0 R>>
startxref
0
%%EOF"""


def search(source, query, **more):
    return lakewright.run(
        plan(step("d", "extract", source=source), step("s", "search", "d", query=query, **more))
    )


def test_documents_of_several_kinds_are_searched_by_passage():
    write("lakewright.toml", "embeddings = false")
    word = io.BytesIO()
    with zipfile.ZipFile(word, "w") as package:
        package.writestr(
            "word/document.xml",
            '<w:d xmlns:w="w"><w:p><w:t>Lockers </w:t><w:t>lock.</w:t></w:p></w:d>',
        )
    files = {
        "a.md": "Filler sentence. " * 200 + "\n# Leave\nLeave is 25 days.",
        "b.pdf": PDF,
        "c.docx": word.getvalue(),
        "d.png": b"\x89PNG\0\0",
        "e.pdf": b"%PDF-broken",
    }
    for name, content in files.items():
        write(f"docs/{name}", content)
    for query, found in {
        "days of leave": ("a.md", "# Leave\nLeave is 25 days."),
        "parking": ("b.pdf", "Parking is free."),
        "lockers": ("c.docx", "Lockers lock."),
    }.items():
        record = search("docs", query, limit=1)
        assert rows(record)[0][:2] == found and "2 of the files" in record.warnings[0].message
    asked = lakewright.ask("Is parking free?", sources="docs", model=Scripted())
    assert rows(asked)[0][0] == "b.pdf"


def test_a_text_column_is_searched_by_meaning():
    source = parquet("t.parquet", {"id": [1, 2, 3], "note": NOTES})
    assert rows(search(source, "remote job rules", limit=1))[0][:2] == (1, NOTES[0])
    assert "Name one text `column`" in failure(search, source, "a", column="id").message
    write("lakewright.toml", "limits = {passages = 2}")
    narrowed = search(source, "canteen")
    assert rows(narrowed)[0][0] == 3 and "search_narrowed" in codes(narrowed)


def test_pgvector_is_searched_in_the_database(monkeypatch):
    with servers.postgres(vectors=True) as port:
        store = Store("postgresql", f"postgresql://postgres@127.0.0.1:{port}/postgres")
        vectors = zip(
            NOTES, embed(NOTES, silent).tolist(), ("[1,0]", "[0,1]", "[1,1]"), strict=True
        )
        store.sql(
            "create extension vector; create table notes (note text, mini vector(384), other vector(2))",
            *(f"insert into notes values ('{note}', '{a}', '{b}')" for note, a, b in vectors),
        )

        def nearest(column):
            model = Scripted(
                steps(
                    call(
                        "s",
                        "search",
                        "notes",
                        query="when to settle a bill",
                        column=column,
                        limit=1,
                    )
                ),
                small=False,
            )
            record = lakewright.ask("Bills?", sources=store.location, planner="tree", model=model)
            assert (
                "pgvector column, for search: mini" in model.prompts[0] and len(record.steps) == 1
            )
            return record

        assert (nearest("mini").result.columns, rows(nearest("mini"))[0][0]) == (
            ["note", "distance"],
            NOTES[1],
        )
        assert "vector_model" in failure(nearest, "other").message
        data = [{"object": "embedding", "index": 0, "embedding": [2.0, 2.1]}]
        with serve(
            lambda _: {"data": data, "model": "e", "usage": {"prompt_tokens": 1, "total_tokens": 1}}
        ) as (address, _):
            monkeypatch.setenv("OPENAI_BASE_URL", address)
            write("lakewright.toml", 'vector_model = "openai:e"')
            assert rows(nearest("other"))[0][0] == NOTES[2]


WEB = plan(step("w", "web_search", query="tides & moon", limit=1))


@pytest.mark.parametrize("engine", ["searxng", "brave"])
def test_web_search_is_used_only_when_configured(engine, monkeypatch):
    assert failure(lakewright.run, WEB).code == "no_search_engine"
    monkeypatch.setenv("SEARCH_KEY", "k3y-of-tests")
    found = [
        {
            "title": "<strong>Tides</strong>",
            "url": "u",
            "content": "a &amp; b",
            "description": "a &amp; b",
        }
    ] * 2
    replies = [
        {"web": {"results": found}} if engine == "brave" else {"results": found},
        (403, "no"),
        "<html>",
    ]
    with serve(lambda request: replies.pop(0)) as (address, seen):
        key = 'key = "${SEARCH_KEY}"' * (engine == "brave")
        write("lakewright.toml", f'[web_search]\nengine = "{engine}"\nurl = "{address}"\n{key}')
        record = lakewright.run(WEB)
        assert rows(record) == [(1, "Tides", "u", "a & b")] and seen[0].query["q"] == "tides & moon"
        if engine == "brave":
            assert (
                seen[0].headers["x-subscription-token"]
                == "k3y-of-tests"
                not in str(record.to_json())
            )
        else:
            assert (seen[0].path, seen[0].query["format"]) == ("/search", "json")
        assert ("search.formats" in failure(lakewright.run, WEB).message) == (engine == "searxng")
        assert failure(lakewright.run, WEB).code == "search_failed"
