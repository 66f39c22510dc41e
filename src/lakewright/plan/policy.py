"""What ``lakewright.toml`` allows to be written. A rule follows its place, however a plan spells it."""

from __future__ import annotations

import os
import posixpath
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl, unquote, urlsplit

from lakewright.core.errors import LakewrightError
from lakewright.core.locations import Location, locate
from lakewright.core.settings import FILE_NAME, Settings

_SAME_KIND = {"postgres": "postgresql", "mariadb": "mysql"}
_PORTS = {"postgresql": "5432", "mysql": "3306", "mongodb": "27017"}
_THIS_MACHINE = ("", "localhost", "127.0.0.1", "::1")


def require_writable(target: Location, table: str | None, settings: Settings) -> None:
    for name, connection in settings.connections.items():
        if not connection.read_only and connection.writable is None:
            continue
        root, place = (
            _place(locate(f"conn:{name}", settings.folder, settings, lenient=True)),
            _place(target),
        )
        holds_it = target.format == "files" and root.startswith(
            f"{place}/"
        )  # its rows say where they go
        if not (holds_it or f"{place}/".startswith(f"{root}/")):
            continue
        written = posixpath.normpath(posixpath.join(place[len(root) + 1 :], table or ""))
        allowed = [] if connection.read_only else connection.writable or []
        if not any(_covers(pattern, written) for pattern in allowed):
            rule = f"allows writes only to {', '.join(allowed)}" if allowed else "is read-only"
            message = (
                f"The connection '{name}' {rule} in {FILE_NAME}, and this would write there. "
                "Load somewhere else."
            )
            raise LakewrightError("write_forbidden", message)


def require_any_writable(target: Location, settings: Settings) -> None:
    closed = {name: c for name, c in settings.connections.items() if c.read_only}
    require_writable(target, None, settings.model_copy(update={"connections": closed}))


def _covers(pattern: str, written: str) -> bool:
    plain = written.removeprefix("public.").removeprefix("main.")
    is_under = pattern.endswith("/") and f"{written}/".startswith(pattern)
    return not written.startswith("..") and (
        is_under or fnmatchcase(written, pattern) or fnmatchcase(plain, pattern)
    )


def _place(location: Location) -> str:
    """Without the login, and with a server's usual defaults filled in."""
    if location.is_local:
        return os.path.normcase(location.url).replace(os.sep, "/").rstrip("/")
    kind, url = _SAME_KIND.get(location.kind, location.kind), urlsplit(location.url)
    given = dict(parse_qsl(url.query)) | dict(location.options)
    host, _, port = url.netloc.rpartition("@")[2].lower().partition(":")
    host, port = given.get("host", host), given.get("port", port or _PORTS.get(kind, ""))
    path = (
        given.get("dbname")
        or given.get("database")
        or unquote(url.path)
        or (url.username if kind == "postgresql" else "")
    )
    path = posixpath.normpath("/" + str(path or "").strip("/"))
    return f"{kind}://{'localhost' if host in _THIS_MACHINE else host}:{port}{path}".rstrip("/")
