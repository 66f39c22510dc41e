"""What a model is, and what is recorded of each call to one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from pydantic import BaseModel


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    text: str


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    max_tokens: int
    seconds: float
    samples: int = 0  # 0 asks for the likeliest reply; more, for that many varied ones
    # Aids for a model that decodes locally. Others ignore them.
    json_schema: dict[str, Any] | None = None
    opening: str = ""  # how the reply must start
    stop: Sequence[str] = ()
    pattern: str = ""  # a regular expression for the rest of the reply


@dataclass(frozen=True)
class Reply:
    texts: list[str]  # without any that were cut off at the token limit
    input_tokens: int
    output_tokens: int


class Model(Protocol):
    name: str
    context_tokens: int
    reply_tokens: int

    def complete(self, request: Request) -> Reply:
        """Raise ``ModelError`` if there is no reply."""


class Usage(BaseModel):
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Exchange(BaseModel):
    model: str
    purpose: str
    messages: list[Message]
    replies: list[str] = []
    error: str | None = None
    seconds: float = 0
