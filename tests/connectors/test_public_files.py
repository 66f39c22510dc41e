"""Files that people have published, and the tables that they are known to hold."""

import json
import re
from decimal import Decimal, InvalidOperation

import pytest

import lakewright
from tests.support.tools import SHARED, codes, needs_shared, rows

pytestmark = needs_shared
FOLDER = SHARED / "files"
TASKS = (
    list(map(json.loads, (FOLDER / "tasks.jsonl").read_text().splitlines()))
    if FOLDER.exists()
    else []
)
NOTES = {"uk_gov/Feb-2016.csv": 1}  # its stated size counts a line of notes as a row


def spellings(value):
    if hasattr(value, "isoformat"):
        return {value.isoformat(), value.strftime("%d/%m/%Y")}
    if isinstance(value, str):  # one source respells the text of times and booleans
        return {
            value,
            re.sub(r"^0(?=\d:)", "", value),
            {"true": "True", "false": "False"}.get(value),
        }
    return {"" if value is None else str(value)}


def is_spelt(value, text):
    try:
        return text in spellings(value) or (
            not isinstance(value, str) and Decimal(text) == Decimal(str(value))
        )
    except InvalidOperation:
        return False


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task["id"])
def test_a_public_file(task):
    expected = task["expected"] and json.loads((FOLDER / task["expected"]).read_text())
    options = {"flatten": "/"} if "nested objects" in task["quirks"] else {}
    record = lakewright.peek(FOLDER / task["file"], table=task["sheet"], options=options)
    table, notes = record.to_arrow(), NOTES.get(task["id"], 0)
    assert table.num_rows + notes == task["rows"]
    assert task["columns"] in (None, table.num_columns)
    assert not notes or "rows_skipped" in codes(record)
    if expected:
        for ours, theirs in zip(table.column_names, expected["columns"], strict=True):
            assert ours == theirs or ours.startswith("column_")
        for found, wanted in zip(rows(table), expected["rows"], strict=True):
            assert all(map(is_spelt, found, wanted)), (found, wanted)
