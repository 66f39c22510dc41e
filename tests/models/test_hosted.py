"""Each provider's real client, against a loopback stand-in that speaks its protocol."""

import asyncio
import threading

import pytest

from lakewright.core.progress import silent
from lakewright.core.settings import Limits, load_settings
from lakewright.models import choose_model
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message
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
