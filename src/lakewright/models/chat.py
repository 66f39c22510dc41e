"""The one way to call a model: within limits, on the record, and with typed replies."""

from __future__ import annotations

import json
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from lakewright.core.errors import ModelError
from lakewright.core.progress import Event, Progress, silent
from lakewright.core.settings import Limits, explain
from lakewright.models.clock import clock_for
from lakewright.models.protocol import Exchange, Message, Model, Reply, Request, ToolSpec, Usage

T = TypeVar("T", bound=BaseModel)
TYPED_ATTEMPTS = 3
SMALL_CONTEXT_TOKENS = 8192
_ROWS_PER_CALL = 25
_SMALL_MODELS_LIST = 15  # beyond which it tends to repeat itself until it is cut off
_CHARACTERS_PER_TOKEN = 3  # on the safe side, for names and numbers
_counting = threading.Lock()


@dataclass
class Chat:
    model: Model
    limits: Limits = field(default_factory=Limits)
    usage: Usage = field(default_factory=Usage)
    exchanges: list[Exchange] = field(default_factory=list)
    progress: Progress = silent
    before_sending: Callable[[Exchange], None] = lambda exchange: None
    _calls: int = field(default=0, init=False)  # its own: ``usage`` may be shared with others

    @property
    def is_small(self) -> bool:
        """A model with little room is given one small decision at a time."""
        return self.model.context_tokens <= SMALL_CONTEXT_TOKENS

    @property
    def prompt_characters(self) -> int:
        """How much a prompt may hold, leaving room for a reply and for repairs."""
        context = self.model.context_tokens
        reply = min(self.model.reply_tokens, context // 2)
        return (context - reply) * _CHARACTERS_PER_TOKEN // 2

    @property
    def rows_per_call(self) -> int:
        """How many rows the model can judge in one call."""
        return 1 if self.is_small else _ROWS_PER_CALL

    def rows_per_reply(self, wanted: int) -> int:
        """How many of the rows wanted the model can list in one reply."""
        return min(wanted, _SMALL_MODELS_LIST) if self.is_small else wanted

    def texts(
        self, purpose: str, messages: Sequence[Message], max_tokens: int | None = None, **aids: Any
    ) -> list[str]:
        return self.call(purpose, messages, max_tokens, **aids).texts

    def turn(self, purpose: str, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Message:
        """The model's next message, in which it may call these tools."""
        reply = self.call(purpose, messages, tools=tools)
        return Message("assistant", reply.texts[0], reply.calls)

    def call(
        self, purpose: str, messages: Sequence[Message], max_tokens: int | None = None, **aids: Any
    ) -> Reply:
        """One call, giving at least one whole reply. ``aids`` are further ``Request`` fields."""
        seconds = self.limits.model_seconds - clock_for(self.usage).seconds
        if self._calls >= self.limits.model_calls:
            raise self._limit("model_calls")
        if self.usage.input_tokens + self.usage.output_tokens >= self.limits.model_tokens:
            raise self._limit("model_tokens")
        if seconds <= 0:
            raise self._limit("model_seconds")
        tokens = min(max_tokens or self.model.reply_tokens, self.model.reply_tokens)
        exchange = Exchange(model=self.model.name, purpose=purpose, messages=list(messages))
        with _counting:
            self.before_sending(exchange)
            self.exchanges.append(exchange)
            self.usage.model_calls += 1
            self._calls += 1
        self.progress(Event(purpose, f"asking {self.model.name}"))
        started = time.monotonic()
        try:
            reply = self._complete(replace(Request(messages, tokens, seconds), **aids))
            exchange.replies = [str(Message("assistant", t, reply.calls)) for t in reply.texts]
        except ModelError as error:
            exchange.error = error.message
            raise
        finally:
            exchange.seconds = round(time.monotonic() - started, 3)
            text = f"{exchange.seconds:.0f} s"
            self.progress(Event(purpose, text, finished=True, failed=bool(exchange.error)))
        return reply

    def drawn(
        self, purpose: str, messages: Sequence[Message], max_tokens: int | None = None, **aids: Any
    ) -> list[str]:
        """The same for a caller that tries again: a reply that ran past its room is no reply."""
        try:
            return self.texts(purpose, messages, max_tokens, **aids)
        except ModelError as error:
            if error.code != "reply_cut_off":
                raise
            return []

    def typed(
        self,
        purpose: str,
        messages: Sequence[Message],
        shape: type[T],
        accept: Callable[[T], object] = lambda reply: None,
    ) -> T:
        """A reply of this shape. ``accept`` may send one back by raising ``ValueError``."""
        schema = shape.model_json_schema()
        form = f"\n\nReply with one JSON object of this schema:\n{json.dumps(schema)}"
        history = [*messages[:-1], replace(messages[-1], text=messages[-1].text + form)]
        for _ in range(TYPED_ATTEMPTS):
            text = self.texts(purpose, history, json_schema=schema)[0]
            try:
                reply = shape.model_validate(find_json(text))
                accept(reply)
                return reply
            except ValueError as error:
                fault = explain(error, shape) if isinstance(error, ValidationError) else str(error)
                history += [Message("assistant", text), Message("user", f"{fault} Reply again.")]
        message = f"{self.model.name} gave no usable reply in {TYPED_ATTEMPTS} tries. {fault}"
        raise ModelError("bad_reply", f"{message} Try a stronger model with --model.")

    def _complete(self, request: Request) -> Reply:
        try:
            with clock_for(self.usage).running():
                reply = self.model.complete(request)
        except TimeoutError:
            raise self._limit("model_seconds") from None
        with _counting:
            self.usage.input_tokens += reply.input_tokens
            self.usage.output_tokens += reply.output_tokens
        if not reply.texts:
            raise self.cut_off()
        return reply

    def cut_off(self) -> ModelError:
        return ModelError(
            "reply_cut_off",
            f"The reply of {self.model.name} was cut off at its token limit. Ask for less at "
            "once, or set a higher reply_tokens under [limits] in lakewright.toml.",
        )

    def _limit(self, name: str) -> ModelError:
        limit = f"{name} = {getattr(self.limits, name):g}"
        fix = "Raise it under [limits] in lakewright.toml."
        return ModelError("model_limit", f"The model's limit of {limit} was reached. {fix}")


def without_thinking(text: str) -> str:
    return re.split(r"</think(?:ing)?>", text)[-1].strip()


def unfenced(text: str) -> str:
    """The last fenced block of a reply, or all of it if there is none."""
    text = without_thinking(text)
    blocks = re.findall(r"^[ \t]*```[\w-]*[ \t]*\n(.*?)(?:```|\Z)", text, re.S | re.M)
    return str(blocks[-1] if blocks else text.split("```")[0]).strip()


def find_json(text: str) -> Any:
    for candidate in (without_thinking(text), unfenced(text)):
        try:
            return json.JSONDecoder().raw_decode(candidate, candidate.index("{"))[0]
        except ValueError:
            continue
    raise ValueError("The reply holds no valid JSON object.")
