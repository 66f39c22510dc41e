"""One decision at a time, with the reply held to the answers that are possible."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lakewright.core.errors import ModelError
from lakewright.models.chat import Chat, without_thinking
from lakewright.models.protocol import Message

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
    allowed = {option.strip().casefold(): option for option in options}
    pattern = f"(?:{'|'.join(map(escaped, allowed.values()))})"
    room = 8 + max(len(option.encode()) for option in allowed)
    history = list(messages)
    for _ in range(2):
        reply = chat.call(purpose, history, room, pattern=pattern, opening=opening)
        text = without_thinking(reply.texts[0]).removeprefix(opening.strip()).strip().casefold()
        for spelling in (text, text.strip(".\"'`")):
            if spelling in allowed:
                return Choice(allowed[spelling], reply.certainty)
        listed = " | ".join(list(allowed.values())[:200])
        history += [
            Message("assistant", text),
            Message("user", f"Reply with just one of: {listed}"),
        ]
    message = f"{chat.model.name} chose none of the possible answers ({purpose})."
    raise ModelError("bad_reply", f"{message} Try a stronger model with --model.")


def escaped(text: str) -> str:
    """For the decoder's patterns, which take no backslash before a space or a hyphen."""
    return "".join(f"\\{character}" if character in _SPECIAL else character for character in text)
