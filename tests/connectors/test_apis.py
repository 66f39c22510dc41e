"""JSON APIs, on a loopback stand-in."""

import json
import time

import pytest

import lakewright
from tests.support.building import build, copying, extract, finish, into, load, roles, settings
from tests.support.tools import codes, failure, plan, rows, step, write
from tests.support.web import serve

ITEMS = [{"id": n} for n in range(1, 24)]
EVERY = [(n,) for n in range(1, 24)]


def read(url, **options):
    return lakewright.run(plan(step("t", "extract", source=url, options=options)))


def part(request, name, scale=1, first=0):
    """Ten items from where a parameter says, and where the next ten start."""
    start = (int(request.query.get(name, first)) - first) * scale
    return ITEMS[start : start + 10], start + 10 if start + 10 < len(ITEMS) else None


def by_link(request):
    items, after = part(request, "from")
    return 200, items, {"Link": f'</items?from={after}>; rel="next"'} if after else {}


def style(name, body, **how):
    return lambda request: body(*part(request, name, **how))


STYLES = {
    "link header": by_link,
    "next address": style("from", lambda items, n: {"results": items, "next": n and f"?from={n}"}),
    "nested address": style(
        "from",
        lambda items, n: {"data": items, "_links": {"next": n and {"href": f"/items?from={n}"}}},
    ),
    "odata": style(
        "$skip",
        lambda items, n: {"value": items} | ({"@odata.nextLink": f"/items?$skip={n}"} if n else {}),
    ),
    "cursor": style(
        "cursor", lambda items, n: {"members": items, "meta": {"next_cursor": str(n or "")}}
    ),
    "page token": style(
        "pageToken", lambda items, n: {"items": items, "nextPageToken": n and str(n)}
    ),
    "after": style(
        "after", lambda items, n: {"data": items, "paging": n and {"next": {"after": str(n)}}}
    ),
    "next page number": style(
        "page", lambda items, n: {"data": items, "next_page": n and n // 10 + 1}, scale=10, first=1
    ),
    "page count": style(
        "page", lambda items, n: {"data": items, "total_pages": 3}, scale=10, first=1
    ),
    "pages from zero": style(
        "page", lambda items, n: {"data": items, "has_more": bool(n)}, scale=10
    ),
    "total": style("offset", lambda items, n: {"data": items, "total": 23}),
    "total in a header": style("skip", lambda items, n: (200, items, {"X-Total-Count": 23})),
    "last id": style("starting_after", lambda items, n: {"data": items, "has_more": bool(n)}),
    "no sign but a round count": style("page", lambda items, n: items, scale=10, first=1),
    "a cursor repeated at the end": style(
        "cursor", lambda items, n: {"data": items, "next_cursor": str(n or 20)}
    ),
    "one page": lambda request: {"data": ITEMS, "count": 23},
}


@pytest.mark.parametrize("answer", STYLES.values(), ids=STYLES)
def test_every_page_is_read_once_with_no_options_and_with_those_that_build_proposes(answer):
    with serve(answer) as (url, _):
        record = read(f"{url}/items")
        assert (rows(record), codes(record)) == (EVERY, set())
        settings()
        built = build(f"copy {url}/items to out.csv", *copying(f"{url}/items", "items", "out.csv"))
        assert rows(built) == EVERY and built.plan["steps"][0]["options"]


@pytest.mark.parametrize(
    "sign", [{"has_more": True}, {"total": 23}, {"next_cursor": "abc"}, {"total_pages": 3}]
)
def test_a_sign_of_more_pages_is_never_ignored(sign):
    with serve(lambda request: {"data": ITEMS[:10], **sign}) as (url, _):
        assert failure(read, url).code == "pages_unread"
        assert codes(read(url, paging="none")) == {"pages_unread"}


def test_an_unusual_api_is_described_by_options():
    answer = style("resume", lambda items, n: {"a": {"rows": items}, "b": [{"x": 1}], "then": n})
    with serve(answer) as (url, _):
        assert (
            rows(read(url, records="a.rows", paging="cursor", next="then", param="resume")) == EVERY
        )
        write("lakewright.toml", "[limits]\npages = 2")
        assert (
            failure(read, url, records="a.rows", paging="offset", param="resume").code
            == "over_limit"
        )


def test_it_waits_as_told_and_retries_what_may_pass(monkeypatch):
    waits, replies = (
        [],
        [
            (429, "", {"Retry-After": "7"}),
            (503, ""),
            (200, b"[", {"Content-Type": "application/json", "Content-Length": 99}),
        ],
    )
    monkeypatch.setattr(time, "sleep", waits.append)
    with serve(
        lambda request: replies.pop(0) if replies and request.query else by_link(request)
    ) as (url, _):
        assert rows(read(f"{url}/items")) == EVERY
    assert 6 < max(waits) <= 7 and not replies
    with serve(lambda request: (500, "")) as (url, seen):
        assert (failure(read, url, retries=2).code, len(seen)) == ("http_error", 3)


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({"token": "${KEY}"}, "'authorization': 'Bearer s3cret-value'"),
        ({"token": "${KEY}", "token_header": "X-Key"}, "'x-key': 's3cret-value'"),
        ({"token": "${KEY}", "token_param": "k"}, "'k': 's3cret-value'"),
        ({"user": "me", "password": "${KEY}"}, "Basic bWU6czNjcmV0LXZhbHVl"),
        ({"headers": {"X-Api-Key": "${KEY}"}}, "'x-api-key': 's3cret-value'"),
    ],
)
def test_a_login_goes_to_its_own_origin_only_and_into_no_record(options, sent, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret-value")
    with serve(lambda request: ITEMS) as (other, elsewhere):

        def answer(request):
            if sent not in str(request):
                return 401, ""
            return (302, "", {"Location": other}) if request.path == "/moved" else by_link(request)

        with serve(answer) as (url, _):
            assert failure(read, url).code == "login_needed"
            record = read(f"{url}/items", **options)
            assert rows(record) == rows(read(f"{url}/moved", **options)) == EVERY
    assert "s3cret" not in json.dumps(record.to_json()) and sent not in str(elsewhere)


def test_a_next_page_on_another_host_is_not_fetched():
    with (
        serve(lambda request: []) as (other, elsewhere),
        serve(lambda request: {"data": ITEMS, "next": other}) as (url, _),
    ):
        assert (failure(read, url).code, elsewhere) == ("bad_redirect", [])


def test_a_secret_spelt_out_in_options_is_hidden_and_never_compiled():
    given = plan(step("t", "extract", source="http://127.0.0.1:9/", options={"token": "spelt-out"}))
    record = lakewright.check(given)
    assert codes(record) == {"password_in_plan"} and "spelt-out" not in json.dumps(record.to_json())
    assert failure(lakewright.compile, given, "out.yaml").code == "password_in_plan"


def test_a_preview_reads_only_the_first_pages():
    def endless(request):
        at = int(request.query.get("cursor", 0))
        return {"data": [{"id": at}], "next_cursor": at + 1}

    with serve(endless) as (url, seen):
        assert "sampled" in codes(lakewright.peek(url))
        settings()
        replies = roles(url, into("out.csv")), [extract("a", url), load("a", "out.csv"), finish()]
        assert "partial_preview" in codes(build(f"copy {url} to out.csv", *replies, yes=False))
    assert max(int(request.query.get("cursor", 0)) for request in seen) < 5


def test_a_night_with_no_records_passes_through_row_wise_steps():
    items = ITEMS[:3]
    with serve(lambda request: {"data": items}) as (url, _):
        nightly = plan(
            step("new", "extract", source=url, cursor="id"),
            step("some", "filter", "new", where="id > 1"),
            step("save", "load", "some", destination="out.csv", mode="append"),
        )
        lakewright.run(nightly)
        items.clear()
        assert rows(lakewright.run(nightly)) == [(2,), (3,)]
        assert (
            failure(
                lakewright.run, plan(step("a", "extract", source=url), step("n", "count", "a"))
            ).code
            == "empty_input"
        )


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 9}},
        {"ok": False},
        {"errors": [{"text": "x"}], "data": []},
        {"Note": "Slow down"},
    ],
)
def test_an_error_with_status_200_replaces_no_table(body):
    answers = [ITEMS]
    with serve(lambda request: answers[-1]) as (url, _):
        lakewright.copy(f"{url}/items", "out.csv")
        answers.append(body)
        assert failure(lakewright.copy, f"{url}/items", "out.csv").code == "api_error"
    assert rows(lakewright.peek("out.csv", max_rows=0)) == EVERY


@pytest.mark.parametrize("token", ["itr{}", "{}"])
def test_an_offset_in_the_body_may_be_the_next_pages(token):
    def answer(request):
        start = int(request.query.get("offset", "0").removeprefix("itr"))
        return {"records": ITEMS[start : start + 7]} | (
            {"offset": token.format(start + 7)} if start < 21 else {}
        )

    with serve(answer) as (url, _):
        assert rows(read(f"{url}/items")) == EVERY


def test_a_sign_of_more_that_cannot_be_followed_is_an_error():
    with serve(lambda request: {"items": ITEMS[:3], "paginationMarker": "abc"}) as (url, _):
        assert failure(read, f"{url}/items").code == "pages_unread"
