"""The one loop: the model calls tools and reads what they say, until a call finishes the job.

Limits, the audit log and the record of every call belong to ``Chat``.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from lakewright.agents.briefing import Briefing
from lakewright.core.errors import LakewrightError, ModelError, NeedsInput, Unanswerable, suggest
from lakewright.core.settings import explain
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message, ToolCall, ToolSpec

T = TypeVar("T")
Arguments = TypeVar("Arguments", bound=BaseModel)

FAILED = "Failed."  # how the result of a call that failed begins
_NOT_THE_MODELS_FAULT = ("cancelled", "no_sandbox", "missing_extra")
_FORGOTTEN = "(Left out to save room. Call the tool again if you need this.)"


@dataclass(frozen=True)
class Observation:
    """What a tool says. After one that ``needs_a_look``, the same reply cannot finish."""

    text: str
    needs_a_look: bool = False
    error: LakewrightError | None = None


@dataclass(frozen=True)
class Finished(Generic[T]):
    value: T


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    run: Callable[[dict[str, Any]], Observation | Finished[Any]]
    finishes: bool = False


def tool(
    name: str,
    shape: type[Arguments],
    run: Callable[[Arguments], Observation | Finished[Any]],
    finishes: bool = False,
) -> Tool:
    """A tool whose arguments are the fields of ``shape``, and whose description is its docstring."""

    def parse_and_run(arguments: dict[str, Any]) -> Observation | Finished[Any]:
        try:
            parsed = shape.model_validate(arguments)
        except ValidationError as error:
            raise LakewrightError("bad_reply", explain(error, shape)) from None
        return run(parsed)

    return Tool(spec_of(name, shape.model_json_schema()), parse_and_run, finishes)


def spec_of(name: str, schema: dict[str, Any]) -> ToolSpec:
    description = " ".join(schema.pop("description", "").split())
    return ToolSpec(name, description, _without_titles(schema))


@dataclass
class Loop:
    chat: Chat
    briefing: Briefing
    tools: Sequence[Tool]
    most_turns: int = 40
    most_failures: int = 4  # turns in a row in which a call failed, or none was made

    def run(self, purpose: str, messages: Sequence[Message]) -> Any:
        """The value that a tool finishes with. If none does, the last failure is raised."""
        history, failures = list(messages), 0
        specs = [tool.spec for tool in self.tools]
        failure: LakewrightError | None = None
        for _ in range(self.most_turns):
            reply = self.chat.turn(purpose, _within(history, self.chat.prompt_characters), specs)
            history.append(reply)
            seen: list[Observation] = []
            for call in reply.calls:
                outcome = self._carry_out(call, any(one.needs_a_look for one in seen))
                if isinstance(outcome, Finished):
                    return outcome.value
                seen.append(outcome)
                history.append(Message("tool", outcome.text, call_id=call.id))
            if not reply.calls:
                names = ", ".join(spec.name for spec in specs)
                history.append(Message("user", f"Reply only by calling tools: {names}."))
            errors = [one.error for one in seen if one.error]
            if seen and not errors:
                failure, failures = None, 0
                continue
            failure, failures = errors[0] if errors else failure, failures + 1
            if failures == self.most_failures:
                break
        if failure:
            raise failure
        message = f"{self.chat.model.name} did not finish the job ({purpose})."
        fix = "Ask for less at once, or try a stronger model with --model."
        raise ModelError("bad_reply", f"{message} {fix}")

    def _carry_out(self, call: ToolCall, has_unread_news: bool) -> Observation | Finished[Any]:
        tools = {tool.spec.name: tool for tool in self.tools}
        try:
            if call.name not in tools:
                hint = suggest(call.name, tools, "tools")
                raise LakewrightError("unknown_tool", f"There is no tool '{call.name}'. {hint}")
            if isinstance(call.arguments, str):
                raise LakewrightError("bad_reply", "The arguments are not a valid JSON object.")
            if tools[call.name].finishes and has_unread_news:
                return Observation("Not done: read the results above first, then call it again.")
            return tools[call.name].run(call.arguments)
        except LakewrightError as error:
            if ends_the_work(error):
                raise
            return Observation(f"{FAILED} {self.briefing.error(error)}", True, error)


def ends_the_work(error: LakewrightError) -> bool:
    """Whether an error is for the user, since no other reply from the model could mend it."""
    is_for_user = isinstance(error, NeedsInput | Unanswerable | ModelError)
    return is_for_user or error.code in _NOT_THE_MODELS_FAULT


def _within(history: list[Message], budget: int) -> list[Message]:
    """Blank the oldest tool results until the history fits. A first prompt takes up to ``budget``,
    which is half of the model's room."""
    size = sum(len(str(message)) for message in history)
    last_reply = max((n for n, m in enumerate(history) if m.role == "assistant"), default=0)
    for position, message in enumerate(history[:last_reply]):
        if size > 2 * budget and message.role == "tool":
            history[position] = replace(message, text=_FORGOTTEN)
            size -= len(message.text) - len(_FORGOTTEN)
    return list(history)


def _without_titles(schema: Any) -> Any:
    """Pydantic repeats each name as a title, which only costs tokens."""
    if isinstance(schema, list):
        return [_without_titles(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _without_titles(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str))
    }
