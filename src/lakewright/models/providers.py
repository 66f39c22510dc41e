"""The names of hosted providers, and what to install for each. This loads no provider's SDK."""

from __future__ import annotations

from lakewright.core.errors import LakewrightError, UsageError, missing_extra, suggest

# Provider -> the pydantic-ai extra that it needs. Any other that pydantic-ai knows works too.
_OWN_SDK = ("anthropic", "google", "bedrock", "groq", "mistral", "cohere", "xai", "bedrock-mantle")
_OPENAI_SDK = (
    "openai ollama azure openrouter deepseek vllm litellm huggingface together fireworks cerebras "
    "alibaba cloudflare moonshotai nebius ovhcloud sambanova snowflake vercel zai crusoe heroku "
    "meta otari stav github-copilot openai-chat openai-responses azure-responses"
)
PROVIDERS = {
    **{name: name for name in _OWN_SDK},
    **dict.fromkeys(("google-cloud", "google-interactions"), "google"),
    **dict.fromkeys(_OPENAI_SDK.split(), "openai"),
}
_LAKEWRIGHT_EXTRAS = ("openai", "anthropic", "google", "bedrock")
_OTHER_NAMES = {"gemini": "google", "vertex": "google-cloud", "claude": "anthropic", "grok": "xai"}


def unknown_model(name: str) -> UsageError:
    provider = name.partition(":")[0]
    if provider in PROVIDERS:
        hint = f"Add the model's name after '{provider}:'."
    elif provider in _OTHER_NAMES:
        hint = f"Did you mean '{_OTHER_NAMES[provider]}'?"
    else:
        hint = suggest(provider, ["local", *PROVIDERS], "providers")
    return UsageError("unknown_model", f"'{name}' is no model. Use local or PROVIDER:NAME. {hint}")


def missing_package(name: str) -> LakewrightError:
    """The error for a model whose provider's packages could not be imported."""
    provider = name.partition(":")[0].removeprefix("gateway/")
    extra = PROVIDERS.get(provider)
    if extra is None:
        return unknown_model(name)
    if extra in _LAKEWRIGHT_EXTRAS:
        return missing_extra(extra, f"The model {name}")
    command = f'pip install "pydantic-ai-slim[{extra}]"'
    return LakewrightError("missing_extra", f"The model {name} needs a package. Run: {command}")
