"""Worked examples, and finding those whose form is most like a request's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

from lakewright.catalog.words import mentions, rank, words
from lakewright.core.yaml import read_yaml

PIPELINES = Path(__file__).with_name("pipelines.yaml")


@dataclass(frozen=True)
class Example:
    request: str
    tables: list[str]  # each as name(column type, ...)
    query: str
    values: str = ""  # as: column has 'one', 'another'

    @cached_property
    def features(self) -> list[str]:
        names, columns = [], []
        for table in self.tables:
            name, _, listed = table.partition("(")
            names.append(name)
            columns += [column.split()[0] for column in listed.rstrip(")").split(",") if column]
        return features(self.request, columns, self.values.split("'")[1::2], names)


@cache
def examples(path: Path = PIPELINES) -> list[Example]:
    data = read_yaml(path)
    return [
        Example(
            entry["request"],
            [data["tables"][name] for name in entry["tables"]],
            entry["query"],
            entry.get("values", ""),
        )
        for entry in data["pipelines"]
    ]


@cache
def instruction(path: Path) -> str:
    """What a model is told before these examples."""
    return str(read_yaml(path)["instruction"])


def features(
    request: str, columns: Iterable[str], values: Iterable[str], tables: Iterable[str]
) -> list[str]:
    """A request's words and word pairs, with its subject masked so that only its form is left."""
    text = words(request)
    masks = dict.fromkeys(tables, "TABLE") | dict.fromkeys(values, "VALUE")
    masks |= dict.fromkeys(columns, "COLUMN")
    for name, places in mentions(list(masks), text).items():
        for place in places:
            text[place.start : place.stop] = [masks[name]] + [""] * (len(place) - 1)
    text = ["NUMBER" if word.isdigit() else word for word in text if word]
    return text + [f"{first} {second}" for first, second in pairwise(text)]


def similar(wanted: Sequence[str], pool: Sequence[Example], count: int) -> list[Example]:
    """The examples whose features are most like those wanted, by BM25, best first."""
    ranked = rank(wanted, [example.features for example in pool])
    return [pool[position] for position, _ in ranked[:count]]
