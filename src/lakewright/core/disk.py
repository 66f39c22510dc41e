"""Writing files so that a reader, or a crash, never sees half of one."""

from __future__ import annotations

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path


def write_text(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def replace(draft: Path, path: Path) -> None:
    """Move a finished file into place, durably, with the owner and mode of the one it replaces."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    copy_access(path, draft)
    os.replace(draft, path)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def copy_access(model: Path, path: Path) -> None:
    """Give a file or a folder the owner and mode of a file, if that exists. Only root can give a
    file away; others can still keep its group."""
    if not model.exists():
        return
    stat = model.stat()
    mode = stat.st_mode & 0o777
    if path.is_dir():
        mode |= 0o700 | (mode & 0o044) >> 2
    with suppress(PermissionError):  # another account made it, and has done this
        path.chmod(mode)
    if hasattr(os, "chown"):
        for owner, group in ((-1, stat.st_gid), (stat.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """A second name for the file where the file system allows it, and else a copy."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
