"""The real embedded models, which are fetched on first use."""

import re
import shlex
import subprocess
import sys
from typing import Literal

import pytest
from pydantic import BaseModel

import lakewright
from lakewright.core.progress import silent
from lakewright.models.chat import Chat
from lakewright.models.embedded import Embedded
from lakewright.models.prepare import cache_folder, prepare
from lakewright.models.protocol import Message
from tests.support.tools import ROOT, cli_json, failure, plan, rows, step, write

pytestmark = pytest.mark.model
TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_the_readmes_sentence_becomes_a_pipeline_that_reruns_with_no_model(shop):
    lines = re.findall(r"^\$ lakewright (.*)", (ROOT / "README.md").read_text(), re.M)
    done = [cli_json(*shlex.split(line)) for line in lines]
    assert [(code, record["error"]) for code, record in done] == [(0, None)] * len(lines)
    assert done[0][1]["usage"]["output_tokens"] > 0
    query = "select city, sum(amount) from o join c using (customer_id) group by 1"
    gold = lakewright.run(
        plan(
            step("o", "extract", source="orders.jsonl"),
            step("c", "extract", source="customers.csv"),
            step("q", "sql", "o", "c", query=query),
        )
    )
    assert sorted(done[0][1]["result"]["rows"]) == sorted(gold.result.rows)
    counted = "select count(*) from o join c using (customer_id) where city = 'Oslo'"
    gold_plan = plan(*gold.plan["steps"][:2], step("q", "sql", "o", "c", query=counted))
    assert done[-1][1]["result"]["rows"] == lakewright.run(gold_plan).result.rows
    again = lakewright.run("revenue.yaml")
    assert (sorted(rows(again)), again.usage.model_calls) == (sorted(rows(gold)), 0)


class Colour(BaseModel):
    colour: Literal["red", "blue"]


def test_preparing_survives_a_kill_and_gives_typed_replies(tmp_path, monkeypatch):
    monkeypatch.setenv("LAKEWRIGHT_CACHE", str(tmp_path / "cache"))
    die = (
        "import os; from lakewright.models.prepare import prepare;"
        f"prepare({TINY!r}, lambda e: 'compiling' in e.text and os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", die]).returncode == 9
    assert [path.suffix for path in cache_folder().iterdir() if path.is_dir()] == [".partial"]

    events = []
    chat = Chat(Embedded(TINY, events.append))
    assert chat.typed("test", [Message("user", "Pick a colour.")], Colour).colour in ("red", "blue")
    assert any(event.total for event in events) and sys.modules["openvino_telemetry"] is None
    assert (
        failure(chat.texts, "test", [Message("user", "Tell a long story.")], 3).code
        == "reply_cut_off"
    )
    assert failure(chat.texts, "test", [Message("user", "word " * 9000)]).code == "prompt_too_long"


def test_a_model_of_another_kind_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("LAKEWRIGHT_CACHE", str(tmp_path / "cache"))
    write("other/config.json", '{"model_type": "bert"}')
    assert failure(prepare, "other", silent).code == "model_unsupported"
