"""One database's tables dealt out over servers and files, so that a question has to span them."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

from lakewright.api.copying import copy
from lakewright.connectors import open_source
from lakewright.connectors.databases.publishing import SqlDatabase
from lakewright.core import secrets
from lakewright.core.errors import UsageError
from lakewright.core.locations import Location, locate
from lakewright.core.settings import load_settings


@contextmanager
def spread(database: Path, first: Sequence[str], servers: Sequence[str]) -> Iterator[list[str]]:
    """The sources to ask. The tables in ``first`` are dealt first, and so land apart. The servers'
    databases must be empty, and are emptied again."""
    places = {server: _locate(server) for server in servers}
    for location in places.values():
        if (
            location.kind not in ("postgresql", "postgres", "mongodb")
            or open_source(location).tables()
        ):
            raise UsageError(
                "not_empty",
                f"--spread takes an empty PostgreSQL or MongoDB database, not {location}.",
            )
    needed = [name.lower() for name in first]
    tables = sorted(
        open_source(_locate(str(database))).tables(), key=lambda t: t.lower() not in needed
    )
    with tempfile.TemporaryDirectory(prefix="lakewright-") as folder:
        dealt = {
            table: server or f"{folder}/{table}.parquet"
            for table, server in zip(tables, cycle([*servers, None]), strict=False)
        }
        try:
            for table, place in dealt.items():
                copy(database, place, table=table, max_rows=0)
            yield list(dict.fromkeys(dealt.values()))
        finally:
            for table, place in dealt.items():
                if place in places:
                    _drop(places[place], table)


def _locate(text: str) -> Location:
    return locate(secrets.lift_url(text), Path.cwd(), load_settings())


def _drop(location: Location, table: str) -> None:
    if isinstance(database := open_source(location), SqlDatabase):
        with database.session(write=True) as session:
            session.execute(f"drop table if exists {session.name(table)}")
            session.finish()()
        return
    import pymongo

    client: pymongo.MongoClient[dict[str, object]]
    with pymongo.MongoClient(location.url) as client:
        client.get_database().drop_collection(table)
