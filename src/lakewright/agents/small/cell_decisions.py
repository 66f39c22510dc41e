"""What a small model is asked about an intent's words, one constrained decision at a time."""

from __future__ import annotations

from typing import cast, get_args

from lakewright.agents.small.decisions import after_examples, decided, escaped
from lakewright.catalog.charts import Form
from lakewright.models.chat import Chat

_SURE = 0.9  # how certain a judgement must be to count against the reply
_SHORTEST_PART, _LONG_REQUEST, _LONGEST_REQUEST = 3, 12, 150  # words


def effect(chat: Chat, intent: str, must_be_sure: bool = True) -> str | None:
    """Whether the intent is to "change" the data or to "look" at it, if the model is sure."""
    choice = decided(chat, "effect", intent, ["change", "look"])
    return choice.answer if choice.certainty >= _SURE or not must_be_sure else None


def shows_column(chat: Chat, intent: str) -> bool:
    return decided(chat, "shown", intent, ["table", "column"]).answer == "column"


def chart_form(chat: Chat, intent: str) -> Form | None:
    form = decided(chat, "chart", intent, [*get_args(Form), "none"]).answer
    return None if form == "none" else cast(Form, form)


def parts(chat: Chat, request: str) -> list[str]:
    """The request's steps. The model can only put line breaks between the user's own words."""
    said = request.split()
    gaps = range(_SHORTEST_PART, len(said) - 1)  # as the positions of the words after them
    has_a_pause = any(said[gap - 1][-1] in ",;." for gap in gaps)
    if not (has_a_pause or len(said) >= _LONG_REQUEST) or len(said) > _LONGEST_REQUEST:
        return [request]
    pattern = escaped(said[0])
    for position, word in enumerate(said[1:], 1):
        pattern += ("[ \\n]" if position in gaps else " ") + escaped(word)
    messages = after_examples("steps", " ".join(said))
    for reply in chat.drawn("split the request", messages, len(request) + 16, pattern=pattern):
        lines = [line.strip().rstrip(",;") for line in reply.strip().splitlines() if line.strip()]
        if reply.split() == said and len(lines) > 1:
            return lines
    return [request]
