"""The prompt for a cell, within the model's context however long the notebook is."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lakewright.agents.notebook.cells import Attempt, Cell
from lakewright.agents.notebook.prompts import render
from lakewright.agents.notebook.showing import Showing
from lakewright.agents.queries import library
from lakewright.catalog.words import STOP_WORDS, rank, words
from lakewright.models.protocol import Message
from lakewright.sandbox.reports import Variable

_EXAMPLES = Path(__file__).with_name("examples.yaml")
_SHOWN_EXAMPLES, _RECENT_CELLS, _DETAILED = 4, 2, 3
_MOST_CHARACTERS = 80_000


@dataclass(frozen=True)
class Task:
    """One intent, and all that is known when its turn comes."""

    intent: str
    variables: Sequence[Variable]  # the most relevant first
    setup: str
    before: Sequence[Cell]  # this round's
    last_round: Sequence[Cell]  # this intent's cell in it, and those after


def by_relevance(
    variables: Sequence[Variable], intent: str, before: Sequence[Cell]
) -> list[Variable]:
    said = words(intent)
    uses = Counter(name for cell in before for name in set(re.findall(r"\w+", cell.ran.code)))

    def relevance(variable: Variable) -> tuple[bool, int, int]:
        """Named; or with the intent's words in its columns; or the one most worked on."""
        columns = (*variable.index, *variable.columns)
        echoed = {word for column in columns for word in words(column.name)} & set(
            said
        ) - STOP_WORDS
        is_named = f"`{variable.name}`" in intent or (bool(columns) and _names(intent, variable))
        return (
            is_named,
            len(echoed) + sum(bool(c.matching) for c in variable.columns),
            uses[variable.name],
        )

    return sorted(variables, key=relevance, reverse=True)


def _names(intent: str, variable: Variable) -> bool:
    return bool(re.search(rf"(?i)\b{re.escape(variable.name)}s?\b", intent))


def full(
    task: Task, attempts: Sequence[Attempt], showing: Showing, budget: int, is_plain: bool
) -> list[Message]:
    """Role, set-up, earlier rounds, this round, sample input, the next intent, output requirements."""
    room = min(budget, _MOST_CHARACTERS) - len(task.intent) - 2000
    frames: list[str] = []
    left = room // 2
    for place, variable in enumerate(task.variables):
        details = (5, 1, 0) if place < _DETAILED else (0,)
        forms = (
            [showing.sample(variable, n) for n in (10, 3, 0)]
            if is_plain
            else [showing.profile(variable, n) for n in details]
        )
        if text := next(
            (form for form in forms if len(form) <= left * 2 // 3),
            forms[-1][: left // 2] if not frames else "",
        ):
            frames.append(text)
            left -= len(text)
    tried = [(a.code[-room // 12 :], showing.outcome(a, room // 24)) for a in attempts[-2:]]
    request = render(
        "cell",
        last_round=_history(task.last_round[::-1], showing, room // 12)[::-1],
        before=(before := _history(task.before, showing, room // 6 + left)),
        omitted=len(task.before) - len(before),
        variables=frames,
        intent=task.intent,
        tried=tried,
    )
    system = render("system", setup=task.setup[-room // 12 :], is_plain=is_plain)
    return [Message("system", system), Message("user", request)]


def _history(cells: Sequence[Cell], showing: Showing, room: int) -> list[tuple[str, str, str]]:
    """The latest cells that fit. Older ones lose their output first."""
    kept: list[tuple[str, str, str]] = []
    for cell in reversed(cells):
        entry = (
            cell.asked,
            cell.ran.code,
            showing.output(cell.ran, room // 4) if len(kept) < 5 else "",
        )
        if (room := room - sum(map(len, entry)) - 30) < 0:
            break
        kept.append(entry)
    return kept[::-1]


def brief(task: Task, showing: Showing) -> list[Message]:
    """For a small model: worked examples as earlier turns, the last cells, and a line a frame."""
    frames = [variable for variable in task.variables if variable.columns][:2]
    if frames[1:] and not _names(task.intent, frames[1]):
        frames = frames[:1]
    columns = [column for variable in frames for column in variable.columns]
    values = [value[1:-1] for column in columns for value in column.matching]
    wanted = library.features(
        task.intent, [c.name for c in columns], values, [v.name for v in frames]
    )
    examples = library.examples(_EXAMPLES)
    ranked = rank(wanted, [example.features for example in examples])[:_SHOWN_EXAMPLES]
    history = [Message("system", render("small"))]
    for number, (position, _) in enumerate(reversed(ranked)):
        example = examples[position]
        table = f"DataFrame {example.tables[0]}\n" * (not number)
        history += [Message("user", table + example.request), _code(example.query.strip())]
    recent = [*task.before[-_RECENT_CELLS:]]
    lines = [
        f"# Done: {line}" for cell in recent for line in cell.ran.code.splitlines() if " = " in line
    ]
    lines = [line[:200] for line in lines[-4:]] + [
        showing.line(variable, task.intent) for variable in frames
    ]
    return [*history, Message("user", "\n".join([*lines, task.intent]))]


def _code(code: str) -> Message:
    return Message("assistant", f"```python\n{code}\n```")
