"""Files on the web."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from lakewright.connectors.filesets.file import File
from lakewright.connectors.filesets.fileset import FileSet
from lakewright.connectors.protocol import Warn
from lakewright.connectors.web.client import Client, Response
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location


class Downloads(FileSet):
    def __init__(
        self, location: Location, warn: Warn, options: Mapping[str, Any], files: list[File]
    ) -> None:
        super().__init__(location, warn, options)
        self._given = files

    def list_files(self) -> list[File]:
        return self._given


def web_file(client: Client, url: str, path: str, seen: Response | None = None) -> File:
    """``seen`` is a response for it, whose headers say whether it can be read in parts."""

    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        with client.stream(client.get(url)) as stream:
            yield io.BufferedReader(stream)  # type: ignore[type-var]

    headers = seen.headers if seen is not None else {}
    is_plain = "Content-Encoding" not in headers and headers.get("Content-Length", "").isdigit()
    size, version = int(headers["Content-Length"]) if is_plain else None, headers.get("ETag")
    in_parts = size and headers.get("Accept-Ranges") == "bytes"
    return File(
        path,
        size,
        version,
        opened,
        ranged=partial(_ranged, client, url, version) if in_parts else None,
    )


def _ranged(client: Client, url: str, version: str | None, start: int, end: int) -> bytes:
    wanted = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    response, data = client.fetch(url, headers=wanted)
    if response.headers.get("ETag", version) != version:
        raise LakewrightError(
            "source_changed", f"{client.location} changed while it was being read. Run again."
        )
    return data if response.status_code == 206 else data[start:end]
