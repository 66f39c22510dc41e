"""Web search engines: SearXNG and Brave. One is used only if ``lakewright.toml`` names it."""

from __future__ import annotations

import html
import json
import re
from urllib.parse import urlencode

from lakewright.connectors.web.client import Client, HttpError, HttpOptions
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import locate
from lakewright.core.settings import Settings


def search_web(settings: Settings, query: str, limit: int) -> list[dict[str, str]]:
    engine = settings.search_engine()
    location = locate(engine.address, settings.folder, settings, {"key": engine.key})
    is_brave = engine.engine == "brave"
    asked = urlencode({"q": query, **({"count": limit} if is_brave else {"format": "json"})})
    options = HttpOptions(
        headers={"Accept": "application/json"},
        token=location.options["key"],
        token_header="X-Subscription-Token" if is_brave else None,
    )
    try:
        reply = json.loads(Client(location, options).fetch(f"{location.url}?{asked}")[1])
        results = reply.get("web", {}).get("results", []) if is_brave else reply["results"]
        return [
            {
                "title": _plain(result.get("title")),
                "url": result["url"],
                "snippet": _plain(result.get("description" if is_brave else "content")),
            }
            for result in results[:limit]
        ]
    except HttpError as error:
        if is_brave or error.http_status != 403:
            raise
        message = (
            f"{location} refused to answer in JSON. Add json to search.formats in its settings.yml."
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        message = (
            f"{location} did not answer as {engine.engine} does. Check `url` under [web_search]."
        )
    raise LakewrightError("search_failed", message)


def _plain(text: str | None) -> str:
    return html.unescape(re.sub(r"</?(?:strong|b|em)>", "", text or ""))
