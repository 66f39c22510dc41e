import io
import re
import threading
import zipfile
from pathlib import Path

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.support import building
from tests.support.asking import move, sql, steps
from tests.support.browser import app, chromium, downloaded, photograph
from tests.support.stores import Store
from tests.support.tools import cli, parquet, use, write
from tests.support.web import chat_completion, serve

pytestmark = pytest.mark.xdist_group("browser")
BY_CITY = "select city, sum(amount) as total from orders join customers using (customer_id) "
BY_CITY += "group by city order by total desc"
MARKUP = "<img src=x onerror=alert(1)> **bold** [link](http://example.invalid)"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One app for all the tests: its address, its folder, and the model's next replies."""
    replies, folder = [], tmp_path_factory.mktemp("app")

    def answer(request):
        reply = replies.pop(0)
        return chat_completion(reply() if callable(reply) else reply)

    (folder / "lakewright.toml").write_text("embeddings = false")
    with serve(answer) as (model, _), chromium() as browser:
        environment = {"OPENAI_BASE_URL": model, "OPENAI_API_KEY": "dummy"}
        with app(folder, "--model", "openai:scripted", **environment) as url:
            first = browser.new_page()  # it leaves the cookie that admits the other pages
            first.goto(re.search(r"http\S+token=\S+", (folder / "log").read_text())[0])
            expect(first.get_by_role("heading", name="Ask")).to_be_visible()
            first.wait_for_function("document.cookie.includes('lakewright')")
            first.close()
            yield browser, url, folder, replies


@pytest.fixture
def visit(served, monkeypatch):
    browser, url, folder, replies = served
    monkeypatch.chdir(folder)
    page, outside = browser.new_page(), []
    page.on(
        "request",
        lambda request: (
            outside.append(request.url)
            if request.url.startswith("http") and url not in request.url
            else None
        ),
    )

    def open_page(name):
        page.goto(f"{url}/{name}")
        expect(page.get_by_role("heading", name=name.title() or "Ask")).to_be_visible()
        return page, replies

    yield open_page
    assert not outside and not replies and "Traceback" not in page.content()
    page.close()


def say(page, words):
    page.get_by_test_id("stChatInputTextArea").fill(words)
    page.keyboard.press("Enter")


def cell(page, value):
    return page.get_by_role("gridcell", name=value, exact=True, include_hidden=True).first


def slowly(page_is_seen, reply):
    return lambda: page_is_seen.wait(60) and reply


def test_ask_shows_an_answer_whose_graph_can_be_clicked_and_whose_steps_can_be_edited(visit):
    page, replies = visit("")
    photograph(page, "ask-empty")
    replies.append(slowly(seen := threading.Event(), steps(sql(BY_CITY))))
    page.get_by_role("button", name="What is the total amount for each city?").click()
    expect(page.get_by_text("asking openai:scripted")).to_be_visible()
    photograph(page, "ask-working")
    seen.set()
    expect(cell(page, "Oslo")).to_be_attached()
    expect(page.get_by_test_id("stVegaLiteChart")).to_be_visible()
    photograph(page, "ask-finished")
    assert downloaded(page, "CSV").startswith(b"city,total\n")
    assert openpyxl.load_workbook(io.BytesIO(downloaded(page, "Excel"))).active.max_row == 7

    page.locator("[data-step=customers]").click()
    expect(page.get_by_label("Its parameters").first).to_have_value(re.compile("op: extract"))
    expect(cell(page, "retail")).to_be_attached()
    page.locator("[data-step=answer]").click()
    editor = page.get_by_label("Its parameters").first
    expect(editor).to_have_value(re.compile("op: sql"))
    expect(page.get_by_label("Its parameters")).to_have_count(1)
    original = editor.input_value()
    for query, shown in (
        ("drop table orders", page.get_by_role("alert").get_by_text("not a read-only query")),
        ("select 'edited' as note from orders limit 1", cell(page, "edited")),
    ):
        editor.fill(f"{original.split('query:')[0]}query: {query}")
        page.get_by_role("button", name="Rerun from here").first.click()
        expect(shown).to_be_attached()

    replies.append(use("decline", missing=MARKUP))
    say(page, "And the weather?")
    expect(page.get_by_role("note").get_by_text(MARKUP)).to_be_visible()
    assert not page.locator("img[src=x]").count()
    photograph(page, "ask-failed")


def test_planners_are_compared_side_by_side(visit):
    page, replies = visit("")
    page.get_by_role("combobox").first.fill("iterative")
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="iterative").first).to_be_visible()
    replies += [steps(sql(BY_CITY)), move(sql(BY_CITY))]
    say(page, "Total by city?")
    expect(page.get_by_text("The planners agree.")).to_be_visible()
    expect(page.get_by_text("tokens: 10")).to_have_count(2)
    photograph(page, "ask-compared")


def test_build_asks_previews_and_writes_only_on_approval(visit):
    page, replies = visit("build")
    photograph(page, "build-empty")
    replies += [building.roles("nowhere.csv")] * 4
    say(page, "Do something")
    expect(page.get_by_role("alert").get_by_text("not one of the listed places")).to_be_visible()
    photograph(page, "build-failed")
    replies.append(slowly(seen := threading.Event(), building.roles([])))
    say(page, "Total the amount by city")
    expect(page.get_by_text("asking openai:scripted")).to_be_visible()
    photograph(page, "build-working")
    seen.set()
    expect(page.get_by_text("Where should the result go?")).to_be_visible()
    calls = [building.sql("totals", BY_CITY), building.load("totals", "report.duckdb", "revenue")]
    replies += [
        building.roles([], building.into("report.duckdb", "revenue")),
        [*calls, building.finish()],
    ]
    say(page, "table revenue in report.duckdb")
    expect(cell(page, "Oslo")).to_be_attached()
    assert b"op: load" in downloaded(page, "Plan") and b"pipelineInfo" in downloaded(
        page, "Kubeflow YAML"
    )
    assert not Path("report.duckdb").exists()
    page.get_by_role("button", name="Approve and run").click()
    expect(page.get_by_text("Published 6 rows")).to_be_visible()
    photograph(page, "build-finished")
    assert len(Store("duckdb", "report.duckdb").sql("from revenue")) == 6


def test_a_notebook_grows_by_intents_and_its_run_is_in_the_history(visit):
    page, replies = visit("notebook")
    photograph(page, "notebook-empty")
    code = "orders.groupby('category').amount.mean()"
    spec = {
        "mark": "bar",
        "title": "Mean amount",
        "encoding": {"x": {"field": "category"}, "y": {"field": "amount", "type": "quantitative"}},
    }
    replies.append(
        slowly(seen := threading.Event(), use("finish", code=code, chart={"vega_lite": spec}))
    )
    page.get_by_role("button", name="Plot the mean amount").click()
    expect(page.get_by_text("asking openai:scripted")).to_be_visible()
    photograph(page, "notebook-working")
    seen.set()
    expect(page.get_by_test_id("stVegaLiteChart")).to_be_visible()
    photograph(page, "notebook-finished")
    assert (
        "notebook.ipynb"
        in zipfile.ZipFile(io.BytesIO(downloaded(page, "Notebook and script"))).namelist()
    )

    page.get_by_role("link", name="Runs").click()
    page.locator("[data-step=notebook]").click()
    assert b"Mean amount" in downloaded(page, "Audit report")
    photograph(page, "runs-finished")
    page.get_by_role("link", name="Notebook").click()
    replies += [use("finish", code="orders.nothing")] * 3
    expect(page.get_by_role("heading", name="Notebook")).to_be_visible()
    say(page, "Do the impossible")
    expect(page.get_by_role("alert").get_by_text("no code that runs")).to_be_visible()
    photograph(page, "notebook-failed")
    page.goto(page.url.replace("notebook", "runs"))
    expect(page.get_by_role("alert").get_by_text("no code that runs")).to_be_visible()
    photograph(page, "runs-failed")


def test_sources_are_connected_uploaded_and_profiled_and_a_million_rows_come_by_the_page(visit):
    page, replies = visit("sources")
    expect(page.get_by_text("orders: 800 rows")).to_be_visible()
    photograph(page, "sources-empty")
    for source, shown in (
        ("nowhere.csv", "does not exist"),
        (parquet("big.parquet", {"n": range(10**6)}), "big: 1,000,000 rows"),
    ):
        expect(page.get_by_label("A path, a URL")).to_have_value("")
        page.get_by_label("A path, a URL").fill(source)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown)).to_be_visible()
        photograph(page, "sources-failed" if source == "nowhere.csv" else "sources-large")
    page.locator("input[type=file]").set_input_files(
        write("odd.csv", f"note,n\n{MARKUP},9007199254740993\n")
    )
    expect(cell(page, MARKUP)).to_be_attached()
    expect(cell(page, "9007199254740993")).to_be_attached()
    photograph(page, "sources-finished")

    page.get_by_role("link", name="Ask").click()
    expect(page.get_by_role("heading", name="Ask")).to_be_visible()
    replies.append(steps(sql("select n from big order by n")))
    say(page, "Every n in big")
    page.get_by_label("Page, of 1,000").first.fill("1000")
    page.keyboard.press("Enter")
    expect(cell(page, "999000")).to_be_attached()
    page.get_by_role("link", name="Runs").click()
    page.locator("[data-step=big]").click()
    expect(page.get_by_label("Its parameters").first).to_have_value(re.compile("big.parquet"))
    photograph(page, "runs-large")


def test_by_default_a_visitor_without_the_printed_token_sees_nothing(served):
    browser, url, *_ = served
    with browser.browser.new_context() as stranger:
        page = stranger.new_page()
        for address in (f"{url}/sources", f"{url}/?token=guess"):
            page.goto(address)
            expect(page.get_by_label("Token", exact=True)).to_be_visible()
            assert "orders" not in page.inner_text("body")


def test_a_token_of_ones_own_must_be_long_beyond_loopback_and_can_be_typed(served, tmp_path):
    refused = cli("ui", "--host", "0.0.0.0", "--token", "short")
    assert refused.returncode == 2 and "LAKEWRIGHT_UI_TOKEN" in refused.stderr
    with app(tmp_path, LAKEWRIGHT_UI_TOKEN="a-long-enough-token") as url:
        (page := served[0].new_page()).goto(f"{url}/runs")
        for token, shown in (
            ("wrong", "That is not the token."),
            ("a-long-enough-token", "There is none yet"),
        ):
            assert not page.get_by_role("heading", name="Runs").count()
            page.get_by_label("Token", exact=True).fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(shown)).to_be_visible()
        photograph(page, "runs-empty")
