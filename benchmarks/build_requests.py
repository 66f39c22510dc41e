"""Score `lakewright build` on a set of requests, by the data after a second night.

    python -m benchmarks.build_requests SET RESULTS.jsonl [--model NAME] [--only ID,ID]
        [--first N] [--workers N] [--keep FOLDER]

SET is a file, or the name of one in benchmarks/requests, where dev.yaml explains the format. Each
request gets a fresh folder: night one is made, the request is built with no answers, night two is
applied, and the saved plan is run. Requests that RESULTS.jsonl already holds are skipped.

    right        every expected table is right and nothing else changed; or the request cannot be
                 done, and it ended in a question or a refusal with nothing written
    question     a request that can be done ended in a question or a refusal, with nothing written
    failed       an error, with nothing written
    wrong_rows   only expected places were written, but rows differ, a table is missing, night two
                 failed, or a request that cannot be done was accepted
    wrong_place  any other file or table was written or changed
"""

import argparse
import contextlib
import io
import itertools
import json
import math
import multiprocessing
import re
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from ruamel.yaml import YAML

import lakewright
from lakewright.loading import cursor_window

VERDICTS = ("right", "question", "failed", "wrong_rows", "wrong_place")
IGNORED = re.compile(r"(^|/)\.([^/]*\.)?lakewright(/|$)|^plan\.yaml$|(-wal|-shm|\.wal)$")

Data = dict[str, Any]
Place = tuple[str, str]  # a file, and a table or sheet in it; "" for the file itself


class Table(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]


def apply(night: Data) -> None:
    """Write a night's files and run its SQL, in the current folder."""
    for name, content in night.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".sqlite":
            with contextlib.closing(sqlite3.connect(path)) as lite:
                lite.executescript(content)
        elif path.suffix == ".duckdb":
            with duckdb.connect(path) as duck:
                duck.execute(content)
        elif path.suffix == ".parquet":
            pyarrow.parquet.write_table(parse(content), path)
        elif path.suffix == ".jsonl":
            lines = [json.dumps(row, default=str) + "\n" for row in parse(content).to_pylist()]
            path.write_text("".join(lines), encoding="utf-8")
        elif path.suffix == ".xlsx":
            book = openpyxl.Workbook(write_only=True)
            for title, text in content.items():
                sheet, table = book.create_sheet(title), parse(text)
                for row in [table.column_names, *(list(r.values()) for r in table.to_pylist())]:
                    sheet.append(row)
            book.save(path)
        else:
            path.write_text(content, encoding="utf-8")


def parse(text: str) -> pa.Table:
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    return pyarrow.csv.read_csv(io.BytesIO(text.encode()), convert_options=options)


def fetch(database: Any, query: str) -> Table:
    cursor = database.execute(query)
    return Table([column[0] for column in cursor.description], cursor.fetchall())


def read(path: Path) -> dict[str, Table]:
    """A file's tables by name. A file that is one table has it under the name ""."""
    if path.suffix == ".sqlite":
        with contextlib.closing(sqlite3.connect(path)) as lite:
            names = fetch(lite, "select name from sqlite_master where type in ('table', 'view')")
            return {name: fetch(lite, f'select * from "{name}"') for (name,) in names.rows}
    if path.suffix == ".duckdb":
        with duckdb.connect(path, read_only=True) as duck:
            names = fetch(duck, "select table_schema, table_name from information_schema.tables")
            return {
                f"{schema}.{name}".removeprefix("main."): fetch(
                    duck, f'from "{path.stem}"."{schema}"."{name}"'
                )
                for schema, name in names.rows
                if not name.startswith("_lakewright_")
            }
    if path.suffix == ".xlsx":
        sheets = {sheet.title: list(sheet.values) or [()] for sheet in openpyxl.load_workbook(path)}
        return {title: Table(list(rows[0]), rows[1:]) for title, rows in sheets.items()}
    if path.suffix in (".csv", ".jsonl", ".parquet"):
        with duckdb.connect() as duck:
            return {"": fetch(duck, f"from '{path}'")}
    return {"": Table(["bytes"], [(path.read_bytes(),)])}


def snapshot() -> dict[Place, Table]:
    """Every file and table in the current folder, but for Lakewright's own."""
    found: dict[Place, Table] = {}
    for path in sorted(Path().rglob("*")):
        if path.is_file() and not IGNORED.search(file := path.as_posix()):
            found[file, ""] = Table([], [])
            try:
                tables = read(path)
            except Exception as error:  # an unreadable file is a wrong one, not the end of the run
                tables = {"": Table(["unreadable"], [(str(error),)])}
            for name, table in tables.items():
                if not name.startswith(("_lakewright_", "sqlite_")):
                    found[file, name.lower()] = table
    return found


def changes(before: dict[Place, Table], after: dict[Place, Table]) -> set[Place]:
    return {place for place in before | after if before.get(place) != after.get(place)}


def prepare(world: Data) -> list[dict[Place, Table]]:
    """The world as it is on each night when nothing else writes to it."""
    nights = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for night in ("night_one", "night_two"):
            apply(world[night])
            nights.append(snapshot())
    return nights


def expected(world: Data, request: Data, nights: list[dict[Place, Table]]) -> list[Table]:
    with duckdb.connect() as duck:
        for schema, night in zip(("one", "two"), nights, strict=True):
            duck.execute(f"create schema {schema}")
            for (file, name), (columns, rows) in night.items():
                if rows:
                    label = re.sub(r"\W", "_", f"{Path(file).stem}_{name}".rstrip("_"))
                    records = [dict(zip(columns, row, strict=True)) for row in rows]
                    duck.register("incoming", pa.Table.from_pylist(records))
                    duck.execute(f'create table {schema}."{label}" as from incoming')
        duck.execute(world["views"])
        return [fetch(duck, table["query"]) for table in request["expect"]]


def plain(value: Any) -> Any:
    """A value without what its format did to it: SQLite has no booleans, and CSV no types."""
    if value is None or value == "":
        return None
    text = str(value)
    with contextlib.suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return text


def close(left: Any, right: Any) -> bool:
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-6, abs_tol=1e-6)
    return bool(left == right)


def same_rows(got: list[list[Any]], want: list[list[Any]]) -> bool:
    for row in want:
        match = next((other for other in got if all(map(close, row, other))), None)
        if match is None:
            return False
        got.remove(match)
    return not got


def difference(got: Table | None, want: Table, any_names: bool) -> str | None:
    if got is None:
        return "is missing"
    names = [str(name).lower() for name in got.columns]
    wanted = [name.lower() for name in want.columns]
    if len(names) != len(wanted) or not (any_names or set(names) == set(wanted)):
        return f"has the columns {got.columns}, not {want.columns}"
    orders = itertools.permutations(range(len(names))) if any_names else [map(names.index, wanted)]
    rows = [[plain(value) for value in row] for row in want.rows]
    for order in map(list, orders):
        if same_rows([[plain(row[i]) for i in order] for row in got.rows], rows):
            return None
    return f"has other rows ({len(got.rows)}; {len(want.rows)} expected)"


def attempt(command: Any, *args: Any, **options: Any) -> tuple[Any, Data | None]:
    """A command's record, and its question or error if it raised one."""
    try:
        return command(*args, **options), None
    except lakewright.LakewrightError as error:
        return error.record, {"status": error.status, "code": error.code, "message": error.message}
    except Exception as error:
        return None, {"status": "failed", "code": "crash", "message": repr(error)}


def judge(world: Data, request: Data, error: Data | None) -> Data:
    """The verdict on the current folder after a build, with night two played if it succeeded."""
    one, two = nights = prepare(world)
    places = [(table["to"], table.get("table", "").lower()) for table in request["expect"]]
    allowed = {*places, *((file, "") for file, _ in places)}
    written = changes(one, after := snapshot())
    if not error and written <= allowed:
        apply(world["night_two"])
        _, error = attempt(lakewright.run, "plan.yaml")
        written |= changes(two, after := snapshot())
        error = error and {**error, "night": 2}
    if stray := written - allowed:
        why = [f"{file} {table}".strip() + " was written" for file, table in sorted(stray)]
        return {"verdict": "wrong_place", "error": error, "why": why}
    if error and "night" not in error and not written & set(places):
        if error["status"] in ("needs_input", "refused"):
            return {"verdict": "question" if places else "right", "question": error}
        return {"verdict": "failed", "error": error}
    why = [] if places else ["the request was accepted"]
    if (error and error["code"]) != ("check_failed" if request.get("stops") else None):
        why.append("a run failed" if error else "no check stopped night two")
    wanted = expected(world, request, nights)
    for place, table, want in zip(places, request["expect"], wanted, strict=True):
        if fault := difference(after.get(place), want, table.get("any_names", False)):
            why.append(" ".join(filter(None, [*place, fault])))
    return {"verdict": "wrong_rows" if why else "right", "error": error, "why": why}


def score(world: Data, request: Data, model: str | None, keep: Path | None) -> Data:
    # A cursor that remembers all of so small a table would give what a full read gives.
    cursor_window.REMEMBERED_ROWS = 1
    with contextlib.ExitStack() as stack:
        if keep:
            folder = tempfile.mkdtemp(prefix=f"{request['id']}-", dir=keep)
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(contextlib.chdir(folder))
        apply(world["night_one"])
        start = time.monotonic()
        record, error = attempt(
            lakewright.build, request["text"], yes=True, save="plan.yaml", model=model
        )
        seconds = round(time.monotonic() - start, 1)
        return {
            "id": request["id"],
            "kind": request["kind"],
            "language": request.get("language", "en"),
            **judge(world, request, error),
            "seconds": seconds,
            "calls": record.usage.model_calls if record else 0,
            "plan": record.plan if record else None,
        }


def score_all(world: Data, requests: list[Data], args: argparse.Namespace) -> Iterator[Data]:
    jobs = [(world, request, args.model, args.keep) for request in requests]
    if args.workers == 1:
        yield from itertools.starmap(score, jobs)
        return
    pool = ProcessPoolExecutor(args.workers, multiprocessing.get_context("spawn"))
    try:
        for future in as_completed([pool.submit(score, *job) for job in jobs]):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def summarise(results: list[Data]) -> None:
    groups = {"all": results}
    for key in ("kind", "language"):
        for value in sorted({result[key] for result in results}):
            groups[value] = [result for result in results if result[key] == value]
    print(f"\n{'':12}" + "".join(f"{name:>12}" for name in ("requests", *VERDICTS)))
    for name, group in groups.items():
        counts = Counter(result["verdict"] for result in group)
        print(f"{name:12}{len(group):12}" + "".join(f"{counts[v]:12}" for v in VERDICTS))
    for key in ("seconds", "calls") if results else ():
        print(f"mean {key} of a build: {sum(r[key] for r in results) / len(results):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("set", help="dev, a, b, or a YAML file")
    parser.add_argument("results", type=Path, help="appended to, and resumed from")
    parser.add_argument("--model")
    parser.add_argument("--only", metavar="ID,ID")
    parser.add_argument("--first", type=int, metavar="N", help="only the first N requests")
    parser.add_argument("--workers", type=int, default=1, metavar="N")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep each request's folder")
    args = parser.parse_args()

    shipped = Path(__file__).parent / "requests" / f"{args.set}.yaml"
    world = YAML(typ="safe").load(shipped if shipped.is_file() else Path(args.set))
    requests = {request["id"]: request for request in world["requests"]}
    ids = (args.only.split(",") if args.only else list(requests))[: args.first]
    if unknown := [name for name in ids if name not in requests]:
        parser.error(f"no such request: {', '.join(unknown)}")
    if args.keep:
        args.keep = args.keep.resolve()
        args.keep.mkdir(parents=True, exist_ok=True)

    with args.results.open("a+", encoding="utf-8") as out:
        out.seek(0)
        done = {result["id"]: result for result in map(json.loads, out)}
        for result in score_all(world, [requests[i] for i in ids if i not in done], args):
            done[result["id"]] = result
            print(json.dumps(result, ensure_ascii=False, default=str), file=out, flush=True)
            print(f"{result['id']:8}{result['verdict']:12}{result['seconds']:7} s", flush=True)
    summarise([done[name] for name in ids])


if __name__ == "__main__":
    main()
