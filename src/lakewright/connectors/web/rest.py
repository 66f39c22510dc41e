"""JSON APIs. The way of paging is worked out from the first page, unless the options state it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple
from urllib.parse import urljoin

from pydantic import Field

from lakewright.connectors.documents import (
    Record,
    decode_json,
    flattened,
    records_at,
    records_path,
    typed_batches,
)
from lakewright.connectors.filesets.fileset import PREVIEW_ROWS
from lakewright.connectors.protocol import Keys, Since, Warn
from lakewright.connectors.web.client import Client, HttpError, Response, with_params
from lakewright.connectors.web.paging import Page, params_for
from lakewright.core.errors import LakewrightError, over_limit
from lakewright.core.locations import Location
from lakewright.core.settings import Strict
from lakewright.tables.rows import Batches

Kind = Literal["none", "link", "next_url", "cursor", "last_id", "page", "offset"]
_PREVIEW_PAGES = 3
_SETTLE = "Set the options `paging` and `param`, or `paging: none` if that is all you want."


class Options(Strict):
    records: str | None = None  # the dotted path of the list of records
    paging: Kind | None = None
    next: str | None = None  # the path of the next address or cursor; for last_id, a record's field
    param: str | None = None  # the query parameter that takes the cursor, page or offset
    flatten: str | None = Field(None, min_length=1)


class Paging(NamedTuple):
    kind: Kind
    next: str = ""
    param: str = ""
    start: int = 0  # the first page's number or offset

    def after(self, page: Page, pages: int, records: int) -> str | None:
        """The address that follows a page, given how much has been read up to and with it."""
        if self.kind in ("none", "link") or page.has_more is False:
            return page.link if self.kind == "link" else None
        if self.kind in ("next_url", "cursor"):
            value = page.pointer(self.next)
            if value is None or self.kind == "next_url":
                return value and urljoin(page.url, str(value))
        elif not page.records:
            return None
        elif self.kind == "last_id":
            value = page.records[-1].get(self.next)
        else:
            value = self.start + (pages if self.kind == "page" else records)
            is_last = pages == page.page_count or (
                not page.has_more and records == page.total != len(page.records)
            )
            if is_last:
                return None
        return with_params(page.url, {self.param: value})


class Api:
    def __init__(
        self, client: Client, first: Response, name: str, location: Location, warn: Warn
    ) -> None:
        self.options = location.parse_options(Options)
        self._client, self._name, self._location, self._warn = client, name, location, warn
        self._path = self.options.records
        self._ahead: dict[str, Page] = {}  # read while working out the paging
        try:
            body = client.body(first)
        except LakewrightError as error:
            if error.code != "connection_failed":
                raise
            first, body = client.fetch(first.url)
        self._first = self._page(first, body, is_first=True)

    @property
    def preview_rows(self) -> int:
        return min(max(len(self._first.records), 1) * _PREVIEW_PAGES, PREVIEW_ROWS)

    def tables(self) -> list[str]:
        return [self._name]

    def keys(self, table: str) -> Keys:
        return Keys()

    def fingerprint(self, table: str) -> None:
        return None

    def read(self, table: str, since: Since | None = None) -> Batches:
        return self._typed(self._pages())

    def sample(self, table: str, limit: int) -> Batches:
        def enough() -> Iterator[Page]:
            count = 0
            for page in self._pages():
                yield page
                if (count := count + len(page.records)) >= limit:
                    return

        return self._typed(enough())

    def proposed_options(self) -> dict[str, Any]:
        """What was worked out, for a plan to state. One page today may be several tomorrow."""
        paging = self._paging
        found = {
            "records": self._path,
            "paging": paging.kind,
            "next": paging.next,
            "param": paging.param,
        }
        return {key: value for key, value in found.items() if value and value != "none"}

    def _typed(self, pages: Iterator[Page]) -> Batches:
        def decode(texts: list[str]) -> list[Record]:
            return [self._flat(r) for text in texts for r in self._records(decode_json(text))]

        def parts() -> Iterator[list[str]]:
            texts: list[str] = []
            for page in pages:
                texts.append(page.text)
                if sum(map(len, texts)) > 4 << 20:
                    yield texts
                    texts = []
            yield texts

        return typed_batches(parts(), decode, str(self._location), self._warn)

    def _pages(self) -> Iterator[Page]:
        page, pages, records, totals = self._first, 0, 0, []
        seen: set[str] = set()
        while True:
            yield page
            pages, records = pages + 1, records + len(page.records)
            seen.add(page.identity if page.records else page.url)
            totals += [page.total or 0]
            url = self._paging.after(page, pages, records)
            if url and pages >= (most := self._location.limits.pages):
                raise over_limit(f"{self._location} has more than {most:,} pages", "pages")
            following = (
                self._fetch(url, self._paging)
                if url and (page.records or url not in seen)
                else None
            )
            if following is None or (following.records and following.identity in seen):
                break
            page = following
        if self.options.paging == "none":
            if self._sign(page, pages, records, min(totals)) or page.link or self._pointed(page):
                self._warn(
                    "pages_unread",
                    f"{self._location} has more pages; `paging: none` left them unread.",
                )
        elif sign := self._sign(page, pages, records, min(totals)):
            if not 0 < min(totals) <= records:
                message = f"{self._location} gave {records:,} records, but says that {sign}."
                raise LakewrightError("pages_unread", f"{message} {_SETTLE}")
        elif pages == 1 and following and self._paging.kind not in ("page", "offset"):
            raise LakewrightError(
                "pages_unread", f"The second page of {self._location} is the first again. {_SETTLE}"
            )

    def _sign(self, page: Page, pages: int, records: int, total: int) -> str | None:
        """What still points to more. Pages before the one that the address named do not count."""
        start = self._first.page_number or self._first.offset
        from_start = not start or start[1] <= (1 if self._first.page_number else 0)
        if page.has_more:
            return "there are more"
        if from_start and records < total:
            return f"there are {total:,}"
        return (
            f"there are {page.page_count} pages"
            if from_start and records and pages < (page.page_count or 0)
            else None
        )

    def _pointed(self, page: Page) -> Any:
        path = self.options.next or page.pointer_path()
        return page.pointer(path) if path and page.has_more is not False else None

    @cached_property
    def _paging(self) -> Paging:
        first, count = self._first, len(self._first.records)
        candidates = list(self._candidates())
        if len(candidates) == 1 and (
            self.options.paging or candidates[0].kind in ("link", "next_url", "none")
        ):
            return candidates[0]
        known = set(map(repr, first.records))
        for paging in candidates:
            if not (url := paging.after(first, 1, count)):
                continue
            try:
                second = self._fetch(url, paging)
            except HttpError as error:
                if error.http_status == 429 or error.http_status >= 500:
                    raise
                continue
            if second and (second.records or paging.kind == "cursor"):
                repeats = sum(repr(record) in known for record in second.records)
                if not repeats or (paging.kind == "cursor" and repeats < len(second.records)):
                    self._ahead[url] = second
                    return paging
        if self._pointed(first) is not None and count != first.total:
            raise LakewrightError(
                "pages_unread",
                f"{self._location} names a next page, but no way of asking for it worked. {_SETTLE}",
            )
        return Paging("none")

    def _candidates(self) -> Iterator[Paging]:
        first, given = self._first, self.options
        path, pointed = given.next or first.pointer_path() or "", self._pointed(first)
        is_address = isinstance(pointed, str) and re.match(r"https?://|[/?]", pointed)
        kinds: list[Kind] = ["page", "offset"]
        if given.paging:
            kinds = [given.paging]
        elif first.link:
            kinds = ["link"]
        elif pointed is not None:
            kinds = ["next_url" if is_address else "cursor"]
        elif self._sign(first, 1, len(first.records), first.total or 0):
            kinds = ["offset", "page", "last_id"] if first.offset else ["page", "offset", "last_id"]
        elif (
            path
            or first.has_more is False
            or first.total
            or not first.looks_full
            or self._is_file()
        ):
            kinds = ["none"]
        for kind in kinds:
            stated = first.page_number if kind == "page" else first.offset
            usual = {
                "cursor": params_for(path),
                "last_id": ["starting_after", "after", "since_id"],
                "page": [stated[0] if stated else "page", "page"],
                "offset": [stated[0]] if stated else ["offset", "skip", "start"],
            }
            for param in dict.fromkeys([given.param] if given.param else usual.get(kind, [""])):
                if kind == "page":  # the first may be 0 or 1: asking for 1 shows which
                    yield from (
                        Paging(kind, "", param, n) for n in ([stated[1]] if stated else [0, 1])
                    )
                elif kind == "offset":
                    yield Paging(kind, "", param, stated[1] if stated else 0)
                else:
                    yield Paging(
                        kind,
                        (given.next or "id")
                        if kind == "last_id"
                        else path * (kind in ("cursor", "next_url")),
                        param,
                    )

    def _is_file(self) -> bool:
        return (
            bool(re.search(r"\.(?:geo)?json$", self._first.url))
            and "Last-Modified" in self._first.response.headers
        )

    def _fetch(self, url: str, paging: Paging) -> Page | None:
        if url in self._ahead:
            return self._ahead.pop(url)
        if not self._client.is_home(url):
            raise LakewrightError(
                "bad_redirect", f"The next page of {self._location} is on another host. {_SETTLE}"
            )
        try:
            return self._page(*self._client.fetch(url))
        except HttpError as error:
            if error.http_status in (404, 416) and paging.kind in ("page", "offset"):
                return None  # how some say that there is no such page
            raise

    def _page(self, response: Response, body: bytes, is_first: bool = False) -> Page:
        try:
            text = body.decode(json.detect_encoding(body)) if body.strip() else "[]"
            document = decode_json(text)
        except (ValueError, RecursionError) as error:
            message = (
                f"{self._location} did not answer with JSON ({error}). Check the address, "
                "or set `format`."
            )
            raise LakewrightError("unreadable_file", message) from None
        is_a_record = self.options.records == ""
        complaint = Page(response, text, document, []).error
        if complaint and not is_a_record:
            raise self._not_data(f"an error ({complaint[:200]})")
        if is_first and self._path is None:
            self._path = records_path(document, str(self._location), prefer_usual=True)
        if self._path is None:
            held = {name.lower() for name in self._location.expected().columns()}
            given = self._flat(document)
            if len(held & {key.lower() for key in given}) * 2 < len(held):
                raise self._not_data(f"one object that is unlike the table's rows ({text[:200]})")
        return Page(response, text, document, self._records(document))

    def _not_data(self, what: str) -> LakewrightError:
        fix = 'Run again once that is mended, or set the option `records: ""` if it is the data.'
        return LakewrightError("api_error", f"{self._location} answered with {what}. {fix}")

    def _flat(self, record: Record) -> Record:
        return flattened(record, self.options.flatten) if self.options.flatten else record

    def _records(self, document: Any) -> list[Record]:
        return [] if document == [] else records_at(document, self._path, str(self._location))
