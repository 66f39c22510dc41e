"""A site's pages, found by following links. It obeys robots.txt and never leaves the named host."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit

import pyarrow as pa
from protego import Protego
from pydantic import Field, PositiveInt
from requests.utils import requote_uri

from lakewright.connectors.files.html import PAGE, parse_page, title_and_text
from lakewright.connectors.protocol import Keys, Since, Warn
from lakewright.connectors.web.client import AGENT, Client, HttpError, origin
from lakewright.core.errors import LakewrightError, over_limit
from lakewright.core.locations import Location
from lakewright.core.settings import Strict
from lakewright.tables.rows import Batches, with_schema

_SCHEMA = PAGE.append(pa.field("depth", pa.int64()))
_MAX_DEPTH, _LONGEST_DELAY = 20, 60


class Options(Strict):
    depth: int = Field(2, ge=0, le=_MAX_DEPTH)  # how many links away from the first page
    max_pages: PositiveInt | None = None


class Crawl:
    preview_rows = 10

    def __init__(self, client: Client, url: str, location: Location, warn: Warn) -> None:
        self.options = location.parse_options(Options)
        self._client, self._location, self._warn = client, location, warn
        self._start = _normal(url)
        self._robots: dict[Any, Protego] = {}

    def tables(self) -> list[str]:
        return ["pages"]

    def keys(self, table: str) -> Keys:
        return Keys(("url",))

    def fingerprint(self, table: str) -> None:
        return None

    def read(self, table: str, since: Since | None = None) -> Batches:
        return with_schema(
            (pa.RecordBatch.from_pylist([p], _SCHEMA) for p in self._pages()), _SCHEMA
        )

    def sample(self, table: str, limit: int) -> Batches:
        return self.read(table)  # it fetches a page only when one is wanted

    def _pages(self) -> Iterator[dict[str, Any]]:
        if not self._allowed(self._start):
            message = (
                f"The site's robots.txt does not allow crawling {self._location}. Ask its "
                "owner for the data."
            )
            raise LakewrightError("robots_disallow", message)
        waiting, seen, asked, count = deque([(self._start, 0)]), {self._start}, set[str](), 0
        skipped: Counter[str] = Counter()
        beyond: set[str] = set()

        def may_read(url: str) -> bool:
            reason = (
                "on other hosts"
                if not self._client.is_home(url)
                else ""
                if self._allowed(url)
                else "barred by robots.txt"
            )
            skipped.update([reason] if reason else [])
            return not reason and _normal(url) not in asked

        while waiting and count != self.options.max_pages:
            url, depth = waiting.popleft()
            if not may_read(url):
                continue
            if len(asked) >= (most := self._location.limits.pages):
                raise over_limit(f"{self._location} has more than {most:,} pages", "pages")
            asked.add(url)
            try:
                response = self._client.get(url, may_follow=may_read)
            except LakewrightError as error:
                is_broken = (
                    error.code == "bad_redirect" or 400 <= getattr(error, "http_status", 0) < 429
                )
                if not (depth and is_broken):
                    raise
                skipped["broken"] += 1
                continue
            if response.is_redirect or "html" not in response.headers.get("Content-Type", ""):
                response.close()
                if not depth:
                    to = response.headers.get("Location", "something that is not a page")
                    raise LakewrightError(
                        "bad_redirect",
                        f"{self._location} leads to {to}. Name the page to start at.",
                    )
                skipped.update([] if response.is_redirect else ["not pages"])
                continue
            url = _normal(response.url)
            asked.add(url)
            stated = "charset" in response.headers["Content-Type"]
            page = parse_page(self._client.body(response), response.encoding if stated else None)
            for link in (link for link in _links(page, url) if link not in seen):
                if depth < self.options.depth:
                    seen.add(link)
                    waiting.append((link, depth + 1))
                elif self._client.is_home(link):
                    beyond.add(link)
            count += 1
            yield {"url": url, **title_and_text(page), "depth": depth}
        skipped.update(
            {"beyond `depth`": len(beyond - seen - asked), "beyond `max_pages`": len(waiting)}
        )
        if listed := ", ".join(f"{n} {reason}" for reason, n in skipped.items() if n):
            self._warn("pages_skipped", f"Links not read in {self._location}: {listed}.")

    def _allowed(self, url: str) -> bool:
        if (site := origin(url)) not in self._robots:
            try:
                response, body = self._client.fetch(
                    urljoin(url, "/robots.txt"), may_follow=self._client.is_home
                )
                # Rules that lie on another host cannot be read, and so allow nothing.
                rules = (
                    "User-agent: *\nDisallow: /"
                    if response.is_redirect
                    else body.decode("utf-8-sig", "replace")
                )
            except HttpError as error:
                if error.http_status >= 429:
                    raise
                rules = ""  # a site with no such file allows everything
            self._robots[site] = Protego.parse(rules)
            if (delay := self._robots[site].crawl_delay(AGENT) or 0) > _LONGEST_DELAY:
                message = f"{self._location} asks for {delay:g} s between pages. Ask its owner for the data."
                raise LakewrightError("robots_disallow", message)
            self._client.pause = max(self._client.pause, delay)
        return bool(self._robots[site].can_fetch(_normal(url), AGENT))


def _links(page: Any, url: str) -> Iterator[str]:
    directives = " ".join(
        meta.get("content", "") for meta in page("meta", attrs={"name": "robots"})
    )
    base = page.find("base", href=True)
    for anchor in page("a", href=True) if "nofollow" not in directives.lower() else ():
        with suppress(ValueError):
            link = _normal(
                urljoin(urljoin(url, base["href"]) if base else url, anchor["href"].strip())
            )
            if link.startswith("http") and "nofollow" not in anchor.get("rel", []):
                yield link


def _normal(url: str) -> str:
    """As it will be sent, so that robots.txt is asked about the same path: no login, dots or fragment."""
    parts = urlsplit(urldefrag(url).url)
    path = urlsplit(urljoin("http://host", requote_uri("/" + parts.path.lstrip("/")))).path
    return parts._replace(netloc=parts.netloc.rpartition("@")[2].lower(), path=path).geturl()
