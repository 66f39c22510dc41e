"""Ask an Ollama server how much context it gives a model. It cuts longer prompts silently."""

from __future__ import annotations

import os
import re
from typing import Any

import requests

_DEFAULT_CONTEXT_TOKENS = 4096  # Ollama's own, with less than 24 GiB of video memory
_CONNECT_SECONDS, _LOAD_SECONDS = 5, 300


def base_url() -> str:
    """The server's OpenAI-compatible address."""
    address = os.environ.get("OLLAMA_BASE_URL") or "http://localhost:11434"
    return address.rstrip("/").removesuffix("/v1") + "/v1"


def context_tokens(model: str) -> int:
    """The context that the model runs with, which is often far less than it was trained for."""
    try:
        return _loaded_context(model) or _context_once_loaded(model) or _DEFAULT_CONTEXT_TOKENS
    except (requests.RequestException, ValueError, LookupError, TypeError, AttributeError):
        return _DEFAULT_CONTEXT_TOKENS  # the first real call says what is wrong with the server


def _context_once_loaded(model: str) -> int | None:
    details = _call("show", model=model)
    if details.get("remote_host") or re.search(r"[:-]cloud$", model) or _is_cloud():
        lengths = (v for k, v in details["model_info"].items() if k.endswith(".context_length"))
        return next(map(int, lengths), None)  # cloud models run at their full length
    _call("generate", model=model, stream=False)  # with no prompt, this only loads it
    stated = re.search(r"^num_ctx\s+(\d+)", details.get("parameters", ""), re.M)
    return _loaded_context(model) or (int(stated[1]) if stated else None)


def _loaded_context(model: str) -> int | None:
    if _is_cloud():
        return None
    for loaded in _call("ps").get("models") or []:
        if loaded["name"].lower() in (model.lower(), f"{model.lower()}:latest"):
            return int(loaded.get("context_length", 0))  # older servers leave it out
    return None


def _is_cloud() -> bool:
    return base_url() == "https://ollama.com/v1"


def _call(action: str, **body: object) -> Any:
    key = os.environ.get("OLLAMA_API_KEY")
    response = requests.request(
        "POST" if body else "GET",
        f"{base_url().removesuffix('/v1')}/api/{action}",
        json=body or None,
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=(_CONNECT_SECONDS, _LOAD_SECONDS),
    )
    response.raise_for_status()
    return response.json()
