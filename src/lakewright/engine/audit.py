"""The audit log: who ran which plan, what it wrote, and what went to which model.

It is only ever appended to, and never pruned. Each line holds the hash of the one before, so a line
that is changed or taken out shows.
"""

from __future__ import annotations

import getpass
import hashlib
import json
import os
import socket
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import filelock

from lakewright.core.settings import Settings

AUDIT_VERSION = 1


class Audit:
    def __init__(self, settings: Settings) -> None:
        self.path = settings.home("audit") / "audit.jsonl"

    def note(self, event: str, run_id: str | None, **facts: Any) -> None:
        """Called before the deed, so that nothing happens which could not be noted."""
        entry: dict[str, Any] = {
            "version": AUDIT_VERSION,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        }
        entry |= {"user": _user(), "host": socket.gethostname(), "event": event, "run_id": run_id}
        with (
            filelock.FileLock(f"{self.path}.lock"),
            open(self.path, "a+b", opener=_private) as file,
        ):
            last = _last_line(file)
            line = json.dumps(entry | facts | {"previous": sha256(last.rstrip(b"\n"))})
            file.write(b"\n" * (last[-1:] not in (b"", b"\n")) + line.encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def entries(self) -> Iterator[tuple[dict[str, Any], bool]]:
        """Each entry, and whether it follows from the line before it."""
        previous = b""
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            try:
                entry = dict(json.loads(line))
            except (ValueError, TypeError):
                entry = {"event": "damaged"}
            yield entry, entry.get("previous") == sha256(previous)
            previous = line


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _last_line(file: Any) -> bytes:
    size, window = file.seek(0, os.SEEK_END), 4096
    while True:
        file.seek(max(size - window, 0))
        tail: bytes = file.read()
        if (start := tail.rfind(b"\n", 0, -1) + 1) or window >= size:
            return tail[start:]
        window *= 8


def _private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _user() -> str:
    try:
        if os.name == "posix":
            import pwd

            return pwd.getpwuid(os.getuid()).pw_name  # which no variable can change
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())
