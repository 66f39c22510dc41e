"""A location is a path, a URL or ``conn:NAME``. This module resolves one; it opens nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from lakewright.core import secrets
from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.settings import FILE_NAME, Settings, explain

T = TypeVar("T", bound=BaseModel)

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9]+)(?:\+\w+)?://")
_FILE_URL = re.compile(r"(sqlite|duckdb):///?(.*)|file://(.*)", re.S)


@dataclass(frozen=True)
class Location:
    """A place, ready to open. Only ``text``, the way the user wrote it, is safe to show."""

    text: str
    kind: str  # the connector's name: a URL scheme or a file extension
    url: str = field(repr=False)  # references expanded; an absolute path, for a local file
    is_local: bool
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def path(self) -> Path:
        return Path(self.url)

    def parse_options(self, model: type[T]) -> T:
        try:
            return model.model_validate(self.options)
        except ValidationError as error:
            message = f"In the options for {self}: {explain(error, model)}"
            raise LakewrightError("bad_option", message) from None

    def __str__(self) -> str:
        return secrets.redact(self.text)


def locate(
    text: str,
    folder: Path,
    settings: Settings,
    options: Mapping[str, Any] | None = None,
    *,
    lenient: bool = False,
) -> Location:
    """Resolve ``text``. Relative paths start at ``folder``, or in a connection at its file.

    With ``lenient``, a URL may keep references that are not set: its kind is still known.
    """
    url, given = text, dict(options or {})
    if text.startswith("conn:"):
        name = text.removeprefix("conn:")
        if name not in settings.connections:
            raise LakewrightError(
                "unknown_connection",
                f"No connection is named '{name}'. {suggest(name, settings.connections, 'connections')}"
                f" Define it with a url under [connections.{name}] in {FILE_NAME}.",
            )
        connection = settings.connections[name]
        url, given, folder = connection.url, connection.options | given, settings.folder
    try:
        url, given = secrets.expand(url), _expand(given)
    except KeyError as unset:
        message = f"{text} needs the variable {unset.args[0]}. Set it in the environment."
        if not (lenient and _SCHEME.match(url)):
            raise LakewrightError("unset_variable", message) from None

    kind = str(given.pop("format", "")).lower()
    if as_file := _FILE_URL.fullmatch(url):
        url, kind = as_file[2] or as_file[3] or "", kind or as_file[1] or ""
    elif scheme := _SCHEME.match(url):
        return Location(
            text, scheme[1].lower(), f"{scheme[1]}://{url[scheme.end() :]}", False, given
        )
    path = Path(os.path.realpath(folder / os.path.expanduser(url)))
    return Location(text, kind or _file_kind(Path(url).suffix, path), str(path), True, given)


def is_remote(text: str) -> bool:
    """Whether a location is a server's URL, or a reference that may hold one."""
    return bool(
        secrets.REFERENCE.fullmatch(text) or (_SCHEME.match(text) and not _FILE_URL.fullmatch(text))
    )


def is_relative_path(text: str) -> bool:
    return not (_SCHEME.match(text) or text.startswith(("conn:", "${", "~")) or os.path.isabs(text))


def rebase(text: str, old: Path, new: Path) -> str:
    """The same location, spelt for a plan that moves from one folder to another."""
    if (as_file := _FILE_URL.fullmatch(text)) and as_file[1]:
        return f"{as_file[1]}:///{rebase(as_file[2], old, new)}"
    if not is_relative_path(text):
        return text
    return Path(os.path.relpath(old.resolve() / text, new.resolve())).as_posix()


def _expand(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item) for item in value]
    return secrets.expand(value) if isinstance(value, str) else value


def _file_kind(suffix: str, path: Path) -> str:
    if suffix.lower() != ".db":
        return suffix.lower().lstrip(".")
    # Both databases go by ".db": the file's first bytes tell, and a new one is SQLite.
    if path.is_file():
        with path.open("rb") as file:
            if file.read(12)[8:] == b"DUCK":
                return "duckdb"
    return "sqlite"
