"""The structured specification that a conversation is distilled into."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from lakewright.connectors.protocol import Mode


class Column(BaseModel):
    name: str
    description: str = ""
    unique: bool = False
    not_null: bool = False


class Source(BaseModel):
    location: str
    tables: list[str] = []  # the ones that the user chose; none means that it is still open
    pattern: str | None = None  # such as public.*, which stands for them
    options: dict[str, Any] = {}


class Target(BaseModel):
    """One table to write."""

    name: str | None = None
    instruction: str = ""  # how to make it, in the user's words
    about: str = ""  # their words, when these ask for no transformation
    columns: list[Column] = []
    destination: str | None = None  # where it differs from the specification's
    copy_of: tuple[str, str] | None = None  # location and table, when nothing is transformed
    as_files: bool = False  # whether each row is to be written as a file
    assumed: str | None = None  # what code decided about where it goes


class Spec(BaseModel):
    sources: list[Source] = []
    destination: str | None = None
    targets: list[Target] = []
    mode: Mode = "replace"
    key: list[str] = []
    load_sources: bool = False  # whether the sources also land unchanged
    schema_name: str | None = None  # at the destination
    cursor: str | None = None
    mark_deleted: bool = False
    by_primary_key: bool = False
    chart: str = ""  # the words that ask for one
    picture: str | None = None  # the file that it is saved to
    reviewed: bool = False  # whether a model has checked this reading of the conversation
    as_is: bool = False  # the user said that there is nothing to transform
    notes: str = ""  # what the conversation says of every target
    file_notes: str = ""  # and what the --spec file says
    objection: str = ""  # what the review held against the last attempt
    mode_is_said: bool = True  # false if only a model read the mode from the conversation
    described: dict[str, list[Column]] = {}  # source tables' columns, by table
    overwrite: list[str] = []  # the existing targets that the user agreed to change
    # A destination given as a kind and a name, perhaps in different turns.
    kind: str | None = None
    name: str | None = None
    source_kind: str | None = None  # a system to read that the user has named only by its kind

    @property
    def is_incremental(self) -> bool:
        return bool(self.cursor or self.mark_deleted or self.by_primary_key)

    @property
    def replicates(self) -> bool:
        return self.is_incremental or any([self.schema_name, *(s.pattern for s in self.sources)])

    def source(self, location: str) -> Source:
        for source in self.sources:
            if source.location == location:
                return source
        self.sources.append(Source(location=location))
        return self.sources[-1]
