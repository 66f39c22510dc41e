"""How a source is to be read, as a small model takes it from the request and the user's answers."""

from __future__ import annotations

import re
from typing import Any

from lakewright.agents.small.decisions import answer
from lakewright.agents.small.form import NONE, words_in
from lakewright.agents.small.replies import Replies
from lakewright.core.locations import format_of, is_remote

_SPELLINGS = {
    "day first": {"date_order": "dmy"},
    "month first": {"date_order": "mdy"},
    "decimal point": {"decimal": "."},
    "decimal comma": {"decimal": ","},
}
_WEB_FORMATS = {
    "download its data": None,
    "crawl the site": "crawl",
    "clone the repository": "git",
    "take the page's text": "text",
}
_NAMED_IN_A_REPLY = {"missing_database": "database", "ambiguous_records": "records"}


def options_for(place: str, replies: Replies) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if any(named.is_cloned for named in replies.brief.places if named.location == place):
        options["format"] = "git"
    elif place.startswith("http") and not format_of(place):
        options |= _web_options(place, replies)
    for turn in replies.to("ambiguous_value", place):
        choice = replies.read(turn, "How does the reply say they are written?", [*_SPELLINGS])
        options |= _SPELLINGS[choice.answer]
    for code, option in _NAMED_IN_A_REPLY.items():
        for turn in replies.to(code, place):
            words = [word.strip("\"'`,.") for word in turn.text.split()]
            question = f"What is the name of the {option}?"
            options[option] = replies.read(turn, question, words).answer if words[1:] else words[0]
    return options | (_login(place, replies) if is_remote(place) else {})


def _web_options(place: str, replies: Replies) -> dict[str, Any]:
    chat, text = replies.chat, replies.brief.text
    about, question = f"Request: {text}", f"What is to be done with {place}?"
    form = _WEB_FORMATS[answer(chat, "read an address", about, question, [*_WEB_FORMATS]).answer]
    options: dict[str, Any] = {"format": form} if form else {}
    numbers = [word for word in words_in(text.replace(place, " ")) if word.isdecimal()]
    if form == "crawl" and numbers:
        depth = answer(chat, "read an address", about, "To what depth?", [NONE, *numbers])
        options |= {} if depth.answer == NONE else {"depth": int(depth.answer)}
    return options


def _login(place: str, replies: Replies) -> dict[str, str]:
    """A token goes to one address: the one that was asked about, or the only one there is."""
    brief = replies.brief
    addresses = [p.location for p in brief.places if p.location.startswith(("http", "hf:"))]
    answers = [turn.text for turn in replies.to("missing_secret", place)]
    text = "\n".join(answers) or (brief.text if addresses == [place] else "")
    for named in brief.places:
        text = text.replace(named.spelling, " ")
    variables = re.findall(r"\$\{?(\w+)|\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)\b", text)
    names = [dollar or bare for dollar, bare in variables if dollar or answers]
    if not names:
        return {}
    login = {"token": f"${{{names[-1]}}}"}
    headers = [word for word in words_in(text) if "-" in word]
    if headers:
        question = "Which HTTP header carries the token?"
        header = answer(replies.chat, "read the login", text, question, [NONE, *headers]).answer
        login |= {} if header == NONE else {"token_header": header}
    return login
