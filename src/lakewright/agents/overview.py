"""The first thing that a model is told of the sources: the tables that matter most, in a budget."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from lakewright.agents.lake import Entry, Lake
from lakewright.agents.notes import Saved
from lakewright.catalog.joins import Joins
from lakewright.catalog.links import Table
from lakewright.catalog.retrieval import Retriever
from lakewright.catalog.words import STOP_WORDS, mentions, words
from lakewright.core.errors import LakewrightError, Notice
from lakewright.core.secrets import redact

_ALL_TABLES = 30  # up to this many, none is left out
_RETRIEVED, _NEIGHBOURS = 15, 10
_MOST_CHARACTERS = 60_000  # however much a model could take, it costs and it distracts
_DIALECTS = {"postgres": "PostgreSQL", "sqlite": "SQLite", "mysql": "MySQL"}


@dataclass
class Overview:
    text: str  # the question, with those before it
    lake: Lake
    retriever: Retriever
    _described: dict[int, str] = field(default_factory=dict, init=False)  # by budget

    @cached_property
    def ranking(self) -> dict[str, float]:
        """Every table's similarity to the question, the most relevant first."""
        entries = list(self.lake.entries.values())
        query = " ".join(
            [self.text, *self.terms_used(), *(saved.sql for saved in self.examples[:1])]
        )
        hits = self.retriever.search(query, list(map(_document, entries)), len(entries))
        named = mentions([entry.id for entry in entries], words(query))
        hits.sort(key=lambda hit: entries[hit.position].id not in named)
        return {entries[hit.position].id: hit.similarity for hit in hits}

    @cached_property
    def tables(self) -> list[Table]:
        """Those worth a look: the most relevant, and then the tables that they join through."""
        names = list(self.ranking)
        if len(names) > _ALL_TABLES:
            names = names[:_RETRIEVED] + self._neighbours(names[:_RETRIEVED], names[_RETRIEVED:])
        looked = []
        for name in names:
            try:
                looked.append(self.lake.look(name))
            except LakewrightError as error:
                if len(names) == 1:
                    raise
                self.lake.warnings.append(
                    Notice("table_left_out", None, f"{name} was left out. {error.message}")
                )
        return looked

    @cached_property
    def joins(self) -> Joins:
        return Joins(self.tables)

    @cached_property
    def examples(self) -> list[Saved]:
        saved = self.lake.examples
        hits = self.retriever.search(self.text, [s.question for s in saved], 3) if saved else []
        return [saved[hit.position] for hit in hits if hit.similarity > 0.3]

    def glossary(self, count: int) -> list[str]:
        """The entries whose terms the question uses, and then the nearest."""
        lines, used = self.lake.glossary, self.terms_used()
        hits = self.retriever.search(self.text, lines, count) if len(lines) > count else None
        return list(
            dict.fromkeys([*used, *([lines[h.position] for h in hits] if hits else lines)])
        )[:count]

    def describe(self, budget: int) -> str:
        """As much about as many tables as fits, the most relevant in most detail."""
        if budget not in self._described:  # every prompt holds it, and it takes queries to make
            self._described[budget] = self._describe(budget)
        return self._described[budget]

    def _describe(self, budget: int) -> str:
        room = min(budget, _MOST_CHARACTERS)
        extras = _section("Glossary", self.glossary(40), room // 8)
        saved = [f"{saved.question}\n  {saved.sql.strip()}" for saved in self.examples]
        extras += _section("Queries that the team has saved", saved, room // 8)
        room -= len(extras) + room // 8
        shown: dict[str, str] = {}
        for place, table in enumerate(self.tables):
            allowed = room // min(len(self.tables) - place, 3)
            if text := next((t for t in self.renderings(table) if len(t) <= allowed), None):
                shown[table.id] = text
                room -= len(text) + 2
        links = [str(link) for link in self.joins.links if {link.left, link.right} <= shown.keys()]
        extras = _section("Likely joins", links, budget // 8) + extras
        others = (self.lake.entries[name.lower()] for name in self.ranking if name not in shown)
        outlines = [f"{entry.id}({', '.join(entry.columns[:30])})" for entry in others]
        title = f"Other tables, most relevant first (there are {len(outlines):,})"
        return "\n\n".join(shown.values()) + extras + _section(title, outlines[:60], room)

    def renderings(self, table: Table) -> list[str]:
        """A source table's description, from the fullest to the shortest."""
        entry, values = self.lake.entries[table.id.lower()], self.lake.values(table.id, self.text)
        facts = [
            f"  in {self.where(entry)}",
            *(f"  {text}" for text in [entry.described.get("")] if text),
        ]
        if (size := self.lake.size(table.id)) > table.profile.row_count:
            facts.append(f"  about {size:,} rows in all")
        facts += [f"  pgvector column, for search: {name}" for name in self.lake.vectors(table.id)]
        named = self.lake.briefing.holders(table, values)
        said = set(words(self.text)) - STOP_WORDS
        needed = {
            c for c in table.columns if said & set(words(c)) or c in table.profile.keys.primary
        }
        needed |= {column for holders in values.values() for column in holders}
        needed |= {
            c
            for link in self.joins.links
            if table.id in (link.left, link.right)
            for pair in link.on
            for c in pair
        }
        few = sorted(table.columns, key=lambda column: column not in needed)[:25]
        texts = []
        for detail, columns in ((5, None), (1, None), (1, few), (0, few)):
            first, _, rest = self.lake.briefing.full(
                table, entry.described, detail, columns
            ).partition("\n")
            texts.append("\n".join(filter(None, [first, *facts, rest, named])))
        return texts

    def where(self, entry: Entry) -> str:
        """Its address only for a model that writes extracts."""
        if not self.lake.in_place:
            return redact(str(entry.extract().reads()[0]))
        if not entry.dialect:
            return (
                "a folder of documents"
                if entry.columns == ["path", "content"]
                else f"a {entry.location.kind} source"
            )
        sources = list(dict.fromkeys(e.source for e in self.lake.entries.values() if e.dialect))
        system = _DIALECTS.get(
            entry.dialect, "MongoDB" if entry.location.kind == "mongodb" else "DuckDB"
        )
        dialect = _DIALECTS.get(entry.dialect, "DuckDB")
        return f"database {sources.index(entry.source) + 1} ({system}), which takes {dialect} SQL"

    def terms_used(self) -> list[str]:
        """Glossary entries of which the part before ":", "=" or "(" stands in the question."""
        said, used = words(self.text), []
        for line in self.lake.glossary:
            term = line.replace("=", ":").partition(":")[0] if {":", "="} & set(line) else ""
            if mentions([part for part in term.replace(")", "(").split("(") if part.strip()], said):
                used.append(line)
        return used

    def _neighbours(self, chosen: Sequence[str], others: Sequence[str]) -> list[str]:
        """Tables that the chosen ones refer to, and those that refer to two of them."""
        referred: set[str] = set()
        for name in chosen[:5]:
            with suppress(LakewrightError):
                referred |= {key.table.lower() for key in self.lake.look(name).profile.keys.foreign}
            referred |= _referents(self.lake.entries[name.lower()])
        first = {"".join(words(self.lake.entries[name.lower()].table)) for name in chosen[:8]}
        entries = (self.lake.entries[name.lower()] for name in others)
        return [
            entry.id
            for entry in entries
            if {entry.table.lower(), "".join(words(entry.table))} & referred
            or len(_referents(entry) & first) > 1
        ][:_NEIGHBOURS]


def _referents(entry: Entry) -> set[str]:
    return {"".join(name[:-1]) for name in map(words, entry.columns) if name[-1:] == ["id"]}


def _document(entry: Entry) -> str:
    columns = ", ".join(" ".join(words(column)) for column in entry.columns)
    return f"{' '.join(words(entry.id))}: {columns}. {' '.join(entry.described.values())}"


def _section(title: str, lines: Sequence[str], room: int) -> str:
    kept = []
    room -= len(title) + 3
    for line in lines:
        if len(line) + 3 <= room:
            kept.append(f"\n- {line}")
            room -= len(line) + 3
    return f"\n\n{title}:{''.join(kept)}" if kept else ""
