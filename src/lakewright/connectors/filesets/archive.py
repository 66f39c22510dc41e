"""Zip archives."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import IO

from lakewright.connectors.files.compression import require_sane_size
from lakewright.connectors.filesets.file import File
from lakewright.connectors.filesets.fileset import FileSet
from lakewright.connectors.protocol import Warn
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location


class Zip(FileSet):
    is_local = True

    def __init__(self, location: Location, warn: Warn) -> None:
        super().__init__(location, warn, location.options)

    def list_files(self) -> list[File]:
        with self._readable():
            members = [m for m in self._archive.infolist() if not m.is_dir()]
        members = [m for m in members if not m.filename.startswith("__MACOSX/")]
        # zipfile never gives more of a member than its stated size.
        require_sane_size(
            sum(m.file_size for m in members), self.location.path.stat().st_size, self.location
        )
        return [
            File(m.filename, m.file_size, f"{m.CRC}:{m.file_size}", partial(self._member, m))
            for m in members
        ]

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.location.path)

    @contextmanager
    def _member(self, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        with self._readable(), self._archive.open(member) as stream:
            yield stream

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            message = (
                f"{self.location} cannot be unpacked: {error}. Zip it again, without a password."
            )
            raise LakewrightError("unreadable_file", message) from None
