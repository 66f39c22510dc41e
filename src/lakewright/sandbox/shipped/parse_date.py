import datetime as dt
import re

from dateutil import parser


def parse_date(text: str, day_first: bool | None = None) -> dt.date | None:
    """Parse dates written in mixed formats. One such as 03/04/2025 needs `day_first`."""
    if not text.strip():
        return None
    year_first = re.match(r"\s*\d{4}", text)
    orders = [False] if year_first else [False, True] if day_first is None else [day_first]
    # Two defaults show up a date that lacks its day, month or year.
    defaults = [dt.datetime(2000, 1, 1), dt.datetime(2004, 3, 2)]
    readings: set[dt.date] = {
        parser.parse(text, dayfirst=o, default=d, ignoretz=True).date()
        for o in orders
        for d in defaults
    }
    if len(readings) > 1:
        raise ValueError(f"{text!r} is not a whole date, or needs day_first")
    return readings.pop()
