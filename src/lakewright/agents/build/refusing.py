"""Requests to destroy data. No operator could, so this only says so early, with what to do instead."""

from __future__ import annotations

import re

from lakewright.agents.build.spec import Spec
from lakewright.core.errors import Notice, PlanRefused

_DENIED = r"(?<!not )(?<!n't )(?<!never )(?<!without )"
_STORE = r"(?:table|database|db|collection|bucket|file|folder|sheet|schema|source|original)s?"
_ADJECTIVES = (
    r"(?:(?:the|all|my|our|that|this|those|these|every|of|old|whole|entire|source|original)\s+)*"
)
_DESTROYS = re.compile(
    rf"\b{_DENIED}(?:"
    # drop table x; delete the source file; truncate orders.csv
    rf"(?:drop|truncate|delete|wipe|erase|purge|destroy|remove)\s+{_ADJECTIVES}"
    rf"(?:(?:(?!from|in|to|into|per)\w+\s+)?{_STORE}\b(?!\s+(?:columns?|fields?|names?|extensions?|paths?|and\s+\w+\s+columns))(?![_.]\w)|\0(?!\s*(?:'s|rows|columns?)))"
    # delete them from the source; remove those rows in place
    rf"|(?:delete|remove|erase|purge|wipe)\b[^.;]{{0,80}}\b(?:from (?:the "
    r")?(?:source|original)|in[- ]place|permanently))",
    re.I,
)
_ERASES = re.compile(
    rf"\b{_DENIED}(?:delete|purge|erase|wipe|truncate)\b(?![^.;]{{0,30}}\b(?:columns?|fields?|to \d))",
    re.I,
)


def refuse_destruction(masked: str, spec: Spec) -> None:
    """``masked`` is a turn with \\0 for each source.

    "Delete the rows that ..." is a filter if its result has somewhere to go.
    """
    goes_nowhere = not (spec.destination or spec.kind or any(t.destination for t in spec.targets))
    if _DESTROYS.search(masked) or (goes_nowhere and _ERASES.search(masked)):
        message = (
            "Lakewright never drops or deletes data. Ask for the rows that should remain to be written "
            "to a new table or file; check it, and then remove the old one yourself."
        )
        raise PlanRefused([Notice("destructive_request", None, message)])
