import json
import re
from pathlib import Path

import pyarrow as pa
import pytest

import lakewright
from lakewright.catalog.charts import draft
from lakewright.tables import charts
from lakewright.tables.rows import Rows
from tests.support import building
from tests.support.asking import sql, steps
from tests.support.tools import Scripted, cli, failure, plan, rows, step, use, write

BAR = {
    "mark": "bar",
    "encoding": {"x": {"field": "city"}, "y": {"field": "n", "type": "quantitative"}},
}
TOTALS = "select city, sum(n) as n from t group by city"


@pytest.fixture(autouse=True)
def data():
    write("lakewright.toml", "embeddings = false")
    write("t.csv", "city,n\n<script>x</script>,1\nRome,2.5\nRome,1\n")


def drafted(table, form="any"):
    return draft(Rows.write(Path("t.arrow"), iter(table.to_batches())), form)


@pytest.mark.parametrize(
    ("form", "columns", "mark"),
    [
        ("any", {"month": [1, 2], "a.b": [1.5, 2]}, "line"),
        ("any", {"city": ["a"], "kind": ["b"], "n": [1]}, "bar"),
        ("any", {"x": [1], "y": [2]}, "point"),
        ("histogram", {"x": [1, 2], "city": ["a", "b"]}, "bar"),
        ("pie", {"city": ["a"], "n": [1]}, "arc"),
        ("heatmap", {"city": ["a", "b"], "kind": ["b", "c"], "n": [1, 2]}, "rect"),
    ],
)
def test_code_drafts_a_valid_chart_from_the_types(form, columns, mark):
    spec = drafted(table := pa.table(columns), form)
    charts.require_valid(spec, table.schema)
    assert spec["mark"]["type"] == mark


def test_what_varies_most_goes_along_the_axis():
    table = pa.table({"year": [1, 1, 2], "month": [1, 2, 3], "shop": ["a"] * 3, "n": [1, 2, 3]})
    assert [channel["field"] for channel in drafted(table)["encoding"].values()] == [
        "month",
        "n",
        "year",
    ]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"data": {"url": "t.csv"}}, "bad_step"),
        ({"mark": "image"}, "bad_step"),
        ({"layer": [{"encoding": {"href": {"field": "city"}}}]}, "bad_step"),
        ({"background": "url(//example.invalid/x)"}, "bad_step"),
        ({"mark": "bars"}, "bad_chart"),
        ({"encoding": {"x": {"field": "town"}}}, "unknown_column"),
    ],
)
def test_a_chart_is_validated_and_reaches_nothing(change, code):
    what = plan(step("t", "extract", source="t.csv"), step("c", "chart", "t", spec=BAR | change))
    assert failure(lakewright.run, what).code == code


def test_build_saves_a_chart_by_a_load_so_the_saved_plan_draws_it_again():
    request = "Plot the total n by city from t.csv and save it to n.svg"
    chart = {"tool": "chart", "arguments": {"id": "bars", "inputs": ["totals"], "spec": BAR}}
    calls = [
        building.sql("totals", TOTALS),
        chart,
        building.load("bars", "n.svg"),
        building.finish(),
    ]
    building.build(request, building.roles("t.csv", building.into("n.svg")), calls, save="p.yaml")
    assert "&lt;script" in Path("n.svg").read_text()
    write("t.csv", "city,n\nBern,1\n")
    assert rows(lakewright.run("p.yaml")) == [("Bern", 1)] and "Bern" in Path("n.svg").read_text()
    asked = failure(building.build, "Plot the total n by city from t.csv", building.roles("t.csv"))
    assert "chart.png" in asked.message


def test_ask_has_a_large_model_refine_the_chart_until_it_is_valid():
    charts = (BAR | {"data": {"url": "x"}}, BAR)
    model = Scripted(*(steps(sql(TOTALS), chart=chart) for chart in charts), small=False)
    record = lakewright.ask("Plot n by city", sources="t.csv", model=model, chart="n.html")
    assert "refers to no URL" in model.prompts[1]
    assert record.chart.spec == BAR == record.plan["steps"][-1]["spec"] and len(rows(record)) == 2
    assert "<svg" in Path("n.html").read_text() and "<script" not in Path("n.html").read_text()


def test_a_notebook_shows_its_chart_in_the_export():
    model = Scripted(use("finish", code="t.groupby('city')['n'].sum()", chart={}), small=False)
    lakewright.notebook(
        ["Plot the total n by city"], sources="t.csv", model=model, out="n.ipynb", chart="n.png"
    )
    assert Path("n.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(Path("n.ipynb").read_text())["cells"][-1]["attachments"]


def test_a_report_is_one_page_with_the_graph_the_counts_the_profiles_and_the_checks():
    what = plan(
        step("t", "extract", source="t.csv"),
        step("totals", "sql", "t", query=TOTALS),
        step("fine", "check", "totals", unique="city"),
        step("picture", "chart", "fine", spec=BAR),
        step("few", "check", "picture", min_rows=5),
    )
    failure(lakewright.run, what)
    assert cli("runs", "last", "--report", "audit.html").returncode == 0
    page = Path("audit.html").read_text()
    assert re.findall(r">(passed|failed)</b> (\w+)", page) == [
        ("passed", "fine"),
        ("failed", "few"),
    ]
    assert (
        "Before: t, 3 rows" in page
        and "After: totals, 2 rows" in page
        and 'data-step="few"' in page
    )
    assert (
        "&lt;script" in page and "data:image/png" in page and not re.search("<script|https?:", page)
    )
