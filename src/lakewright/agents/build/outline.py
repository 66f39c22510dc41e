"""Breaking a long request into its parts: tables, each a heading over a list of columns."""

from __future__ import annotations

import re

from lakewright.agents.build.spec import Column, Target
from lakewright.catalog.words import STOP_WORDS

_NAME = r"[`*\"']*([A-Za-z_]\w*)[`*\"']*"
_COLUMN = re.compile(
    rf"\s*(?:[-*•|]\s*|\d+[.)]\s+|\s){_NAME}\s*(?:(?::|\s[-\u2013\u2014]+\s|\||\()\s*(?!//)(.*))?$"
)
_LIST_START = re.compile(
    r"\W*(?:with |it has |the )*(?:these |following )*(?:columns?|fields)\W*$", re.I
)
_RULE = re.compile(r"[\s|:-]+$|\|\s*(?:column|name|field)\b.*\|\s*description", re.I)
_HEADINGS = (
    rf"\b(?:table|model|target|mart)\b(?: \d+)?:?\s+(?:(?:called|named)\s+)?{_NAME}(?![\w./])",
    rf"^\W*(?:\d+[.)]\s*)?(?:(?:build|create|make)\s+)?{_NAME}\s*(?:$|[:(\u2013\u2014-])",
    rf"{_NAME}\s+(?:table|model)\b",
)
_NOT_NAMES = STOP_WORDS | {"sources", "source", "columns", "description", "notes", "note", "rules"}
_NOT_NAMES |= {"destination", "requirements", "steps", "tables", "models", "table", "model", "new"}
_NOT_NAMES |= {"following", "target", "targets", "inputs", "one", "containing", "having"}


def split_outline(text: str) -> tuple[str, list[Target]]:
    """The described tables, and the prose that remains without them."""
    lines = text.splitlines()
    prose: list[str] = []
    targets: list[Target] = []
    position = 0
    while position < len(lines):
        columns, end = _columns(lines, position)
        if not (columns and any(column.description for column in columns)):
            prose.append(lines[position])
            position += 1
        elif heading := _heading(prose):
            start, name = heading
            said = (line.strip("# ") for line in prose[start:] if not _LIST_START.match(line))
            about = " ".join(f"{line}:" if re.fullmatch(_NAME, line) else line for line in said)
            targets.append(Target(name=name, instruction=about.strip(), columns=columns))
            # A heading may also say where the table goes, so one that holds a path stays.
            prose[start:] = [line for line in prose[start:] if re.search(r"\w\.\w|://", line)] + [
                "\0"
            ]
            position = end
        else:
            prose += lines[position:end]
            position = end
    return "\n".join(line for line in prose if line != "\0"), targets


def _columns(lines: list[str], start: int) -> tuple[list[Column], int]:
    columns: list[Column] = []
    end = start
    while end < len(lines):
        line = lines[end]
        if _RULE.match(line) and line.strip():
            pass
        elif columns and _indent(line) > _indent(lines[start]) and line.strip():
            columns[-1].description = f"{columns[-1].description} {line.strip()}".strip()
        elif (match := _COLUMN.match(line)) and match[1].lower() != "columns":
            if _opens_list(lines, end) or (not columns and match[1].lower() == "description"):
                break
            columns.append(Column(name=match[1], description=(match[2] or "").strip(" |")))
        else:
            break
        end += 1
    return columns, end


def _opens_list(lines: list[str], position: int) -> bool:
    """Whether a bullet is itself a heading, with deeper bullets under it."""
    line, following = lines[position], "".join(lines[position + 1 : position + 2])
    deeper = _indent(following) > _indent(line)
    opens = re.match(r"\s*(?:[-*•]\s|description:)", following, re.I) or _LIST_START.match(
        following
    )
    return deeper and bool(opens)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _heading(prose: list[str]) -> tuple[int, str] | None:
    """Among the last few lines, the one that names the table."""
    nearby: list[int] = []
    for position in reversed(range(len(prose))):
        if prose[position] == "\0" or len(nearby) == 4:
            break
        if prose[position].strip():
            nearby.append(position)
    for position in nearby:
        for pattern in _HEADINGS:
            for match in re.finditer(pattern, prose[position][:120], re.I):
                is_sentence = re.match(r"\W*(?:description|this|each|one)\b", prose[position], re.I)
                if match[1].lower() not in _NOT_NAMES and not is_sentence:
                    return position, match[1]
    return None
