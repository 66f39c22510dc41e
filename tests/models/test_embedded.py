"""The real embedded models, which are fetched on first use."""

import json
import re
import shlex
import subprocess
import sys
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel

import lakewright
from lakewright.core.progress import silent
from lakewright.models.chat import Chat
from lakewright.models.embedded import Embedded, _choices
from lakewright.models.prepare import DEFAULT_MODEL, cache_folder, prepare, runtime
from lakewright.models.protocol import Message, Request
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


def ask(question, pattern):
    request = Request([Message("user", question)], 30, 120, pattern=pattern)
    return Embedded(TINY, silent).complete(request)


def test_certainty_is_measured_among_what_the_pattern_allows():
    # Without the pattern, the chance that the reply starts with "blue" is 0.0005.
    reply = ask("Pick a colour.", "(?:red|blue|green)")
    assert (reply.texts, reply.output_tokens) == (["blue"], 1)
    assert 0.4 < reply.certainty < 0.8
    assert 0 < ask("Name a number.", r"\d{6}").certainty < 0.1


def test_hundreds_of_escaped_choices_print_no_warnings(capfd):
    choices = [f"{city} - Süd & co. #{n}" for n in range(100) for city in ("Köln", "東京", "Évry")]
    (text,) = ask("Pick one.", f"(?:{'|'.join(map(re.escape, choices))})").texts
    assert text in choices
    assert "Warning" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("pattern", "choices"),
    [
        ("(?:read|write)", ["read", "write"]),
        (r'(a\|b|c\ \(d\))"', ['a|b"', 'c (d)"']),
        (r"(?:a|\d)", []),
        ("(?:a|b)+", []),
        ("(?:a|)", []),
        ("(a|b)|c", []),
    ],
)
def test_only_a_plain_alternation_is_a_list_of_choices(pattern, choices):
    assert _choices(pattern) == choices


def write_smollm3(folder, rotates):
    """A random SmolLM3 of one layer."""
    config = {
        "model_type": "smollm3",
        "no_rope_layers": [rotates],
        "num_hidden_layers": 1,
        "max_position_embeddings": 64,
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "rope_theta": 100.0,
        "rms_norm_eps": 1e-6,
        "vocab_size": 8,
        "bos_token_id": 6,
        "eos_token_id": 6,
    }
    tokenizer = {
        "model": {"vocab": {"a": 0, "b": 1, "c": 2, "1": 3, "2": 4, "12": 5}, "merges": ["1 2"]},
        "added_tokens": [
            {"id": 6, "content": "<|im_end|>", "special": True},
            {"id": 7, "content": "<code>", "special": False},
        ],
        "pre_tokenizer": {"pretokenizers": [{"pattern": {"Regex": r"\p{L}+|\p{N}{1,3}"}}]},
    }
    layer = {f"self_attn.{name}_proj": (64, 64) for name in "qo"}
    layer |= {f"self_attn.{name}_proj": (32, 64) for name in "kv"}
    layer |= {f"mlp.{name}_proj": (64, 64) for name in ("gate", "up", "down")}
    layer |= {"input_layernorm": (64,), "post_attention_layernorm": (64,)}
    shapes = {f"layers.0.{name}": shape for name, shape in layer.items()}
    header, body, random = {}, b"", np.random.default_rng(0)
    for name, shape in (shapes | {"embed_tokens": (8, 64), "norm": (64,)}).items():
        values = random.normal(0, 0.15 if len(shape) == 2 else 1, shape).astype("f4").tobytes()
        span = [len(body), len(body) + len(values)]
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": span}
        body += values
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    index = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(index).to_bytes(8, "little") + index + body)


@pytest.mark.parametrize("rotates", [0, 1])
def test_a_smollm3_layer_without_rotation_ignores_word_order(rotates, tmp_path, monkeypatch):
    monkeypatch.setenv("LAKEWRIGHT_CACHE", str(tmp_path / "cache"))
    write_smollm3(tmp_path / "tiny", rotates)
    pipeline = runtime().LLMPipeline(prepare(str(tmp_path / "tiny"), silent), "CPU")
    tokenizer = pipeline.get_tokenizer()
    first, second = (
        pipeline.generate(tokenizer.encode(text), max_new_tokens=1, logprobs=1).scores[0]
        for text in ("aabbc", "bbaac")
    )
    assert (first == pytest.approx(second, abs=0.005)) == (not rotates)

    ids = tokenizer.encode("a12<code><|im_end|>").input_ids.data[0].tolist()
    assert (ids, tokenizer.decode(ids)) == ([0, 5, 7, 6], "a12<code>")
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": "a"}], True)
    assert prompt == "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"


def test_a_machine_with_too_little_memory_is_told_before_the_download(monkeypatch, tmp_path):
    monkeypatch.setenv("LAKEWRIGHT_CACHE", str(tmp_path))
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 2_000_000, "SC_PAGE_SIZE": 4096}.get)
    with pytest.raises(lakewright.LakewrightError, match=r"has 8\. .*local:HuggingFaceTB/SmolLM2"):
        prepare(DEFAULT_MODEL, lambda event: None)
