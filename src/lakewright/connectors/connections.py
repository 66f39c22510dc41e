"""Idle connections, kept for a moment so that a command's next read need not open another."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

# An open file keeps other processes from writing it, so it is kept in fewer places and not as long.
Kind = Literal["server", "file"]
_IDLE_SECONDS = {"server": 5, "file": 0.25}


@dataclass
class _Idle:
    kind: Kind
    connection: Any
    close: Callable[[], object]
    until: float


_lock = threading.RLock()
_blocks: Counter[Kind] = Counter()
_idle: defaultdict[Hashable, list[_Idle]] = defaultdict(list)


@contextmanager
def reusing(kind: Kind) -> Iterator[None]:
    """Connections of this kind are kept only within such a block, and closed when one ends."""
    ended = threading.Event()

    def close_lapsed() -> None:
        while not ended.wait(_IDLE_SECONDS[kind]):
            _close(lambda idle: idle.until < time.monotonic())

    with _lock:
        _blocks[kind] += 1
    try:
        threading.Thread(target=close_lapsed, daemon=True).start()
        yield
    finally:
        ended.set()
        with _lock:
            _blocks[kind] -= 1
            _close(lambda idle: idle.kind == kind)


def take(key: Hashable) -> Any:
    """An idle connection, or None. A server may have closed it meanwhile."""
    with _lock:
        return _idle[key].pop().connection if _idle.get(key) else None


def give_back(key: Hashable, kind: Kind, connection: Any, close: Callable[[], object]) -> None:
    """Keep a connection that is outside any transaction, or else close it."""
    with _lock:
        if _blocks[kind]:
            _idle[key].append(
                _Idle(kind, connection, close, time.monotonic() + _IDLE_SECONDS[kind])
            )
            return
    close()


def close_idle(key: Hashable) -> None:
    with _lock:
        for idle in _idle.pop(key, []):
            idle.close()


def _close(is_over: Callable[[_Idle], bool]) -> None:
    with _lock:
        for key in [key for key, kept in _idle.items() if any(map(is_over, kept))]:
            close_idle(key)
