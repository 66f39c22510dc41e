"""Breaking one complex request into intents, which models carry out far better one at a time."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pydantic import BaseModel, Field

from lakewright.agents.notebook.prompts import render
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message

_LONG = 30  # words
_THEN = r"(?i)(?:[,;.]\s*|\s+)(?:and )?(?:then|after that|afterwards|finally),?\s+"


class Intents(BaseModel):
    intents: list[str] = Field(min_length=1, max_length=12)


def split(request: str, variables: Sequence[str], chat: Chat) -> list[str]:
    parts = [part.strip() for part in re.split(_THEN, request) if part.strip()]
    if chat.is_small:  # it drops parts of what it rewrites, so only the user's own breaks are used
        return [part[0].upper() + part[1:] for part in parts] if len(parts) > 1 else [request]
    if len(parts) == 1 and len(request.split()) < _LONG:
        return [request]
    prompt = render("split", request=request, variables=variables)
    return chat.typed("split the request", [Message("user", prompt)], Intents).intents
