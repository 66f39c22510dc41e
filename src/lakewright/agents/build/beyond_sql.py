"""Telling when a request needs a tool. Asked for what SQL cannot do, a small model does not say so:
it copies the column, or applies some everyday function to it."""

from __future__ import annotations

from functools import cache

from sqlglot import exp

from lakewright.agents.queries import library
from lakewright.agents.queries.evidence import Evidence
from lakewright.catalog.words import STOP_WORDS, words

_OTHER_WORK = (
    r"only|where|per|group\w*|sort\w*|top|filter\w*|total|average|renam\w+|drop|count|list"
)
_MAKES = r"convert|encode|decode|turn|translate|spell|normali[sz]e|transform"
_SQL_WORDS = """upper lower case uppercase lowercase capital letter character length long trim space
    year month day hour minute second week quarter date time text string integer number decimal whole
    round absolute first last copy cast type field extra holding hold containing contain say whether
    true false flag value version derive compute calculate convert turn part extract table file row
    column new add every other existing original named called use using keep"""


def does_other_work(evidence: Evidence) -> bool:
    return evidence.says(_OTHER_WORK)


def computes(evidence: Evidence) -> bool:
    """Whether the request is for one value in each row, which is all that a small model's tool gives."""
    return bool(
        evidence.new_names or evidence.says(_MAKES) or evidence.says("add")
    ) and not does_other_work(evidence)


def is_beyond(tree: exp.Expression, evidence: Evidence) -> bool:
    """Whether the request names a calculation of which this query shows no sign."""
    if not computes(evidence) or tree.find(exp.Where, exp.AggFunc, exp.Case):
        return False
    if any(
        node.find(exp.Column)
        for node in tree.find_all(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Predicate)
    ):
        return False
    names = [
        *evidence.columns,
        *evidence.values,
        *(w for t in evidence.tables for w in (t.id, t.profile.name)),
    ]
    said = words(evidence.text)
    for word in (word for name in evidence.new_names for word in words(name) if word in said):
        said.remove(word)  # once, where it is the new column's name
    functions = [
        w
        for f in tree.find_all(exp.Func)
        for w in words(f.name if isinstance(f, exp.Anonymous) else f.sql_name())
    ]
    unknown = set(said) - _everyday_words() - {word for name in names for word in words(name)}
    unknown = {word for word in unknown if not word.isdigit()}
    return bool(unknown) and not any(word[:3] == name[:3] for word in unknown for name in functions)


@cache
def _everyday_words() -> set[str]:
    return {
        *STOP_WORDS,
        *words(_SQL_WORDS),
        *(w for e in library.examples() for w in words(e.request)),
    }
