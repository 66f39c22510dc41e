"""The first thing that a model is told of the sources: the tables that matter most, in a budget."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from lakewright.agents.briefing import Briefing
from lakewright.agents.workspace import extract_of
from lakewright.catalog.lake import Entry
from lakewright.catalog.links import Table
from lakewright.catalog.shortlist import Shortlist
from lakewright.catalog.words import STOP_WORDS, words
from lakewright.core.secrets import redact

_MOST_CHARACTERS = 60_000  # however much a model could take, it costs and it distracts
_DIALECTS = {"postgres": "PostgreSQL", "sqlite": "SQLite", "mysql": "MySQL"}


@dataclass
class Overview(Shortlist):
    briefing: Briefing
    _described: dict[int, str] = field(default_factory=dict, init=False)  # by budget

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
        entry, values = (
            self.lake.entries[table.id.lower()],
            self.briefing.values(self.lake, table.id, self.text),
        )
        facts = [
            f"  in {self.where(entry)}",
            *(f"  {text}" for text in [entry.described.get("")] if text),
        ]
        if (size := self.lake.size(table.id)) > table.profile.row_count:
            facts.append(f"  about {size:,} rows in all")
        facts += [f"  pgvector column, for search: {name}" for name in self.lake.vectors(table.id)]
        named = self.briefing.holders(table, values)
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
            first, _, rest = self.briefing.full(table, entry.described, detail, columns).partition(
                "\n"
            )
            texts.append("\n".join(filter(None, [first, *facts, rest, named])))
        return texts

    def where(self, entry: Entry) -> str:
        """Its address only for a model that writes extracts."""
        if not self.lake.in_place:
            return redact(str(extract_of(entry).reads()[0]))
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


def _section(title: str, lines: Sequence[str], room: int) -> str:
    kept = []
    room -= len(title) + 3
    for line in lines:
        if len(line) + 3 <= room:
            kept.append(f"\n- {line}")
            room -= len(line) + 3
    return f"\n\n{title}:{''.join(kept)}" if kept else ""
