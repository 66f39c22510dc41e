"""Finding the locations in what a user wrote. A model never composes one."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePath

from lakewright.connectors import file_kinds
from lakewright.core.locations import COMPRESSIONS
from lakewright.core.settings import Settings

_OTHER_EXTENSIONS = ["db", "xml", "avro", "orc", "txt", "arrow", "git", *COMPRESSIONS]
WRITE_VERB = (
    r"(?:writ(?:e|ten|ing)|sav(?:e|ed|ing)|stor(?:e|ed|ing)|put|load(?:ed)?|export(?:ed)?|cop(?:y|ied)"
    r"|output|dump(?:ed)?|send|append|insert|upsert|merge|convert(?:ed)?|move|land|turn|go(?:es)?"
    r"|drop|import|ingest|replicate|sync|migrate|place|stick|persist|push|pipe|add|transfer|upload)"
)
RESULT = (
    r"(?:it|them|that|those|these|this|everything"
    r"|(?:(?:the|that|those|these) )?(?:\w+ )?(?:results?|output)(?: table| set)?"
    r"|(?:the|that|those|these) (?:lot|rows|data|table|list))"
)
_KIND = r"(?:csv|tsv|parquet|json ?l(?:ines)?|json|sqlite3?|duckdb|postgres(?:ql)?|excel|s3|mongo(?:db)?|mysql)"
# What may stand between a preposition and the location itself.
FILLER = (
    rf"(?:(?:an?|the|my|our|new|fresh|single|one|existing|local|{_KIND}|file|database|db|folder|bucket|workbook|called"
    r"|named|at|connection)\b[,:]?\s+)*[\"'`(]?"
)
TABLE = r"(?:table|collection|sheet)"
_TABLE = (
    rf"(?:(?:an?|the|new)\s+)*(?:{TABLE}\s+(?:(?:called|named)\s+)?\S+|\S+\s+(?:{TABLE}|schema)|schema\s+\S+|[\w\"'`]+)"
    r"\s+(?:in|of|inside|within|on|at)\s+"
)
_WRITTEN = re.compile(
    rf"(?:(?:\b(?:into|onto)|[-=]+>|→|\b(?:destination|target|output|result)(?: file| is|:| =)+)\s*"
    rf"|\b{WRITE_VERB}\b(?:(?!\b(?:join|match|link|compar|relat|column|field)).)*\bto\s+"
    rf"|\b{WRITE_VERB}\s+(?:{RESULT}\s+)?(?:out\s+|back\s+)?(?:in|as|at)\s+"
    rf"|\b(?:save|store|export|write)\b.*\bas\s+"
    rf"|\b(?:create|make|build|produce|generate|replace|overwrite|write)\s+(?:me\s+)?"
    rf"|\bfrom\s+\0\s+to\s+|^\s*\0\s+to\s+)(?:{_TABLE})?{FILLER}$",
    re.I,
)
_READ = re.compile(
    rf"(?:\b(?:from|read|take|using|use|join|open|load|copy|convert|import|filter|sort|source:?)\s+"
    rf"|\0\s*(?:and|with|,)\s+){FILLER}$",
    re.I,
)


@dataclass(frozen=True)
class Mention:
    location: str
    start: int
    end: int
    exists: bool | None  # None for what is not a local file
    written: bool  # the words before it say that something goes there
    read: bool
    format: str = ""  # how the words before it say to read it


def find_mentions(text: str, folder: Path, settings: Settings) -> list[Mention]:
    extension = "|".join(
        map(re.escape, sorted({*file_kinds(), *_OTHER_EXTENSIONS}, key=len, reverse=True))
    )
    patterns = [
        r"[a-z][a-z0-9+]+://[^\s\"`]*[^\s\"'`.,;:!?)]",
        r"(?P<cloned>(?<=git clone )[^\s\"`-]\S*[\w/])|\bgit@[\w.-]+:\S*\w",
        r"(?<![\w/])(?P<glob>[\w~./=-]*(?:/\*+|\*+/|\*\.)[\w~./=*?-]*(?<=[\w*]))",
        r"conn:[\w-]+(?:/[\w./=*-]*[\w/*]|/)?",
        rf"(?<=(?<!\w)[\"'`])[^\"'`\n]+\.(?:{extension})(?=[\"'`])",
        rf"(?:[a-z]:\\)?(?:[\w~./\\${{}}+@%=]|-(?!>))*[\w}}]\.(?:{extension})(?![\w/]|\.(?:{extension})\b)",
        r"\$\{\w*(?:URL|URI|DSN)\}",
        r"(?P<folder>(?<![\w/])[\w~.-]*/[\w~./-]*[\w/]|\b[\w-]+/(?!\w))",
    ]
    if names := "|".join(map(re.escape, settings.connections)):
        patterns.append(rf"(?P<connection>(?<![\w-])(?:{names})(?![\w-]))")

    found: list[Mention] = []
    masked, position = "", 0  # the text so far, with each location as one character
    for match in re.finditer("|".join(patterns), text, re.I):
        start, location = match.start(), match[0]
        is_new_folder = location.endswith("/") and re.search(
            rf"\b(?:into|to)\s+{FILLER}$", text[:start]
        )
        if match.lastgroup == "folder" and not (
            location.strip("/") and (is_new_folder or _path(location, folder).is_dir())
        ):
            continue
        if match.lastgroup == "glob" and not re.search(r"/\*+$|\.[a-z]", location):
            continue  # arithmetic
        if match.lastgroup == "connection":
            before, after = text[position:start], text[match.end() :]
            announced = re.match(r"[\"'`]?\s+(?:connection|database|db)\b", after, re.I)
            if not (announced or re.search(rf"\b(?:from|in|into|to)\s+{FILLER}$", before, re.I)):
                continue
            location = "conn:" + next(
                n for n in settings.connections if n.lower() == location.lower()
            )
        exists = None
        if not re.match(r"\w+(?:\+\w+)?://|conn:|\$\{|git@", location):
            start = _with_spaces(text, position, start, match.end(), folder)
            location = text[start : match.end()]
            path = _path(location, folder)
            exists = path.exists() or any(glob.iglob(str(path), recursive=True))
        masked += text[position:start]
        sentence = re.split(r"[.;!?]\s+|\n\s*\n", masked)[-1][-300:].replace("\n", " ")
        written, read = bool(_WRITTEN.search(sentence)), bool(_READ.search(sentence))
        way = "git" if match.lastgroup == "cloned" else _way_of_reading(sentence, location)
        read = (read or bool(way)) and not written
        found.append(Mention(location, start, match.end(), exists, written, read, way * read))
        masked, position = masked + "\0", match.end()
    return found


def destinations(mentions: list[Mention], has_source: bool) -> list[Mention]:
    """The mentions that are to be written. A file that does not exist cannot be a source."""
    new = [m for m in mentions if m.exists is False and (m.written or not m.read)]
    if not has_source and len(new) == len(mentions):  # then one of them is a misspelt source
        new = [m for m in new if m.written] or new[1:][-1:]
    if any(m.written for m in new):
        new = [m for m in new if m.written or m.location in {n.location for n in new if n.written}]
    if not has_source and len(mentions) == 1 and mentions[0].exists:
        return []
    return new or [m for m in mentions if m.written][-1:]


def _way_of_reading(before: str, location: str) -> str:
    ways = {}
    if (
        re.match(r"(?:https?://[^/]+|file://|(?!\w+:))[^:]*$", location)
        and not PurePath(location).suffix
    ):
        ways["git"] = r"clone|git repo(?:sitory)?"
    if location.startswith("http"):
        ways |= {"crawl": r"crawl", "text": r"(?:the|page) text|text (?:of|from)"}
    return next(
        (
            way
            for way, said in ways.items()
            if re.search(rf"(?i)\b(?:{said})\b[^\0]{{0,30}}$", before)
        ),
        "",
    )


def _path(location: str, folder: Path) -> Path:
    return folder / os.path.expanduser(location)


def _with_spaces(text: str, earliest: int, start: int, end: int, folder: Path) -> int:
    """Where a file's name starts, if it has spaces in it and no quotes around it."""
    if not _path(text[start:end], folder).exists():
        for word in reversed(list(re.finditer(r"\S+", text[earliest:start]))[-4:]):
            if os.path.isfile(_path(text[earliest + word.start() : end], folder)):
                return earliest + word.start()
    return start
