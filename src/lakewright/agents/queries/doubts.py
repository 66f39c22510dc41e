"""Reasons to doubt that a query which runs does what was asked.

A small model shown its error repeats itself, so it is asked several times and the query with the
least doubt is kept. Doubts that remain are shown to the user. They never write any SQL.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

from lakewright.agents.queries.evidence import Evidence, spelt_numbers
from lakewright.agents.queries.mend import ALL_COLUMNS, DROPS
from lakewright.catalog.words import squashed
from lakewright.core.names import digest
from lakewright.core.rows import Rows
from lakewright.core.values import json_rows

SERIOUS = 1.0
_VOTING_ROWS = 5000


@dataclass(frozen=True)
class Doubt:
    weight: float
    reason: str


@dataclass(frozen=True)
class Trial:
    tree: exp.Expression
    rows: Rows
    evidence: Evidence

    @property
    def used(self) -> set[str]:
        return {column.name for column in self.tree.find_all(exp.Column)}


_BIGGEST = r"max\w*|highest|largest|biggest|greatest|most|latest|newest|longest|heaviest|oldest|tallest|top"
_SMALLEST = (
    r"min|minimum|lowest|smallest|least|earliest|shortest|lightest|youngest|cheapest|fewest|bottom"
)
_ORDERS = rf"sort\w*|order\w*|rank\w*|alphabetical\w*|ascending|descending|first|last|{_BIGGEST}|{_SMALLEST}|\w+est"
# What a query does, the words that always ask for it, and the words that allow it.
_OPERATIONS = (
    ("an average", (exp.Avg,), r"average|mean|avg", r"average\w*|mean|avg|rate|share|proportion"),
    (
        "a sum",
        (exp.Sum,),
        r"sum up|add up|summed",
        r"sum\w*|total\w*|add\w* up|combined|revenue|how m\w+|number|count",
    ),
    (
        "a count",
        (exp.Count,),
        r"count(?:s|ing)?(?= (?:how|the|of|per|by|them))|how many",
        r"count\w*|how many|number|tally|total|frequency|rate|share",
    ),
    ("a maximum", (exp.Max,), None, rf"{_BIGGEST}|last|peak|\w+est"),
    ("a minimum", (exp.Min,), None, rf"{_SMALLEST}|first|\w+est"),
    (
        "distinct rows",
        (exp.Distinct,),
        r"distinct|unique|different(?! from| than| to)|dedup\w*|de-dup\w*",
        r"distinct|unique|different|de-?dup\w*|duplicates?|once|repeats?|combinations?",
    ),
    (
        "a sort",
        (exp.Order,),
        r"sort(?:ed)?|order(?:ed)? by|alphabetical\w*|ascending|descending",
        _ORDERS,
    ),
    ("a limit", (exp.Limit,), r"(?:top|bottom) \d+", _ORDERS + r"|limit|sample"),
    ("rounding", (exp.Round,), r"round(?:ed)?", r"round\w*|decimals?"),
    (
        "a test for NULL",
        (exp.Is,),
        r"missing|null|blank",
        r"missing|null|blank|empty|no|not|n't|without|known|unknown|recorded|filled|ha(?:s|ve) an?|never|still",
    ),
)


_COMPARISONS = (
    (
        ">=",
        (exp.GTE, exp.Between),
        r">=|at least|or (?:more|later|after|above|higher|greater|older)\b|onwards?",
    ),
    (
        "<=",
        (exp.LTE, exp.Between),
        r"<=|at most|or (?:less|fewer|earlier|before|below|lower|younger)\b",
    ),
    (
        ">",
        (exp.GT,),
        r"(?:(?<![-<])>|\b(?:over|above|exceed\w*|(?:more|greater|higher|longer) than))\s*\W?\d",
    ),
    ("<", (exp.LT,), r"(?:<|\b(?:under|below|(?:less|fewer|lower|shorter) than))\s*\W?\d"),
)
_HIGH, _LOW = (
    "(?:high|large|big|great|new|long|heavi|lat)est|most",
    "(?:low|small|short|earli|cheap)est|least",
)
_DIRECTIONS = {
    True: rf"descending|(?:{_HIGH})(?: \w+)? (?:to|first)|top \d+|\d+(?: \w+){{0,3}} (?:{_HIGH})",
    False: rf"ascending|(?:{_LOW})(?: \w+)? (?:to|first)|bottom \d+|\d+(?: \w+){{0,3}} (?:{_LOW})",
}


def fingerprint(rows: Rows) -> str:
    """The same for two results with the same rows, so that queries can vote."""
    seen = sorted(map(str, json_rows(rows.head(_VOTING_ROWS))))
    return digest(f"{rows.count} {seen}", 32)


def doubts(trial: Trial) -> list[Doubt]:
    return [doubt for rule in RULES for doubt in rule(trial)]


def result_has_substance(trial: Trial) -> Iterator[Doubt]:
    rows = trial.rows
    if not rows.count:
        yield Doubt(2, "the result is empty")
    elif trial.tree.args.get("where") and rows.count == trial.evidence.tables[0].rows.count:
        yield Doubt(0.5, "its filter keeps every row")
    names = [item.alias_or_name for item in trial.tree.args.get("expressions") or []]
    if len(set(names) - {""}) < len([name for name in names if name]):
        yield Doubt(1, "it returns a column twice")


def numbers_match(trial: Trial) -> Iterator[Doubt]:
    evidence = trial.evidence
    literals = [
        node
        for node in trial.tree.find_all(exp.Literal)
        if not isinstance(node.parent, exp.Group | exp.Ordered)
    ]
    used = {Decimal(n) for node in literals for n in re.findall(r"\d+(?:\.\d+)?", node.name)}
    for forms in evidence.numbers:
        if not forms & used:
            yield Doubt(1.5, f"it does not use the number {max(forms)}")
    allowed = spelt_numbers(evidence.text).union(*evidence.numbers)
    for node in literals:
        if node.is_number and Decimal(node.name) not in allowed:
            common = Decimal(node.name) in (0, 1, 100)
            yield Doubt(0.5 if common else 1.5, f"the request does not give the number {node.name}")


def values_match(trial: Trial) -> Iterator[Doubt]:
    evidence = trial.evidence
    texts = [node for node in trial.tree.find_all(exp.Literal) if node.is_string]
    for value in evidence.values:
        if (
            not any(squashed(value) in squashed(node.name) for node in texts)
            and not value.isdigit()
        ):
            yield Doubt(1, f"it does not use the value '{value}'")
    for column, value in absent_values(trial):
        yield Doubt(1, f"'{value}' is not a value of {column}")
    negative = trial.tree.find(exp.Not, exp.NEQ, exp.NullSafeNEQ)
    for value in (value for value in evidence.values if any(node.name == value for node in texts)):
        against = (
            rf"(?:{DROPS}|not|\w+n't|other than|apart from|filter "
            rf"out)(?:\W+\w+){{0,7}}?\W+{re.escape(value)}"
        )
        if bool(negative) != bool(
            re.search(rf"(?i)\b{against}", evidence.text)
        ) and not trial.tree.find(exp.Is):
            yield Doubt(0.9, f"it may have '{value}' the wrong way round")


def absent_values(trial: Trial) -> Iterator[tuple[str, str]]:
    """Columns compared with text that is in neither the request nor their frequent values."""
    for node in trial.tree.find_all(exp.Literal):
        column = node.parent.this if isinstance(node.parent, exp.EQ | exp.NEQ | exp.In) else None
        if (
            node.is_string
            and isinstance(column, exp.Column)
            and node.name not in trial.evidence.values
        ):
            profiles = (table.profile.column(column.name) for table in trial.evidence.tables)
            known = [value for p in profiles if p and p.family == "text" for value, _ in p.frequent]
            if known and node.name not in known:
                yield column.name, node.name


def comparisons_match(trial: Trial) -> Iterator[Doubt]:
    if trial.evidence.says(rf"{DROPS}|not|filter out"):  # which turns each comparison around
        return
    text = trial.evidence.text
    for sign, nodes, pattern in _COMPARISONS:
        if re.search(pattern, text, re.I) and not trial.tree.find(*nodes):
            yield Doubt(1, f"the request seems to compare with {sign}")
        text = re.sub(pattern, " ", text, flags=re.I)
    order = trial.tree.args.get("order")
    wanted = [down for down, pattern in _DIRECTIONS.items() if trial.evidence.says(pattern)]
    if (
        order
        and len(wanted) == 1
        and wanted[0] not in [bool(o.args.get("desc")) for o in order.expressions]
    ):
        yield Doubt(1, "it seems to sort the wrong way")


def columns_match(trial: Trial) -> Iterator[Doubt]:
    evidence, output = trial.evidence, trial.rows.schema.names
    dropped = set(evidence.columns) - set(output) if evidence.says(DROPS) else set()
    named_at = {tuple(places) for name, places in evidence.named.items() if name in trial.used}
    for name, places in evidence.named.items():
        if name not in trial.used | evidence.structural | dropped and tuple(places) not in named_at:
            yield Doubt(1, f"it does not use the column {name}")
    if not (evidence.says(DROPS) or evidence.says(ALL_COLUMNS)) or trial.tree.is_star:
        for name in sorted(trial.used & set(evidence.columns) - evidence.hinted):
            yield Doubt(0.6, f"the request does not mention the column {name}")
    only_drops = evidence.says(DROPS) and not trial.tree.find(exp.Where, exp.AggFunc, exp.Distinct)
    if only_drops and len(evidence.tables) == 1 and dropped - evidence.hinted:
        yield Doubt(1, f"it also drops {', '.join(sorted(dropped - evidence.hinted))}")
    for name in evidence.new_names:
        if name.lower() not in map(str.lower, output):
            yield Doubt(1, f"it has no column {name}")


def operations_match(trial: Trial) -> Iterator[Doubt]:
    for what, nodes, asks, allows in _OPERATIONS:
        present = trial.tree.find(*nodes) is not None
        grouped = exp.Distinct in nodes and trial.tree.find(exp.Group)
        if not (present or grouped) and asks and trial.evidence.says(asks):
            yield Doubt(1, f"the request seems to ask for {what}")
        elif present and not re.search(
            rf"(?<![a-z])(?:{allows})(?![a-z])", trial.evidence.text, re.I
        ):
            yield Doubt(0.3 if exp.Order in nodes else 1, f"the request does not ask for {what}")


RULES = (
    result_has_substance,
    numbers_match,
    values_match,
    comparisons_match,
    columns_match,
    operations_match,
)
