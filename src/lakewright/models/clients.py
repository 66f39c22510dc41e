"""Make pydantic-ai's client for a provider. Its own variables hold its key and address."""

from __future__ import annotations

import os
import re

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model

from lakewright.core.errors import ModelError
from lakewright.models import ollama
from lakewright.models.providers import unknown_model

_HUGGING_FACE_URL = "https://router.huggingface.co/v1"
LOGINS = {
    "openai": "OPENAI_API_KEY (or OPENAI_BASE_URL, for a server of your own)",
    "anthropic": "ANTHROPIC_API_KEY",
    "google": "GOOGLE_API_KEY",
    "google-cloud": "GOOGLE_CLOUD_PROJECT and your Google Cloud credentials",
    "bedrock": "AWS_DEFAULT_REGION and your AWS credentials",
    "azure": "AZURE_OPENAI_ENDPOINT, AZURE_OPENAI_API_KEY and, unless the endpoint ends in /v1, "
    "OPENAI_API_VERSION",
    "huggingface": "HF_TOKEN",
    "litellm": "LITELLM_PROXY_API_BASE (and LITELLM_PROXY_API_KEY, if the proxy has keys)",
}


def open_client(provider: str, name: str) -> Model:
    """Raises ``ImportError`` if the provider's package is not installed."""
    try:
        return _client(provider, name)
    except Exception as error:
        text = str(error)
        if lacks_credentials(error):
            raise missing_key(provider, name) from None
        if not isinstance(error, UserError | ValueError):
            raise
        if text.startswith("Unknown "):
            raise unknown_model(f"{provider}:{name}") from None
        variable = re.search(r"\b[A-Z]+(?:_[A-Z]+)+\b", text)
        if provider in LOGINS or variable:
            raise missing_key(provider, name, variable[0] if variable else "") from None
        raise ModelError("model_failed", f"{provider}:{name} cannot be used. {text}") from None


def is_own_server(provider: str) -> bool:
    """Whether this is a Chat Completions server that the user runs."""
    if provider == "openai":
        return bool(os.environ.get("OPENAI_BASE_URL"))
    return provider in ("ollama", "vllm")


def lacks_credentials(error: BaseException) -> bool:
    """AWS and Google Cloud look for credentials in several places, and have errors of their own."""
    names = {type(error).__name__, type(error.__cause__).__name__}
    return bool(names & {"NoCredentialsError", "DefaultCredentialsError"})


def missing_key(provider: str, name: str, variable: str = "") -> ModelError:
    needs = LOGINS.get(provider) or variable or "its credentials"
    return ModelError("missing_key", f"{provider}:{name} needs {needs} to be set.")


def _client(provider: str, name: str) -> Model:
    if provider == "ollama":
        from pydantic_ai.models.ollama import OllamaModel
        from pydantic_ai.providers.ollama import OllamaProvider

        return OllamaModel(name, provider=OllamaProvider(ollama.base_url()))
    if provider == "huggingface":  # pydantic-ai's client needs an older hub client than ours
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        router = OpenAIProvider(base_url=_HUGGING_FACE_URL, api_key=_required("HF_TOKEN"))
        return OpenAIChatModel(name, provider=router)
    if provider == "litellm":  # with no address, its client would send the prompt to OpenAI
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.litellm import LiteLLMProvider

        address, key = _required("LITELLM_PROXY_API_BASE"), os.environ.get("LITELLM_PROXY_API_KEY")
        return OpenAIChatModel(name, provider=LiteLLMProvider(api_base=address, api_key=key))
    if provider == "openai" and is_own_server(provider):
        provider = "openai-chat"  # what vLLM and llama.cpp speak
    return infer_model(f"{provider}:{name}")


def _required(variable: str) -> str:
    if not os.environ.get(variable):
        raise UserError(f"Set {variable}.")
    return os.environ[variable]
