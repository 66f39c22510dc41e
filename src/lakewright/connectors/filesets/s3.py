"""S3: an object, a prefix or a glob to read; a table or a tree of files to write."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from lakewright.connectors.filesets import is_prefix
from lakewright.connectors.filesets.file import File
from lakewright.connectors.filesets.fileset import FileSet, matches
from lakewright.connectors.filesets.s3_storage import Options, S3Storage
from lakewright.connectors.filesets.s3_table import S3Table, stored_schema
from lakewright.connectors.filesets.tree import FileTree, is_ours, require_finished
from lakewright.connectors.protocol import Destination, Warn
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location, is_pattern
from lakewright.core.settings import Strict


class S3(FileSet):
    def __init__(self, location: Location, warn: Warn) -> None:
        self._options, self._rest = location.split_options(Options)
        super().__init__(location, warn, self._rest)
        self._bucket, _, self._key = location.url.partition("//")[2].partition("/")
        if not re.fullmatch(r"[\w${][\w.${}-]{1,253}[\w}]", self._bucket):
            message = (
                f"{location} is not of the form s3://BUCKET/KEY. A bucket's name has letters, "
                "digits, . and -."
            )
            raise LakewrightError("bad_location", message)

    def list_files(self) -> list[File]:
        plain = re.split(r"[*?\[]", self._key)[0]
        storage = self._storage(plain.rpartition("/")[0])
        name = self._key.removeprefix(storage.prefix)
        if name and (found := storage.head(name)):
            return [_file(storage, name, found["ContentLength"], found["ETag"])]
        if not is_pattern(name):
            storage, name, plain = self._storage(self._key), "**", ""
        files = [
            _file(storage, found["Key"], found["Size"], found["ETag"])
            for found in storage.objects(plain.rpartition("/")[2], must_exist=True)
            if matches(name, found["Key"]) and not any(map(is_ours, found["Key"].split("/")))
        ]
        require_finished(storage, self.location)
        return files

    def table_logs(self) -> Iterator[str]:
        """A pattern, or the prefix of one partition, leaves the log out of the listing."""
        yield from super().table_logs()
        if is_prefix(self.location) or is_pattern(self._key):
            folders = re.split(r"[*?\[]", self._key)[0].split("/")
            for depth in range(len(folders) + 1):
                storage = self._storage("/".join(folders[:depth]))
                with suppress(LakewrightError):  # a role may be allowed only its own prefix
                    for log in ("_delta_log/", "metadata/"):
                        yield from (found["Key"] for found in islice(storage.objects(log), 1000))

    def destination(self) -> Destination:
        if is_pattern(self._key):
            raise LakewrightError(
                "not_a_destination", f"{self.location} is a pattern. Name an object or a prefix."
            )
        location = replace(self.location, options=self._rest)
        if location.format == "files":
            location.parse_options(Strict)
            return FileTree(self._storage(self._key), location)
        folder, _, name = (self._key, "", "") if is_prefix(location) else self._key.rpartition("/")
        return S3Table(self._storage(folder), name, location, self.warn)

    def _storage(self, folder: str) -> S3Storage:
        prefix = f"{folder.rstrip('/')}/" if folder else ""
        return S3Storage(self.location, self._options, self._bucket, prefix, self.warn)


def _file(storage: S3Storage, path: str, size: int, version: str) -> File:
    opened, ranged = partial(storage.open, path, version), partial(storage.ranged, path, version)
    return File(
        path, size, version, opened, ranged=ranged, schema=partial(stored_schema, storage, path)
    )
