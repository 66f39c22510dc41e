"""One decision at a time, with the reply held to the answers that are possible."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from lakewright.agents.loop import ends_the_work
from lakewright.core.errors import LakewrightError, ModelError
from lakewright.core.yaml import read_yaml
from lakewright.models.chat import Chat, find_json, without_thinking
from lakewright.models.protocol import Message

T = TypeVar("T")
VARIED_REPLIES = 4
SURE = 0.75  # the certainty from which a decision is acted on without asking
_LINE_TOKENS, _LISTED = 120, 12
_SPECIAL = frozenset("\\.^$|?*+()[]{}")


@dataclass(frozen=True)
class Choice:
    answer: str
    certainty: float


def choose(
    chat: Chat, purpose: str, messages: Sequence[Message], options: Iterable[str], opening: str = ""
) -> Choice:
    """One of the options, after ``opening``. A model that decodes locally can give no other; a
    hosted one is asked again, with the options listed."""
    allowed = list(dict.fromkeys(options))
    pattern = f"(?:{'|'.join(map(escaped, allowed))})"
    room = 8 + max(len(option.encode()) for option in allowed)
    history = list(messages)
    for _ in range(2):
        reply = chat.call(purpose, history, room, pattern=pattern, opening=opening)
        rest = without_thinking(reply.texts[0]).removeprefix(opening.strip()).strip()
        line = rest.partition("\n")[0].strip(" .\"'`").casefold()
        exact = [option for option in allowed if option.strip() == rest]
        alike = [option for option in allowed if option.strip().casefold() == line]
        begun = [option for option in allowed if f"{rest}\n".startswith(option.lstrip())]
        for option in exact or sorted(begun if opening else [], key=len, reverse=True) or alike:
            return Choice(option, reply.certainty)
        listed = " | ".join(option.strip() for option in allowed[:200])
        lead = f"So far you have:\n{opening}\nWhat comes next? " if opening.strip() else ""
        again = Message("user", f"{lead}Reply with just one of: {listed}")
        history += [Message("assistant", reply.texts[0]), again]
    message = f"{chat.model.name} chose none of the possible answers ({purpose})."
    raise ModelError("bad_reply", f"{message} Try a stronger model with --model.")


def escaped(text: str) -> str:
    """For the decoder's patterns, which take no backslash before a space or a hyphen."""
    return "".join(f"\\{character}" if character in _SPECIAL else character for character in text)


def complete(chat: Chat, purpose: str, messages: Sequence[Message], opening: str) -> str:
    """The rest of the line on which ``opening`` ends, or nothing if the model rambles."""
    label, history = opening.rpartition("\n")[2], list(messages)
    texts = chat.drawn(purpose, history, _LINE_TOKENS, opening=opening, stop=["\n"])
    if texts and not without_thinking(texts[0]).startswith(opening.strip()):  # it began anew
        again = f"So far you have:\n{opening}\nReply with just the rest of that last line."
        texts = chat.drawn(purpose, [*history, Message("user", again)], _LINE_TOKENS)
    rest = without_thinking("".join(texts)).removeprefix(opening.strip()).removeprefix(label)
    return rest.partition("\n")[0].strip()


def answer(chat: Chat, purpose: str, about: str, question: str, options: Sequence[str]) -> Choice:
    """One question about a text, with no examples."""
    listed = f" Answer with one of: {', '.join(options)}." if len(options) <= _LISTED else ""
    return choose(chat, purpose, [Message("user", f"{about}\n\n{question}{listed}")], options)


def one_of(chat: Chat, purpose: str, messages: Sequence[Message], options: Sequence[str]) -> Choice:
    """The first option is the usual one, and stands in if the model chooses none."""
    try:
        return choose(chat, purpose, messages, options)
    except ModelError as error:
        if error.code not in ("bad_reply", "reply_cut_off"):
            raise
        return Choice(options[0], 0)


def decided(chat: Chat, name: str, text: str, options: Sequence[str]) -> Choice:
    """The decision of this name in decisions.yaml."""
    return one_of(chat, name, after_examples(name, text), options)


def after_examples(name: str, text: str) -> list[Message]:
    """A decision's instruction and worked examples, and then the text to decide on."""
    messages = [Message("system", worked()[name]["instruction"])]
    for asked, reply in worked()[name]["examples"].items():
        messages += [Message("user", asked), Message("assistant", reply)]
    return [*messages, Message("user", text)]


@cache
def worked() -> Any:
    return read_yaml(Path(__file__).with_suffix(".yaml"))


def json_reply(
    chat: Chat, purpose: str, history: Sequence[Message], schema: dict[str, Any]
) -> dict[str, Any]:
    with suppress(ValueError):
        return dict(find_json(chat.texts(purpose, history, 300, json_schema=schema)[0]))
    return {}


def first_that_works(draw: Callable[..., list[str]], attempt: Callable[[str], tuple[T, str]]) -> T:
    """What the likeliest reply makes, or else the commonest result of several varied ones.

    ``attempt`` gives what a reply makes, and a fingerprint of its result. If it raises for every
    reply, so does this.
    """
    failure = LakewrightError("bad_reply", "Its replies were cut off.")
    for samples in (0, VARIED_REPLIES):
        results = []
        for reply in draw(samples=samples):
            try:
                results.append(attempt(reply))
            except LakewrightError as error:
                if ends_the_work(error):
                    raise
                failure = error
        if results:
            votes = Counter(result for _, result in results)
            return max(results, key=lambda entry: votes[entry[1]])[0]
    raise failure
