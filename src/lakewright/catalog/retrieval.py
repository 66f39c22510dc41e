"""Hybrid retrieval: BM25 finds shared words, and embeddings find shared meaning."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lakewright.catalog.words import STOP_WORDS, rank, words
from lakewright.core.errors import ModelError, Notice
from lakewright.core.names import digest
from lakewright.core.progress import Progress, silent
from lakewright.core.settings import Settings
from lakewright.models.embeddings import REPOSITORY, embed

_FUSION = 10  # in reciprocal rank fusion; the smaller, the more the first places count


@dataclass(frozen=True)
class Hit:
    position: int
    similarity: float  # from 0 to 1: the cosine, or without embeddings the share of words in common


@dataclass
class Retriever:
    settings: Settings
    progress: Progress = silent
    warnings: list[Notice] = field(default_factory=list)

    def search(self, query: str, documents: Sequence[str], count: int) -> list[Hit]:
        wanted = [word for word in words(query) if word not in STOP_WORDS]
        split = [words(document) for document in documents]
        rankings = [[position for position, score in rank(wanted, split) if score > 0]]
        similarity = [
            len(set(wanted) & set(document)) / max(len(set(wanted)), 1) for document in split
        ]
        if documents and (vectors := self._vectors([query, *documents])) is not None:
            similarity = (vectors[1:] @ vectors[0]).tolist()
            rankings.append(sorted(range(len(documents)), key=lambda n: -similarity[n]))
        scores = [0.0] * len(documents)
        for ranking in rankings:
            for place, position in enumerate(ranking):
                scores[position] += 1 / (_FUSION + place)
        best = sorted(range(len(documents)), key=lambda n: (-scores[n], -similarity[n]))
        return [Hit(position, similarity[position]) for position in best[:count]]

    def _vectors(self, texts: list[str]) -> Any:
        if self.warnings or not self.settings.embeddings:
            return None
        keys = [digest(f"{REPOSITORY} {text}", 32) for text in texts]
        with (
            closing(
                sqlite3.connect(self.settings.home("catalog") / "embeddings.sqlite", 60)
            ) as cache,
            cache,
        ):
            cache.execute("create table if not exists vectors (key text primary key, vector blob)")
            known = {
                k: row[0]
                for k in keys
                for row in cache.execute("select vector from vectors where key = ?", [k])
            }
            if new := {
                key: text for key, text in zip(keys, texts, strict=True) if key not in known
            }:
                try:
                    made = dict(
                        zip(
                            new,
                            map(np.ndarray.tobytes, embed(list(new.values()), self.progress)),
                            strict=True,
                        )
                    )
                except ModelError:
                    message = (
                        f"{REPOSITORY} could not be fetched or run, so retrieval is by words alone."
                    )
                    self.warnings.append(
                        Notice(
                            "no_embeddings",
                            None,
                            f"{message} `embeddings = false` in lakewright.toml makes that so.",
                        )
                    )
                    return None
                cache.executemany("insert or ignore into vectors values (?, ?)", made.items())
                known |= made
        return np.array([np.frombuffer(known[key], np.float32) for key in keys])
