"""Hosted models, through pydantic-ai."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from dataclasses import dataclass, field
from threading import Thread
from typing import Any, TypeVar

from pydantic_ai import Embedder, ModelSettings, ToolDefinition
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelEmptyResponseError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition

from lakewright.core.errors import LakewrightError, ModelError
from lakewright.core.progress import Event, Progress
from lakewright.core.settings import Limits
from lakewright.models import failures, ollama
from lakewright.models.clients import is_own_server, open_client
from lakewright.models.history import History, to_message
from lakewright.models.protocol import Reply, Request

T = TypeVar("T")
_USUAL_CONTEXT_TOKENS = 128_000
_REPLY_ROOM = 16_000  # tokens that prompts leave free; the provider is not told
_TEMPERATURE = 0.8


@dataclass
class _Aids:
    """Optional settings that steer a reply. A call works without them."""

    settings: ModelSettings = field(default_factory=ModelSettings)
    schema: dict[str, Any] | None = None


class Hosted:
    def __init__(self, provider: str, name: str, limits: Limits, progress: Progress) -> None:
        self._provider, self._name = provider, name
        self._limits, self._progress = limits, progress
        self.name = f"{provider}:{name}"
        self._facts = open_client(provider, name)  # each call opens a client in its own event loop
        self._history = History()
        self._failed_aids: list[_Aids] = []
        self.context_tokens = limits.context_tokens or self._find_context_tokens()
        self.reply_tokens = limits.reply_tokens or min(_REPLY_ROOM, self.context_tokens // 4)

    def _find_context_tokens(self) -> int:
        if self._provider != "ollama":
            return self._facts.context_window or _USUAL_CONTEXT_TOKENS
        self._progress(Event("model", f"loading {self.name}"))
        tokens = ollama.context_tokens(self._name)
        self._progress(Event("model", f"using {tokens:,} tokens of context", finished=True))
        return tokens

    def complete(self, request: Request) -> Reply:
        try:
            responses = self._ask(request, time.monotonic() + request.seconds)
        except (TimeoutError, LakewrightError):
            raise
        except Exception as error:  # each provider's SDK has errors of its own
            address = self._facts.base_url
            raise failures.explain(error, self._provider, self._name, address) from None
        response = responses[-1]
        input_tokens = sum(each.usage.input_tokens for each in responses)
        output_tokens = sum(each.usage.output_tokens for each in responses)
        if response.finish_reason == "content_filter":
            raise failures.refusal(response, self.name)
        if response.finish_reason == "length":
            return Reply([], input_tokens, output_tokens)
        if request.tools:
            self._history.keep(response)
        message = to_message(response)
        return Reply([message.text], input_tokens, output_tokens, message.calls)

    def _ask(self, request: Request, deadline: float) -> list[ModelResponse]:
        """Ask with aids, and again without if they got in the way. The last response counts."""
        aids = self._aids(request)
        if aids == _Aids() or aids in self._failed_aids:
            return [self._send_with_retries(request, _Aids(), deadline)]
        responses = []
        try:
            responses.append(self._send_with_retries(request, aids, deadline))
            if "stop_sequences" not in aids.settings or not _stopped_early(responses[0]):
                return responses
        except Exception as error:
            if not failures.may_be_a_setting(error):
                raise
        responses.append(self._send_with_retries(request, _Aids(), deadline))
        self._failed_aids.append(aids)
        return responses

    def _aids(self, request: Request) -> _Aids:
        """Only a request for a short reply is steered. Others get the model's own defaults."""
        aids, profile = _Aids(), self._facts.profile
        is_short = bool(request.opening) or request.max_tokens < self.reply_tokens
        if profile.get("supports_json_schema_output") and (
            is_short or is_own_server(self._provider)
        ):
            aids.schema = request.json_schema
        if not is_short:
            return aids
        if self._provider == "ollama":
            aids.settings["extra_body"] = {"reasoning_effort": "none"}
        elif profile.get("supports_thinking"):
            return aids  # such models refuse a temperature, and a stop could end their thinking
        aids.settings["temperature"] = _TEMPERATURE if request.samples else 0
        # The model writes the opening itself here, so a stop that matches it would end the reply.
        stops = [stop for stop in request.stop if stop not in f"\n{request.opening}"]
        if stops and "stop_sequences" not in self._facts.unsupported_settings:
            aids.settings["stop_sequences"] = stops
        return aids

    def _send_with_retries(self, request: Request, aids: _Aids, deadline: float) -> ModelResponse:
        retries = itertools.count()
        while True:
            try:
                return _run(self._send(request, aids), deadline - time.monotonic())
            except Exception as error:
                wait = None if self._sdk_retries else failures.retry_wait(error, next(retries))
                if wait is None or time.monotonic() + wait >= deadline:
                    raise
            if wait > 1:
                text = f"{self.name} is busy; trying again in {wait:.0f} s"
                self._progress(Event("waiting", text, finished=True))
            time.sleep(wait)

    @property
    def _sdk_retries(self) -> bool:
        """Whether the SDK retries in a way that cannot be turned off, as Bedrock's does."""
        return "max_retries" in self._facts.unsupported_settings

    async def _send(self, request: Request, aids: _Aids) -> ModelResponse:
        async with open_client(self._provider, self._name) as client:
            response = await model_request(
                client,
                self._history.translate(request.messages),
                model_settings=self._settings(request) | aids.settings,
                model_request_parameters=_parameters(request, aids.schema),
                instrument=False,
            )
        if response.finish_reason == "error" and not (response.text or response.tool_calls):
            reason = (response.provider_details or {}).get("finish_reason", "an error")
            raise ModelEmptyResponseError(self._name, f"its reply ended with {reason}")
        return response

    def _settings(self, request: Request) -> ModelSettings:
        """Where a provider requires a token limit, pydantic-ai sends the model's own maximum."""
        settings = ModelSettings()
        if request.tools:  # a loop resends its history; a single call would only pay for the write
            settings["cache"] = True
        if not self._sdk_retries:
            settings["max_retries"] = 0
        if self._limits.reply_tokens:
            settings["max_tokens"] = self._limits.reply_tokens
        elif self._provider == "ollama":  # or a model that repeats itself runs past its context
            settings["max_tokens"] = self.context_tokens
        return settings


def embed_hosted(name: str, text: str) -> list[float]:
    try:
        return list(_run(Embedder(name, instrument=False).embed_query(text), None).embeddings[0])
    except Exception as error:  # its text may quote the key
        cause = getattr(error, "status_code", None) or type(error).__name__
        fix = "Check vector_model in lakewright.toml, and that provider's key."
        raise ModelError("model_failed", f"{name} gave no vector ({cause}). {fix}") from None


def _parameters(request: Request, schema: dict[str, Any] | None) -> ModelRequestParameters:
    tools = [
        ToolDefinition(
            name=tool.name,
            description=tool.description,
            parameters_json_schema=tool.schema,
            strict=False,
        )
        for tool in request.tools
    ]
    if schema is None:
        return ModelRequestParameters(function_tools=tools)
    shape = OutputObjectDefinition(schema, name="reply", strict=False)
    return ModelRequestParameters(function_tools=tools, output_mode="native", output_object=shape)


def _stopped_early(response: ModelResponse) -> bool:
    """Whether the reply ended before any answer, as when a stop sequence matches in thinking."""
    is_empty = not (response.text or "").strip()
    return is_empty and response.finish_reason not in ("length", "content_filter")


def _run(work: Coroutine[Any, Any, T], seconds: float | None) -> T:
    """Run on a thread with its own event loop, since the caller's may already be running."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(asyncio.run(asyncio.wait_for(work, seconds)))
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome.result(seconds)  # a blocking SDK, such as Bedrock's, ignores the loop's limit
