"""A table in any spelling reads back equal. Damaged, it stops or differs only where it was hit."""

import csv
import datetime as dt
import io
import random
import re
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from lakewright.connectors import open_source
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import locate
from lakewright.core.settings import load_settings
from tests.support.tools import rows, write

NAMES = ["id", "name", "day", "amount"]
WORDS = ["Ann", "Bo Ek", "Zoë", "a, b", 'say "hi"', "two\nlines", "x;y", "São Paulo", "it's"]
AMOUNTS = [
    lambda n: f"{n}",
    lambda n: f"{n:,}",
    lambda n: f"${n:,}" if n >= 0 else f"(${-n:,})",
    lambda n: f"{n:,}".translate(str.maketrans(",.", ".,")),
]


def table_of(chance):
    return [
        (
            number,
            chance.choice(WORDS),
            dt.date(2024, chance.randint(1, 12), chance.randint(13, 28)),
            Decimal(chance.randint(-(10**6), 10**6)).scaleb(-2),
        )
        for number in range(1, chance.randint(4, 30))
    ]


def spelt(table, chance):
    """The text, and where its first row begins."""
    day, amount = (
        chance.choice(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"]),
        chance.choice(AMOUNTS),
    )
    order, text = chance.sample(range(4), 4), io.StringIO()
    writer = csv.writer(
        text,
        delimiter=chance.choice(",;\t|"),
        lineterminator=chance.choice(["\n", "\r\n"]),
        quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    text.write(chance.choice(["", "", "Stock report\n\n", "# made, by hand\n"]))
    writer.writerow(NAMES[i] for i in order)
    start = text.tell()
    for number, name, when, cost in table:
        cells = [number, name, when.strftime(day), amount(cost)]
        writer.writerow(cells[i] for i in order)
    return text.getvalue(), start


def read(data):
    said = []
    location = locate(write("in.csv", data), Path.cwd(), load_settings())
    table = pa.Table.from_batches(
        open_source(location, lambda code, _: said.append(code)).read("in")
    )
    return table, said


@pytest.mark.parametrize("seed", range(4))
def test_any_spelling_reads_back_equal(seed):
    chance = random.Random(seed)
    for _ in range(50):
        text, _ = spelt(table := table_of(chance), chance)
        text += chance.choice(["", "", "\nSource: the stock book\n"])
        found, _ = read(text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
        assert rows(found.select(NAMES)) == table, text


@pytest.mark.parametrize("seed", range(4))
def test_damage_stops_the_read_or_stays_in_its_own_row(seed):
    chance, stopped = random.Random(seed), 0
    for _ in range(150):
        text, start = spelt(table := table_of(chance), chance)
        at = chance.randrange(start, len(text))
        damaged = (
            text[:at]
            + chance.choice(['"', ",", ";", "\t", "\n", "x", ""])
            + text[at + chance.randint(0, 1) :]
        )
        try:
            found, _ = read(damaged)
        except LakewrightError:
            stopped += 1
            continue
        assert found.num_rows == len(table), damaged
        ids, names = (found[name].cast(pa.string()).to_pylist() for name in ("id", "name"))
        ids = [
            text and re.sub(r"\.0+$", "", text) for text in ids
        ]  # one may have become a fraction
        changed = sum(
            (i, name) != (str(row[0]), row[1])
            for i, name, row in zip(ids, names, table, strict=True)
        )
        assert changed <= 1, damaged
    assert 0 < stopped < 150
