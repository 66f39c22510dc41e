"""Reasons to doubt that a cell which ran does what its intent asks."""

from __future__ import annotations

import re
from collections.abc import Sequence

from lakewright.agents.notebook.kernel import Ran
from lakewright.agents.queries.evidence import alike
from lakewright.catalog.words import mentions, words
from lakewright.sandbox.reports import Variable


def of_the_result(ran: Ran) -> list[str]:
    if not ran.report.text:
        return ["it shows nothing"]
    if re.match(r"<[^>]*(?:GroupBy|Resampler|bound method|function)", ran.report.text):
        return ["it shows an unfinished object, not a result"]
    values = ran.rows.head(1000).columns[ran.report.index_columns :]
    if not ran.rows.count or all(column.null_count == len(column) for column in values):
        return ["its result is empty"]
    if re.search(r"1970-01-01 00:00:00\.0*[1-9]", ran.report.text):
        return ["numbers were read as fractions of a second after 1970"]
    return []


def of_the_code(code: str, intent: str, variables: Sequence[Variable]) -> list[str]:
    """For a small model, which often leaves out a part of what was asked."""
    columns = [column for variable in variables[:1] for column in variable.columns]
    named = mentions([c.name for c in columns] + [v.name for v in variables], words(intent))
    is_whole = re.search(r"(?i)\b(?:all|every|each|other)\b.*\bcolumns?\b|\bexcept\b", intent)
    found = [
        f"it does not use {c.label}"
        for c in columns
        if c.name in named and c.name not in code and not is_whole
    ]
    if is_whole and not named and re.search(r"\)\['[^']+'\]\.", code):
        found.append("it uses one column, and not all")
    values = (value for column in columns for value in column.matching)
    found += [
        f"it does not use {v}" for v in values if v[1:-1] not in code and v[1:-1] not in named
    ]
    said = set(words(intent))
    for name, value in (
        re.findall(r"\['([^']+)'\] == ([^()&|\]]+)\)", code) if " & " in code else ()
    ):
        if not any(alike(a, b) for a in words(f"{name} {value}") for b in said):
            found.append(f"it also filters by {name}")
    if ".drop(" in code and not re.search(
        r"(?i)drop|delet|remov|without|except|but|replac|rid", intent
    ):
        found.append("it drops something unasked")
    numbers = re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?![\w.]*\w)", intent)
    return found + [
        f"it does not use the number {n}" for n in numbers if n not in code and float(n) > 5
    ]
