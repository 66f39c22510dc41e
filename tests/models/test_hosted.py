"""Each provider's real client, against a loopback stand-in that speaks its protocol."""

import asyncio
import contextlib
import json
import struct
import sys
import threading
import zlib

import pytest
from pydantic import BaseModel
from pydantic_ai.providers import infer_provider_class

from lakewright.cli.display import ending
from lakewright.core.errors import Notice
from lakewright.core.progress import silent
from lakewright.core.settings import Limits, load_settings
from lakewright.engine.record import Record
from lakewright.models import choose_model, clients, failures
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message, ToolCall, ToolSpec, Usage
from lakewright.models.providers import PROVIDERS
from tests.support.tools import failure
from tests.support.web import chat_completion, serve

ADDRESSES = {
    "openai:some-model": "OPENAI_BASE_URL",
    "ollama:some-model": "OLLAMA_BASE_URL",
    "vllm:some-model": "VLLM_BASE_URL",
    "litellm:some-model": "LITELLM_PROXY_API_BASE",
    "azure:some-model": "AZURE_OPENAI_ENDPOINT",
    "anthropic:some-model": "ANTHROPIC_BASE_URL",
    "google:some-model": "GOOGLE_GEMINI_BASE_URL",
    "bedrock:some-model": "AWS_ENDPOINT_URL",
}
HISTORY = [
    Message("system", "Be brief."),
    Message("user", "a"),
    Message("assistant", "b"),
    Message("user", "ping"),
]


@pytest.fixture(autouse=True)
def dummy_logins_and_short_waits(monkeypatch):
    for variable in ADDRESSES.values():
        monkeypatch.setenv(variable, "http://127.0.0.1:9")
    for prefix in ("AZURE_OPENAI", "VLLM", "LITELLM_PROXY", "DEEPSEEK", "OPENROUTER"):
        monkeypatch.setenv(f"{prefix}_API_KEY", "dummy")
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    monkeypatch.setattr(failures, "_BUSY_WAITS", (0, 0, 0))
    monkeypatch.setattr(failures, "_FAULT_WAITS", (0, 0))


def reply(request, cut_off=False):
    if request.path.endswith("/responses"):
        text = {"type": "output_text", "text": "pong", "annotations": []}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}
        return {
            "id": "1",
            "created_at": 1,
            "model": "m",
            "status": "completed",
            "output": [message],
        }
    if request.path.endswith("/chat/completions"):
        return chat_completion("pong", "length" if cut_off else "stop")
    if request.path.endswith("/messages"):
        return {
            "id": "1",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [{"type": "text", "text": "pong"}],
            "stop_reason": "max_tokens" if cut_off else "end_turn",
            "usage": {"input_tokens": 7, "output_tokens": 3},
        }
    if request.path.endswith(":generateContent"):
        candidate = {
            "content": {"role": "model", "parts": [{"text": "pong"}]},
            "finishReason": "MAX_TOKENS" if cut_off else "STOP",
        }
        return {
            "candidates": [candidate],
            "usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 3},
        }
    assert "/converse" in request.path
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": "pong"}]}},
        "stopReason": "max_tokens" if cut_off else "end_turn",
        "usage": {"inputTokens": 7, "outputTokens": 3, "totalTokens": 10},
    }


def chat(name, **limits):
    settings = load_settings().model_copy(update={"limits": Limits(**limits)})
    return Chat(choose_model(name, settings, silent), settings.limits)


def sent(request):
    return json.loads(request.body)


def anthropic_stream(message):
    events = [{"type": "message_start", "message": message | {"content": []}}]
    for index, block in enumerate(message["content"]):
        deltas = []
        if block["type"] == "tool_use":
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
            block = block | {"input": {}}
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"stop_reason": message["stop_reason"]}
    events.append({"type": "message_delta", "delta": end, "usage": message["usage"]})
    events.append({"type": "message_stop"})
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return 200, text, {"Content-Type": "text/event-stream"}


def bedrock_event(kind, **payload):
    headers = b""
    for name, value in {b":message-type": b"event", b":event-type": kind.encode()}.items():
        headers += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    event = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return event + struct.pack(">I", zlib.crc32(event))


def bedrock_stream(response):
    stream = bedrock_event("messageStart", role="assistant")
    for index, block in enumerate(response["output"]["message"]["content"]):
        deltas = [block]
        if "toolUse" in block:
            deltas = [{"toolUse": {"input": json.dumps(block["toolUse"].pop("input"))}}]
            stream += bedrock_event("contentBlockStart", contentBlockIndex=index, start=block)
        elif "reasoningContent" in block:
            thought = block["reasoningContent"]["reasoningText"]
            deltas = [{"reasoningContent": {key: value}} for key, value in thought.items()]
        for delta in deltas:
            stream += bedrock_event("contentBlockDelta", contentBlockIndex=index, delta=delta)
        stream += bedrock_event("contentBlockStop", contentBlockIndex=index)
    stream += bedrock_event("messageStop", stopReason=response["stopReason"])
    return stream + bedrock_event("metadata", usage=response["usage"])


def streamed_if_asked(request, body):
    """pydantic-ai streams a Claude model's reply when it sends that model's full token limit."""
    if request.path.endswith("/converse-stream"):
        return bedrock_stream(body)
    return anthropic_stream(body) if sent(request).get("stream") else body


@pytest.mark.parametrize("name", ADDRESSES)
def test_a_reply_its_usage_and_one_that_is_cut_off(name, monkeypatch):
    with serve(lambda request: reply(request, cut_off=len(seen) > 1)) as (address, seen):
        monkeypatch.setenv(ADDRESSES[name], address)
        talk = chat(name, context_tokens=100_000)

        async def inside_a_loop():
            return talk.texts("test", HISTORY)

        assert asyncio.run(inside_a_loop()) == ["pong"]
        assert talk.usage.model_dump() == {"model_calls": 1, "input_tokens": 7, "output_tokens": 3}
        assert b"ping" in seen[0].body and b"Be brief." in seen[0].body
        assert failure(talk.texts, "test", HISTORY).code == "reply_cut_off"


@pytest.mark.parametrize("name", ADDRESSES)
def test_an_unreachable_server_says_so(name, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    error = failure(chat(name).texts, "test", HISTORY)
    assert (error.code, "127.0.0.1:9" in error.message) == ("model_unreachable", True)


@pytest.mark.parametrize(
    ("name", "unset"),
    [
        ("openai:m", ["OPENAI_API_KEY", "OPENAI_BASE_URL"]),
        ("anthropic:m", ["ANTHROPIC_API_KEY"]),
        ("google:m", ["GOOGLE_API_KEY"]),
        ("bedrock:m", ["AWS_DEFAULT_REGION"]),
        ("deepseek:m", ["DEEPSEEK_API_KEY"]),
        ("openrouter:a/m", ["OPENROUTER_API_KEY"]),
        ("azure:m", ["AZURE_OPENAI_ENDPOINT"]),
        ("vllm:m", ["VLLM_BASE_URL"]),
        ("litellm:m", ["LITELLM_PROXY_API_BASE"]),
        ("huggingface:a/m", ["HF_TOKEN"]),
    ],
)
def test_a_missing_key_names_its_variable(name, unset, monkeypatch):
    for variable in unset:
        monkeypatch.delenv(variable, raising=False)
    error = failure(chat, name)
    assert (error.code, unset[0] in error.message) == ("missing_key", True)


def test_a_refused_key_and_a_server_that_never_answers(monkeypatch):
    release = threading.Event()
    with serve(
        lambda r: (
            (401, {"error": {"message": "bad key dummy"}}) if len(seen) == 1 else release.wait(60)
        )
    ) as (address, seen):
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        error = failure(chat("openai:m").texts, "test", HISTORY)
        assert (error.code, "dummy" in error.message) == ("model_refused", False)
        assert (
            failure(chat("openai:m", model_seconds=0.5).texts, "test", HISTORY).code
            == "model_limit"
        )
        release.set()


def test_a_key_in_the_environment_is_no_consent():
    assert chat(None).model.name.startswith("local:")
    assert failure(chat, "gpt").exit_code == 2


LOOK = ToolSpec("look", "Look at a table.", {"type": "object", "properties": {"table": {}}})
SIGNATURE = "c2lnbmVk"


def two_calls(request):
    """A reply that thinks, signs its thinking, and calls a tool twice."""
    tables = [{"table": "a"}, {"table": "b"}]
    if request.path.endswith("/chat/completions"):
        return chat_completion([{"tool": "look", "arguments": table} for table in tables])
    body = reply(request)
    if request.path.endswith("/responses"):
        thought = {"type": "reasoning", "id": "rs_1", "summary": []}
        body["output"] = [thought | {"encrypted_content": SIGNATURE}] + [
            {"type": "function_call", "id": f"fc_{n}", "call_id": f"c{n}", "name": "look"}
            | {"arguments": json.dumps(table)}
            for n, table in enumerate(tables)
        ]
    elif request.path.endswith("/messages"):
        body["content"] = [{"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}] + [
            {"type": "tool_use", "id": f"c{n}", "name": "look", "input": table}
            for n, table in enumerate(tables)
        ]
    elif request.path.endswith(":generateContent"):
        parts = [{"functionCall": {"name": "look", "args": table}} for table in tables]
        parts[0]["thoughtSignature"] = SIGNATURE
        body["candidates"][0]["content"]["parts"] = parts
    else:
        thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": SIGNATURE}}}
        body["output"]["message"]["content"] = [thought] + [
            {"toolUse": {"toolUseId": f"c{n}", "name": "look", "input": table}}
            for n, table in enumerate(tables)
        ]
    return body


@pytest.mark.parametrize(
    ("name", "variable", "expected"),
    [
        ("openai:m", "OPENAI_BASE_URL", []),
        ("ollama:m", "OLLAMA_BASE_URL", []),
        ("openai-responses:gpt-5", "OPENAI_BASE_URL", [SIGNATURE]),
        ("anthropic:claude-sonnet-5-5", "ANTHROPIC_BASE_URL", [SIGNATURE, "cache_control"]),
        ("google:gemini-3-pro-preview", "GOOGLE_GEMINI_BASE_URL", [SIGNATURE]),
        (
            "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "AWS_ENDPOINT_URL",
            [SIGNATURE, "cachePoint"],
        ),
    ],
)
def test_a_tool_loop_sends_back_results_and_signed_thinking(name, variable, expected, monkeypatch):
    answers = [two_calls, reply]
    with serve(lambda r: streamed_if_asked(r, answers.pop(0)(r))) as (address, seen):
        monkeypatch.setenv(variable, address)
        talk = chat(name, context_tokens=100_000)
        turn = talk.turn("test", HISTORY, [LOOK])
        assert turn.text == ""
        assert [call.arguments for call in turn.calls] == [{"table": "a"}, {"table": "b"}]
        results = [Message("tool", f"rows {n}", call_id=c.id) for n, c in enumerate(turn.calls)]
        last = talk.turn("test", [*HISTORY, turn, *results], [LOOK])
    assert last == Message("assistant", "pong")
    body = seen[-1].body.decode()
    for text in ["Look at a table.", "rows 0", "rows 1", *expected]:
        assert text in body
    assert '"strict":true' not in body.replace(" ", "")


def test_broken_arguments_come_as_text_and_a_history_from_elsewhere_is_sent(monkeypatch):
    broken = [{"tool": "look", "arguments": text} for text in ('{"table": ', "[1]", "")]
    earlier = [
        Message("assistant", "", (ToolCall("c1", "look", {"table": "a"}),)),
        Message("tool", "rows", call_id="c1"),
    ]
    with serve(lambda request: chat_completion(broken)) as (address, seen):
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        turn = chat("openai:m").turn("test", HISTORY + earlier, [LOOK])
    assert [call.arguments for call in turn.calls] == ['{"table": ', "[1]", {}]
    call, result = json.loads(seen[0].body)["messages"][-2:]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"] == "c1"


@pytest.mark.parametrize("name", ["deepseek:deepseek-chat", "openrouter:a/m", "huggingface:a/m"])
def test_providers_at_a_fixed_address_work_by_name(name, monkeypatch):
    real_client = clients._client

    def redirected(provider, model):
        client = real_client(provider, model)
        client.client.base_url = address
        return client

    monkeypatch.setenv("HF_TOKEN", "dummy")
    monkeypatch.setattr(clients, "_client", redirected)
    with serve(lambda request: reply(request) | {"provider": "a"}) as (address, seen):
        assert chat(name).texts("test", HISTORY) == ["pong"]
    assert seen[0].headers["authorization"] == "Bearer dummy"


def test_pydantic_ai_knows_every_listed_provider():
    for provider in PROVIDERS:
        with contextlib.suppress(ImportError):
            infer_provider_class(provider)


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("antropic:m", "Did you mean 'anthropic'?"),
        ("gemini:m", "Did you mean 'google'?"),
        ("groq", "after 'groq:'"),
        ("qqq:m", "openrouter"),
    ],
)
def test_an_unknown_provider_gets_a_suggestion(name, hint):
    error = failure(chat, name)
    assert error.code == "unknown_model" and hint in error.message


def test_a_missing_package_gets_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai.providers.groq", None)
    assert 'pip install "pydantic-ai-slim[groq]"' in failure(chat, "groq:m").message
    monkeypatch.setitem(sys.modules, "lakewright.models.hosted", None)
    assert 'pip install ".[openai]"' in failure(chat, "deepseek:m").message
    assert failure(chat, "qqq:m").code == "unknown_model"


@pytest.mark.parametrize("name", ["openai:some-model", "google:some-model", "bedrock:some-model"])
def test_a_token_limit_is_sent_only_if_the_user_set_one(name, monkeypatch):
    with serve(reply) as (address, seen):
        monkeypatch.setenv(ADDRESSES[name], address)
        chat(name).texts("test", HISTORY)
        chat(name, reply_tokens=777).texts("test", HISTORY, 50)
    assert b"max" not in seen[0].body and b"temperature" not in seen[0].body
    assert b"777" in seen[1].body


def test_a_stated_context_leaves_room_for_a_prompt():
    assert chat("openai:m", context_tokens=8192).prompt_characters == 9216
    assert chat("openai:m", context_tokens=8192, reply_tokens=16_000).prompt_characters > 0


@pytest.mark.parametrize("name", ["openai:some-model", "anthropic:some-model", "google:some-model"])
@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_passing_fault_is_retried(name, status, monkeypatch):
    fault = (status, {"error": {"code": status, "message": "Later."}})
    with serve(lambda request: fault if len(seen) < 3 else reply(request)) as (address, seen):
        monkeypatch.setenv(ADDRESSES[name], address)
        assert chat(name).texts("test", HISTORY) == ["pong"]


@pytest.mark.parametrize(
    ("status", "code", "headers", "tries", "advice"),
    [
        (429, "insufficient_quota", {}, 1, "billing"),
        (429, "rate_limit_exceeded", {}, 4, "lower workers"),
        (429, "rate_limit_exceeded", {"Retry-After": 900}, 1, "in 900 s"),
        (503, "overloaded", {}, 4, "overloaded"),
        (408, "timeout", {}, 3, "did not answer in time"),
        (504, "timeout", {}, 3, "did not answer in time"),
        (404, "model_not_found", {}, 1, "model's name"),
        (400, "context_length_exceeded", {}, 1, "context_tokens"),
    ],
)
def test_each_failure_gets_its_own_advice(status, code, headers, tries, advice, monkeypatch):
    body = {"error": {"code": code, "type": code, "message": "No."}}
    with serve(lambda request: (status, body, headers)) as (address, seen):
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        assert advice in failure(chat("openai:m").texts, "test", HISTORY).message
    assert len(seen) == tries


def declined(request):
    body = reply(request)
    if "choices" in body:
        body["choices"][0]["message"] |= {"content": None, "refusal": "I cannot."}
    elif "candidates" in body:
        body = {"promptFeedback": {"blockReason": "SAFETY"}}
    elif "content" in body:
        body |= {"content": [], "stop_reason": "refusal"}
    else:
        body["stopReason"] = "guardrail_intervened"
    return body


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "bedrock"])
def test_a_refusal_is_not_an_empty_reply(provider, monkeypatch):
    name = f"{provider}:some-model"
    with serve(declined) as (address, _):
        monkeypatch.setenv(ADDRESSES[name], address)
        assert "declined to answer" in failure(chat(name).drawn, "test", HISTORY).message


def test_a_malformed_call_from_gemini_is_asked_for_again(monkeypatch):
    malformed = {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}
    with serve(lambda request: reply(request) if seen[1:] else malformed) as (address, seen):
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", address)
        assert chat("google:m").turn("test", HISTORY, [LOOK]).text == "pong"


def test_the_time_limit_holds_for_a_blocking_sdk(monkeypatch):
    release = threading.Event()
    with serve(lambda request: release.wait(60) and reply(request)) as (address, _):
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        error = failure(chat("bedrock:m", model_seconds=1).texts, "test", HISTORY)
        release.set()
    assert error.code == "model_limit"


@pytest.mark.parametrize(
    ("loaded", "details", "expected"),
    [
        ({"context_length": 65536}, {"model_info": {"qwen3.context_length": 262144}}, 65536),
        ({}, {"parameters": "stop x\nnum_ctx    16384"}, 16384),
        ({}, {"model_info": {"qwen3.context_length": 262144}}, 4096),
        ({}, {"remote_host": "h", "model_info": {"qwen3.context_length": 262144}}, 262144),
    ],
)
def test_ollama_is_asked_for_the_context_it_serves(loaded, details, expected, monkeypatch):
    running = []

    def ollama(request):
        if request.path == "/api/generate":
            running.append({"name": "qwen3:latest"} | loaded)
        return details if request.path == "/api/show" else {"models": running}

    with serve(ollama) as (address, _):
        monkeypatch.setenv("OLLAMA_BASE_URL", f"{address}/v1")
        assert chat("ollama:qwen3").model.context_tokens == expected


class Count(BaseModel):
    n: int


def test_a_small_ollama_model_gets_its_aids_and_no_room_to_think(monkeypatch):
    with serve(lambda request: chat_completion({"n": 1})) as (address, seen):
        monkeypatch.setenv("OLLAMA_BASE_URL", address)
        talk = chat("ollama:qwen3", context_tokens=8192)
        talk.texts("test", HISTORY, 200, opening="SELECT", stop=[";"], pattern=".*")
        talk.texts("test", HISTORY, 200, samples=3, opening="```python\n", stop=["\n```"])
        talk.typed("test", HISTORY, Count)
    likeliest, varied, typed = map(sent, seen)
    assert seen[0].path == "/v1/chat/completions"
    assert (likeliest["stop"], likeliest["temperature"]) == ([";"], 0)
    assert (likeliest["reasoning_effort"], likeliest["max_tokens"]) == ("none", 8192)
    assert varied["temperature"] > 0 and "stop" not in varied
    assert "n" in typed["response_format"]["json_schema"]["schema"]["properties"]


@pytest.mark.parametrize(
    "outcome",
    [
        (400, {"error": {"message": "No stop."}}),
        chat_completion(""),
    ],
)
def test_aids_that_get_in_the_way_are_left_out(outcome, monkeypatch):
    with serve(lambda r: outcome if "stop" in sent(r) else reply(r)) as (address, seen):
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        talk = chat("openai:m", context_tokens=8192)
        for _ in range(2):
            assert talk.texts("test", HISTORY, 200, stop=[";"]) == ["pong"]
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("status", "questions"), [("planned", []), ("failed", []), ("needs_input", ["Which?"])]
)
def test_every_ending_states_calls_and_tokens(status, questions):
    record = Record(
        command="build",
        run_id="1",
        status=status,
        questions=[Notice("unclear", None, text) for text in questions],
        usage=Usage(model_calls=2, input_tokens=1000, output_tokens=200),
    )
    assert ending(record).plain.endswith("odel calls: 2, 1,200 tokens")
