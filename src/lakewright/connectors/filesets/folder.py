"""Local folders and globs."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from lakewright.connectors.files.manifest import locked
from lakewright.connectors.files.source_file import version_of
from lakewright.connectors.filesets.file import File
from lakewright.connectors.filesets.fileset import FileSet, matches
from lakewright.connectors.filesets.lakehouse import logs_in
from lakewright.connectors.filesets.tree import HOME, FileTree, is_ours, require_finished
from lakewright.connectors.protocol import Warn
from lakewright.core import disk
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location


class Folder(FileSet):
    is_local = True

    def __init__(self, location: Location, warn: Warn) -> None:
        super().__init__(location, warn, location.options)
        self._root, self._pattern = location.path, ""
        if not location.path.exists() and glob.has_magic(location.url):
            parts = location.path.parts
            plain = list(takewhile(lambda n: Path(*parts[:n]).exists(), range(1, len(parts))))
            self._root, self._pattern = Path(*parts[: plain[-1]]), "/".join(parts[plain[-1] :])

    def list_files(self) -> list[File]:
        if self._root.is_file():
            return [_file(self._root, self._root.name, self._root.stat())]
        require_finished(LocalStorage(self._root, self.location), self.location)
        found, links = [], []
        deepest = self._pattern.count("/") if self._pattern and "**" not in self._pattern else None
        for folder, inside, names in os.walk(self._root, onerror=_raise):
            parts = Path(folder).relative_to(self._root).parts
            inside[:] = [
                n for n in inside if n != ".git" and not is_ours(n) and len(parts) != deepest
            ]
            for name in (*names, *inside):
                inner = "/".join([*parts, name])
                if self._pattern and not matches(self._pattern, inner):
                    continue
                status = (path := Path(folder, name)).lstat()
                if S_ISREG(status.st_mode):
                    found.append(_file(path, inner, status))
                elif path.is_file() and path.resolve().is_relative_to(self._root):
                    found.append(_file(path, inner, path.stat()))
                elif not S_ISDIR(status.st_mode):
                    links.append(inner)
        if links:
            what = "links that lead to a folder or out of it, or special files"
            self.warn(
                "files_skipped",
                f"Skipped in {self.location}: {len(links)} {what}, such as {links[0]}.",
            )
        return found

    def table_logs(self) -> Iterable[str]:
        folders = set(
            map(Path, {os.path.dirname(file.local) for file in self._files if file.local})
        )
        around = {parent for folder in folders for parent in (folder, *folder.parents)}
        return (log for folder in around for log in logs_in(folder))

    def destination(self) -> FileTree:
        if self.location.format != "files" or self._pattern or self._root.is_file():
            raise LakewrightError(
                "not_a_destination",
                f"{self.location} names no table file. Name one, such as result.parquet, or name a "
                "folder and set the option `format: files` to write each row as a file in it.",
            )
        return FileTree(LocalStorage(self._root, self.location), self.location)


class LocalStorage:
    def __init__(self, root: Path, location: Location) -> None:
        self._root, self._location = root, location
        self.promise = ""

    @contextmanager
    def writing(self) -> Iterator[None]:
        (self._root / HOME).mkdir(parents=True, exist_ok=True)
        with locked(self._root / HOME / "lock", self._location):
            yield

    def sizes(self, prefix: str = "") -> dict[str, int]:
        files = (path for path in (self._root / prefix).rglob("*") if not path.is_dir())
        return {path.relative_to(self._root).as_posix(): path.lstat().st_size for path in files}

    def get(self, path: str) -> tuple[bytes, str] | None:
        try:
            return self._at(path).read_bytes(), ""  # the lock makes versions needless
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def put(self, path: str, data: bytes) -> None:
        self._at(path).parent.mkdir(parents=True, exist_ok=True)
        with self._at(path).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def swap(self, path: str, data: bytes, version: str | None) -> bool:
        disk.write_text(self._at(path), data.decode())
        return True

    def move(self, path: str, to: str) -> None:
        if self._at(path).exists():
            self._at(to).parent.mkdir(parents=True, exist_ok=True)
            disk.replace(self._at(path), self._at(to))

    def delete(self, path: str) -> None:
        self._at(path).unlink(missing_ok=True)

    def tidy(self, paths: list[str]) -> None:
        folders = {parent for path in paths for parent in Path(path).parents[:-1]}
        for folder in sorted(folders, key=lambda folder: -len(folder.parts)):
            with suppress(OSError):  # only the empty ones go
                (self._root / folder).rmdir()

    def require_room(self, path: str) -> None:
        at = self._at(path)
        if at.is_dir() or any(parent.is_file() for parent in at.parents):
            message = (
                f"In {self._location}, '{path}' would be both a file and a folder. Remove one."
            )
            raise LakewrightError("bad_path", message)

    def _at(self, path: str) -> Path:
        if not (self._root / path).parent.resolve().is_relative_to(self._root):
            message = f"In {self._location}, '{path}' leads out of the folder through a link. Remove the link."
            raise LakewrightError("bad_path", message)
        return self._root / path


def _file(path: Path, name: str, status: os.stat_result) -> File:
    return File(name, status.st_size, version_of(status), lambda: path.open("rb"), path)


def _raise(error: OSError) -> None:
    raise error
