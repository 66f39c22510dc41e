"""One decision at a time, with the reply held to the answers that are possible."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lakewright.core.errors import ModelError
from lakewright.models.chat import Chat, without_thinking
from lakewright.models.protocol import Message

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
        rest = _after(opening, reply.texts[0])
        line = rest.partition("\n")[0].strip(" .\"'`").casefold()
        exact = [option for option in allowed if option.strip() == rest]
        alike = [option for option in allowed if option.strip().casefold() == line]
        begun = [option for option in allowed if f"{rest}\n".startswith(option.lstrip())]
        for option in exact or alike or sorted(begun if opening else [], key=len, reverse=True):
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
    """The rest of the line on which ``opening`` ends."""
    label, history = opening.rpartition("\n")[2], list(messages)
    text = chat.texts(purpose, history, _LINE_TOKENS, opening=opening, stop=["\n"])[0]
    if not without_thinking(text).startswith(opening.strip()):  # a hosted model began anew
        again = f"So far you have:\n{opening}\nReply with just the rest of that last line."
        text = chat.texts(purpose, [*history, Message("user", again)], _LINE_TOKENS)[0]
    return _after(opening, text).removeprefix(label).strip().partition("\n")[0]


def answer(chat: Chat, purpose: str, about: str, question: str, options: Sequence[str]) -> Choice:
    """One question about a text, with no examples."""
    listed = f" Answer with one of: {', '.join(options)}." if len(options) <= _LISTED else ""
    return choose(chat, purpose, [Message("user", f"{about}\n\n{question}{listed}")], options)


def _after(opening: str, reply: str) -> str:
    return without_thinking(reply).removeprefix(opening.strip()).strip()
