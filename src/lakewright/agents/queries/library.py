"""The shipped library of example pipelines, and finding those most like a request."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from lakewright.catalog.words import mentions, rank, words
from lakewright.core.yaml import read_yaml

_PIPELINES = Path(__file__).with_name("library.yaml")


@dataclass(frozen=True)
class Example:
    request: str
    tables: list[str]  # each as name(column type, ...)
    query: str
    values: str = ""

    @property
    def features(self) -> list[str]:
        columns = [
            name for table in self.tables for name in re.findall(r"(\w+)(?: \w+)?[,)]", table)
        ]
        values = re.findall(r"'([^']+)'", self.values)
        return features(self.request, columns, values, [t.split("(")[0] for t in self.tables])


@cache
def examples(path: Path = _PIPELINES) -> list[Example]:
    data = read_yaml(path)
    return [
        Example(
            e["request"],
            [data["tables"][name] for name in e["tables"]],
            e["query"],
            e.get("values", ""),
        )
        for e in data["pipelines"]
    ]


def features(
    request: str, columns: Iterable[str], values: Iterable[str], tables: Iterable[str]
) -> list[str]:
    """A request's words and word pairs, with its subject masked so that only its form is left."""
    text = words(re.sub(r"\d[\d,.-]*", " 0 ", re.sub(r"[<>]=?", " over ", request)))
    masks = {**dict.fromkeys(tables, "TABLE"), **dict.fromkeys(values, "VALUE")}
    masks |= dict.fromkeys(columns, "COLUMN")
    for name, places in mentions(list(masks), text).items():
        for place in places:
            text[place.start : place.stop] = [masks[name]] + [""] * (len(place) - 1)
    text = [
        word for word in text if word not in ("", "the", "a", "an", "please", "database", "table")
    ]
    return text + [f"{a} {b}" for a, b in pairwise(text)]


def similar(wanted: list[str], count: int, several_tables: bool) -> list[Example]:
    """The most similar examples, best first."""
    pool = [example for example in examples() if several_tables or len(example.tables) == 1]
    ranked = rank(wanted, [example.features for example in pool])
    return [pool[position] for position, _ in ranked[:count]]
