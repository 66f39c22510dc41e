"""Score `build` on a file of requests with gold SQL.

    python benchmarks/build_requests.py REQUESTS.jsonl DATA_FOLDER RESULTS.jsonl [--model NAME]

Each line has `id`, `request`, `files` (the name in the request -> a path under DATA_FOLDER),
`destination`, `table`, `gold_sql` and `ordered`. A line with no `gold_sql` names no destination,
and is right if it gets a question and nothing is written. Finished lines are not run again.
"""

import argparse
import contextlib
import json
import shutil
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

import duckdb
import pandas as pd

import lakewright


def attach(connection, path):
    """Make a file's tables available to the gold SQL, without any of Lakewright's readers."""
    if path.suffix in (".sqlite", ".db"):
        with contextlib.closing(sqlite3.connect(path)) as database:
            names = database.execute("select name from sqlite_master where type = 'table'")
            for (name,) in names.fetchall():
                connection.register(name, pd.read_sql(f'select * from "{name}"', database))
    elif path.suffix == ".duckdb":
        connection.execute(f"attach '{path}' as file (read_only)")
        connection.execute("use file")
    else:
        connection.execute(f"create view \"{path.stem}\" as from '{path}'")


def cell(value):
    if value is None or value != value or value == "":
        return ""
    with contextlib.suppress(ValueError, TypeError):
        return f"{float(value):.9g}"
    text = str(value)
    with contextlib.suppress(ValueError):
        if text[:4].isdigit() and text[4:5] == "-":
            return str(pd.Timestamp(text).tz_localize(None))
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def same_table(found, gold, ordered):
    """The same columns of values, whatever their order; names count where the request gives them."""
    if len(found) != len(gold) or len(found[0]) != len(gold[0]):
        return False
    ours, theirs = (
        [[cell(v) for v in c] for c in zip(*rows, strict=True)] for rows in (found, gold)
    )
    matched = []
    for column in theirs:
        twins = [c for c in ours if sorted(c) == sorted(column)]
        if not twins:
            return False
        matched.append(column if column in twins else twins[0])
        ours.remove(matched[-1])
    arrange = list if ordered else sorted
    return arrange(zip(*matched, strict=True)) == arrange(zip(*theirs, strict=True))


def is_right(task):
    with duckdb.connect() as sources, duckdb.connect() as written:
        for name in task["files"]:
            attach(sources, Path(name))
        attach(written, Path(task["destination"]))
        gold = sources.sql(task["gold_sql"])
        found = written.sql(f'from "{task["table"] or Path(task["destination"]).stem}"')
        asked_for = {c.lower() for c in gold.columns if "_" in c and c in task["request"]}
        named = asked_for <= {c.lower() for c in found.columns}
        return named and same_table(found.fetchall(), gold.fetchall(), task["ordered"])


def attempt(task, data, model):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, path in task["files"].items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(data / path, name)
        started = time.monotonic()
        try:
            record = lakewright.build(task["request"], yes=True, model=model)
        except lakewright.LakewrightError as error:
            record = error.record
        seconds = time.monotonic() - started
        if "gold_sql" in task:
            try:
                right = record.status == "succeeded" and is_right(task)
            except (duckdb.Error, OSError):  # nothing where the request said to write
                right = False
        else:
            files = {p.as_posix() for p in Path().rglob("*.*") if ".lakewright" not in p.parts}
            right = record.status == "needs_input" and files == set(task["files"])
        said = [str(n) for n in (record.error, *record.questions, *record.warnings) if n]
        steps = [step.summary for step in record.steps]
        replies = [reply for exchange in record.exchanges for reply in exchange.replies]
        return {
            "id": task["id"],
            "right": right,
            "seconds": round(seconds, 1),
            "steps": steps,
            "said": said,
            "replies": replies,
        }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("requests", "data", "results"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--model")
    arguments = parser.parse_args()
    arguments.results.touch()
    results = [json.loads(line) for line in arguments.results.read_text().splitlines()]
    for task in map(json.loads, arguments.requests.read_text().splitlines()):
        if task["id"] not in {result["id"] for result in results}:
            results.append(attempt(task, arguments.data, arguments.model))
            with arguments.results.open("a") as file:
                print(json.dumps(results[-1]), file=file)
    median = statistics.median(result["seconds"] for result in results)
    print(f"{sum(r['right'] for r in results)} of {len(results)} right; median {median:.0f} s")


if __name__ == "__main__":
    main()
