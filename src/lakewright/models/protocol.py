"""What a model is, and what is recorded of each call to one."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from pydantic import BaseModel


@dataclass(frozen=True)
class ToolSpec:
    """A tool, as a model is told of it."""

    name: str
    description: str
    schema: dict[str, Any]  # of its arguments, in JSON Schema


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any] | str  # text, if the model wrote no valid JSON object

    def __str__(self) -> str:
        return json.dumps({"tool": self.name, "arguments": self.arguments}, ensure_ascii=False)


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()  # that the assistant makes
    call_id: str = ""  # of the call that a tool's message answers

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.text, *map(str, self.calls)]))


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    max_tokens: int
    seconds: float
    samples: int = 0  # 0 asks for the likeliest reply; more, for that many varied ones
    tools: Sequence[ToolSpec] = ()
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
    calls: tuple[ToolCall, ...] = ()
    certainty: float = 1  # how likely the first text was among those that `pattern` allows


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
