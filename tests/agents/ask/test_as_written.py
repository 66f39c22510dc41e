"""A reply that binds runs as it is written, on a model of either size."""

import json
import os
import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

import lakewright
from lakewright.agents.ask.inquiry import Inquiry
from lakewright.agents.briefing import Briefing
from lakewright.agents.overview import Overview
from lakewright.agents.policies import planning_for
from lakewright.agents.workspace import Extent, Workspace
from lakewright.catalog.lake import Lake, Origin
from lakewright.catalog.retrieval import Retriever
from lakewright.core.progress import silent
from lakewright.core.settings import load_settings
from lakewright.engine.entries import Turn
from lakewright.engine.job import Run
from lakewright.models.chat import Chat
from tests.support.asking import finish, sql, steps
from tests.support.tools import SHARED, Responding, codes, failure, needs_shared, parquet, rows

both_sizes = pytest.mark.parametrize("small", [False, True], ids=["large", "small"])


def replying(query, small):
    """It gives this query however often it is asked, and stands by it."""

    def answer(prompt):
        if not small:
            return steps(sql(query)) if "Call `plan`" in prompt else finish()
        if "yes or no" in prompt:
            return "yes" if "O" in prompt else "no"
        return "SELECT" if "just one of" in prompt else query

    return Responding(answer, small)


@pytest.fixture
def sources():
    donors = {"donor": ["Ann", "Ben", "Cas"], "blood": ["B+", "O-", "O+"]}
    repos = {"repo": ["x", "y", "z"], "written_in": ["F", "F#", "F#"]}
    ferries = {"ferry": [1, 2], "leaves": ["Oban", "Ayr"], "arrives": ["Mull", "Oban"]}
    bills = {
        "town": ["Bath", "Bath", "York", "Hull"],
        "state": ["Open", "OPEN", "open", "shut"],
        "tax_unclaimed": [5, 9, 7, 1],
        "reminders": [1, 4, 2, 0],
        "closed_on": [None, None, "2024-01-02", None],
    }
    crew = {"id": [1, 2, 3], "sailor": ["Ida", "Jo", "Kit"], "boss": [None, 1, 1], "pay": [5, 6, 4]}
    tables = {"donors": donors, "repos": repos, "ferries": ferries, "bills": bills, "crew": crew}
    tables["links"] = {"link_code": ["aB", "Ab"], "target": ["one", "two"]}
    tables["clicks"] = {"link_code": ["aB", "AB", "ab"]}
    return [parquet(f"{name}.parquet", columns) for name, columns in tables.items()]


@both_sizes
@pytest.mark.parametrize(
    ("question", "query", "expected"),
    [
        ("Donors with blood B-?", "SELECT donor FROM donors WHERE blood = 'B-'", []),
        ("Repos in F#?", "SELECT repo FROM repos WHERE written_in = 'F#'", [("y",), ("z",)]),
        ("Repos in F*?", "SELECT repo FROM repos WHERE written_in = 'F*'", []),
        ("Which ferry leaves Mull?", "SELECT ferry FROM ferries WHERE leaves = 'Mull'", []),
        (
            "How many clicks have links?",
            "SELECT count(*) FROM clicks c JOIN links l ON c.link_code = l.link_code",
            [(1,)],
        ),
        ("Bills that are not open?", "SELECT count(*) FROM bills WHERE state <> 'open'", [(3,)]),
        (
            "The highest tax unclaimed in towns",
            "SELECT town, max(tax_unclaimed) FROM bills GROUP BY town",
            [("Bath", 9), ("Hull", 1), ("York", 7)],
        ),
        (
            "The top 2 towns by tax unclaimed",
            "SELECT town, sum(tax_unclaimed) AS t FROM bills GROUP BY town ORDER BY t DESC LIMIT 2",
            [("Bath", 14), ("York", 7)],
        ),
        (
            "Towns with more than 1 reminders",
            "SELECT town FROM bills WHERE reminders > 1",
            [("Bath",), ("York",)],
        ),
        (
            "Which town has the most bills still to close?",
            "SELECT town, count(*) FROM bills WHERE closed_on IS NULL GROUP BY town",
            [("Bath", 2), ("Hull", 1)],
        ),
        (
            "Which of the crew get more pay than their boss?",
            "SELECT a.sailor FROM crew a JOIN crew b ON a.boss = b.id WHERE a.pay > b.pay",
            [("Jo",)],
        ),
    ],
)
def test_a_right_reply_is_not_spoiled(sources, small, question, query, expected):
    record = lakewright.ask(question, sources=sources, model=replying(query, small))
    assert sorted(rows(record)) == expected
    assert record.plan["steps"][-1]["query"] == query and "repaired" not in codes(record)


@both_sizes
def test_a_column_is_never_taken_for_one_with_a_similar_name(sources, small):
    model = replying("SELECT sum(tax_claimed) FROM bills", small)
    error = failure(lakewright.ask, "The tax claimed on bills?", sources=sources, model=model)
    assert error.record.result is None


@both_sizes
def test_other_spellings_of_a_value_are_pointed_out(sources, small):
    model = replying("SELECT count(*) FROM bills WHERE state = 'open'", small)
    record = lakewright.ask("How many bills are open?", sources=sources, model=model)
    assert rows(record) == [(1,)]
    assert any(w.code == "doubtful_answer" and "'OPEN'" in w.message for w in record.warnings)


def binds(database, query):
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        try:
            connection.execute(f"explain {query}")
        except sqlite3.Error:
            return False
    return True


@needs_shared
@both_sizes
def test_every_gold_query_runs_unedited(small, tmp_path):
    """Set LAKEWRIGHT_GOLD_STRIDE=1 to take them all. Each database is profiled only once."""
    settings = load_settings()

    @cache
    def lake_of(database):
        scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        return Lake([Origin(location=str(database))], tmp_path, settings, scratch, silent)

    def queries_run(database, question, model):
        lake, run = lake_of(database), Run("gold", "gold", tmp_path, settings)
        workspace = Workspace(lake, run, Path(tempfile.mkdtemp(dir=tmp_path)), Extent())
        overview = Overview(question, lake, Retriever(settings), Briefing())
        inquiry = Inquiry([Turn(text=question)], workspace, overview, ["nl2sql"])
        planning = planning_for(Chat(model))
        outcome = next(planning.ladder(inquiry, planning.link)).run()
        return [step.query for step in workspace.needed(outcome.call.id)]

    tasks = map(json.loads, (SHARED / "sql/tasks.jsonl").read_text().splitlines())
    gold = [(task, query) for task in tasks for query in task.get("gold_sql") or []]
    edited, ran = [], 0
    for task, query in gold[:: int(os.environ.get("LAKEWRIGHT_GOLD_STRIDE", 40))]:
        database, query = SHARED / "sql" / task["db"], query.strip().removesuffix(";").strip()
        if binds(database, query):
            ran += 1
            if queries_run(database, task["question"], replying(query, small)) != [query]:
                edited.append(task["id"])
    assert ran > 20 and edited == []
