"""Words, for matching what people write to what things are called."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

_LONGEST_NAME = 64
STOP_WORDS = frozenset(
    """a an the and or of to in into on at as by for from with is are was were be been it its this
    that these those them they their there then than i we you me my our us your can could would will
    should please do does did has have had so if but which who whose what where when how all any each
    every some no not only just also s t""".split()  # noqa: SIM905
)


def words(text: str) -> list[str]:
    """Lower-case singular words. ``orderItems``, ``order_items`` and "order item" are alike."""
    return list(_words_of_name(text) if len(text) <= _LONGEST_NAME else _words(text))


def _words(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z]|ID\b)|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", text)
    return [singular(word) for word in re.findall(r"[^\W_]+", spaced.lower())]


_words_of_name = lru_cache(maxsize=20_000)(_words)  # each is compared with every other


def singular(word: str) -> str:
    if word in STOP_WORDS or len(word) < 3 or word.endswith(("ss", "us", "is")):
        return word
    return (
        re.sub(r"(?<=..)ies$", "y", word)
        if word.endswith("ies")
        else re.sub(r"(?:(?<=ss|ch|sh|us)e|(?<=x)e)?s$", "", word)
    )


def squashed(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.lower())


def alike(a: str, b: str) -> bool:
    """The same word, or two forms of one, such as "created" and "creation"."""
    shorter, longer = sorted((a, b), key=len)
    stem = shorter[: max(4, len(shorter) - 2)]
    return a == b or (len(shorter) >= 4 and (longer.startswith(stem) or longer.endswith(shorter)))


def spans(name: str, text: Sequence[str]) -> list[range]:
    """Where a name stands in a list of words, however either divides it."""
    wanted = {"".join(words(name)), singular(squashed(name))} - {""}
    found = []
    for start in range(len(text)):
        joined = ""
        for end in range(start, min(start + 8, len(text))):
            joined += text[end]
            if joined in wanted:
                found.append(range(start, end + 1))
    return found


def mentions(names: Sequence[str], text: Sequence[str]) -> dict[str, list[range]]:
    """The names that stand in the text. One that only stands inside a longer one does not count."""
    found = {name: spans(name, text) for name in names if name.lower() not in STOP_WORDS}
    every = [set(span) for places in found.values() for span in places]
    kept = {
        n: [s for s in places if not any(set(s) < o for o in every)] for n, places in found.items()
    }
    return {name: places for name, places in kept.items() if places}


def rank(query: Sequence[str], documents: Sequence[Sequence[str]]) -> list[tuple[int, float]]:
    """The documents' positions and BM25 scores, best first."""
    containing = Counter(word for document in documents for word in set(document))
    average = sum(map(len, documents)) / max(len(documents), 1) or 1
    scores = []
    for document in documents:
        counts, norm = Counter(document), 1.2 * (0.25 + 0.75 * len(document) / average)
        score = 0.0
        for word in sorted(counts.keys() & set(query)):
            rarity = math.log(
                1 + (len(documents) - containing[word] + 0.5) / (containing[word] + 0.5)
            )
            score += rarity * counts[word] * 2.2 / (counts[word] + norm)
        scores.append(score)
    return sorted(enumerate(scores), key=lambda pair: -pair[1])
