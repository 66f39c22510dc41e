"""Folding one turn of the conversation into the specification. A later turn corrects an earlier."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import PurePath

from lakewright.agents.build import phrases
from lakewright.agents.build.mentions import Mention, destinations, find_mentions
from lakewright.agents.build.options import read_options
from lakewright.agents.build.outline import split_outline
from lakewright.agents.build.refusing import refuse_destruction
from lakewright.agents.build.replicating import read_replication
from lakewright.agents.build.spec import Source, Spec, Target
from lakewright.agents.build.workspace import Workspace
from lakewright.agents.charts.wording import chart_wanted
from lakewright.catalog.words import mentions, words
from lakewright.connectors import file_kinds
from lakewright.core import secrets
from lakewright.core.locations import format_of, is_pattern, stem_of
from lakewright.engine.entries import Turn

_SOURCE_QUESTIONS = ("missing_source", "source_failed")
_DESTINATION_QUESTIONS = ("missing_destination", "destination_failed", "existing_target")
_NOTHING = re.compile(r"^\W*(?:none|nothing|nope|no(?: thanks)?(?=\W*$|\s*[,.;]))\b", re.I)


class Reader:
    def __init__(self, spec: Spec, workspace: Workspace) -> None:
        self.spec = spec
        self.workspace = workspace

    def read(self, turn: Turn, is_first: bool) -> None:
        asked = turn.question.code if turn.question else None
        subject = turn.question.step if turn.question else None
        text, described = split_outline(turn.text)
        if wanted := chart_wanted(text):
            self.spec.chart, self.spec.picture = wanted.said, wanted.file or self.spec.picture
            text = wanted.table
        elif self.spec.chart and (file := re.search(r"[\w~./-]+\.(?:png|svg)\b", text)):
            self.spec.picture, text = file[0], ""
        known = {target.name for target in described}
        self.spec.targets = (
            [t for t in self.spec.targets if t.name and t.name not in known] + described
            if described
            else self.spec.targets
        )
        if not self.spec.targets:
            self.spec.targets.append(Target())
        only_names_a_source = re.fullmatch(r"\s*git clone \S+\s*", text)
        self.spec.as_is |= is_first and phrases.asks_to_move(text) and not only_names_a_source
        if (
            asked in (*_SOURCE_QUESTIONS, *_DESTINATION_QUESTIONS)
            and text.strip() in self.workspace.settings.connections
        ):
            text = f"conn:{text.strip()}"

        text = self._locations(text, asked, subject, is_first)
        text = self._worded_destination(text, asked, is_first)
        text = read_replication(self.spec, text, self.workspace)
        refuse_destruction(self._masked(turn.text), self.spec)
        if system := phrases.system_to_read(text):
            self.spec.source_kind, text = system.value, phrases.without(text, system)
        text = self._settings(text, asked, subject, is_first)
        if asked == "which_table":
            text = self._tables(text, subject)
        if asked in ("missing_transformation", None) and not is_first and _NOTHING.match(text):
            text = _NOTHING.sub("", text)
            if asked:
                self.spec.as_is, self.spec.targets[0].instruction = True, ""
        elif asked == "missing_transformation":
            self.spec.as_is, self.spec.targets[0].instruction = phrases.asks_to_move(text), ""
        if is_first or phrases.content_words(text):
            self._instruct(text)

    def _locations(self, text: str, asked: str | None, subject: str | None, is_first: bool) -> str:
        """Take in the locations. A file gives way to its name, a database to \\2, a destination to \\1."""
        spec, workspace = self.spec, self.workspace
        found = find_mentions(text, workspace.folder, workspace.settings)
        # A source that was given with its folder may be spoken of without it.
        known = {PurePath(source.location).name: source.location for source in spec.sources}
        found = [
            replace(m, location=known[m.location], exists=True)
            if m.location in known and not m.exists
            else m
            for m in found
        ]
        if asked in _DESTINATION_QUESTIONS:
            written = [m for m in found if not m.read or len(found) == 1][-1:]
        elif asked in _SOURCE_QUESTIONS:
            written = destinations(found[1:], has_source=True)
        else:
            written = destinations(found, has_source=bool(spec.sources))
        read = [
            m
            for m in found
            if m not in written
            and (m.exists is not False or m.location not in {w.location for w in written})
        ]
        if read and (
            asked == "source_failed" or (not is_first and re.search(r"\binstead\b", text))
        ):
            spec.sources = [s for s in spec.sources if subject not in (None, s.location)]
        for mention in read:
            for location in (
                [mention.location] if mention.format else workspace.files_in(mention.location)
            ):
                spec.source(location).options |= (
                    {"format": mention.format} if mention.format else {}
                )

        edits = {m: (phrases.Phrase("", m.start, m.end), self._spoken(m)) for m in read}
        for mention in written:
            phrase = phrases.destination_phrase(
                text, mention, workspace.is_database(mention.location)
            )
            edits[mention] = (phrase, " \x01 ")
        self._send_to([(m.location, edits[m][0].value) for m in written])
        limit = len(text)
        for phrase, leaving in sorted(edits.values(), key=lambda edit: -edit[0].start):
            text, limit = (
                text[: phrase.start] + leaving + text[min(phrase.end, limit) :],
                phrase.start,
            )
        return text

    def _masked(self, text: str) -> str:
        """The request itself, without the tables that it describes."""
        text = split_outline(text)[0]
        for source in self.spec.sources:
            text = text.replace(source.location, "\0")
        return text

    def _spoken(self, mention: Mention) -> str:
        at = mention.location
        is_file = mention.exists or (
            at.startswith(("http", "s3:")) and format_of(at) in file_kinds()
        )
        is_table = is_file and not (
            mention.format or is_pattern(at) or self.workspace.is_database(at)
        )
        return stem_of(at) if is_table else "\x02"

    def _send_to(self, places: list[tuple[str, str]]) -> None:
        spec = self.spec
        if not places:
            return
        spec.destination, spec.kind, spec.name = places[0][0], None, None
        if len(set(places)) > 1 and not spec.targets[0].columns:
            spec.targets = [Target(destination=at, name=table or None) for at, table in places]
        elif places[0][1] and len(spec.targets) == 1:
            spec.targets[0].name = places[0][1]

    def _worded_destination(self, text: str, asked: str | None, is_first: bool) -> str:
        """A destination given as a kind and a name, and corrections to a name."""
        spec, target = self.spec, self.spec.targets[0]
        is_answer = asked in _DESTINATION_QUESTIONS
        if "\x01" not in text:
            databases = [s.location for s in spec.sources if self.workspace.is_database(s.location)]
            if (same := phrases.same_database(text)) and len(databases) == 1:
                spec.destination, text = databases[0], phrases.without(text, same, leaving=" \x01 ")
            elif (
                (not is_first or not spec.destination)
                and asked not in _SOURCE_QUESTIONS
                and (kind := phrases.kind_of_destination(text, is_answer))
            ):
                spec.kind, text = kind[0].value, phrases.without(text, kind[0], leaving=" \x01 ")
                earlier = spec.destination and PurePath(spec.destination).stem
                spec.name, spec.destination = kind[1] or spec.name or earlier, None
        if len(spec.targets) == 1 and not target.name and (table := phrases.named_table(text)):
            target.name, text = table.value, phrases.without(text, table)
        bare = re.fullmatch(r"[\s\x01,]*[\"'`]?(\w[\w-]*)[\"'`.\s]*", text) if is_answer else None
        if bare and phrases.content_words(bare[1]) - {"replace", "overwrite", "none", "nope"}:
            text = f"call it {bare[1]}"
        if (named := phrases.new_name(text.replace("\x01", "\0"))) and self._rename(
            named[0].value, named[1], is_first
        ):
            text = phrases.without(text, named[0])
        if spec.kind and spec.name and spec.kind not in phrases.SERVERS:
            spec.destination = (
                f"s3://{spec.name}/" if spec.kind == "s3" else f"{spec.name}.{spec.kind}"
            )
        return text

    def _rename(self, name: str, of_table: bool, is_first: bool) -> bool:
        spec = self.spec
        in_database = bool(
            spec.destination and not spec.kind and self.workspace.is_database(spec.destination)
        )
        # In a later turn, "it" is what the user last named: the table, or else a file that is new.
        if in_database and not (is_first or spec.targets[0].name):
            at = str(spec.destination)
            if at.startswith("s3://") and not of_table:
                spec.destination = re.sub(r"(?<=^s3://)[^/]+", name, at)
                return True
            in_database = ":" in at[2:] or (self.workspace.folder / at).exists()
        if (of_table or in_database) and len(spec.targets) == 1:
            if is_first and spec.targets[0].name:
                return False
            spec.targets[0].name = name
        elif spec.destination and not spec.kind:
            if is_first or ":" in spec.destination[2:]:
                return False
            spec.destination = PurePath(spec.destination).with_stem(name).as_posix()
        else:
            spec.name = name
        return True

    def _settings(self, text: str, asked: str | None, subject: str | None, is_first: bool) -> str:
        """The load's mode, reading options, and a password given in words."""
        spec = self.spec
        is_answer = asked in ("existing_target", "missing_key")
        if asked == "missing_key" and not phrases.load_mode(text, True):
            spec.key, text = re.findall(r"\w+", re.sub(r"\b(?:and|on|by|use|the)\b", " ", text)), ""
        elif mode := phrases.load_mode(text, is_answer or (not is_first and len(text.split()) < 6)):
            spec.mode, spec.key = mode
            if is_answer:
                spec.overwrite += [subject] if subject else []
                text = ""
            text = re.sub(
                r"(?<=\x01)\W*(?:on|by|keyed on|with key)\s+\w+(?:(?:, ?| and )\w+)*", "", text
            )
        elif asked == "existing_target":
            text = re.sub(r"(?i)\b(?:replace|overwrite|don'?t|no)\b", "", text)
        text = read_options(spec, text, asked, subject)
        if password := secrets.worded_password(text):
            for source in spec.sources:
                source.location = _with_password(source.location, password, subject)
            spec.destination = spec.destination and _with_password(
                spec.destination, password, subject
            )
            text = re.sub(
                rf"[^.,;()\x01]{{0,40}}?\b(?:password|pwd|pw)\b[^$]*{re.escape(password)}",
                " ",
                text,
                flags=re.I,
            )
        spec.load_sources |= bool(_LOAD_SOURCES.search(text))
        return text

    def _tables(self, text: str, location: str | None) -> str:
        source: Source = self.spec.source(location or self.spec.sources[0].location)
        tables = list(self.workspace.catalog.outline(self.workspace.locate(source)))
        source.tables = list(mentions(tables, words(text)))
        if not source.tables and re.search(r"\b(?:all|every\w*|both)\b", text, re.I):
            source.tables = tables
        return text if phrases.content_words(text, tables) else ""

    def _instruct(self, text: str) -> None:
        """What remains of a turn says how to transform. Each destination ends its own part."""
        targets = self.spec.targets
        parts = text.split("\x01")
        if len(parts) == len(targets) + 1 > 2 and not any(t.instruction for t in targets):
            for target, part in zip(targets, parts, strict=False):
                target.instruction = _tidy(part)
        elif len(targets) == 1 and not targets[0].columns:
            targets[0].instruction = f"{targets[0].instruction} {_tidy(text)}".strip()
        else:
            self.spec.notes = f"{self.spec.notes} {_tidy(text)}".strip()


_LOAD_SOURCES = re.compile(
    r"\b(?:load|copy|replicate|ingest|land|sync)\b[^.;\x01]{0,40}\b(?:sources?|raw|tables|files|everything)\b",
    re.I,
)


def _with_password(location: str, reference: str, subject: str | None) -> str:
    """Put a password into a URL that names a user: one that lacks it, or that was asked about."""
    existing = "(?::[^@]*)?" if location == subject else ""
    return re.sub(rf"^(\w+://[^:/@]+){existing}@", lambda m: f"{m[1]}:{reference}@", location)


def _tidy(text: str) -> str:
    text = re.sub(
        r"(?i)\b(create|write|make(?: me)?|build|produce|generate|need|want|give me)\s*\x01",
        r"\1 a table",
        text,
    )
    text = re.sub(
        r"(?i)\b(?:(?:of|from|in|out of) )(?:the |my |our )?\x02(?: database| db)?", "", text
    )
    text = re.sub(r"\(\s*\)", "", text.replace("\x01", " ").replace("\x02", "the database"))
    text = re.sub(r"(?:\s*[,;:])*\s*([.?!])(?:\s*[.,])*(?=\s|$)", r"\1", " ".join(text.split()))
    text = re.sub(r"(?i)^(?:\W|and\b|then\b)+", "", re.sub(r"\s+([,;:])", r"\1", text)).rstrip(
        " ,;:"
    )
    return text if not text or text[-1] in ".?!" else f"{text}."
