from __future__ import annotations

import heapq
from collections.abc import Mapping
from typing import ClassVar, Literal, Self

import pyarrow as pa
from pydantic import Field, PositiveInt, model_validator

from lakewright.catalog.passages import Passage, passages
from lakewright.catalog.words import STOP_WORDS, words
from lakewright.connectors import open_source, pick_table
from lakewright.connectors.protocol import Vectors
from lakewright.context import Context, Place
from lakewright.core.errors import LakewrightError
from lakewright.core.names import unused
from lakewright.operators.step import Step
from lakewright.tables.columns import find_columns
from lakewright.tables.rows import Rows
from lakewright.tables.types import family


class Search(Step):
    """Find the passages nearest in meaning to `query`, best first, in the input's text or document
    `column`. Each comes with its row's other columns, as `passage` and `score`. If `column` is a
    pgvector column, the nearest rows come with their `distance`."""

    op: str = "search"
    query: str = Field(min_length=1)
    column: str | None = None  # by default `content`, `text`, or the only text column
    limit: PositiveInt = 5
    source: str | None = None  # with `table`: search inside PostgreSQL
    table: str | None = None
    metric: Literal["cosine", "l2", "inner_product"] = "cosine"  # of the pgvector index

    arity: ClassVar[tuple[int, int | None]] = (0, 1)

    @model_validator(mode="after")
    def _looks_in_one_place(self) -> Self:
        if bool(self.source) == bool(self.inputs):
            raise ValueError("A search looks in one input, or in a `source`. Give one of them")
        return self

    def reads(self) -> list[Place]:
        return [Place(location=self.source, table=self.table)] if self.source else []

    def summary(self) -> str:
        where = self.reads()[0] if self.source else self.column or "its text"
        return f"the {self.limit} best matches in {where}, for: {self.query}"

    def run(self, inputs: Mapping[str, Rows], context: Context) -> Rows:
        if self.source:
            return self._in_source(context)
        from lakewright.catalog.retrieval import Retriever

        ((name, rows),) = inputs.items()
        column = self._text_column(name, rows)
        candidates = self._candidates(rows, column, context)
        retriever = Retriever(context.settings)
        hits = retriever.search(self.query, [passage.text for passage in candidates], self.limit)
        for warning in retriever.warnings:
            context.warn(warning.code, warning.message)
        found = [candidates[hit.position] for hit in hits]
        whole = rows.mapped()
        table = whole.take(pa.array([passage.row for passage in found], pa.int64())).drop_columns(
            column
        )
        for label, values in (
            ("passage", pa.array([passage.text for passage in found], pa.string())),
            ("score", pa.array([round(hit.similarity, 3) for hit in hits], pa.float64())),
        ):
            table = table.append_column(unused(label, table.column_names), values)
        return context.keep(
            iter([pa.record_batch([c.combine_chunks() for c in table.columns], table.schema)])
        )

    def _text_column(self, name: str, rows: Rows) -> str:
        texts = [field.name for field in rows.schema if family(field.type) in ("text", "bytes")]
        usual = [column for column in texts if column in ("content", "text")] or texts
        chosen = find_columns([self.column], rows, name) if self.column else usual
        if len(chosen) != 1 or chosen[0] not in texts:
            message = (
                f"Name one text `column` of {name} to search. It has: {', '.join(texts) or 'none'}."
            )
            raise LakewrightError("unknown_column", message)
        return chosen[0]

    def _candidates(self, rows: Rows, column: str, context: Context) -> list[Passage]:
        """Embedding is slow, so of very many passages only those with the query's words are."""
        most = context.settings.limits.passages
        wanted = set(words(self.query)) - STOP_WORDS
        every = passages(rows, column, context.warn)
        kept = heapq.nlargest(most + 1, every, lambda p: len(wanted.intersection(words(p.text))))
        if len(kept) > most:
            message = (
                f"Only the {most:,} passages that share most words with the query were compared by "
                "meaning. Raise passages under [limits] in lakewright.toml, or use pgvector."
            )
            context.warn("search_narrowed", message)
        return kept[:most]

    def _in_source(self, context: Context) -> Rows:
        from lakewright.models import embed_query

        location = context.locate(self.reads()[0])
        source = open_source(location, context.warn)
        table = pick_table(source, location, self.table)
        columns = source.vector_columns(table) if isinstance(source, Vectors) else {}
        chosen = [name for name in columns if (self.column or name).lower() == name.lower()]
        if not isinstance(source, Vectors) or len(chosen) != 1:
            raise LakewrightError(
                "no_vectors",
                f"Name one pgvector `column` of '{table}'. It has: {', '.join(columns) or 'none'}. "
                "To search text, extract the table and make that step the input.",
            )
        vector, size = embed_query(self.query, context.settings), columns[chosen[0]]
        if size and size != len(vector):
            raise LakewrightError(
                "wrong_vectors",
                f"'{chosen[0]}' holds vectors of {size} numbers, and the query's has {len(vector)}. "
                "Set vector_model in lakewright.toml to the model that made them, as PROVIDER:NAME.",
            )
        return context.keep(
            source.nearest(table, chosen[0], vector, self.metric, self.limit, context.deadline)
        )
