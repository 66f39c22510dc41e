"""The wall time that a command has spent waiting for models."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from lakewright.models.protocol import Usage


class Clock:
    """Runs while at least one call does, so calls made side by side count once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._earlier_seconds = 0.0
        self._started = 0.0

    @property
    def seconds(self) -> float:
        with self._lock:
            running = time.monotonic() - self._started if self._calls else 0
            return self._earlier_seconds + running

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._lock:
            if not self._calls:
                self._started = time.monotonic()
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                if not self._calls:
                    self._earlier_seconds += time.monotonic() - self._started


_clocks: dict[int, Clock] = {}


def clock_for(usage: Usage) -> Clock:
    """Chats that share a record's usage share one clock."""
    new = Clock()
    clock = _clocks.setdefault(id(usage), new)
    if clock is new:
        weakref.finalize(usage, _clocks.pop, id(usage))
    return clock
