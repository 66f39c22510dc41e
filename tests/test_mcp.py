"""The server as a subprocess, through the SDK's client."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

import lakewright
from tests.support.asking import sql, steps
from tests.support.tools import plan, step, write
from tests.support.web import chat_completion, serve

READ = step("t", "extract", source="data/t.csv")


def session(flags, *calls):
    """Each call's reply, or the code of its error."""
    arguments = ["-m", "lakewright", "mcp", "--source", "data", *flags]

    async def talk():
        async with Client(
            StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        ) as client:
            found = [await client.call_tool(name, given) for name, given in calls]
        texts = [result.content[0].text for result in found]
        replies = [json.loads(text[text.index("{") :]) for text in texts]
        return [reply["problems"][0]["code"] if "problems" in reply else reply for reply in replies]

    write("data/t.csv", "city,n\nOslo,1\nRome,2\n"), write("private.csv", "x\n1\n")
    return asyncio.run(talk())


def running(*listed, tool="run_plan", **top):
    return tool, {"plan": json.dumps(plan(*listed, **top))}


def test_an_assistant_browses_asks_checks_runs_and_compiles_and_gets_no_further(monkeypatch):
    write("lakewright.toml", "embeddings = false")
    Path("data").mkdir()
    Path("data/link.txt").symlink_to("../private.csv")
    outside = ["private.csv", "data/../private.csv", "data/link.txt", "http://127.0.0.1:9/${HOME}"]
    with serve(lambda request: chat_completion(steps(sql("select sum(n) as n from t")))) as (
        url,
        _,
    ):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        listed, peeked, asked, checked, ran, compiled, *refused = session(
            ["--model", "openai:m"],
            ("list_sources", {}),
            ("peek", {"source": "data/t.csv"}),
            ("ask", {"question": "Total n?"}),
            running(READ, tool="check_plan"),
            running(READ, step("p", "python", "t", code="print('noise'); result = t.tail(1)")),
            running(READ, tool="compile_plan"),
            running(READ, step("save", "load", "t", destination="data/out.csv")),
            running(READ, step("q", "sql", "t", query="from 'private.csv'")),
            running(READ, model="openai:other"),
            ("peek", {"source": "private.csv"}),
            *(running(step("t", "extract", source=source)) for source in outside),
        )
    assert "data/t.csv" in listed["sources"] and peeked["tables"][0]["row_count"] == 2
    assert (asked["result"]["rows"], ran["result"]["rows"]) == ([["3"]], [["Rome", 2]])
    assert checked["reads"] == ["data/t.csv"] and "pipelineInfo" in compiled["text"]
    assert refused == ["write_forbidden", "unknown_input", *["outside_sources"] * 6]
    assert not Path("data/out.csv").exists()


def test_with_the_flag_it_writes_only_to_its_sources_and_only_its_own_tables():
    def loading(destination):
        return running(READ, step("save", "load", "t", destination=destination))

    lakewright.run(
        plan(
            step("q", "sql", query="select 1 as n"),
            step("save", "load", "q", destination="data/mine.csv"),
        )
    )
    written, peeked, *refused = session(
        ["--allow-writes", "--share", "schema"],
        loading("data/out.csv"),
        ("peek", {"source": "data/t.csv"}),
        loading("out.csv"),
        loading("data/mine.csv"),
    )
    assert "Oslo" in Path("data/out.csv").read_text() and "Oslo" not in json.dumps(
        [written, peeked]
    )
    assert refused == ["outside_sources", "not_owner"]
