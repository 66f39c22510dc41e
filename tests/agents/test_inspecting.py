import pytest

import lakewright
from tests.support.stores import Store
from tests.support.tools import Scripted, codes, failure, write

SPEC = """
destination: w.duckdb
sources: [shops.csv, sales.csv]
models:
  - {name: report, columns: [shop]}
"""
UNDERSTOOD = {
    "sources": [{"location": 1}, {"location": 2}],
    "targets": [{"name": "report", "destination": 3}],
}


@pytest.fixture(autouse=True)
def data():
    write("lakewright.toml", "embeddings = false")
    write("shops.csv", "shop,rent,is_current\na,10,true\na,9,false\nb,20,true\n")
    write("sales.csv", "shop,units\na,1\nb,2\nc,3\n")


@pytest.mark.parametrize(
    ("query", "fault"),
    [
        (
            "select s.shop, sum(s.units) from sales s left join shops h using (shop) group by 1",
            "turns 3 rows into 4",
        ),
        (
            "with j as (select shop from sales s join shops h using (shop) where h.is_current) from j",
            "leaving out",
        ),
        (
            "with j as (select shop from sales join shops h using (shop) where h.is_current) "
            "select shop from sales left join j using (shop) where units > 0",
            None,
        ),
        ("select shop, '2025-01-01' as opened_at from sales", "opened_at holds times as text"),
        ("-- key: shop\nfrom shops", "(shop) is not a unique key"),
        ("select s.shop, sum(h.rent) from sales s left join shops h using (shop) group by 1", None),
        (
            "select shop, null::int as n from sales left join shops h using (shop) where h.is_current",
            None,
        ),
    ],
)
def test_what_is_odd_about_a_query_goes_back_to_the_model(query, fault):
    model = Scripted(UNDERSTOOD, query, "from sales", small=False)
    record = lakewright.build(spec=write("s.yaml", SPEC), model=model)
    assert fault in model.prompts[-1] if fault else len(model.prompts) == 2
    assert ("mostly_null" in codes(record)) == ("null::int" in query)


def test_a_review_has_only_the_table_that_it_names_written_again():
    spec = write("s.yaml", SPEC + "  - {name: second, columns: [shop]}")
    understood = UNDERSTOOD | {
        "targets": [{"name": n, "destination": 3} for n in ("report", "second")]
    }
    replies = [
        "select shop from sales",
        "select shop from report limit 1",
        "select shop from report",
    ]
    back = {"verdict": "repair", "reason": "Remove the limit in second."}
    model = Scripted(understood, *replies, small=False, verdicts=[back])
    lakewright.build(spec=spec, model=model, yes=True)
    assert "limit 1" in model.prompts[3] and back["reason"] in model.prompts[3]
    assert len(Store("duckdb", "w.duckdb").rows("second")) == 3


def test_one_table_that_fails_does_not_keep_the_next_from_being_built():
    spec = write("s.yaml", SPEC + "  - {name: second, columns: [shop]}")
    understood = UNDERSTOOD | {
        "targets": [*UNDERSTOOD["targets"], {"name": "second", "destination": 3}]
    }
    model = Scripted(
        understood, *["select nothing from sales"] * 4, "select shop from sales", small=False
    )
    lakewright.run(failure(lakewright.build, spec=spec, model=model).record.files[0])
    assert len(Store("duckdb", "w.duckdb").rows("second")) == 3
