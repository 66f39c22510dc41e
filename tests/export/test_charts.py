import json
import re
from pathlib import Path

import pyarrow as pa
import pytest

import lakewright
from lakewright.agents.charts.designing import draft
from lakewright.agents.charts.wording import chart_wanted
from lakewright.core import charts
from tests.support.asking import sql, steps
from tests.support.tools import Scripted, cli, failure, plan, rows, step, write

BAR = {
    "mark": "bar",
    "encoding": {"x": {"field": "city"}, "y": {"field": "n", "type": "quantitative"}},
}
TOTALS = "select city, sum(n) as n from t group by city"


@pytest.fixture(autouse=True)
def data():
    write("lakewright.toml", "embeddings = false")
    write("t.csv", "city,n\n<script>x</script>,1\nRome,2.5\nRome,1\n")


@pytest.mark.parametrize(
    ("said", "table", "file"),
    [
        ("plot revenue by month", "Show revenue by month", None),
        ("Make a bar chart of n by city and save it to out/n.svg", "Show n by city", "out/n.svg"),
        ("Count orders per day as a line graph", "Count orders per day", None),
        ("Total by city, then plot it.", "Total by city.", None),
        ("How many plots are in each field?", None, None),
        ("List each year, plot type and plot size", None, None),
        ("How many birds were seen in a plot?", None, None),
        ("Read t.csv and plot n by city", "Read t.csv and show n by city", None),
        ("Which songs are in the chart of 1999?", None, None),
    ],
)
def test_a_request_for_a_chart_is_told_from_a_word_in_the_data(said, table, file):
    wanted = chart_wanted(said)
    assert (wanted and wanted.table, wanted and wanted.file) == (table, file)


@pytest.mark.parametrize(
    ("said", "columns", "mark"),
    [
        ("", {"month": [1, 2], "a.b": [1.5, 2]}, "line"),
        ("", {"city": ["a"], "kind": ["b"], "n": [1]}, "bar"),
        ("", {"x": [1], "y": [2]}, "point"),
        ("histogram", {"x": [1, 2], "city": ["a", "b"]}, "bar"),
        ("pie", {"city": ["a"], "n": [1]}, "arc"),
        ("heat map", {"city": ["a", "b"], "kind": ["b", "c"], "n": [1, 2]}, "rect"),
    ],
)
def test_code_drafts_a_valid_chart_from_the_types(said, columns, mark):
    spec = draft(said, table := pa.table(columns))
    charts.require_valid(spec, table.schema)
    assert spec["mark"]["type"] == mark


def test_what_varies_most_goes_along_the_axis():
    table = pa.table({"year": [1, 1, 2], "month": [1, 2, 3], "shop": ["a"] * 3, "n": [1, 2, 3]})
    assert [channel["field"] for channel in draft("", table)["encoding"].values()] == [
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
    lakewright.build(request, model=Scripted(*[TOTALS] * 3), yes=True, save="p.yaml")
    assert "&lt;script" in Path("n.svg").read_text()
    write("t.csv", "city,n\nBern,1\n")
    assert rows(lakewright.run("p.yaml")) == [("Bern", 1)] and "Bern" in Path("n.svg").read_text()
    asked = failure(lakewright.build, "Plot the total n by city from t.csv", model=Scripted())
    assert "chart.png" in asked.message


def test_ask_has_a_large_model_refine_the_chart_until_it_is_valid():
    model = Scripted(
        steps(sql(TOTALS)), {"spec": BAR | {"data": {"url": "x"}}}, {"spec": BAR}, small=False
    )
    record = lakewright.ask("Plot n by city", sources="t.csv", model=model, chart="n.html")
    assert "Show n by city" in model.prompts[0] and "Rome" not in model.prompts[1]
    assert record.chart.spec == BAR == record.plan["steps"][-1]["spec"] and len(rows(record)) == 2
    assert "<svg" in Path("n.html").read_text() and "<script" not in Path("n.html").read_text()


def test_a_notebook_shows_its_chart_in_the_export():
    model = Scripted("t.groupby('city')['n'].sum()")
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
