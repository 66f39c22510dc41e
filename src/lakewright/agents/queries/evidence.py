"""What a request points at in the data: columns, values, numbers and new names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from lakewright.catalog.links import Table, named_values
from lakewright.catalog.words import STOP_WORDS, mentions, squashed, words

_SPELT = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_NUMBER_WORDS = {word: n for n, word in enumerate(_SPELT)} | {
    "fifteen": 15,
    "twenty": 20,
    "fifty": 50,
}
_SCALES = {"k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "billion": 10**9}


@dataclass(frozen=True)
class Evidence:
    text: str
    tables: Sequence[Table]
    named: dict[str, list[range]]  # columns that stand in the text in full, and where
    hinted: set[str]  # those, and columns of which a word or a value stands there
    values: dict[str, list[str]]  # value -> the columns that hold it
    numbers: list[set[Decimal]]  # each number in the text, in the forms that SQL may give it
    new_names: list[str]
    structural: set[str]  # columns that the text names only to say how tables join

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.tables for name in table.columns))

    def says(self, pattern: str) -> bool:
        """Whether the text has these words, apart from the names of columns and values."""
        text = self.text
        for name in sorted([*self.named, *self.new_names, *self.values], key=len, reverse=True):
            if len(words(name)) > 1:
                spelling = r"[\W_]*".join(map(re.escape, re.findall(r"[^\W_]+", name)))
                text = re.sub(rf"\b{spelling}\b", "X", text, flags=re.I)
        return bool(re.search(rf"(?<!\w)(?:{pattern})(?!\w)", text, re.I))


def gather(
    text: str, tables: Sequence[Table], subjects: Sequence[str], structural: set[str]
) -> Evidence:
    """``subjects`` are the names of the sources, which say nothing about columns."""
    columns = list(dict.fromkeys(name for table in tables for name in table.columns))
    said = words(text)
    known = {squashed(name) for name in (*columns, *subjects)}
    coined = re.findall(r"\b[A-Za-z]\w*_\w+\b|(?:(?<=called )|(?<=named ))[\"'`]?\w+", text)
    coined += re.findall(
        r"(?i)\badd (?:a |the )?(?:new )?(?:column|field) [\"'`]?(?!call|nam|[a-z]+ing\b)(\w+)",
        text,
    )
    coined = [name for name in coined if name.lower() not in STOP_WORDS]
    new_names = [
        n for n in dict.fromkeys(name.strip("\"'`") for name in coined) if squashed(n) not in known
    ]
    values: dict[str, list[str]] = {}
    for table in tables:
        for value, holders in named_values(table, text).items():
            if "".join(words(value)) not in {
                "".join(words(name)) for name in (*columns, *subjects)
            }:
                values.setdefault(value, []).extend(holders)
    new_names = [name for name in new_names if name.lower() not in map(str.lower, values)]

    found = mentions([*columns, *subjects, *new_names], said)
    named = {name: places for name, places in found.items() if name in columns}
    covered = {position for places in found.values() for place in places for position in place}
    loose = {
        word for i, word in enumerate(said) if i not in covered or word in ("name", "id")
    } - STOP_WORDS
    hinted = {name for name in columns if any(alike(a, b) for a in words(name) for b in loose)}
    hinted |= {*named, *(name for holders in values.values() for name in holders)}
    plain = text
    for name in (*named, *subjects):
        plain = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", " ", plain, flags=re.I)
    return Evidence(text, tables, named, hinted, values, _numbers(plain), new_names, structural)


def alike(a: str, b: str) -> bool:
    """The same word, or two forms of one, such as "created" and "creation"."""
    if a == b:
        return True
    shorter, longer = sorted((a, b), key=len)
    stem = shorter[: max(4, len(shorter) - 2)]
    return len(shorter) >= 4 and (longer.startswith(stem) or longer.endswith(shorter))


def _numbers(text: str) -> list[set[Decimal]]:
    found = []
    pattern = (
        r"(?<![\w.])(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?)(?:st|nd|rd|th)?"
        r"(?: ?(%|percent|k|thousand|m|million|billion))?(?!\w)"
    )
    for digits, unit in re.findall(pattern, text, re.I):
        number = Decimal(digits.replace(",", ""))
        if unit in ("%", "percent"):
            found.append({number, number / 100, 1 + number / 100, 1 - number / 100})
        else:
            found.append({number, number * _SCALES.get(unit.lower(), 1)})
    return found


def spelt_numbers(text: str) -> set[Decimal]:
    return {Decimal(_NUMBER_WORDS[word]) for word in words(text) if word in _NUMBER_WORDS}
