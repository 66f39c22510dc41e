"""Writing files so that a reader, or a crash, never sees half of one."""

from __future__ import annotations

import os
import shutil
import uuid
from pathlib import Path

from lakewright.core.errors import UsageError


def write_text(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def replace(draft: Path, path: Path) -> None:
    """Move a finished file into place, durably, keeping the permissions of the one it replaces."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    if path.exists():
        shutil.copymode(path, draft)
    os.replace(draft, path)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """A second name for the file where the file system allows it, and else a copy."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def read_text(path: Path) -> str:
    """A short file that a person wrote, with whichever mark their editor put first."""
    try:
        data = path.read_bytes()
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError("missing_file", f"{path} cannot be read as text: {error}.") from None
