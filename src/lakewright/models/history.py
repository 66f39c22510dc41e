"""Translate a conversation to pydantic-ai's messages, and its replies back."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from lakewright.models.protocol import Message, ToolCall


class History:
    """Keeps the provider's own form of each reply in a tool loop.

    It holds thinking blocks and signatures, which the provider wants back unchanged.
    """

    def __init__(self) -> None:
        self._originals: dict[tuple[str, ...], ModelResponse] = {}

    def keep(self, response: ModelResponse) -> None:
        self._originals[_key(to_message(response))] = response

    def translate(self, messages: Sequence[Message]) -> list[ModelMessage]:
        """Everything between two replies, such as the results of parallel calls, is one request."""
        tool_names: dict[str, str] = {}
        translated: list[ModelMessage] = []
        for message in messages:
            if message.role == "assistant":
                tool_names |= {call.id: call.name for call in message.calls}
                translated.append(self._originals.get(_key(message)) or _response(message))
                continue
            parts = [_request_part(message, tool_names)]
            if translated and isinstance(translated[-1], ModelRequest):
                translated[-1] = ModelRequest([*translated[-1].parts, *parts])
            else:
                translated.append(ModelRequest(parts))
        return translated


def to_message(response: ModelResponse) -> Message:
    calls = tuple(
        ToolCall(part.tool_call_id, part.tool_name, _arguments(part))
        for part in response.tool_calls
    )
    return Message("assistant", response.text or "", calls)


def _key(message: Message) -> tuple[str, ...]:
    """Call ids alone are not enough: some servers number each reply's calls from zero."""
    return (str(message), *(call.id for call in message.calls))


def _arguments(part: ToolCallPart) -> dict[str, object] | str:
    try:
        return copy.deepcopy(part.args_as_dict(raise_if_invalid=True))
    except (ValueError, AssertionError):  # not JSON, or not an object
        return str(part.args)


def _response(message: Message) -> ModelResponse:
    parts: list[ModelResponsePart] = [TextPart(message.text)] if message.text else []
    parts += [ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
    return ModelResponse(parts)


def _request_part(message: Message, tool_names: dict[str, str]) -> ModelRequestPart:
    if message.role == "tool":
        return ToolReturnPart(tool_names[message.call_id], message.text, message.call_id)
    if message.role == "system":
        return SystemPromptPart(message.text)
    return UserPromptPart(message.text)
