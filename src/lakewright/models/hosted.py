"""Hosted models, through pydantic-ai. Each provider's own variables hold its key and address."""

from __future__ import annotations

import asyncio
import os
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread

from pydantic_ai import Embedder, ModelSettings, ToolDefinition, exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters, infer_model

from lakewright.core.errors import ModelError
from lakewright.models.history import History, to_message
from lakewright.models.protocol import Reply, Request

_NEEDS = {
    "openai": "OPENAI_API_KEY (or OPENAI_BASE_URL, for a server of your own)",
    "anthropic": "ANTHROPIC_API_KEY",
    "google": "GOOGLE_API_KEY",
    "bedrock": "AWS_DEFAULT_REGION and your AWS credentials",
    "ollama": "OLLAMA_BASE_URL",
}
_OLLAMA_URL = "http://localhost:11434/v1"
# Ollama cuts long prompts without a word, so it is taken for a small model unless told otherwise.
_CONTEXT_TOKENS = {"ollama": 8192}
_USUAL_CONTEXT_TOKENS, _REPLY_TOKENS = 128_000, 16_000


class Hosted:
    def __init__(self, provider: str, name: str) -> None:
        self._provider, self._name = provider, name
        self.name = f"{provider}:{name}"
        self._history = History()
        stated = self._client().context_window
        self.context_tokens = _CONTEXT_TOKENS.get(provider) or stated or _USUAL_CONTEXT_TOKENS
        self.reply_tokens = min(_REPLY_TOKENS, self.context_tokens // 4)

    def complete(self, request: Request) -> Reply:
        """On a thread with its own event loop, since the caller's may already be running."""
        outcome: Future[Reply] = Future()

        def call() -> None:
            try:
                outcome.set_result(
                    asyncio.run(asyncio.wait_for(self._ask(request), request.seconds))
                )
            except Exception as error:
                outcome.set_exception(error)

        Thread(target=call, daemon=True).start()
        try:
            return outcome.result()
        except (TimeoutError, ModelError):
            raise
        except Exception as error:  # each provider's SDK has errors of its own
            raise self._explain(error) from None

    async def _ask(self, request: Request) -> Reply:
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.schema,
                strict=False,
            )
            for tool in request.tools
        ]
        async with self._client() as model:
            response = await model_request(
                model,
                self._history.translate(request.messages),
                model_settings=ModelSettings(max_tokens=self.reply_tokens, cache=bool(tools)),
                model_request_parameters=ModelRequestParameters(function_tools=tools),
                instrument=False,
            )
        usage = response.usage
        if response.finish_reason == "length":
            return Reply([], usage.input_tokens, usage.output_tokens)
        if tools:
            self._history.keep(response)
        message = to_message(response)
        return Reply([message.text], usage.input_tokens, usage.output_tokens, message.calls)

    def _client(self) -> Model:
        provider = self._provider
        try:
            if provider == "ollama":
                from pydantic_ai.models.ollama import OllamaModel
                from pydantic_ai.providers.ollama import OllamaProvider

                address = os.environ.get("OLLAMA_BASE_URL", _OLLAMA_URL)
                return OllamaModel(self._name, provider=OllamaProvider(address))
            if provider == "openai" and os.environ.get("OPENAI_BASE_URL"):
                provider = "openai-chat"  # what vLLM and llama.cpp speak
            return infer_model(f"{provider}:{self._name}")
        except exceptions.UserError:
            raise self._missing_key() from None

    def _missing_key(self) -> ModelError:
        return ModelError("missing_key", f"{self.name} needs {_NEEDS[self._provider]} to be set.")

    def _explain(self, error: Exception) -> ModelError:
        needs = _NEEDS[self._provider]
        if "NoCredentials" in type(error).__name__ + type(error.__cause__).__name__:
            return self._missing_key()
        if isinstance(error, exceptions.ModelAuthenticationError):  # its text may quote the key
            return ModelError("model_refused", f"{self.name} refused the login. Check {needs}.")
        if isinstance(error, exceptions.ModelConnectionError):
            address = self._client().base_url or "its server"
            message = f"{self.name} could not be reached at {address}. Check that it is running."
            return ModelError("model_unreachable", message)
        if isinstance(error, exceptions.ModelContextWindowExceededError):
            fix = "Set context_tokens under [limits] in lakewright.toml to its real size."
            return ModelError("prompt_too_long", f"The prompt is too long for {self.name}. {fix}")
        fix = "Check the model's name, or try again later."
        return ModelError("model_failed", f"{self.name} failed: {str(error)[:400]}. {fix}")


def embed_hosted(name: str, text: str) -> list[float]:
    try:
        with ThreadPoolExecutor(1) as thread:  # the caller's event loop may be running
            embedding = Embedder(name, instrument=False).embed_query(text)
            return list(thread.submit(asyncio.run, embedding).result().embeddings[0])
    except Exception as error:  # its text may quote the key
        cause = getattr(error, "status_code", None) or type(error).__name__
        fix = "Check vector_model in lakewright.toml, and that provider's key."
        raise ModelError("model_failed", f"{name} gave no vector ({cause}). {fix}") from None
