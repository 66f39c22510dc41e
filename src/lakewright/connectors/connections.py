"""Idle connections, kept for a moment so that a command's next read need not open another."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

# An open file keeps other processes from writing it, so it is kept in fewer places and not as long.
Kind = Literal["server", "file"]
_IDLE_SECONDS = {"server": 10, "file": 0.25}


@dataclass
class _Idle:
    kind: Kind
    connection: Any
    close: Callable[[], object]
    timer: threading.Timer


_lock = threading.RLock()
_blocks: Counter[Kind] = Counter()
_idle: defaultdict[Hashable, list[_Idle]] = defaultdict(list)


@contextmanager
def reusing(kind: Kind) -> Iterator[None]:
    """Connections of this kind are kept only within such a block, and closed when one ends."""
    with _lock:
        _blocks[kind] += 1
    try:
        yield
    finally:
        with _lock:
            _blocks[kind] -= 1
            for key in [key for key, kept in _idle.items() if kept and kept[0].kind == kind]:
                close_idle(key)


def take(key: Hashable) -> Any:
    """An idle connection, or None. A server may have closed it meanwhile."""
    with _lock:
        if not _idle.get(key):
            return None
        idle = _idle[key].pop()
        idle.timer.cancel()
        return idle.connection


def give_back(key: Hashable, kind: Kind, connection: Any, close: Callable[[], object]) -> None:
    """Keep a connection that is outside any transaction, or else close it."""
    with _lock:
        if _blocks[kind]:
            timer = threading.Timer(_IDLE_SECONDS[kind], close_idle, [key])
            timer.daemon = True
            _idle[key].append(_Idle(kind, connection, close, timer))
            timer.start()
            return
    close()


def close_idle(key: Hashable) -> None:
    with _lock:
        for idle in _idle.pop(key, []):
            idle.timer.cancel()
            idle.close()
