"""What to do when a hosted model's call fails: wait and retry, or tell the user what to change."""

from __future__ import annotations

from pydantic_ai import exceptions
from pydantic_ai.messages import ModelResponse

from lakewright.core.errors import ModelError
from lakewright.models.clients import LOGINS, lacks_credentials, missing_key

_BUSY_WAITS = (2, 8, 30)  # seconds before each retry
_FAULT_WAITS = (0.5, 1)
_LONGEST_WAIT = 120
_LIMITS = "under [limits] in lakewright.toml"
_OTHER_MODEL = "Try again later, or name another model with --model."


def retry_wait(error: Exception, retries: int) -> float | None:
    """Seconds to wait before the next try, or None to give up."""
    waits: tuple[float, ...]
    if isinstance(error, exceptions.ModelRateLimitError | exceptions.ModelUnavailableError):
        waits = _BUSY_WAITS
    elif isinstance(
        error,
        exceptions.ModelServerError
        | exceptions.ModelConnectionError
        | exceptions.ModelEmptyResponseError,
    ):
        waits = _FAULT_WAITS
    else:
        return None
    if retries >= len(waits):
        return None
    if error.retry_after is None:
        return waits[retries]
    return error.retry_after if error.retry_after <= _LONGEST_WAIT else None


def may_be_a_setting(error: Exception) -> bool:
    """Whether the same prompt might pass without the optional settings that went with it."""
    other_causes = (
        exceptions.ModelAuthenticationError,
        exceptions.ModelNotFoundError,
        exceptions.ModelContextWindowExceededError,
    )
    if isinstance(error, exceptions.ModelRequestRejectedError):
        return not isinstance(error, other_causes)
    # Ollama and llama.cpp answer 500 to a schema that they cannot compile.
    return isinstance(error, exceptions.ModelHTTPError) and error.status_code == 500


def explain(error: Exception, provider: str, name: str, address: str | None) -> ModelError:
    model = f"{provider}:{name}"
    if lacks_credentials(error):
        return missing_key(provider, name)
    match error:
        case exceptions.ModelAuthenticationError():  # its text may quote the key
            login = LOGINS.get(provider, f"your key for {provider}")
            message = f"refused the login. Check {login}, and that it may use this model."
            return ModelError("model_refused", f"{model} {message}")
        case exceptions.ModelQuotaExceededError():
            fix = f"Check your plan and billing with {provider}, or name another model."
            return ModelError("model_refused", f"{model} has no quota or credit left. {fix}")
        case exceptions.ModelRateLimitError():
            wait = f"{error.retry_after:.0f} s" if error.retry_after else "a minute"
            fix = f"Try again in {wait}, or lower workers {_LIMITS}."
            return ModelError("model_unavailable", f"{model} is at its rate limit. {fix}")
        case exceptions.ModelUnavailableError():
            message = f"{model} is overloaded or down. {_OTHER_MODEL}"
            return ModelError("model_unavailable", message)
        case _ if _is_slow(error):
            fix = "Try again, ask for less at once, or name a faster model with --model."
            return ModelError("model_unavailable", f"{model} did not answer in time. {fix}")
        case exceptions.ModelConnectionError():
            message = f"could not be reached at {address or 'its server'}."
            fix = "Check the address, your network, and that the server is running."
            return ModelError("model_unreachable", f"{model} {message} {fix}")
        case exceptions.ModelContextWindowExceededError():
            fix = f"Set context_tokens {_LIMITS} to its real size."
            return ModelError("prompt_too_long", f"The prompt is too long for {model}. {fix}")
        case exceptions.ModelNotFoundError() if provider == "ollama":
            fix = f"Check the model's name, or run: ollama pull {name}"
        case exceptions.ModelNotFoundError():
            fix = "Check the model's name, and that your account may use it."
        case exceptions.ModelRequestRejectedError():
            fix = f"Check the model's name, and reply_tokens if it is set {_LIMITS}."
        case _:
            fix = _OTHER_MODEL
    return ModelError("model_failed", f"{model} failed: {str(error)[:400].rstrip('.')}. {fix}")


def refusal(response: ModelResponse, model: str) -> ModelError:
    details = response.provider_details or {}
    reason = details.get("refusal") or details.get("block_reason") or details.get("finish_reason")
    return ModelError(
        "bad_reply",
        f"{model} declined to answer, or its content filter stopped the reply "
        f"({str(reason or 'no reason given')[:300]}). Reword the request, keep values out of the "
        "prompt with --share schema, or name another model with --model.",
    )


def _is_slow(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelTimeoutError):
        return error.phase != "connect"
    return isinstance(error, exceptions.ModelHTTPError) and error.status_code == 504
