"""Writing rows as files, into a folder or under a bucket's prefix.

Many files cannot change at once, so they are staged and verified aside, one write of the manifest
commits the load, and they are then moved into place. If that is cut short, the next load finishes it.
"""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import PurePosixPath
from secrets import token_hex
from typing import Any, Protocol

import pyarrow as pa
from pydantic import BaseModel

from lakewright.connectors.conflicts import conflict, still_to_publish
from lakewright.connectors.files.manifest import Versioned, parse_manifest
from lakewright.connectors.protocol import Change, Existing, Since
from lakewright.connectors.state import TableState
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location
from lakewright.core.settings import Strict
from lakewright.tables.rows import Batches, Rows, with_schema
from lakewright.tables.types import family
from lakewright.tables.values import json_text, to_python

HOME = ".files.lakewright"
LABELS = "metadata.jsonl"  # as Hugging Face's image folders have it
_MANIFEST = f"{HOME}/manifest.json"
_AT_ONCE = 8


class Storage(Protocol):
    """Files by their paths under one root."""

    promise: str

    def writing(self) -> AbstractContextManager[None]: ...

    def sizes(self, prefix: str = "") -> dict[str, int]: ...

    def get(self, path: str) -> tuple[bytes, str] | None:
        """A file's content and version."""

    def put(self, path: str, data: bytes) -> None: ...

    def swap(self, path: str, data: bytes, version: str | None) -> bool:
        """Write a file in one go, if it is still at this version (None: absent)."""

    def move(self, path: str, to: str) -> None:
        """Does nothing if it has been moved already."""

    def delete(self, path: str) -> None: ...

    def tidy(self, paths: list[str]) -> None:
        """Remove the folders that these files have left empty."""

    def require_room(self, path: str) -> None: ...


class Pending(BaseModel):
    stage: str
    moves: list[str]
    stale: list[str]


class TreeManifest(Versioned):
    state: TableState
    files: dict[str, str]  # path -> SHA-256, of every file that loads have written and kept
    rows: str  # the table without its contents, as an Arrow stream in base64
    pending: Pending | None = None


class FileTree:
    in_place = False

    def __init__(self, storage: Storage, location: Location) -> None:
        if location.is_local:
            location.parse_options(Strict)
        self._storage, self._location = storage, location
        self.promise = (
            "Files are staged and verified, then moved into place one by one; if that is cut short, "
            f"the next load finishes it. Only files that Lakewright wrote are removed. {storage.promise}"
        ).strip()

    def column_names(self, names: Sequence[str]) -> list[str]:
        if not {"path", "content"} <= set(names):
            message = f"To write files into {self._location}, the rows need the columns `path` and `content`."
            raise LakewrightError("not_files", f"{message} They have: {', '.join(names)}.")
        return list(names)

    def column_type(self, kind: pa.DataType) -> pa.DataType:
        return kind

    def exists(self, table: str) -> bool:
        return self.state(table) is not None

    def state(self, table: str) -> TableState | None:
        manifest, _ = _manifest(self._storage, self._location)
        return manifest.state if manifest and self._stands(manifest) else None

    def inspect(self, table: str) -> Existing | None:
        manifest, _ = _manifest(self._storage, self._location)
        if manifest is None:
            return None
        rows = _unpack(manifest.rows)
        return Existing(rows.schema, rows.num_rows > 0, manifest.state)

    def read(self, table: str, since: Since | None = None) -> Batches:
        manifest, _ = _manifest(self._storage, self._location)
        if manifest is None:
            raise conflict(str(self._location))
        rows, pending = _unpack(manifest.rows), manifest.pending
        staged = (
            {path: f"{pending.stage}/{n}" for n, path in enumerate(pending.moves)}
            if pending
            else {}
        )

        def content(path: str) -> bytes:
            found = (path in staged and self._storage.get(staged[path])) or self._storage.get(path)
            if not found:
                message = f"'{path}' has gone from {self._location}. Restore it, or load with mode: replace."
                raise LakewrightError("destination_edited", message)
            return found[0]

        at = rows.schema.get_field_index("content")
        for batch in with_schema(rows.to_batches(64), rows.schema):
            contents = pa.array(_each(content, batch["path"].to_pylist()), pa.binary())
            yield batch.set_column(at, "content", contents.cast(rows.schema.field(at).type))

    @contextmanager
    def prepare(self, changes: Sequence[Change]) -> Iterator[Callable[[], None]]:
        (change,), storage = changes, self._storage
        self._require_paths(change.rows)
        with storage.writing():
            before, version = self._finish()
            now = before.state if before and self._stands(before) else None
            if not still_to_publish(change, now is not None, now, str(self._location)):
                yield lambda: None
                return
            stage, is_committed = f"{HOME}/{token_hex(8)}", False
            abandoned = [path for path in storage.sizes(f"{HOME}/") if path.count("/") > 1]

            def commit() -> None:
                nonlocal is_committed
                is_committed = True  # a write that fails may still have arrived
                if not storage.swap(_MANIFEST, manifest.model_dump_json().encode(), version):
                    is_committed = False
                    raise conflict(str(self._location))
                self._finish()
                self._remove(abandoned)

            try:
                manifest = self._stage(change, stage, before.files if before else {})
                yield commit
            finally:
                if not is_committed:
                    self._remove(list(storage.sizes(f"{stage}/")))

    def _stands(self, manifest: TreeManifest) -> bool:
        """Owner and cursor lapse once all the files have been deleted."""
        if manifest.pending or not manifest.files:
            return True
        return not manifest.files.keys().isdisjoint(self._storage.sizes())

    def _stage(self, change: Change, stage: str, ours: dict[str, str]) -> TreeManifest:
        storage, present = self._storage, self._storage.sizes()
        files: dict[str, str] = {}
        moves: list[str] = []

        def differs(file: tuple[str, bytes]) -> bool:
            path, data = file
            storage.require_room(path)
            if present.get(path) == len(data) and (storage.get(path) or (None,))[0] == data:
                return False
            if path in present and path not in ours and not change.overwrite:
                message = f"'{path}' exists in {self._location}, and Lakewright did not write it."
                raise LakewrightError(
                    "not_owner", f"{message} Pass --overwrite, or choose another folder."
                )
            return True

        def send(file: tuple[str, str, bytes]) -> None:
            path, staged, data = file
            storage.put(staged, data)
            if change.full and (storage.get(staged) or (None,))[0] != data:
                raise self._mismatch(path)

        sizes = {}
        for part in _contents(change.rows):
            sending = []
            for (path, data), is_new in zip(part, _each(differs, part), strict=True):
                if is_new or path in ours:  # an equal file of someone else's stays theirs
                    files[path] = hashlib.sha256(data).hexdigest()
                if is_new:
                    sending.append((path, f"{stage}/{len(moves)}", data))
                    sizes[sending[-1][1]] = len(data)
                    moves.append(path)
            _each(send, sending)
        arrived = storage.sizes(f"{stage}/")
        for path, (staged, size) in zip(moves, sizes.items(), strict=True):
            if arrived.get(staged) != size:
                raise self._mismatch(path)
        pending = Pending(
            stage=stage, moves=moves, stale=[path for path in ours if path not in files]
        )
        return TreeManifest(
            state=change.state, files=files, rows=_pack(change.rows), pending=pending
        )

    def _finish(self) -> tuple[TreeManifest | None, str | None]:
        storage = self._storage
        manifest, version = _manifest(storage, self._location)
        if not (manifest and (pending := manifest.pending)):
            return manifest, version
        staged = [f"{pending.stage}/{n}" for n in range(len(pending.moves))]
        _each(lambda pair: storage.move(*pair), zip(staged, pending.moves, strict=True))
        if _manifest(storage, self._location)[1] == version:  # or else a later load has taken over
            self._remove(pending.stale)
            storage.tidy(staged)
            done = manifest.model_copy(update={"pending": None})
            storage.swap(_MANIFEST, done.model_dump_json().encode(), version)
        return _manifest(storage, self._location)

    def _remove(self, paths: list[str]) -> None:
        _each(self._storage.delete, paths)
        self._storage.tidy(paths)

    def _require_paths(self, rows: Rows) -> None:
        kinds = {name: family(rows.schema.field(name).type) for name in ("path", "content")}
        if kinds["path"] != "text" or kinds["content"] not in ("text", "bytes"):
            raise LakewrightError(
                "not_files", "`path` must be text, and `content` text or bytes. Cast them."
            )
        paths = [path for batch in rows.batches() for path in batch["path"].to_pylist()]
        paths += [LABELS] * (len(rows.schema) > 2)
        folders = {str(parent) for path in paths if path for parent in PurePosixPath(path).parents}
        seen: set[str] = set()
        for path in paths:
            if fault := _fault(path) or ("is there twice" * (path in seen or path in folders)):
                raise LakewrightError(
                    "bad_path", f"The path {path!r} {fault}. Correct or leave out that row."
                )
            seen.add(path)
        if any(batch["content"].null_count for batch in rows.batches()):
            raise LakewrightError(
                "not_files", "Some rows have no `content`. Filter them out, or fill it."
            )

    def _mismatch(self, path: str) -> LakewrightError:
        message = f"'{path}' did not arrive whole in {self._location}, so nothing was published. Run again."
        return LakewrightError("verification_failed", message)


def is_ours(name: str) -> bool:
    """Whether a folder holds Lakewright's own records, and no data."""
    return name.startswith(".") and name.endswith(".lakewright")


def require_finished(storage: Storage, location: Location) -> None:
    manifest, _ = _manifest(storage, location)
    if manifest and manifest.pending:
        message = (
            f"A load into {location} is under way, or was cut short. Wait for it, or run it again."
        )
        raise LakewrightError("unfinished_load", message)


def _manifest(storage: Storage, location: Location) -> tuple[TreeManifest | None, str | None]:
    if not (found := storage.get(_MANIFEST)):
        return None, None
    manifest = parse_manifest(TreeManifest, found[0], f"{_MANIFEST} in {location}")
    pending = manifest.pending
    named = [*manifest.files, *_unpack(manifest.rows)["path"].to_pylist()]
    named += (
        [*pending.moves, *pending.stale, pending.stage.removeprefix(f"{HOME}/")] if pending else []
    )
    if any(map(_fault, named)):
        raise LakewrightError(
            "bad_manifest", f"{_MANIFEST} in {location} names a path outside it. Delete it."
        )
    return manifest, found[1]


def _fault(path: str | None) -> str:
    parts = (path or "").split("/")
    if {"", ".", ".."} & set(parts) or re.search(r"[\\\0]|^[A-Za-z]:", path or ""):
        return "is not a relative path inside the folder"
    if any(part.lower() == ".git" or is_ours(part) for part in parts):
        return "is in a folder that git or Lakewright keeps for itself"
    return "has a name of more than 255 bytes" * any(len(part.encode()) > 255 for part in parts)


def _contents(rows: Rows) -> Iterator[list[tuple[str, bytes]]]:
    """The files, batch by batch; then one more that gives each file's other columns."""
    labels = [name for name in rows.schema.names if name not in ("path", "content")]
    lines = []
    for batch in rows.batches():
        paths = batch["path"].to_pylist()
        yield list(zip(paths, batch["content"].cast(pa.binary()).to_pylist(), strict=True))
        for cells in zip(paths, *(to_python(batch[name]) for name in labels), strict=True):
            lines.append(json_text(dict(zip(["file_name", *labels], cells, strict=True))) + "\n")
    if labels:
        yield [(LABELS, "".join(lines).encode())]


def _pack(rows: Rows) -> str:
    sink, at = pa.BufferOutputStream(), rows.schema.get_field_index("content")
    with pa.ipc.new_stream(
        sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        for batch in rows.batches():
            writer.write(
                batch.set_column(at, "content", pa.nulls(len(batch), batch.schema.types[at]))
            )
    return base64.b64encode(sink.getvalue()).decode()


def _unpack(text: str) -> pa.Table:
    return pa.ipc.open_stream(base64.b64decode(text)).read_all()


def _each(call: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(call, items))
