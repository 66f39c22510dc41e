"""Secrets stay in the environment: plans, prompts and records hold ``${NAME}`` references."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

# The password runs to the last "@", since people paste passwords without escaping them.
_URL_PASSWORD = re.compile(
    r"(?P<head>\b[a-zA-Z][a-zA-Z0-9+]*://[^\s:/@]*:)(?P<secret>\S+)(?P<tail>@[^\s@]*)"
)
_URL_PARAMETER = re.compile(
    r"(?P<head>[?&](?:password|passwd|pwd|(?:access_)?token|secret|api_?key|sig|signature)=)(?P<secret>[^\s&]+)",
    re.I,
)
_WORDED = re.compile(
    r"(?P<head>(?<![\w?&${])(?:password|passwd|passphrase|pwd|pw|PGPASSWORD)"
    r"(?P<link>\s+(?:for|of|to)\s+(?:\S+\s+){1,4}?is\s+|\s+is:?\s+|\s*[=:]\s*|\s+))"
    r"(?:(?P<quote>[\"'`])(?P<quoted>.+?)(?P=quote)|(?P<secret>\S+?)(?=[.,;)]*(?:\s|$)))",
    re.I,
)
# "token" is also a common column, so only a long value with digits and small letters counts.
_TOKEN = re.compile(
    r"(?P<head>(?<![\w?&])(?i:token|bearer|api[-_ ]?key|secret)(?:\s+is:?\s+|\s*[=:]\s*|\s+)[\"'`]?)"
    r"(?P<secret>(?=[\w.+/-]*\d)(?=[\w.+/-]*[a-z])[\w.+/-]{11,}[\w=]=*)"
)
# What follows "password is" when the sentence is about a column and not about a login.
_PREDICATES = {"null", "not", "empty", "blank", "missing", "set", "a", "an", "the", "in"}
_PREDICATES |= {"longer", "shorter", "wrong", "correct", "expired", "required", "stored"}
_SHORTEST_REDACTED = 4  # shorter values would blank out parts of ordinary words
_SECRET_NAME = re.compile(r"pass|pwd|secret|token|key|cred|auth|url|uri|dsn", re.I)

_SECRET_OPTION = re.compile(
    r"authorization|cookie|(?:.*[-_])?(?:password|passphrase|secret|token|(?:api|secret|private)[-_]?key)",
    re.I,
)

_typed: dict[str, str] = {}  # passwords typed into this process, by reference name
_hidden: dict[str, str] = {}  # value -> reference, for every secret that was in use


def lookup(name: str) -> str | None:
    return _typed.get(name, os.environ.get(name))


def unset_references(text: str) -> list[str]:
    return [name for name in REFERENCE.findall(text) if lookup(name) is None]


def expand(text: str) -> str:
    """Fill in references. In a URL's user or password, the value is percent-encoded."""
    login = re.match(r"[a-zA-Z][a-zA-Z0-9+]*://[^/]*@", text)

    def fill(match: re.Match[str]) -> str:
        value = lookup(match[1])
        if value is None:
            raise KeyError(match[1])
        in_password = bool(login and match.end() <= login.end() and text[match.start() - 1] == ":")
        if in_password or _SECRET_NAME.search(match[1]):
            _hide(match[1], value)
        in_login = login is not None and match.end() <= login.end()
        in_query = "://" in text and "?" in text[: match.start()]
        return quote(value, safe="") if in_login or in_query else value

    return REFERENCE.sub(fill, text)


def redact(text: str) -> str:
    """Take every known secret, and any password in a URL, out of text that will be shown."""
    for value in sorted(_hidden, key=len, reverse=True):
        text = re.sub(rf"(?<![\w{{]){re.escape(value)}(?![\w}}])", _hidden[value], text)
    for pattern in (_URL_PASSWORD, _URL_PARAMETER):
        text = pattern.sub(lambda match: _replace(match, "***"), text)
    return text


def has_password(location: str) -> bool:
    """Whether a location spells a password out."""
    found = [*_URL_PASSWORD.finditer(location), *_URL_PARAMETER.finditer(location)]
    return any(not REFERENCE.fullmatch(match["secret"]) for match in found)


def lift(text: str) -> str:
    """Replace each password typed in ``text`` by a reference that this process can expand."""

    def in_words(match: re.Match[str]) -> str:
        value = match["quoted"] or match["secret"]
        announced = match["link"].strip() and value.lower() not in _PREDICATES
        if REFERENCE.fullmatch(value) or not (announced or match["quoted"] or _odd(value)):
            return match[0]
        return str(match["head"]) + _keep(value, "db")

    text = _TOKEN.sub(lambda match: match["head"] + keep_token(match["secret"]), lift_url(text))
    return _WORDED.sub(in_words, text)


def keep_token(value: str) -> str:
    return _keep(value, "api", "TOKEN")


def lift_url(text: str) -> str:
    """The same, for passwords inside URLs only."""

    def in_url(match: re.Match[str]) -> str:
        if REFERENCE.fullmatch(match["secret"]):
            return match[0]
        database = re.search(r"/(\w+)", match.groupdict().get("tail") or "")
        return _replace(match, _keep(unquote(match["secret"]), database[1] if database else "db"))

    return _URL_PARAMETER.sub(in_url, _URL_PASSWORD.sub(in_url, text))


def lift_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The same, for options such as ``token``."""
    return _each_secret(options, lambda value: _keep(value, "connection", "SECRET"), lift_url)


def redact_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return _each_secret(options, lambda value: "***", redact)


def has_secret_option(options: Mapping[str, Any]) -> bool:
    spelt = _each_secret(options, lambda value: "", lambda text: "" if has_password(text) else text)
    return spelt != options


def _each_secret(
    options: Mapping[str, Any], secret: Callable[[str], str], other: Callable[[str], str]
) -> dict[str, Any]:
    changed = dict(options)
    for key, value in options.items():
        if isinstance(value, Mapping):
            changed[key] = _each_secret(value, secret, other)
        elif isinstance(value, str):
            spelt_out = _SECRET_OPTION.fullmatch(str(key)) and not REFERENCE.search(value)
            changed[key] = secret(value) if spelt_out else other(value)
    return changed


def _keep(value: str, label: str, kind: str = "PASSWORD") -> str:
    stem = re.sub(r"[^A-Z0-9]+", "_", label.upper()).strip("_")
    stem = f"{stem if stem[:1].isalpha() else 'DB'}_{kind}"
    name, count = stem, 1
    while lookup(name) not in (None, value):
        count += 1
        name = f"{stem}_{count}"
    _typed[name] = value
    _hide(name, value)
    return f"${{{name}}}"


def worded_password(text: str) -> str | None:
    """The reference in a phrase such as "the password is ${DB_PASSWORD}"."""
    values = (match["quoted"] or match["secret"] for match in _WORDED.finditer(text))
    return next((value for value in values if REFERENCE.fullmatch(value)), None)


def typed_secrets() -> dict[str, str]:
    """The passwords typed into this process, for a child process that runs the same plan."""
    return dict(_typed)


def _odd(word: str) -> bool:
    """Whether a word is unlike both English and a column name."""
    return not re.fullmatch(r"[A-Za-z]?[a-z_]+|[A-Z_]+", word)


def _replace(match: re.Match[str], replacement: str) -> str:
    if REFERENCE.fullmatch(match["secret"]):
        return match[0]
    return match["head"] + replacement + (match.groupdict().get("tail") or "")


def _hide(name: str, value: str) -> None:
    if len(value) >= _SHORTEST_REDACTED:
        _hidden[value] = _hidden[quote(value, safe="")] = f"${{{name}}}"
