"""Each provider's real client, against a loopback stand-in that speaks its protocol."""

import asyncio
import json
import threading

import pytest

from lakewright.core.progress import silent
from lakewright.core.settings import Limits, load_settings
from lakewright.models import choose_model
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message, ToolCall, ToolSpec
from tests.support.tools import failure
from tests.support.web import chat_completion, serve

ADDRESSES = {
    "openai:some-model": "OPENAI_BASE_URL",
    "ollama:some-model": "OLLAMA_BASE_URL",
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


def reply(request, cut_off=False):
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
    assert request.path.endswith("/converse")
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": "pong"}]}},
        "stopReason": "max_tokens" if cut_off else "end_turn",
        "usage": {"inputTokens": 7, "outputTokens": 3, "totalTokens": 10},
    }


def chat(name, **limits):
    return Chat(choose_model(name, load_settings(), silent), Limits(**limits))


@pytest.mark.parametrize("name", ADDRESSES)
def test_a_reply_its_usage_and_one_that_is_cut_off(name, monkeypatch):
    with serve(lambda request: reply(request, cut_off=len(seen) > 1)) as (address, seen):
        monkeypatch.setenv(ADDRESSES[name], address)
        talk = chat(name)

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
    ],
)
def test_a_missing_key_names_its_variable(name, unset, monkeypatch):
    for variable in unset:
        monkeypatch.delenv(variable)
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
        ("anthropic:claude-sonnet-4-5", "ANTHROPIC_BASE_URL", [SIGNATURE, "cache_control"]),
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
    with serve(lambda request: answers.pop(0)(request)) as (address, seen):
        monkeypatch.setenv(variable, address)
        talk = chat(name)
        turn = talk.turn("test", HISTORY, [LOOK])
        assert turn.text == ""
        assert [call.arguments for call in turn.calls] == [{"table": "a"}, {"table": "b"}]
        results = [Message("tool", f"rows {n}", call_id=c.id) for n, c in enumerate(turn.calls)]
        last = talk.turn("test", [*HISTORY, turn, *results], [LOOK])
    assert last == Message("assistant", "pong")
    sent = seen[-1].body.decode()
    for text in ["Look at a table.", "rows 0", "rows 1", *expected]:
        assert text in sent
    assert '"strict":true' not in sent.replace(" ", "")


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
