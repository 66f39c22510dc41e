"""The few phrases that code must read for itself, because they decide what gets written where."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

from lakewright.agents.build.mentions import FILLER, RESULT, TABLE, WRITE_VERB, Mention
from lakewright.catalog.words import STOP_WORDS, words
from lakewright.connectors.protocol import Mode

_NAME = r"[\"'`]?(?P<name>\w(?:[\w-]|\.(?=\w))*)[\"'`]?"
_NOT_NAMES = STOP_WORDS - {"s", "t"} | {
    "table",
    "new",
    "file",
    "database",
    "result",
    "results",
    "rows",
    "data",
}
_NOT_NAMES |= {"csv", "parquet", "json", "jsonl", "sqlite", "duckdb", "well", "name", "same", "one"}
_NOT_NAMES |= {"called", "named", "containing", "having", "separate", "single", "own", "somewhere"}
_A = r"(?:(?:an?|the|new|one|single|existing)\s+)*"
_NAMED_TABLE = rf"{_A}{TABLE}(?:\s+name)?(?:\s+(?:called|named|is|of|should be)|\s*[:=])?\s+{_NAME}"
_INSIDE = rf",?\s+(?:in|of|inside|within|on|at|into|to)\s+{FILLER}$"
_TABLE_BEFORE = (
    _NAMED_TABLE + _INSIDE,
    rf"{_A}{_NAME}\s+{TABLE}{_INSIDE}",
    rf"(?:(?<=\bas )|(?<=\binto )|(?<=\bto )|(?<=create )|(?<=build )|(?<=\bmake )){_NAME}{_INSIDE}",
)
_LEAD = r"[\"'`]?(?:\s+(?:database|db|file))?[\s,;:(/-]*(?:(?:as|in|into|under|with|using|to)\s+)?"
_TABLE_AFTER = (
    rf"[:.#/]{_NAME}",
    rf"{_LEAD}{_NAMED_TABLE}\)?",
    rf"{_LEAD}{_A}{_NAME}\s+{TABLE}\b\)?",
    rf"[\"'`]?,?\s+(?:as|under(?: the name)?)\s+{_NAME}",
)
_KINDS = {
    r"json ?l(?:ines)?|ndjson": "jsonl",
    r"json": "json",
    r"csv": "csv",
    r"tsv": "tsv",
    r"parquet": "parquet",
    r"sqlite3?": "sqlite",
    r"duck ?db": "duckdb",
    r"excel|xlsx|workbook|spreadsheet": "xlsx",
    r"(?:aws |amazon )?s3(?: bucket)?|bucket": "s3",
}
# Kinds that need an address, which no name can stand for.
SERVERS = {
    "postgresql": "PostgreSQL",
    "mysql": "MySQL",
    "mongodb": "MongoDB",
    "snowflake": "Snowflake",
    "bigquery": "BigQuery",
    "databricks": "Databricks",
    "redshift": "Redshift",
}
_SPELT = {"postgresql": r"postgres(?:ql)?", "mysql": r"mysql|mariadb", "mongodb": r"mongo ?(?:db)?"}
_KINDS |= {_SPELT.get(kind, kind): kind for kind in SERVERS}
_MOVING = re.compile(rf"\b(?:{WRITE_VERB}|clone|mirror|download|crawl|scrape)\b|->|→", re.I)
_AS_IS = re.compile(
    r"\b(?:as[- ](?:it |they )?(?:is|are)|unchanged|untouched|verbatim|straight copy|plain copy"
    r"|(?:no|without(?: any)?) (?:transform\w*|changes?|filter\w*|modifications?)(?: needed)?)\b",
    re.I,
)
# Words that ask for work without saying which, and words that only describe moving data about.
_VAGUE = set(
    words("clean cleanup tidy transform transformation process prepare fix improve summarize")
)
_VAGUE |= set(words("summarise aggregate filter usual better nicer up bit something cleaning"))
_PLAIN = set(
    words(
        """data dataset file table row record content result output database db format version whole
        entire everything raw new pipeline elt etl build create make need want like get give take read
        run over out across here hi hello hey thanks thank ok okay yes actually instead rather sorry
        oh wait source straight simply plain full complete both them named called using use same own
        separate d ll let csv tsv parquet json jsonl sqlite duckdb postgres postgresql one somewhere
        collection sheet split config folder directory repository repo git api rest endpoint url s3
        bucket mongo mongodb mysql mariadb excel workbook site website web page hub document image
        label text beside fetch pull column name keep connection user try again fine good go ahead"""
    )
)


@dataclass(frozen=True)
class Phrase:
    value: str
    start: int
    end: int


def destination_phrase(text: str, mention: Mention, holds_tables: bool) -> Phrase:
    """The words that say where the result goes. The value is the table that they name, if any."""
    start, end, table = mention.start, mention.end, ""
    if holds_tables:
        if found := _first(_TABLE_AFTER, text[end:], anchored=True):
            table, end = found.value, end + found.end
        elif found := _first(_TABLE_BEFORE, text[:start]):
            table, start = found.value, found.start
    lead = re.search(
        rf"(?:(?:[,;]|\b(?:and|then|please))\s*)*(?:\b{WRITE_VERB}\s+(?:{RESULT}\s+)?(?:out\s+|back\s+)?"
        rf"|\b{RESULT}\s+(?:should\s+)?(?:go(?:es)?\s+)?)?"
        rf"(?:\b(?:to|into|in|as|at|onto)\s+|(?:[-=]+>|→|\b(?:output|destination|target)(?: file)?:)\s*)"
        rf"{FILLER}$|(?:\b(?:and|then)\s+)*\b(?:write|save|output)\s+{FILLER}$|{FILLER}$",
        text[:start],
        re.I,
    )
    closing = re.match(r"[\"'`]?(?:\s+(?:file|database))?", text[end:])
    return Phrase(table, lead.start() if lead else start, end + (closing.end() if closing else 0))


def new_name(text: str) -> tuple[Phrase, bool] | None:
    """The name in "call it X" and its like, and whether it is said to be a table's."""
    thing = (
        r"(?P<thing>it|them|that|the (?:\w+ "
        r")?(?:table|file|database|db|bucket|s3|result|output|destination))"
    )
    patterns = (
        rf"\b(?:call|name|rename)\s+{thing}\s+(?:(?:to|as)\s+)?{_NAME}",
        rf"\b(?:change|set|make)\s+(?P<thing>(?:the|its)\s+(?:\w+\s+)?name(?:\s+of(?:\s+\w+){{1,3}}?)?)\s+to\s+{_NAME}",
        rf"\b(?P<thing>(?:table|file|database|its|the)\s+name)\s*(?:should be|is|:|=)\s*{_NAME}",
    )
    for pattern in patterns:
        for match in reversed(list(re.finditer(pattern, text, re.I))):
            # "Add a column for the total and call it X" names the column.
            sentence = re.split(r"[.;!?]\s|\0", text[: match.start()])[-1]
            about_column = re.search(
                r"\b(?:column|field|count|total|sum|average)\b", sentence, re.I
            )
            vague = match["thing"].lower() in ("it", "them", "that", "the name", "the result")
            if match["name"].lower() not in _NOT_NAMES and not (vague and about_column):
                return Phrase(match["name"], *match.span()), "table" in match["thing"].lower()
    return None


def named_table(text: str) -> Phrase | None:
    """ "...into a table called X", with no location beside it."""
    lead = rf"(?:\b{WRITE_VERB}\s+(?:{RESULT}\s+)?)?\b(?:into|to|as|create|make|build)\s+"
    return _first([lead + _NAMED_TABLE, rf"\b(?:into|as)\s+{_A}{_NAME}\s+table\b"], text)


def kind_of_destination(text: str, is_answer: bool) -> tuple[Phrase, str | None] | None:
    """ "...as a Parquet file called X": the kind, and the name if it is given."""
    lead = rf"(?:\b{WRITE_VERB}\s+(?:{RESULT}\s+)?)?\b(?:to|into|as|in a(?= )|make it|use)\s+"
    for spelling, kind in _KINDS.items():
        pattern = (
            rf"(?:{lead}){'?' if is_answer else ''}{_A}(?<![.\w])(?:{spelling})\b"
            rf"(?:\s+(?:file|workbook|database|db|format))?(?:,?\s+(?:called|named)\s+{_NAME})?"
        )
        if match := re.search(pattern, text, re.I):
            return Phrase(kind, *match.span()), match["name"]
    return None


def system_to_read(text: str) -> Phrase | None:
    """ "...from MongoDB", with no word of which one."""
    for kind, spelling in _SPELT.items():
        pattern = (
            rf"\bfrom\s+(?:(?:an?|the|my|our)\s+)?(?:{spelling})\b(?:\s+(?:database|db|server))?"
        )
        if match := re.search(pattern, text, re.I):
            return Phrase(kind, *match.span())
    return None


def same_database(text: str) -> Phrase | None:
    pattern = r"\b(?:(?:back )?(?:in|into|to) )?(?:the|that) same (?:database|db|file)\b"
    match = re.search(pattern, text, re.I)
    return Phrase("", *match.span()) if match else None


def load_mode(text: str, is_answer: bool) -> tuple[Mode, list[str]] | None:
    """How to load. In a request, "append" and "merge" count only if aimed at the destination,
    which stands in the text as \\1."""
    text = re.sub(
        r"\b(?:don'?t|do not|never|not|no|without|instead of)\s+\w+(?: it)?", "", text, flags=re.I
    )
    onto = "" if is_answer else r"(?:(?!\b(?:save|write|store|put|load|and|then)\b)[^.;])*\x01"
    if re.search(rf"\b(?:upsert|merge{onto})", text, re.I):
        key = re.search(
            r"\b(?:on|by|key(?:ed on| is|:)?)\s+(?:the\s+)?(\w+(?:(?:,\s*| and )\w+)*)", text
        )
        after = key and (is_answer or "\x01" in text[: key.start()] or "upsert" in text.lower())
        if after or is_answer or "upsert" in text.lower():
            return "merge", re.split(r",\s*| and ", key[1]) if key else []
    if re.search(rf"\b(?:append{onto}|add (?:{RESULT} )?to (?:it|the existing))", text, re.I):
        return "append", []
    if is_answer and re.search(r"\b(?:replace|overwrite)\b", text, re.I):
        return "replace", []
    return None


def content_words(
    text: str, tables: Collection[str] = (), columns: Collection[str] = ()
) -> set[str]:
    """The words that say something about how to transform the data."""
    known = {word for name in tables for word in words(name)}
    said = set(words(_MOVING.sub(" ", _AS_IS.sub(" ", text)))) - STOP_WORDS
    return said - known - (_PLAIN - {word for name in columns for word in words(name)})


def is_vague(found: set[str]) -> bool:
    return bool(found) and found <= _VAGUE


def asks_to_move(text: str) -> bool:
    return bool(_MOVING.search(text) or _AS_IS.search(text))


def without(text: str, *phrases: Phrase, leaving: str = " ") -> str:
    for phrase in sorted(phrases, key=lambda phrase: -phrase.start):
        text = text[: phrase.start] + leaving + text[phrase.end :]
    return text


def _first(patterns: Collection[str], text: str, anchored: bool = False) -> Phrase | None:
    for pattern in patterns:
        for match in re.finditer(f"^(?:{pattern})" if anchored else pattern, text, re.I):
            if match["name"].lower() not in _NOT_NAMES:
                return Phrase(match["name"], *match.span())
    return None
