"""A MySQL URL as the driver's arguments."""

from __future__ import annotations

import re
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from lakewright.core.errors import LakewrightError, suggest
from lakewright.core.locations import Location

_MODES = ("disabled", "preferred", "required", "verifyca", "verifyidentity")
_KEYS = ["ssl_mode", "ssl_ca", "ssl_cert", "ssl_key", "ssl_verify_cert", "ssl_verify_identity"]
_KEYS += ["use_ssl", "require_ssl", "unix_socket", "user", "password"]
# Other clients' settings. A session here is always in UTF-8 and UTC.
_IGNORED = ["charset", "characterencoding", "useunicode", "servertimezone", "autoreconnect"]
_IGNORED += ["allowpublickeyretrieval", "parsetime"]


def connection_arguments(location: Location) -> dict[str, Any]:
    try:
        url = urlsplit(location.url)
        port = url.port or 3306
    except ValueError:
        url = urlsplit("")
    if not url.path.strip("/"):
        message = f"{location} is not of the form mysql://USER:PASSWORD@HOST/DATABASE."
        raise LakewrightError("connection_failed", message)
    given = {}
    for key, value in parse_qsl(url.query):
        if _plain(key) not in (*map(_plain, _KEYS), *_IGNORED):
            message = (
                f"{location} has the unknown parameter '{key}'. {suggest(key, _KEYS, 'parameters')}"
            )
            raise LakewrightError("connection_failed", message)
        given[_plain(key)] = value
    return {
        "host": url.hostname,
        "port": port,
        "user": unquote(url.username or "") or given.get("user"),
        "password": (unquote(url.password or "") or given.get("password", "")).encode(),
        "database": unquote(url.path.strip("/")),
        "unix_socket": given.get("unixsocket"),
        **_tls(given, location),
    }


def _tls(given: Mapping[str, str], location: Location) -> dict[str, Any]:
    mode = _plain(given.get("sslmode", "")) or _implied_mode(given)
    if mode not in _MODES:
        choices = "DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"
        raise LakewrightError("connection_failed", f"In {location}, ssl-mode is one of {choices}.")
    if mode in ("disabled", "preferred"):
        return {"ssl_disabled": mode == "disabled"}
    context = ssl.create_default_context(cafile=given.get("sslca"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which MySQL's own certificates fail
    context.check_hostname = mode == "verifyidentity"
    if mode == "required" and "sslca" not in given:
        context.verify_mode = ssl.CERT_NONE
    if "sslcert" in given:
        context.load_cert_chain(given["sslcert"], given.get("sslkey"))
    return {"ssl": context}


def _implied_mode(given: Mapping[str, str]) -> str:
    """As in MySQL's own client, naming an authority means that the server is checked against it."""

    def is_on(key: str) -> bool:
        return given.get(key, "").lower() in ("1", "true", "yes", "on")

    if is_on("sslverifyidentity"):
        return "verifyidentity"
    if is_on("sslverifycert") or "sslca" in given:
        return "verifyca"
    return (
        "required" if "sslcert" in given or is_on("usessl") or is_on("requiressl") else "preferred"
    )


def _plain(name: str) -> str:
    return re.sub(r"[-_]", "", name.lower())
