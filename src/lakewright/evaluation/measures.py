"""The arithmetic of the metrics."""

from __future__ import annotations

import difflib
import math
import re
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

_Z = 1.96


def mean(scores: Sequence[Mapping[str, Any]], key: str) -> float | None:
    known = [score[key] for score in scores if score.get(key) is not None]
    return round(sum(known) / len(known), 4) if known else None


def accuracy(right: int, count: int) -> dict[str, float | None]:
    """With Wilson's 95% interval, which holds for small samples too."""
    if not count:
        return dict.fromkeys(("accuracy", "low", "high"))
    share, room = right / count, 1 + _Z**2 / count
    middle = (share + _Z**2 / (2 * count)) / room
    half = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / room
    ends = {"accuracy": share, "low": max(middle - half, 0), "high": middle + half}
    return {name: round(value, 4) for name, value in ends.items()}


def share_right(scores: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    return accuracy(sum(score["right"] for score in scores), len(scores))


def stability(texts: Sequence[str]) -> dict[str, float | None]:
    """Similarity is difflib's ratio. The Gini is of how often each version occurs: 0 if equally."""
    pairs = [
        1.0 if a == b else difflib.SequenceMatcher(None, a, b, autojunk=False).ratio()
        for a, b in combinations(texts, 2)
    ]
    counts = list(Counter(texts).values())
    ways = {
        "mean": statistics.mean,
        "minimum": min,
        "median": statistics.median,
        "deviation": statistics.pstdev,
    }
    spread = sum(abs(a - b) for a, b in combinations(counts, 2))
    return {
        **{name: round(way(pairs), 4) if pairs else None for name, way in ways.items()},  # type: ignore[operator]
        "versions": len(counts),
        "gini": round(spread / (len(counts) * len(texts)), 4) if texts else None,
    }


def bleu3(code: str, reference: str) -> float:
    """Over words and marks, with one added to the counts of pairs and triples, as code is short."""
    ours, theirs = (re.findall(r"\w+|\S", text) for text in (code, reference))
    product = 1.0
    for n in (1, 2, 3):
        a, b = (Counter(zip(*(t[i:] for i in range(n)), strict=False)) for t in (ours, theirs))
        product *= ((a & b).total() + (n > 1)) / max(a.total() + (n > 1), 1)
    brevity = min(math.exp(1 - len(theirs) / len(ours)), 1) if ours else 0
    return round(brevity * float(product ** (1 / 3)), 4)
