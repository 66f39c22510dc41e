"""Hugging Face datasets: ``hf://datasets/OWNER/NAME``. Each split is a table."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

import pyarrow as pa

from lakewright.connectors import choose
from lakewright.connectors.filesets.fileset import matches
from lakewright.connectors.protocol import Keys, Since, Warn
from lakewright.connectors.web.client import Client, HttpError, HttpOptions
from lakewright.connectors.web.download import Downloads, web_file
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.locations import Location, format_of
from lakewright.core.names import unused
from lakewright.tables.rows import Batches

Splits = dict[tuple[str, str], list[str]]  # (config, split) -> the addresses of its files
_DATA = ("parquet", "csv", "tsv", "jsonl", "json")
_MEDIA = (
    "jpg",
    "jpeg",
    "png",
    "gif",
    "webp",
    "bmp",
    "tif",
    "tiff",
    "wav",
    "mp3",
    "flac",
    "ogg",
    "mp4",
    "pdf",
)
_ADDRESS = re.compile(
    r"([\w.-]+(?:/[\w.-]+)?)(?:@(refs/(?:convert/[\w.-]+|pr/\d+)|[^/]+))?(?:/(.*))?"
)
_NOT_DATA = re.compile(r"(?:^|/)(?:\.|(?:dataset_infos?|dataset_dict|config|state|metadata)\.\w+$)")
_SPLITS = {
    "train": "train|training",
    "validation": "validation|valid|val|dev",
    "test": "test|testing|eval",
}
_SIGNATURES = {
    b"\x89PNG": ".png",
    b"\xff\xd8": ".jpg",
    b"GIF8": ".gif",
    b"fLaC": ".flac",
    b"%PDF": ".pdf",
}


class Options(HttpOptions):
    config: str | None = None
    split: str | None = None
    revision: str | None = None
    endpoint: str | None = None


class Hub:
    holds_tables = True
    preview_rows = 100

    def __init__(self, location: Location, warn: Warn) -> None:
        address, _, query = (
            location.url.removeprefix("hf://").removeprefix("datasets/").partition("?")
        )
        self.location, self.warn = (
            replace(location, options=dict(parse_qsl(query)) | dict(location.options)),
            warn,
        )
        self.options, self._rest = self.location.split_options(Options)
        if not (named := _ADDRESS.fullmatch(address)):
            raise LakewrightError(
                "bad_location", f"{location} is not of the form hf://datasets/OWNER/NAME."
            )
        self._dataset, self._revision, self._path = (
            named[1],
            unquote(named[2] or "") or self.options.revision,
            named[3],
        )
        self._hub = (
            self.options.endpoint or os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        ).rstrip("/")
        token = self.options.token or (None if self.options.endpoint else _saved_token())
        self._client = Client(location, self.options.model_copy(update={"token": token}), self._hub)

    def tables(self) -> list[str]:
        return list(self._tables)

    def pick(self, table: str | None) -> str:
        return choose(self.tables(), self.location, table)

    def keys(self, table: str) -> Keys:
        return Keys()

    def fingerprint(self, table: str) -> None:
        return None

    def outline(self) -> dict[str, list[str]]:
        """Without columns if there are several, since finding them would open a file of each."""
        if len(self._tables) > 1:
            return {table: [] for table in self._tables}
        return {table: next(self.sample(table, 1)).schema.names for table in self._tables}

    def read(self, table: str, since: Since | None = None) -> Batches:
        files = self._files(table, in_parts=False)
        return _media_as_files(files.read(files.name), table)

    def sample(self, table: str, limit: int) -> Batches:
        files = self._files(table, in_parts=True)
        return _media_as_files(files.sample(files.name, limit), table)

    def _files(self, table: str, in_parts: bool) -> Downloads:
        files = []
        for number, url in enumerate(self._tables[table]):
            seen = self._client.get(url) if in_parts and not number else None
            if seen is not None:
                seen.close()
            files.append(
                web_file(self._client, url, f"{number:05}-{PurePosixPath(url).name}", seen)
            )
        return Downloads(self.location, self.warn, self._rest, files)

    @cached_property
    def _tables(self) -> dict[str, list[str]]:
        splits = self._in_repository() or self._converted()
        for position, what in enumerate(("config", "split")):
            known = list(dict.fromkeys(key[position] for key in splits))
            if (wanted := getattr(self.options, what)) and wanted not in known:
                message = f"{self.location} has no {what} '{wanted}'. {suggest(wanted, known, f'{what}s')}"
                raise LakewrightError("unknown_table", message)
            splits = {key: urls for key, urls in splits.items() if wanted in (None, key[position])}
        several = len({config for config, _ in splits}) > 1
        return {
            f"{config}/{split}" if several else split: urls
            for (config, split), urls in splits.items()
        }

    def _in_repository(self) -> Splits:
        try:
            about = self._ask(
                f"/revision/{quote(self._revision, safe='')}" if self._revision else ""
            )
        except HttpError as error:
            if error.http_status != 404 or self._revision or self._path:
                raise
            return {}
        paths = [entry["rfilename"] for entry in about.get("siblings") or []]
        data = sorted(p for p in paths if format_of(p) in _DATA and not _NOT_DATA.search(p))
        commit = quote(
            about.get("sha") or self._revision or "main", safe=""
        )  # one commit for all files
        if self._path:
            found = {("default", "data"): [path for path in paths if matches(self._path, path)]}
        else:
            found = dict(_declared((about.get("cardData") or {}).get("configs") or [], data))
            # As on the hub, a dataset is of the kind that most of its files are.
            if not found and sum(format_of(path) in _MEDIA for path in paths) <= len(data):
                found = _by_name(data)
        base = f"{self._hub}/datasets/{self._dataset}/resolve/{commit}"
        return {
            key: [f"{base}/{quote(path)}" for path in files]
            for key, files in found.items()
            if files
        }

    def _converted(self) -> Splits:
        """The hub's own Parquet copy, of datasets that are folders of images or are made by a script."""
        if self._path or self._revision:
            raise LakewrightError(
                "missing_file", f"{self.location} has no data files there. Correct the path."
            )
        found = {
            (c, s): urls
            for c, splits in self._ask("/parquet").items()
            for s, urls in splits.items()
        }
        if any(
            "partial" in url.partition(self._dataset)[2] for urls in found.values() for url in urls
        ):
            message = (
                f"The hub has converted only the start of {self.location}. Download it, and "
                "read the folder."
            )
            raise LakewrightError("incomplete_source", message)
        return found

    def _ask(self, path: str) -> Any:
        _, body = self._client.fetch(f"{self._hub}/api/datasets/{self._dataset}{path}")
        try:
            return json.loads(body)
        except ValueError:
            message = f"{self._hub} does not answer as a dataset hub. Check HF_ENDPOINT."
            raise LakewrightError("connection_failed", message) from None


def _saved_token() -> str | None:
    """From HF_TOKEN, or from `hf auth login`."""
    from huggingface_hub import get_token

    return get_token()


def _declared(
    configs: list[dict[str, Any]], data: list[str]
) -> Iterator[tuple[tuple[str, str], list[str]]]:
    """The splits that the dataset's card lists."""
    for config in configs:
        name, listed = config.get("config_name", "default"), config.get("data_files")
        if not listed:
            inside = [path for path in data if matches(config.get("data_dir") or "**", path)]
            yield from (((name, split), files) for (_, split), files in _by_name(inside).items())
            continue
        entries = (
            listed
            if isinstance(listed, list) and isinstance(listed[0], dict)
            else [{"path": listed}]
        )
        for entry in entries:
            patterns = entry["path"] if isinstance(entry["path"], list) else [entry["path"]]
            yield (
                (name, entry.get("split", "train")),
                [p for p in data if any(matches(g, p) for g in patterns)],
            )


def _by_name(data: list[str]) -> Splits:
    """The hub's convention: a file belongs to the split that its path names."""
    found: Splits = {}
    for path in data:
        named = (
            s
            for s, words in _SPLITS.items()
            if re.search(rf"(?<![a-z])(?:{words})(?![a-z])", path.lower())
        )
        folder = path.partition("/")[0] if "/" in path else "data"
        is_config = folder != "data" and not re.fullmatch("|".join(_SPLITS.values()), folder)
        found.setdefault((folder if is_config else "default", next(named, "train")), []).append(
            path
        )
    return found


def _media_as_files(batches: Batches, table: str) -> Batches:
    """A table with one column of images or sounds gets `path` and `content` in its place."""
    numbers = count()
    for batch in batches:
        media = [
            f.name
            for f in batch.schema
            if pa.types.is_struct(f.type) and set(f.type.names) == {"bytes", "path"}
        ]
        if len(media) == 1 and not {"path", "content"} & set(batch.schema.names):
            parts = dict(zip(batch[media[0]].type.names, batch[media[0]].flatten(), strict=True))
            paths = [
                f"{table}/{next(numbers):06}{PurePosixPath(name or '').suffix or _suffix(data)}"
                for name, data in zip(
                    parts["path"].to_pylist(), parts["bytes"].to_pylist(), strict=True
                )
            ]
            batch = batch.drop_columns(media)
            batch = batch.append_column(
                unused(f"{media[0]}_path", batch.schema.names), parts["path"]
            )
            batch = batch.add_column(0, "content", parts["bytes"].cast(pa.binary()))
            batch = batch.add_column(0, "path", pa.array(paths, pa.string()))
        yield batch


def _suffix(data: bytes | None) -> str:
    return next(
        (suffix for start, suffix in _SIGNATURES.items() if (data or b"").startswith(start)), ""
    )
