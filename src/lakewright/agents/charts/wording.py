"""Telling a request for a chart from the request for its table."""

from __future__ import annotations

import re
from dataclasses import dataclass

_FORM = r"(?:(?:stacked|grouped|horizontal|simple) )?(?:(?:bar|line|pie|donut|area|scatter|box|column) ?)?"
_CHART = rf"(?:{_FORM}(?:chart|graph|plot)|histogram|heat ?map)"
_OPENING = r"(?:^|(?<=[.;:!?] )|(?<=\bthen ))(?:(?:please|now|can you|could you) )*"
_VERB = r"(?:plot|chart|graph|visuali[sz]e)\b(?! (?:\w+ )?(?:is|are|has|have|ids?)\b)"
_REWORDINGS = (
    (rf"[,.]? (?:and|then|and then) {_VERB} (?:it|them|that|the results?)\b", ""),
    (rf",? (?:as an? {_CHART}|in an? (?!plot|chart){_CHART})\b(?! of)", ""),
    (
        rf"{_OPENING}(?:(?:{_VERB}|make|create|draw|show|give)(?: me)? )?(?:an? )?{_CHART} (?:of|showing|for) ",
        "Show ",
    ),
    (rf"{_OPENING}{_VERB} ", "Show "),
    (rf"\band {_VERB}(?= (?:the|their|its|\w+ (?:by|per|over|against)) )", "and show"),
)
_FILE = (
    r"[,.]?(?: and| then)*(?: (?:save|write|export|put)(?: it| the \w+)?)? (?:to|as|in|into) "
    r"[\"'`]?([\w~./\\-]+\.(?:png|svg|html))[\"'`]?"
)


@dataclass(frozen=True)
class Wanted:
    said: str  # the whole request
    table: str  # what it asks of the data
    file: str | None = None


def chart_wanted(request: str) -> Wanted | None:
    text = request
    for pattern, plain in _REWORDINGS:
        text = re.sub(pattern, plain, text, flags=re.I)
    if text == request:
        return None
    named = re.search(_FILE, text, re.I)
    return Wanted(
        request, text.replace(named[0], "") if named else text, named[1] if named else None
    )


def for_the_table(request: str) -> str:
    return wanted.table if (wanted := chart_wanted(request)) else request
