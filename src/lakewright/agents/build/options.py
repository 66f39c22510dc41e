"""Reading a source's options from the user's words."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from lakewright.agents.build.spec import Source, Spec
from lakewright.core import secrets

_SPELLINGS = {
    r"\bday[- ]first\b|\bdmy\b|\bdd.mm\b|\bday.month\b": ("date_order", "dmy"),
    r"\bmonth[- ]first\b|\bmdy\b|\bmm.dd\b|\bmonth.day\b": ("date_order", "mdy"),
    r"\bdecimal commas?\b|decimal: ?\W?,": ("decimal", ","),
    r"\bdecimal points?\b|decimal: ?\W?\.": ("decimal", "."),
}
_VARIABLE = r"\$\{?(?P<braced>[A-Za-z_]\w*)\}?|\b(?P<bare>[A-Z][A-Z0-9]*_[A-Z0-9_]+)\b"
_TOKEN = rf"(?i:\b(?:token|api[- ]?key|secret|bearer)\b)[^.;$\x01\x02]{{0,40}}?(?:{_VARIABLE})"
_SENT_AS = {
    "token_header": r"(?i)\b(?:header\s+[\"'`]?(\w+(?:-\w+)+|apikey|authorization)|(\w+(?:-\w+)+)[\"'`]?\s+header)",
    "token_param": r"(?i)\bparam(?:eter)?\s+[\"'`]?(\w*(?:key|token)\w*)"
    r"|(\w*(?:key|token)\w*)[\"'`]?\s+(?:query )?param",
}
_ANSWERS = {"ambiguous_records": "records", "missing_database": "database"}


def read_options(spec: Spec, text: str, asked: str | None, subject: str | None) -> str:
    """Set the options that the text gives, and return what is left of it."""
    concerned = [source for source in spec.sources if subject in (None, source.location)]
    for pattern, (option, value) in _SPELLINGS.items():
        if re.search(pattern, text, re.I):
            for source in concerned:
                if subject or re.search(r"(?i)\.(?:csv|tsv|xlsx?)\b", source.location):
                    source.options[option] = value
            text = "" if asked else text
    if asked in _ANSWERS and (name := re.findall(r"[\w@$-]+(?:\.[\w@$-]+)*", text)):
        chosen = next(
            (
                word
                for word in reversed(name)
                if word.lower() not in ("database", "db", "one", "please")
            ),
            name[0],
        )
        for source in concerned:
            source.options[_ANSWERS[asked]] = chosen
        if spec.destination and spec.destination == subject:
            spec.destination = urlsplit(subject)._replace(path=f"/{chosen}").geturl()
        return ""
    if depth := re.search(
        r"(?i)\b(?:(?:to|with) (?:a )?)?depth (?:of )?(\d+)|\b(\d+) (?:links?|levels?) deep", text
    ):
        for source in (source for source in concerned if source.options.get("format") == "crawl"):
            source.options["depth"], text = int(depth[1] or depth[2]), text.replace(depth[0], "")
    return _login(spec, text, subject if asked == "missing_secret" else None)


def as_secret(answer: str) -> str:
    """A one-word answer is a variable's name if it looks like one, and else the token itself."""
    word = answer.strip().strip("\"'`")
    if len(word.split()) != 1 or word.startswith("$") or "://" in word:
        return answer
    is_name = (
        re.fullmatch(r"[A-Z_]+|[A-Z][A-Z0-9]*_[A-Z0-9_]+", word) or secrets.lookup(word) is not None
    )
    return f"${{{word}}}" if is_name else secrets.keep_token(word)


def _login(spec: Spec, text: str, asked_about: str | None) -> str:
    """A token goes to one host: the one that was asked about, or the only one there is."""
    on_the_web = [
        source for source in spec.sources if source.location.startswith(("http", "hf://"))
    ]
    hosts = {_host(source) for source in on_the_web if asked_about in (None, source.location)}
    chosen = [source for source in on_the_web if {_host(source)} == hosts]
    found = re.search(_VARIABLE if asked_about else _TOKEN, text)
    if not (on_the_web and (found or asked_about)):
        return text
    login = {"token": f"${{{found['braced'] or found['bare']}}}"} if found else {}
    for option, pattern in _SENT_AS.items():
        if sent := re.search(pattern, text):
            login[option] = sent[1] or sent[2]
    for source in chosen:
        source.options |= login
    if asked_about or not found:
        return ""
    before = re.sub(
        r"(?i)(?:[,(]|\b(?:with|using|and|the|its|my|an?|api|bearer|auth\w*)\b|\s)*$",
        " ",
        text[: found.start()],
    )
    return before + re.sub(
        r"(?i)^[^.;\x01]*?\b(?:header|param\w*)\b(?: \S*(?:-|key|token)\S*)?",
        "",
        text[found.end() :],
    )


def _host(source: Source) -> str:
    return "hf" if source.location.startswith("hf:") else urlsplit(source.location).netloc
